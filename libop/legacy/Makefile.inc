# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/legacy/file.c \
	libop/legacy/file.h \
	libop/legacy/legacy.c \
	libop/legacy/legacy.h \
	libop/legacy/name.c
