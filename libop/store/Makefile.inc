# SPDX-License-Identifier: GPL-2.0-or-later
libop_libop_la_SOURCES += \
	libop/store/copier.c \
	libop/store/copy.c \
	libop/store/counts.c \
	libop/store/counts.h \
	libop/store/database.c \
	libop/store/database.h \
	libop/store/dictionary.c \
	libop/store/dictionary.h \
	libop/store/internal.h \
	libop/store/layout.c \
	libop/store/layout.h \
	libop/store/loss.c \
	libop/store/loss.h \
	libop/store/merge.c \
	libop/store/model.h \
	libop/store/name_links.c \
	libop/store/notes.h \
	libop/store/profile.c \
	libop/store/profile.h \
	libop/store/ranges.c \
	libop/store/reader.c \
	libop/store/records.c \
	libop/store/records.h \
	libop/store/rows.c \
	libop/store/schema.c \
	libop/store/schema.h \
	libop/store/segment.c \
	libop/store/sql.c \
	libop/store/sql.h \
	libop/store/summary.c \
	libop/store/tasks.c \
	libop/store/tasks.h \
	libop/store/timeline.c \
	libop/store/trim.c \
	libop/store/version_1.c \
	libop/store/vfs.c \
	libop/store/vfs.h \
	libop/store/writer.c \
	libop/store/writer.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/store
tests_unit_store_LDADD = $(LIBOP) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/vfs
tests_unit_vfs_LDADD = $(LIBOP) $(CMOCKA_LIBS)
endif
