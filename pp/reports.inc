# SPDX-License-Identifier: GPL-2.0-or-later
if BUILD_PP
noinst_LTLIBRARIES += pp/libpp.la

pp_libpp_la_SOURCES = \
	pp/annotate/annotate.c \
	pp/annotate/annotate.h \
	pp/annotate/assembly.c \
	pp/annotate/builders.c \
	pp/annotate/builders.h \
	pp/annotate/source.c \
	pp/annotate/sources.c \
	pp/annotate/sources.h \
	pp/command.c \
	pp/command.h \
	pp/export/archive.c \
	pp/export/archive.h \
	pp/export/gmon.c \
	pp/export/gmon.h \
	pp/export/gzip.c \
	pp/export/gzip.h \
	pp/images/details.c \
	pp/images/details.h \
	pp/images/inlined.c \
	pp/images/inlined.h \
	pp/images/locate.c \
	pp/images/locate.h \
	pp/images/names.c \
	pp/images/names.h \
	pp/images/opener.c \
	pp/images/opener.h \
	pp/images/position.c \
	pp/images/position.h \
	pp/images/reader.c \
	pp/images/reader.h \
	pp/inputs.c \
	pp/inputs.h \
	pp/list.c \
	pp/list.h \
	pp/model/by_name.c \
	pp/model/by_name.h \
	pp/model/calls.c \
	pp/model/calls.h \
	pp/model/columns.c \
	pp/model/columns.h \
	pp/model/compare.c \
	pp/model/copies.c \
	pp/model/copies.h \
	pp/model/cost.c \
	pp/model/cost.h \
	pp/model/diagnosis.c \
	pp/model/exposure.c \
	pp/model/exposure.h \
	pp/model/import.c \
	pp/model/import.h \
	pp/model/labels.c \
	pp/model/labels.h \
	pp/model/model.c \
	pp/model/model.h \
	pp/model/noise.c \
	pp/model/noise.h \
	pp/model/notes.c \
	pp/model/notes.h \
	pp/model/order.c \
	pp/model/paths.c \
	pp/model/paths.h \
	pp/model/periods.c \
	pp/model/periods.h \
	pp/model/report.c \
	pp/model/report.h \
	pp/model/resample.c \
	pp/model/resample.h \
	pp/model/select.c \
	pp/model/select.h \
	pp/model/session.c \
	pp/model/session.h \
	pp/model/spec.c \
	pp/model/spec.h \
	pp/model/time_range.c \
	pp/model/time_range.h \
	pp/model/tree.c \
	pp/model/tree.h \
	pp/output.c \
	pp/output.h \
	pp/output_tree.c \
	pp/output_tree.h \
	pp/path.c \
	pp/path.h \
	pp/permissions.c \
	pp/permissions.h \
	pp/progress.c \
	pp/progress.h \
	pp/view/images.c \
	pp/view/json.c \
	pp/view/line.c \
	pp/view/line.h \
	pp/view/preamble.c \
	pp/view/preamble.h \
	pp/view/symbols.c \
	pp/view/views.h
pp_libpp_la_LIBADD = cli/libcli.la $(LIBOP) $(COMPRESSION_LIBS) -lm

bin_PROGRAMS += pp/opannotate pp/oparchive pp/opgprof pp/opimport pp/opreport
dist_man_MANS += docs/man/opannotate.1 docs/man/oparchive.1 docs/man/opgprof.1 \
	docs/man/opimport.1 docs/man/opreport.1
pp_opannotate_LDADD = pp/libpp.la
pp_oparchive_LDADD = pp/libpp.la
pp_opgprof_LDADD = pp/libpp.la
pp_opimport_LDADD = pp/libpp.la
pp_opreport_LDADD = pp/libhtml.la pp/libpp.la
pp_opreport_SOURCES = \
	pp/gate.c \
	pp/gate.h \
	pp/live.c \
	pp/live.h \
	pp/opreport.c \
	pp/terminal.c \
	pp/terminal.h \
	pp/view/xml.c \
	pp/view/xml_setup.c \
	pp/view/xml_setup.h \
	pp/view/xml_writer.c \
	pp/view/xml_writer.h

# Writes the sessions that the tests report on. It is not installed.
check_PROGRAMS += tests/tools/make_session
tests_tools_make_session_LDADD = cli/libcli.la $(LIBOP)
endif
