# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/fleet/access.c \
	pp/fleet/access.h \
	pp/fleet/batch.c \
	pp/fleet/batch.h \
	pp/fleet/fleet.h \
	pp/fleet/http.c \
	pp/fleet/http.h \
	pp/fleet/load.c \
	pp/fleet/origins.c \
	pp/fleet/push.c \
	pp/fleet/record.c \
	pp/fleet/record.h \
	pp/fleet/resolver.c \
	pp/fleet/resolver.h \
	pp/fleet/schema.c \
	pp/fleet/scope.c \
	pp/fleet/scope.h \
	pp/fleet/server.c \
	pp/fleet/server.h \
	pp/fleet/tables.c \
	pp/fleet/tables.h
