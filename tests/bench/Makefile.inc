# SPDX-License-Identifier: GPL-2.0-or-later
EXTRA_DIST += tests/bench/workloads

check_PROGRAMS += tests/bench/meter

check_PROGRAMS += tests/bench/history
tests_bench_history_LDADD = cli/libcli.la $(LIBOP)
