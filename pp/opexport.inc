# SPDX-License-Identifier: GPL-2.0-or-later
if BUILD_PP
bin_PROGRAMS += pp/opexport
dist_man_MANS += docs/man/opexport.1
pp_opexport_LDADD = pp/libpp.la
pp_opexport_SOURCES = \
	pp/export/callgrind.c \
	pp/export/folded.c \
	pp/export/formats.c \
	pp/export/formats.h \
	pp/export/llvm_sample.c \
	pp/export/pprof.c \
	pp/fleet/batch.c \
	pp/fleet/batch.h \
	pp/fleet/push.c \
	pp/fleet/push.h \
	pp/fleet/queue.c \
	pp/fleet/queue.h \
	pp/fleet/schema.c \
	pp/fleet/schema.h \
	pp/opexport.c

# What reads a fleet, for every report tool.
pp_libpp_la_LIBADD += $(COMPRESSION_LIBS) $(DLOPEN_LIBS)
pp_libpp_la_SOURCES += \
	pp/export/gzip.c \
	pp/export/gzip.h \
	pp/fleet/access.c \
	pp/fleet/access.h \
	pp/fleet/http.c \
	pp/fleet/http.h \
	pp/fleet/load.c \
	pp/fleet/load.h \
	pp/fleet/origins.c \
	pp/fleet/origins.h \
	pp/fleet/record.c \
	pp/fleet/record.h \
	pp/fleet/refusal.c \
	pp/fleet/refusal.h \
	pp/fleet/resolver.c \
	pp/fleet/resolver.h \
	pp/fleet/scope.c \
	pp/fleet/scope.h \
	pp/fleet/server.c \
	pp/fleet/server.h \
	pp/fleet/tables.c \
	pp/fleet/tables.h
endif

EXTRA_DIST += tests/bench/fleet.py tests/bench/sample_profile.lua tests/bench/sample_profile.py
