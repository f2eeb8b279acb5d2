# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/commit/committer.c \
	daemon/commit/committer.h \
	daemon/commit/exposed_file.c \
	daemon/commit/image_cache.c \
	daemon/commit/image_cache.h \
	daemon/commit/image_copy.c \
	daemon/commit/kernel_frames.c \
	daemon/commit/naming.c \
	daemon/commit/naming.h \
	daemon/commit/retention.c \
	daemon/commit/retention.h \
	daemon/commit/rotation.c \
	daemon/commit/rotation.h \
	daemon/commit/session.c \
	daemon/commit/session.h \
	daemon/commit/session_dir.c \
	daemon/commit/session_dir.h \
	daemon/commit/task_budget.c \
	daemon/commit/task_budget.h
