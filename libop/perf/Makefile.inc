# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/perf/decoder.c \
	libop/perf/decoder.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/perf_decoder
tests_unit_perf_decoder_LDADD = $(LIBOP) $(CMOCKA_LIBS)
endif
