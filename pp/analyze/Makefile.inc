# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/analyze/activity.c \
	pp/analyze/activity.h \
	pp/analyze/calls.c \
	pp/analyze/compare.c \
	pp/analyze/cost.c \
	pp/analyze/cost.h \
	pp/analyze/diff.c \
	pp/analyze/diff.h \
	pp/analyze/exposure.c \
	pp/analyze/gate.c \
	pp/analyze/noise.c \
	pp/analyze/noise.h \
	pp/analyze/order.c \
	pp/analyze/paths.c \
	pp/analyze/paths.h \
	pp/analyze/ratio.c \
	pp/analyze/ratio.h \
	pp/analyze/report.c \
	pp/analyze/report.h \
	pp/analyze/totals.c \
	pp/analyze/tree.c \
	pp/analyze/tree.h
