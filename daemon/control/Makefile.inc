# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/control/actions.c \
	daemon/control/actions.h \
	daemon/control/channel.c \
	daemon/control/channel.h \
	daemon/control/daemonrc.c \
	daemon/control/daemonrc.h \
	daemon/control/server.c
