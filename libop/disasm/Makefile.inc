# SPDX-License-Identifier: GPL-2.0-or-later
if BUILD_PP
libop_libop_la_SOURCES += \
	libop/disasm/code.c \
	libop/disasm/code.h \
	libop/disasm/disassembler.h \
	libop/disasm/objdump.c \
	libop/disasm/objdump_run.c \
	libop/disasm/opcodes.c

# Lets the tests ask for symbols, lines and code directly. It is not installed.
check_PROGRAMS += tests/tools/image_query
tests_tools_image_query_LDADD = $(LIBOP)
endif
