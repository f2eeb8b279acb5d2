# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/sandbox/accounts.c \
	libop/sandbox/accounts.h \
	libop/sandbox/calls.c \
	libop/sandbox/files.c \
	libop/sandbox/sandbox.h \
	libop/sandbox/symbolizer.c
