# SPDX-License-Identifier: GPL-2.0-or-later
# A program gets only the objects that it uses from this archive, and only the shared libraries that
# those need. So the recorder links no object-file library.
noinst_LTLIBRARIES += libop/libop.la
libop_libop_la_SOURCES =
libop_libop_la_LIBADD = $(SQLITE_LIBS) $(ZSTD_LIBS) $(OPCODES_LIBS) $(BFD_LIBS) $(ELFUTILS_LIBS) \
	$(COMPRESSION_LIBS) $(SECCOMP_LIBS)
# The others are separate, since libopscope.so is made of them.
LIBOP = libop/libop.la $(COUNTERS_LIBS)

include libop/base/Makefile.inc
include libop/arch/Makefile.inc
include libop/events/Makefile.inc
include libop/counters/Makefile.inc
include libop/elf/Makefile.inc
include libop/symbols/Makefile.inc
include libop/dwarf/Makefile.inc
include libop/disasm/Makefile.inc
include libop/unwind/Makefile.inc
include libop/perf/Makefile.inc
include libop/stream/Makefile.inc
include libop/store/Makefile.inc
include libop/legacy/Makefile.inc
include libop/sandbox/Makefile.inc
include libop/symbolizer/Makefile.inc
