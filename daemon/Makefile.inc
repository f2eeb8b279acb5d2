# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += daemon/librecorder.la
daemon_librecorder_la_SOURCES =
RECORDER_LINK = daemon/librecorder.la cli/libcli.la $(LIBOP)

include daemon/broker/Makefile.inc
include daemon/system/Makefile.inc
include daemon/source/Makefile.inc
include daemon/process/Makefile.inc
include daemon/runtime/Makefile.inc
include daemon/stack/Makefile.inc
include daemon/aggregate/Makefile.inc
include daemon/commit/Makefile.inc
include daemon/recorder/Makefile.inc
include daemon/control/Makefile.inc
include daemon/cmd/Makefile.inc

check_PROGRAMS += tests/tools/checked_operf
tests_tools_checked_operf_SOURCES = tests/tools/checked_operf.c $(daemon_operf_SOURCES)
tests_tools_checked_operf_LDADD = $(RECORDER_LINK)
tests_tools_checked_operf_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=op_unwind,--wrap=unwinder_unwind

check_PROGRAMS += tests/tools/skidding_operf
tests_tools_skidding_operf_SOURCES = tests/tools/skidding_operf.c $(daemon_operf_SOURCES)
tests_tools_skidding_operf_LDADD = $(RECORDER_LINK)
tests_tools_skidding_operf_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=deferred_take

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/unwinder tests/unit/deferred
tests_unit_unwinder_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_deferred_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/code_file tests/unit/kernel_map tests/unit/privilege
check_PROGRAMS += tests/unit/bounds tests/unit/jits
tests_unit_bounds_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_jits_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/weights
tests_unit_weights_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_weights_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=ioctl
tests_unit_code_file_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_kernel_map_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_privilege_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
endif
