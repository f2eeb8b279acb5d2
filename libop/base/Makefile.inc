# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += libop/libbase.la
libop_libbase_la_SOURCES = \
	libop/base/arena.c \
	libop/base/arena.h \
	libop/base/buffer.c \
	libop/base/buffer.h \
	libop/base/cleanup.h \
	libop/base/clock.h \
	libop/base/cursor.h \
	libop/base/error.c \
	libop/base/error.h \
	libop/base/file.c \
	libop/base/file.h \
	libop/base/macros.h \
	libop/base/memory.c \
	libop/base/memory.h \
	libop/base/message.c \
	libop/base/message.h \
	libop/base/privilege.c \
	libop/base/privilege.h \
	libop/base/safe_path.c \
	libop/base/safe_path.h \
	libop/base/spans.c \
	libop/base/spans.h \
	libop/base/string_pool.c \
	libop/base/string_pool.h \
	libop/base/table.c \
	libop/base/table.h \
	libop/base/text.c \
	libop/base/text.h \
	libop/base/vector.c \
	libop/base/vector.h
