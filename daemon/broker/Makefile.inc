# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/broker/access.c \
	daemon/broker/access.h \
	daemon/broker/kernel_symbols.c \
	daemon/broker/processes.c \
	daemon/broker/requests.c \
	daemon/broker/requests.h \
	daemon/broker/server.c \
	daemon/broker/session.c \
	daemon/broker/symbolizers.c
