# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/recorder/capture.c \
	daemon/recorder/capture.h \
	daemon/recorder/deferred.c \
	daemon/recorder/deferred.h \
	daemon/recorder/pipeline.c \
	daemon/recorder/pipeline.h \
	daemon/recorder/recorder.c \
	daemon/recorder/recorder.h \
	daemon/recorder/repeat.c \
	daemon/recorder/repeat.h \
	daemon/recorder/sampler.c \
	daemon/recorder/sampler.h \
	daemon/recorder/selection.c \
	daemon/recorder/selection.h \
	daemon/recorder/settings.c \
	daemon/recorder/settings.h
