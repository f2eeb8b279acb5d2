# SPDX-License-Identifier: GPL-2.0-or-later
if BUILD_PP
bin_PROGRAMS += pp/ophelp
pp_ophelp_SOURCES = pp/ophelp.c pp/ophelp.h pp/ophelp_select.c pp/ophelp_text.c pp/ophelp_xml.c
pp_ophelp_LDADD = cli/libcli.la $(COUNTERS_LIBS) $(XML_LIBS)
dist_man_MANS += docs/man/ophelp.1
endif
