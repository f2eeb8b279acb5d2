# SPDX-License-Identifier: GPL-2.0-or-later
if BUILD_PP
bin_PROGRAMS += pp/opexport
dist_man_MANS += docs/man/opexport.1
pp_opexport_LDADD = pp/libpp.la $(COMPRESSION_LIBS)
pp_opexport_SOURCES = \
	pp/export/callgrind.c \
	pp/export/folded.c \
	pp/export/formats.c \
	pp/export/formats.h \
	pp/export/gzip.c \
	pp/export/gzip.h \
	pp/export/llvm_sample.c \
	pp/export/pprof.c \
	pp/opexport.c
endif
