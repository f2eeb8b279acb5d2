# SPDX-License-Identifier: GPL-2.0-or-later
# libcurl is loaded at run time, so building takes only its header.
AC_DEFUN([OP_LIBCURL], [
	AC_ARG_WITH([libcurl],
		[AS_HELP_STRING([--without-libcurl], [leave out pushing to and reporting on a fleet])])
	AS_IF([test "$with_libcurl" != no], [
		AC_CHECK_HEADERS([curl/curl.h], [AC_CHECK_FUNC([dlopen], [], [DLOPEN_LIBS=-ldl])], [
			AS_IF([test "$with_libcurl" = yes],
				[AC_MSG_ERROR([libcurl is missing; on Debian, install libcurl4-openssl-dev])])
		])
	])
])
