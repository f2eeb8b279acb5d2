# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/stack/brief_cache.c \
	daemon/stack/brief_cache.h \
	daemon/stack/code_cache.c \
	daemon/stack/code_cache.h \
	daemon/stack/kernel_functions.c \
	daemon/stack/kernel_functions.h \
	daemon/stack/power_chain.c \
	daemon/stack/power_chain.h \
	daemon/stack/rule_cache.c \
	daemon/stack/rule_cache.h \
	daemon/stack/unwinder.c \
	daemon/stack/unwinder.h \
	daemon/stack/waits.c \
	daemon/stack/waits.h
