# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += libop/libstream.la
libop_libstream_la_SOURCES = libop/stream/decoder.c libop/stream/decoder.h module/oprofile_abi.h
