# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += libop/libevents.la
libop_libevents_la_SOURCES = \
	libop/events/assign.c \
	libop/events/catalog.c \
	libop/events/catalog.h \
	libop/events/cores.c \
	libop/events/cpu_set.c \
	libop/events/cpu_set.h \
	libop/events/cpu_types.c \
	libop/events/data_file.c \
	libop/events/directory.c \
	libop/events/directory.h \
	libop/events/event.c \
	libop/events/event.h \
	libop/events/event_file.c \
	libop/events/from_files.c \
	libop/events/from_kernel.c \
	libop/events/from_libpfm.c \
	libop/events/from_sysfs.c \
	libop/events/from_tracefs.c \
	libop/events/from_uprobe.c \
	libop/events/internal.h \
	libop/events/listing.h \
	libop/events/lookup.c \
	libop/events/pmu.c \
	libop/events/pmu_terms.c \
	libop/events/sbi.c \
	libop/events/spec.c \
	libop/events/unit_masks.c
libop_libevents_la_LIBADD = $(DLOPEN_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/events
tests_unit_events_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_EVENTS='"$(abs_top_srcdir)/events"'
tests_unit_events_LDADD = libop/libevents.la libop/libbase.la $(CMOCKA_LIBS)
endif
