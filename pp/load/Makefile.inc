# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/load/builders.c \
	pp/load/builders.h \
	pp/load/by_name.c \
	pp/load/by_name.h \
	pp/load/columns.c \
	pp/load/copies.c \
	pp/load/copies.h \
	pp/load/diagnosis.c \
	pp/load/import.c \
	pp/load/import.h \
	pp/load/inputs.c \
	pp/load/inputs.h \
	pp/load/labels.c \
	pp/load/load.c \
	pp/load/load.h \
	pp/load/notes.c \
	pp/load/notes.h \
	pp/load/passes.h \
	pp/load/periods.c \
	pp/load/periods.h \
	pp/load/permissions.c \
	pp/load/permissions.h \
	pp/load/progress.c \
	pp/load/progress.h \
	pp/load/resample.c \
	pp/load/select.c \
	pp/load/select.h \
	pp/load/session.c \
	pp/load/session.h \
	pp/load/sources.c \
	pp/load/sources.h \
	pp/load/spec.c \
	pp/load/spec.h \
	pp/load/time_range.c \
	pp/load/time_range.h

pp_libpp_la_SOURCES += \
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
	pp/images/reader.h
