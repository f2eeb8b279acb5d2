# SPDX-License-Identifier: GPL-2.0-or-later
# The library is static, so each command holds only the files that it uses.
if BUILD_PP
noinst_LTLIBRARIES += pp/libpp.la
pp_libpp_la_SOURCES =
pp_libpp_la_LIBADD = cli/libcli.la $(LIBOP) $(COMPRESSION_LIBS) $(DLOPEN_LIBS) -lm

include pp/model/Makefile.inc
include pp/load/Makefile.inc
include pp/analyze/Makefile.inc
include pp/view/Makefile.inc
include pp/export/Makefile.inc
include pp/fleet/Makefile.inc
include pp/cmd/Makefile.inc

# Writes the sessions that the tests report on. It is not installed.
check_PROGRAMS += tests/tools/make_session
tests_tools_make_session_LDADD = cli/libcli.la $(LIBOP)
endif

EXTRA_DIST += tests/bench/fleet.py tests/bench/page_load.py tests/bench/sample_profile.lua \
	tests/bench/sample_profile.py
