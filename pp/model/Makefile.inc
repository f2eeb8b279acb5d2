# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/model/list.c \
	pp/model/list.h \
	pp/model/model.c \
	pp/model/model.h \
	pp/model/path.c \
	pp/model/path.h
