# SPDX-License-Identifier: GPL-2.0-or-later
if BUILD_PP
libop_libop_la_SOURCES += \
	libop/dwarf/dwarf_file.c \
	libop/dwarf/image.c \
	libop/dwarf/image.h \
	libop/dwarf/line_header.c \
	libop/dwarf/line_table.c \
	libop/dwarf/overlays.c \
	libop/dwarf/scopes.c \
	libop/dwarf/units.c \
	libop/dwarf/units.h
endif
