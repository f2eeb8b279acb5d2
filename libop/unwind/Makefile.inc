# SPDX-License-Identifier: GPL-2.0-or-later
# The first only follows rules. The second makes them, and so parses files.
noinst_LTLIBRARIES += libop/libframes.la libop/librules.la
libop_libframes_la_SOURCES = \
	libop/unwind/brief.c \
	libop/unwind/brief.h \
	libop/unwind/frame_pointer.c \
	libop/unwind/frame_pointer.h \
	libop/unwind/machine.c \
	libop/unwind/machine.h \
	libop/unwind/rule.h \
	libop/unwind/walk.c \
	libop/unwind/walk.h \
	module/frame_walk.c \
	module/frame_walk.h
libop_librules_la_SOURCES = \
	libop/unwind/arm.c \
	libop/unwind/arm.h \
	libop/unwind/arm_code.c \
	libop/unwind/arm_code.h \
	libop/unwind/arm_exidx.c \
	libop/unwind/arm_frame.c \
	libop/unwind/arm_frame.h \
	libop/unwind/brief_rows.c \
	libop/unwind/brief_rows.h \
	libop/unwind/brief_writer.c \
	libop/unwind/brief_writer.h \
	libop/unwind/cfi.c \
	libop/unwind/cfi.h \
	libop/unwind/idioms.c \
	libop/unwind/idioms.h \
	libop/unwind/tables.c \
	libop/unwind/tables.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/frame_walk
tests_unit_frame_walk_LDADD = libop/libframes.la $(CMOCKA_LIBS)
endif

check_PROGRAMS += tests/tools/check_briefs tests/tools/unwind_rules
tests_tools_check_briefs_LDADD = $(tests_tools_unwind_rules_LDADD)
tests_tools_unwind_rules_LDADD = libop/librules.la libop/libframes.la libop/libsymbols.la \
	cli/libcli.la libop/libbase.la
