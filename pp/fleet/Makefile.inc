# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/fleet/access.c \
	pp/fleet/batch.c \
	pp/fleet/failure.c \
	pp/fleet/fleet.h \
	pp/fleet/http.c \
	pp/fleet/load.c \
	pp/fleet/origins.c \
	pp/fleet/plan.c \
	pp/fleet/push.c \
	pp/fleet/query.h \
	pp/fleet/queue.c \
	pp/fleet/queue.h \
	pp/fleet/record.c \
	pp/fleet/resolver.c \
	pp/fleet/retention.c \
	pp/fleet/schema.c \
	pp/fleet/scope.c \
	pp/fleet/server.c \
	pp/fleet/server.h \
	pp/fleet/settings.c \
	pp/fleet/sums.c \
	pp/fleet/sums.h \
	pp/fleet/tables.c \
	pp/fleet/tables.h
