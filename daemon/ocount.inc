# SPDX-License-Identifier: GPL-2.0-or-later
bin_PROGRAMS += daemon/ocount
daemon_ocount_SOURCES = daemon/ocount.c daemon/ocount.h daemon/ocount_options.c \
	daemon/ocount_report.c
daemon_ocount_LDADD = cli/libcli.la $(COUNTERS_LIBS)
dist_man_MANS += docs/man/ocount.1
