# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/arch/arch.c \
	libop/arch/arch.h \
	libop/arch/arm_instruction.c \
	libop/arch/arm_instruction.h
