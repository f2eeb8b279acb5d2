# SPDX-License-Identifier: GPL-2.0-or-later
daemon_librecorder_la_SOURCES += \
	daemon/aggregate/aggregator.c \
	daemon/aggregate/aggregator.h \
	daemon/aggregate/slice.h
