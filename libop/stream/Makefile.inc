# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/stream/decoder.c \
	libop/stream/decoder.h
libop_libop_la_SOURCES += module/oprofile_abi.h
