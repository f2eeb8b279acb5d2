# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += cli/libcli.la
cli_libcli_la_SOURCES = cli/message.c cli/message.h cli/options.c cli/options.h
cli_libcli_la_LIBADD = $(POPT_LIBS)
cli_libcli_la_SOURCES += cli/duration.c cli/duration.h cli/help.c cli/help.h
cli_libcli_la_SOURCES += cli/launch.c cli/launch.h cli/quote.c cli/quote.h
cli_libcli_la_SOURCES += cli/output_file.c cli/output_file.h cli/output_path.c cli/output_path.h
