# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/process/address_space.c \
	daemon/process/address_space.h \
	daemon/process/cgroups.c \
	daemon/process/cgroups.h \
	daemon/process/family.c \
	daemon/process/family.h \
	daemon/process/image.c \
	daemon/process/image.h \
	daemon/process/image_set.c \
	daemon/process/image_set.h \
	daemon/process/locator.c \
	daemon/process/locator.h \
	daemon/process/process_table.c \
	daemon/process/process_table.h \
	daemon/process/processes.c \
	daemon/process/processes.h \
	daemon/process/resync.c \
	daemon/process/resync.h \
	daemon/process/sample.h
