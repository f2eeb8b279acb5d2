# SPDX-License-Identifier: GPL-2.0-or-later
# Three layers, so that the recorder links no object-file library and its image reader no
# disassembler.
noinst_LTLIBRARIES += libop/libimage_base.la libop/libsymbols.la

libop_libimage_base_la_SOURCES = \
	libop/image/identity.h \
	libop/image/notes.c \
	libop/image/notes.h \
	libop/image/segments.h

libop_libsymbols_la_SOURCES = \
	libop/image/arm_functions.c \
	libop/image/arm_functions.h \
	libop/image/arm_instruction.c \
	libop/image/arm_instruction.h \
	libop/image/debug_file.c \
	libop/image/debug_file.h \
	libop/image/digest.h \
	libop/image/eh_frame.c \
	libop/image/eh_frame.h \
	libop/image/elf_file.c \
	libop/image/elf_file.h \
	libop/image/identity.c \
	libop/image/layout.c \
	libop/image/layout.h \
	libop/image/leb128.h \
	libop/image/memory_file.c \
	libop/image/memory_file.h \
	libop/image/plt.c \
	libop/image/plt.h \
	libop/image/sorted.h \
	libop/image/spans.c \
	libop/image/spans.h \
	libop/image/symbol_reader.c \
	libop/image/symbol_reader.h \
	libop/image/symbol_table.c \
	libop/image/symbol_table.h \
	libop/image/symbols.c \
	libop/image/symbols.h \
	libop/image/unwind_bounds.c \
	libop/image/unwind_bounds.h \
	libop/image/warning.h
libop_libsymbols_la_LIBADD = libop/libimage_base.la libop/libbase.la \
	$(BFD_LIBS) $(ELFUTILS_LIBS) $(COMPRESSION_LIBS)

EXTRA_DIST += tests/bench/symbolizer.py

if BUILD_PP
noinst_LTLIBRARIES += libop/libimage.la
libop_libimage_la_SOURCES = \
	libop/image/code.c \
	libop/image/code.h \
	libop/image/debuginfod.c \
	libop/image/debuginfod.h \
	libop/image/demangle.c \
	libop/image/demangle.h \
	libop/image/disassembler.h \
	libop/image/dwarf_file.c \
	libop/image/dwarf_file.h \
	libop/image/image.c \
	libop/image/image.h \
	libop/image/image_state.h \
	libop/image/line_header.c \
	libop/image/line_table.c \
	libop/image/line_table.h \
	libop/image/lines.c \
	libop/image/lines.h \
	libop/image/overlays.c \
	libop/image/overlays.h \
	libop/image/objdump.c \
	libop/image/opcodes.c \
	libop/image/scopes.c \
	libop/image/scopes.h \
	libop/image/short_names.c \
	libop/image/short_names.h \
	libop/image/units.c \
	libop/image/units.h
libop_libimage_la_LIBADD = $(OPCODES_LIBS) libop/libsymbols.la

# Lets the tests ask this library directly. It is not installed.
check_PROGRAMS += tests/tools/image_query
tests_tools_image_query_LDADD = libop/libimage.la
endif
