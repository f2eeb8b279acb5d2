# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/process/address_space.c \
	daemon/process/address_space.h \
	daemon/process/captured_host.c \
	daemon/process/host.h \
	daemon/process/image.c \
	daemon/process/image.h \
	daemon/process/images.c \
	daemon/process/images.h \
	daemon/process/live_answers.c \
	daemon/process/live_host.c \
	daemon/process/perf_data_host.c \
	daemon/process/process_table.c \
	daemon/process/process_table.h \
	daemon/process/questions.c \
	daemon/process/resync.c \
	daemon/process/resync.h \
	daemon/process/sample.h \
	daemon/process/tracker.c \
	daemon/process/tracker.h
