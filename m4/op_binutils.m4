# SPDX-License-Identifier: GPL-2.0-or-later
# The shared libraries of binutils are private to one release of it, so these are linked statically.

# OP_TRY_LINK_WITH(LIBRARIES, PROLOGUE, BODY, IF-IT-LINKS, IF-NOT)
AC_DEFUN([OP_TRY_LINK_WITH], [
	op_saved_libs=$LIBS
	LIBS="$1 $LIBS"
	AC_LINK_IFELSE([AC_LANG_PROGRAM([[$2]], [[$3]])], [op_linked=yes], [op_linked=no])
	LIBS=$op_saved_libs
	AS_IF([test $op_linked = yes], [$4], [$5])
])

# Sets BFD_LIBS, and finds the demanglers. What libbfd itself needs depends on its release and on
# how it was configured.
AC_DEFUN([OP_BFD], [
	AC_MSG_CHECKING([how to link libbfd statically])
	BFD_LIBS=
	for op_sframe in -l:libsframe.a ""; do
		op_libs="-l:libbfd.a $op_sframe -l:libiberty.a $COMPRESSION_LIBS $ZSTD_LIBS -ldl"
		OP_TRY_LINK_WITH([$op_libs], [
			#include <bfd.h>
			void *sha1_buffer(const char *, size_t, void *);
			void *md5_buffer(const char *, size_t, void *);], [
			bfd_init();
			bfd_get_symbol_version_string(bfd_openr("", 0), 0, 0, 0);
			return bfd_check_format(bfd_openr("", 0), bfd_object) ||
				sha1_buffer("", 0, 0) || md5_buffer("", 0, 0);],
			[BFD_LIBS=$op_libs; break], [])
	done
	AC_MSG_RESULT([${BFD_LIBS:-no way found}])
	AS_IF([test -z "$BFD_LIBS"], [AC_MSG_ERROR(
		[libbfd.a (2.35 or later) or libiberty.a is missing; on Debian, install binutils-dev and libiberty-dev])])
	AC_SUBST([BFD_LIBS])

	dnl The tables of libopcodes need 400 KB of relocations, which every symbolizer would map.
	OP_TRY_LINK_WITH([-Wl,--fatal-warnings,-z,pack-relative-relocs], [], [],
		[AC_SUBST([OPCODES_LDFLAGS], [-Wl,-z,pack-relative-relocs])], [])

	AC_CHECK_HEADERS([libiberty/demangle.h demangle.h], [op_demangle=yes; break], [],
		[#define HAVE_DECL_BASENAME 1])
	AS_IF([test "$op_demangle" != yes],
		[AC_MSG_ERROR([demangle.h is missing; on Debian, install libiberty-dev])])
])

# Sets OPCODES_LIBS, which go before BFD_LIBS.
AC_DEFUN([OP_OPCODES], [
	OPCODES_LIBS=-l:libopcodes.a
	AC_MSG_CHECKING([for libopcodes])
	OP_TRY_LINK_WITH([$OPCODES_LIBS $BFD_LIBS], [#include <dis-asm.h>],
		[disassemble_free_target(0); return !disassembler(bfd_arch_unknown, 0, 0, 0);], [AC_MSG_RESULT([yes])],
		[AC_MSG_ERROR([libopcodes.a is missing; on Debian, install binutils-dev])])
	AC_SUBST([OPCODES_LIBS])

	AC_MSG_CHECKING([whether libopcodes prints styled text, as it does from 2.39])
	OP_TRY_LINK_WITH([$OPCODES_LIBS $BFD_LIBS], [#include <dis-asm.h>],
		[init_disassemble_info(0, 0, 0, 0);],
		[AC_DEFINE([HAVE_STYLED_DISASSEMBLY], [1], [libopcodes takes a styled printer.])], [])
	AC_MSG_RESULT([$op_linked])
])
