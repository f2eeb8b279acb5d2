/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The layer between SQLite and a session's files, which lets the write-ahead log (WAL) work on any
 * file system.
 *
 * SQLite's connections share an index of the WAL by mapping one file. JFFS2 and many FUSE and 9p
 * mounts refuse that, and over a network the machines would each see another index. So here a
 * reader builds an index of its own from the WAL, and a writer maps the file only where that is
 * sound, for the sake of other programs that use SQLite.
 *
 * The shared index also tells a writer what its readers still need. In its place, a reader holds a
 * lock on the WAL. The writer goes on appending meanwhile, but neither copies the WAL into the
 * database nor starts it again. A read-only connection thus sees one commit until it is closed.
 */
#ifndef OP_STORE_VFS_H
#define OP_STORE_VFS_H

#include <stdbool.h>

/* Registers the layer if need be, and returns its name for sqlite3_open_v2(). */
const char *op_vfs_name(void);

/* Whether a writer has this WAL open, on any machine that shares the file system's locks. */
bool op_vfs_has_writer(int wal);

#endif
