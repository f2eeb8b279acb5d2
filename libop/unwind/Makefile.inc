# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += libop/libframes.la
libop_libframes_la_SOURCES = \
	libop/unwind/frame_pointer.c \
	libop/unwind/frame_pointer.h \
	module/frame_walk.c \
	module/frame_walk.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/frame_walk
tests_unit_frame_walk_LDADD = libop/libframes.la $(CMOCKA_LIBS)
endif
