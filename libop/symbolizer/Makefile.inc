# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/symbolizer/client.c \
	libop/symbolizer/client.h \
	libop/symbolizer/confine.c \
	libop/symbolizer/confine.h \
	libop/symbolizer/protocol.c \
	libop/symbolizer/protocol.h \
	libop/symbolizer/rules.c \
	libop/symbolizer/rules.h

pkglibexec_PROGRAMS += libop/opscope-reader
libop_opscope_reader_SOURCES = libop/symbolizer/main.c
libop_opscope_reader_LDADD = cli/libcli.la $(LIBOP)
