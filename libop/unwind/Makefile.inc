# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/unwind/arm.c \
	libop/unwind/arm_code.c \
	libop/unwind/arm_exidx.c \
	libop/unwind/arm_frame.c \
	libop/unwind/arm_frame.h \
	libop/unwind/cfi.c \
	libop/unwind/compact.c \
	libop/unwind/compact.h \
	libop/unwind/compact_rows.c \
	libop/unwind/rule.h \
	libop/unwind/sources.h \
	libop/unwind/tables.c \
	libop/unwind/tables.h \
	libop/unwind/walk.c \
	libop/unwind/walk.h
libop_libop_la_SOURCES += module/frame_walk.c module/frame_walk.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/frame_walk
tests_unit_frame_walk_LDADD = $(LIBOP) $(CMOCKA_LIBS)
endif

check_PROGRAMS += tests/tools/check_compact_rows tests/tools/unwind_rules
tests_tools_check_compact_rows_LDADD = cli/libcli.la $(LIBOP)
tests_tools_unwind_rules_LDADD = cli/libcli.la $(LIBOP)
