# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/model/function_name.c \
	pp/model/function_name.h \
	pp/model/group.c \
	pp/model/group.h \
	pp/model/model.c \
	pp/model/model.h \
	pp/model/text.c \
	pp/model/text.h
