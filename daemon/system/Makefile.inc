# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/system/broker.c \
	daemon/system/broker.h \
	daemon/system/cgroups.c \
	daemon/system/cgroups.h \
	daemon/system/downloader.c \
	daemon/system/downloader.h \
	daemon/system/jobs.c \
	daemon/system/jobs.h \
	daemon/system/kernel_map.c \
	daemon/system/kernel_map.h \
	daemon/system/oprofilefs.c \
	daemon/system/oprofilefs.h \
	daemon/system/procfs.c \
	daemon/system/procfs.h
