# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/source/file/manifest.c \
	daemon/source/file/manifest.h \
	daemon/source/file/replay.c \
	daemon/source/module/copied_stack.c \
	daemon/source/module/copied_stack.h \
	daemon/source/module/coprocessor.c \
	daemon/source/module/module.c \
	daemon/source/module/module.h \
	daemon/source/module/setup.c \
	daemon/source/module/stream.c \
	daemon/source/module/stream.h \
	daemon/source/perf/counters.c \
	daemon/source/perf/counters.h \
	daemon/source/perf/hotplug.c \
	daemon/source/perf/merge.c \
	daemon/source/perf/multiplex.c \
	daemon/source/perf/multiplex.h \
	daemon/source/perf/open.c \
	daemon/source/perf/perf.c \
	daemon/source/perf/period.c \
	daemon/source/perf/period.h \
	daemon/source/perf/records.c \
	daemon/source/perf/records.h \
	daemon/source/perf/ring.c \
	daemon/source/perf/ring.h \
	daemon/source/perf/sizes.c \
	daemon/source/perf/unsampled.c \
	daemon/source/perf/unsampled.h \
	daemon/source/perf/uprobe.c \
	daemon/source/perf/uprobe.h \
	daemon/source/perf/uprobe_file.c \
	daemon/source/perf/uprobe_file.h \
	daemon/source/record.c \
	daemon/source/record.h \
	daemon/source/source.c \
	daemon/source/source.h
