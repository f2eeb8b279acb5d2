# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += libop/libperf.la
libop_libperf_la_SOURCES = libop/counters/perf.c libop/counters/perf.h
