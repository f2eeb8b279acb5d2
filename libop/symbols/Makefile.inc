# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/symbols/arm_functions.c \
	libop/symbols/arm_functions.h \
	libop/symbols/demangle.c \
	libop/symbols/demangle.h \
	libop/symbols/kallsyms.c \
	libop/symbols/kallsyms.h \
	libop/symbols/plt.c \
	libop/symbols/symbol_reader.c \
	libop/symbols/symbol_table.c \
	libop/symbols/symbol_table.h \
	libop/symbols/symbols.c \
	libop/symbols/symbols.h \
	libop/symbols/unwind_bounds.c

EXTRA_DIST += tests/bench/symbolizer.py
