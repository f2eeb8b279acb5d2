# SPDX-License-Identifier: GPL-2.0-or-later
# libpfm4 is loaded at run time, so building takes only its header. Sets DLOPEN_LIBS.
AC_DEFUN([OP_LIBPFM], [
	AC_ARG_WITH([libpfm],
		[AS_HELP_STRING([--without-libpfm], [do not take event names from libpfm4])])
	AS_IF([test "$with_libpfm" != no], [
		AC_CHECK_HEADERS([perfmon/pfmlib_perf_event.h], [
			AC_CHECK_FUNC([dlopen], [], [DLOPEN_LIBS=-ldl])
		], [
			AS_IF([test "$with_libpfm" = yes],
				[AC_MSG_ERROR([libpfm4 is missing; on Debian, install libpfm4-dev])])
		])
	])
	AC_SUBST([DLOPEN_LIBS])
])
