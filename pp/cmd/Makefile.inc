# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += pp/cmd/command.c pp/cmd/command.h

bin_PROGRAMS += pp/opannotate
dist_man_MANS += docs/man/opannotate.1
pp_opannotate_SOURCES = pp/cmd/opannotate.c
pp_opannotate_LDADD = pp/libpp.la

bin_PROGRAMS += pp/oparchive
dist_man_MANS += docs/man/oparchive.1
pp_oparchive_SOURCES = pp/cmd/oparchive.c
pp_oparchive_LDADD = pp/libpp.la

bin_PROGRAMS += pp/opexport
dist_man_MANS += docs/man/opexport.1
pp_opexport_SOURCES = pp/cmd/opexport.c
pp_opexport_LDADD = pp/libpp.la

bin_PROGRAMS += pp/opgprof
dist_man_MANS += docs/man/opgprof.1
pp_opgprof_SOURCES = pp/cmd/opgprof.c
pp_opgprof_LDADD = pp/libpp.la

bin_PROGRAMS += pp/opimport
dist_man_MANS += docs/man/opimport.1
pp_opimport_SOURCES = pp/cmd/opimport.c
pp_opimport_LDADD = pp/libpp.la

bin_PROGRAMS += pp/opreport
dist_man_MANS += docs/man/opreport.1
pp_opreport_SOURCES = pp/cmd/opreport.c pp/cmd/opreport.h pp/cmd/opreport_options.c
pp_opreport_LDADD = pp/libpp.la

bin_PROGRAMS += pp/ophelp
dist_man_MANS += docs/man/ophelp.1
pp_ophelp_SOURCES = pp/cmd/ophelp.c pp/cmd/ophelp.h pp/cmd/ophelp_select.c pp/cmd/ophelp_text.c \
	pp/cmd/ophelp_xml.c
pp_ophelp_LDADD = pp/libpp.la
