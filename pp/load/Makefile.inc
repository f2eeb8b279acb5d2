# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/load/builders.c \
	pp/load/charge.c \
	pp/load/columns.c \
	pp/load/copies.c \
	pp/load/details.c \
	pp/load/details.h \
	pp/load/diagnosis.c \
	pp/load/focus.c \
	pp/load/functions.c \
	pp/load/groups.c \
	pp/load/image_reader.c \
	pp/load/image_reader.h \
	pp/load/import.c \
	pp/load/inlined.c \
	pp/load/inputs.c \
	pp/load/inputs.h \
	pp/load/labels.c \
	pp/load/load.c \
	pp/load/load.h \
	pp/load/locate.c \
	pp/load/names.c \
	pp/load/periods.c \
	pp/load/permissions.c \
	pp/load/progress.c \
	pp/load/progress.h \
	pp/load/resample.c \
	pp/load/select.c \
	pp/load/session.c \
	pp/load/session.h \
	pp/load/sources.c \
	pp/load/sources.h \
	pp/load/spec.c \
	pp/load/spec.h \
	pp/load/stacks.c \
	pp/load/steps.h \
	pp/load/time_range.c
