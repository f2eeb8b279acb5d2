# SPDX-License-Identifier: GPL-2.0-or-later
bin_PROGRAMS += daemon/ocount daemon/opcontrol daemon/operf daemon/oprofiled
dist_man_MANS += docs/man/ocount.1 docs/man/opcontrol.1 docs/man/operf.1 docs/man/oprofiled.1

daemon_ocount_SOURCES = daemon/cmd/ocount.c daemon/cmd/ocount.h daemon/cmd/ocount_options.c \
	daemon/cmd/ocount_report.c
daemon_ocount_LDADD = $(RECORDER_LINK)
daemon_opcontrol_SOURCES = daemon/cmd/opcontrol.c
daemon_opcontrol_LDADD = $(RECORDER_LINK)
daemon_operf_SOURCES = daemon/cmd/operf.c daemon/cmd/operf.h daemon/cmd/operf_options.c
daemon_operf_LDADD = $(RECORDER_LINK)
daemon_oprofiled_SOURCES = daemon/cmd/oprofiled.c
daemon_oprofiled_LDADD = $(RECORDER_LINK)
