# SPDX-License-Identifier: GPL-2.0-or-later
AC_PREREQ([2.69])
AC_INIT([opscope], [0.1.0])
AC_CONFIG_SRCDIR([module/oprofile_abi.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AC_PATH_PROG([PYTHON], [python3], [python3])

AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([opscope runs on Linux only])])

AC_ARG_ENABLE([pp],
	[AS_HELP_STRING([--disable-pp], [build only the recording tools, for a small target])],
	[], [enable_pp=yes])
AM_CONDITIONAL([BUILD_PP], [test "$enable_pp" = yes])
AS_IF([test "$enable_pp" = yes], [AC_DEFINE([BUILD_PP], [1], [The report tools are built.])])

OP_COMPILER_FLAGS
OP_KERNEL_MODULE

OP_REQUIRE_PACKAGE([POPT], [popt], [libpopt-dev])
OP_REQUIRE_PACKAGE([SQLITE], [sqlite3 >= 3.31], [libsqlite3-dev])
OP_REQUIRE_PACKAGE([ZSTD], [libzstd >= 1.4], [libzstd-dev])
OP_REQUIRE_PACKAGE([SECCOMP], [libseccomp >= 2.5], [libseccomp-dev])
OP_LIBPFM
AS_IF([test "$enable_pp" = yes], [OP_LIBCURL])
AS_IF([test "$enable_pp" = yes], [OP_REQUIRE_PACKAGE([XML], [libxml-2.0], [libxml2-dev])])
OP_REQUIRE_PACKAGE([ELFUTILS], [libdw >= 0.176 libelf], [libdw-dev and libelf-dev])
OP_REQUIRE_PACKAGE([COMPRESSION], [liblzma zlib], [liblzma-dev and zlib1g-dev])
OP_BFD
AS_IF([test "$enable_pp" = yes], [OP_OPCODES])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_CONFIG_FILES([Makefile libop/counters/opscope.pc])
AC_OUTPUT
