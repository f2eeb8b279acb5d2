# SPDX-License-Identifier: GPL-2.0-or-later
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(top_srcdir) $(OP_PACKAGE_CFLAGS) \
	-DOP_PREFIX='"$(prefix)"' -DOP_BINDIR='"$(bindir)"' \
	-DOP_DATADIR='"$(pkgdatadir)"' -DOP_LIBEXECDIR='"$(pkglibexecdir)"'
AM_CFLAGS = $(OP_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror

bin_PROGRAMS =
pkglibexec_PROGRAMS =
check_PROGRAMS =
noinst_LTLIBRARIES =
dist_man_MANS =
nobase_dist_pkgdata_DATA =
CLEANFILES =
EXTRA_DIST = COPYING.LESSER NEWS.md .clang-format .clang-tidy .flake8 debian docs scripts

include libop/Makefile.inc
include events/Makefile.inc
include cli/Makefile.inc
include daemon/Makefile.inc
include pp/Makefile.inc
include completions/Makefile.inc
include module/Makefile.inc
include tests/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/bench/Makefile.inc

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
