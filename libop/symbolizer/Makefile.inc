# SPDX-License-Identifier: GPL-2.0-or-later
pkglibexec_PROGRAMS += libop/opscope-reader
libop_opscope_reader_LDADD = $(LIBOP)
libop_opscope_reader_LDFLAGS = $(AM_LDFLAGS) $(OPCODES_LDFLAGS)
libop_opscope_reader_SOURCES = \
	libop/symbolizer/main.c \
	libop/symbolizer/serve_function.c \
	libop/symbolizer/serve_recorder.c \
	libop/symbolizer/serve_search.c \
	libop/symbolizer/server.h

libop_libop_la_SOURCES += libop/symbolizer/client.c libop/symbolizer/client.h \
	libop/symbolizer/protocol.c libop/symbolizer/protocol.h

if BUILD_PP
libop_opscope_reader_SOURCES += libop/symbolizer/serve_report.c
libop_libop_la_SOURCES += libop/symbolizer/remote_image.c libop/symbolizer/remote_image.h
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/symbol_cache
tests_unit_symbol_cache_SOURCES = tests/unit/symbol_cache.c libop/symbolizer/serve_recorder.c
tests_unit_symbol_cache_LDADD = $(LIBOP) $(CMOCKA_LIBS)
tests_unit_symbol_cache_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=op_memory_installed
endif
