# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/elf/debug_file.c \
	libop/elf/debug_file.h \
	libop/elf/debuginfod.c \
	libop/elf/debuginfod.h \
	libop/elf/eh_frame.c \
	libop/elf/eh_frame.h \
	libop/elf/elf_file.c \
	libop/elf/elf_file.h \
	libop/elf/identity.c \
	libop/elf/identity.h \
	libop/elf/layout.c \
	libop/elf/layout.h \
	libop/elf/notes.c \
	libop/elf/segments.h \
	libop/elf/vmlinux.h
