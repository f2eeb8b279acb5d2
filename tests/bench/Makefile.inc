# SPDX-License-Identifier: GPL-2.0-or-later
EXTRA_DIST += tests/bench/workloads

check_PROGRAMS += tests/bench/meter tests/bench/ring_capture tests/bench/ring_feed
tests_bench_ring_capture_SOURCES = tests/bench/ring_capture.c daemon/cmd/operf.c
tests_bench_ring_capture_LDADD = $(RECORDER_LINK)
tests_bench_ring_capture_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=perf_records_take
tests_bench_ring_feed_LDADD = $(RECORDER_LINK)
tests_bench_ring_feed_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=perf_counters_open
