# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/perf/build_id.c \
	libop/perf/build_id.h \
	libop/perf/decoder.c \
	libop/perf/decoder.h \
	libop/perf/file.c \
	libop/perf/file.h \
	libop/perf/header.c \
	libop/perf/header.h \
	libop/perf/input.c \
	libop/perf/input.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/perf_decoder
tests_unit_perf_decoder_LDADD = $(LIBOP) $(CMOCKA_LIBS)
endif
