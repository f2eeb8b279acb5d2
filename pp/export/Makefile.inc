# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/export/archive.c \
	pp/export/callgrind.c \
	pp/export/folded.c \
	pp/export/formats.c \
	pp/export/formats.h \
	pp/export/gmon.c \
	pp/export/llvm_sample.c \
	pp/export/pprof.c
