# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/arch/aarch64.c \
	libop/arch/arch.c \
	libop/arch/arch.h \
	libop/arch/arm.c \
	libop/arch/arm_instruction.c \
	libop/arch/arm_instruction.h \
	libop/arch/machines.h \
	libop/arch/others.c \
	libop/arch/riscv.c \
	libop/arch/riscv_instruction.c \
	libop/arch/riscv_instruction.h \
	libop/arch/riscv_trace.c \
	libop/arch/x86.c

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/arch
tests_unit_arch_LDADD = $(LIBOP) $(CMOCKA_LIBS)
endif
