# SPDX-License-Identifier: GPL-2.0-or-later
# Our own commands link the reservations in; other programs get them as libopscope.so.
noinst_LTLIBRARIES += libop/libcounters.la
libop_libcounters_la_SOURCES = \
	libop/counters/config.c \
	libop/counters/conflict.c \
	libop/counters/counter.c \
	libop/counters/counting.c \
	libop/counters/counting.h \
	libop/counters/monitor.c \
	libop/counters/objects.h \
	libop/counters/perf.c \
	libop/counters/perf.h \
	libop/counters/reservation.c
COUNTERS_LIBS = libop/libcounters.la libop/libevents.la libop/libbase.la

lib_LTLIBRARIES = libop/libopscope.la
libop_libopscope_la_SOURCES =
libop_libopscope_la_LIBADD = $(COUNTERS_LIBS)
# It stays loaded, as it may have threads running.
libop_libopscope_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/libop/counters/libopscope.map
EXTRA_libop_libopscope_la_DEPENDENCIES = libop/counters/libopscope.map
EXTRA_DIST += libop/counters/libopscope.map

pkginclude_HEADERS = libop/counters/opscope/counters.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libop/counters/opscope.pc
dist_man_MANS += docs/man/opscope-counters.3

EXTRA_DIST += tests/unit/counters.h
if HAVE_CMOCKA
check_PROGRAMS += tests/unit/counters tests/unit/monitors
tests_unit_counters_LDADD = $(COUNTERS_LIBS) $(CMOCKA_LIBS)
tests_unit_monitors_LDADD = $(COUNTERS_LIBS) $(CMOCKA_LIBS)
endif
