# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/stack/locate.c \
	daemon/stack/power_chain.c \
	daemon/stack/released_stack.c \
	daemon/stack/unwind_cache.c \
	daemon/stack/unwind_cache.h \
	daemon/stack/unwinder.c \
	daemon/stack/unwinder.h \
	daemon/stack/waits.c \
	daemon/stack/waits.h
