# SPDX-License-Identifier: GPL-2.0-or-later
# Sets OP_CFLAGS from --enable-werror and --enable-sanitizers.
AC_DEFUN([OP_COMPILER_FLAGS], [
	OP_CFLAGS="-std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wundef"
	OP_CFLAGS="$OP_CFLAGS -Wmissing-prototypes -Wstrict-prototypes -Wwrite-strings"

	# libtool compiles for shared libraries, where a global function is otherwise never inlined.
	OP_CFLAGS="$OP_CFLAGS -fno-semantic-interposition"

	AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
	AS_IF([test "$enable_werror" = yes], [OP_CFLAGS="$OP_CFLAGS -Werror"])

	AC_ARG_ENABLE([sanitizers],
		[AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@],
			[build with ASan and UBSan, or with ThreadSanitizer])],
		[], [enable_sanitizers=no])
	AS_CASE([$enable_sanitizers],
		[no], [],
		[yes], [OP_CFLAGS="$OP_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
			OP_CFLAGS="$OP_CFLAGS -fno-omit-frame-pointer"],
		[thread], [OP_CFLAGS="$OP_CFLAGS -fsanitize=thread"],
		[AC_MSG_ERROR([--enable-sanitizers takes no value, or "thread"])])

	AC_SUBST([OP_CFLAGS])
])
