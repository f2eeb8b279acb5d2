# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/runtime/code_file.c \
	daemon/runtime/code_file.h \
	daemon/runtime/code_frames.c \
	daemon/runtime/code_frames.h \
	daemon/runtime/code_map.c \
	daemon/runtime/code_map.h \
	daemon/runtime/jits.c \
	daemon/runtime/jits.h \
	daemon/runtime/runtime.c
