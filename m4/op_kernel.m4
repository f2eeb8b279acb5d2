# SPDX-License-Identifier: GPL-2.0-or-later
# OP_KERNEL_MODULE
# Handles --with-kernel. Sets KERNEL_DIR, KERNEL_RELEASE, KERNEL_MAKE_FLAGS and kernelmoduledir.
AC_DEFUN([OP_KERNEL_MODULE], [
AC_ARG_WITH([kernel],
	[AS_HELP_STRING([--with-kernel@<:@=DIR@:>@],
		[also build oprofile.ko, against the kernel in DIR or the running one])],
	[], [with_kernel=no])
AC_ARG_WITH([module-dir],
	[AS_HELP_STRING([--with-module-dir=DIR],
		[where oprofile.ko is installed @<:@/lib/modules/RELEASE/extra, under the prefix
		unless that is /usr or /usr/local@:>@])])
AC_ARG_VAR([KERNEL_MAKE_FLAGS], [more arguments for the kernel's make, such as LLVM=1])
AM_CONDITIONAL([BUILD_MODULE], [test "$with_kernel" != no])

AS_IF([test "$with_kernel" != no], [
	AS_IF([test "$with_kernel" = yes], [with_kernel=/lib/modules/$(uname -r)/build])
	op_release_header=$with_kernel/include/generated/utsrelease.h
	AS_IF([test ! -r "$op_release_header"],
		[AC_MSG_ERROR([$with_kernel is no configured and built kernel; on Debian, install linux-headers-RELEASE and give its folder in /usr/src])])
	KERNEL_DIR=$(cd "$with_kernel" && pwd)
	KERNEL_RELEASE=$(cut -d '"' -f 2 "$op_release_header")

	AS_IF([test "$cross_compiling" = yes], [
		AS_CASE([$host_cpu],
			[aarch64*], [op_kernel_arch=arm64],
			[arm*], [op_kernel_arch=arm],
			[powerpc*], [op_kernel_arch=powerpc],
			[riscv*], [op_kernel_arch=riscv],
			[i?86 | x86_64], [op_kernel_arch=x86],
			[op_kernel_arch=$host_cpu])
		KERNEL_CROSS_FLAGS="ARCH=$op_kernel_arch CROSS_COMPILE=$host_alias-"
	])

	AS_CASE([$prefix], [NONE | /usr | /usr/local], [op_module_root=], [op_module_root='${prefix}'])
	kernelmoduledir=${with_module_dir:-$op_module_root/lib/modules/$KERNEL_RELEASE/extra}
])
AC_SUBST([KERNEL_DIR])
AC_SUBST([KERNEL_RELEASE])
AC_SUBST([KERNEL_CROSS_FLAGS])
AC_SUBST([kernelmoduledir])
])
