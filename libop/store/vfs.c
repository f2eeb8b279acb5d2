// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/vfs.h"

#include <errno.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/mman.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"
#include "libop/store/layout.h"

/*
 * The bytes of the WAL that are locked. SQLite itself locks nothing in that file. Some 9p servers
 * lock the whole file for any byte, so a lock that lasts is never exclusive.
 */
enum wal_byte {
	READERS_BYTE,
	WRITER_BYTE,
	/* Held too by a writer with an index of its own, which would overwrite another's frames. */
	SOLE_WRITER_BYTE
};

#define FRAME_HEADER_SIZE 24

/* The locks of the index, as SQLite's "WAL-mode File Format" numbers them. */
enum index_lock {
	WRITE_LOCK,
	CHECKPOINT_LOCK,
	RECOVERY_LOCK,
	/* Taken exclusively to copy the WAL into the database. */
	DATABASE_READERS_LOCK,
	/* This one and the rest are taken exclusively, all at once, to start the WAL again. */
	FIRST_WAL_READER_LOCK
};

/* Follows the structure that SQLite's "unix" layer has for the same file. */
struct file {
	/* The "unix" layer's methods, and a copy in which some are replaced. */
	const sqlite3_io_methods *usual;
	sqlite3_io_methods methods;

	const char *wal_path;

	/* For a WAL: where the frames start that have not been synced, or 0. */
	sqlite3_int64 unsynced;
	/* A commit has been taken back, whose frames a reader may still have in its index. */
	bool has_retracted;

	/* The rest is for a database. */
	bool is_writer;
	/* For our locks. It is open while SQLite has the index. */
	int wal;
	bool shares_index;
	bool is_recovering;
	/* The index, unless it is shared. */
	OP_VECTOR(void *) regions;
};

static sqlite3_vfs *usual_vfs;

/*
 * The database whose WAL this thread is starting again. Until the WAL has its new header, a reader
 * would index frames that are about to be overwritten, so readers are locked out for that moment.
 */
static _Thread_local struct file *restarting;

static size_t usual_size(void)
{
	return ((size_t)usual_vfs->szOsFile + 7) / 8 * 8;
}

static struct file *file_of(sqlite3_file *handle)
{
	return (struct file *)((char *)handle + usual_size());
}

static struct flock one_byte(enum wal_byte byte, short type)
{
	return (struct flock){ .l_type = type, .l_start = byte, .l_len = 1 };
}

/* False if another holds the byte. Where there are no locks, no recorder starts. */
static bool try_lock(int wal, enum wal_byte byte, short type)
{
	struct flock lock = one_byte(byte, type);

	return fcntl(wal, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

static bool is_locked(int wal, enum wal_byte byte)
{
	struct flock lock = one_byte(byte, F_WRLCK);

	return fcntl(wal, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool op_vfs_has_writer(int wal)
{
	return is_locked(wal, WRITER_BYTE);
}

static bool can_share_index(int wal)
{
	if (op_file_may_be_remote(wal) || !op_file_has_locks(wal))
		return false;

	void *mapping = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, wal, 0);

	return mapping != MAP_FAILED && munmap(mapping, 1) == 0;
}

static bool join_writers(int wal, bool shares_index)
{
	if (!try_lock(wal, WRITER_BYTE, F_RDLCK))
		return false;
	if (shares_index)
		return !is_locked(wal, SOLE_WRITER_BYTE);
	return try_lock(wal, SOLE_WRITER_BYTE, F_RDLCK) && !is_locked(wal, WRITER_BYTE);
}

/* SQLite tries again for ten seconds while this returns SQLITE_BUSY. */
static int attach_to_wal(struct file *file)
{
	OP_AUTO_CLOSE int wal = open(file->wal_path, (file->is_writer ? O_RDWR : O_RDONLY) |
							     O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (wal < 0)
		return SQLITE_CANTOPEN;
	file->shares_index = file->is_writer && can_share_index(wal);
	if (file->is_writer ? !join_writers(wal, file->shares_index) :
			      !try_lock(wal, READERS_BYTE, F_RDLCK))
		return SQLITE_BUSY;
	file->wal = op_steal_fd(&wal);
	return SQLITE_OK;
}

static int map_index(sqlite3_file *handle, int region, int size, int extends,
		     volatile void **memory)
{
	struct file *file = file_of(handle);
	int status = file->wal < 0 ? attach_to_wal(file) : SQLITE_OK;

	*memory = NULL;
	if (status != SQLITE_OK)
		return status;
	if (file->shares_index)
		return file->usual->xShmMap(handle, region, size, extends, memory);
	while (file->regions.count <= (size_t)region) {
		void *zeros = calloc(1, (size_t)size);

		if (!zeros || !op_succeeds(op_vector_push(&file->regions, zeros))) {
			free(zeros);
			return SQLITE_NOMEM;
		}
	}
	*memory = file->regions.items[region];
	return SQLITE_OK;
}

static void end_restart(void)
{
	if (restarting)
		try_lock(restarting->wal, READERS_BYTE, F_UNLCK);
	restarting = NULL;
}

/*
 * Whether the readers allow what the writer wants these locks for. A reader that comes during a
 * checkpoint is safe: it takes from the WAL every page that the checkpoint changes.
 */
static bool readers_allow(struct file *file, int first, int count)
{
	if (count == 1 && (first == CHECKPOINT_LOCK || first == DATABASE_READERS_LOCK))
		return !is_locked(file->wal, READERS_BYTE);
	/* Older versions of SQLite take the locks of a restart to build the index too. */
	if (count == 1 || first != FIRST_WAL_READER_LOCK || file->is_recovering)
		return true;
	if (!try_lock(file->wal, READERS_BYTE, F_WRLCK))
		return false;
	restarting = file;
	return true;
}

static int lock_index(sqlite3_file *handle, int first, int count, int flags)
{
	struct file *file = file_of(handle);
	bool is_exclusive = file->is_writer && (flags & SQLITE_SHM_EXCLUSIVE);
	bool takes = flags & SQLITE_SHM_LOCK;

	if (is_exclusive && takes && !readers_allow(file, first, count))
		return SQLITE_BUSY;

	int status =
		file->shares_index ? file->usual->xShmLock(handle, first, count, flags) : SQLITE_OK;

	if (is_exclusive && first <= RECOVERY_LOCK && RECOVERY_LOCK < first + count)
		file->is_recovering = takes && status == SQLITE_OK;
	if (status != SQLITE_OK || (is_exclusive && !takes && first == WRITE_LOCK))
		end_restart();
	return status;
}

static bool has_readers(const char *wal_path)
{
	OP_AUTO_CLOSE int wal = open(wal_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return is_locked(wal, READERS_BYTE);
}

static int write_wal(sqlite3_file *handle, const void *bytes, int size, sqlite3_int64 offset)
{
	struct file *file = file_of(handle);

	if (file->has_retracted && !restarting && has_readers(file->wal_path))
		return SQLITE_BUSY;
	file->has_retracted = false;
	file->unsynced = offset && file->unsynced ? OP_MIN(offset, file->unsynced) : offset;

	int status = file->usual->xWrite(handle, bytes, size, offset);

	/* The old header would lead readers to frames that SQLite already takes to be free. */
	if (status != SQLITE_OK && !offset)
		file->usual->xTruncate(handle, 0);
	end_restart();
	return status;
}

/*
 * SQLite keeps a commit whose sync has failed out of its own index, and overwrites its frames next.
 * A reader's index would have them, so the first one is spoilt.
 */
static int sync_wal(sqlite3_file *handle, int flags)
{
	static const char zeros[FRAME_HEADER_SIZE];
	struct file *file = file_of(handle);
	int status = file->usual->xSync(handle, flags);

	if (status != SQLITE_OK && file->unsynced) {
		if (file->usual->xWrite(handle, zeros, sizeof(zeros), file->unsynced) != SQLITE_OK)
			file->usual->xTruncate(handle, file->unsynced);
		file->has_retracted = true;
	}
	file->unsynced = 0;
	return status;
}

static int unmap_index(sqlite3_file *handle, int removes)
{
	struct file *file = file_of(handle);

	op_vector_for_each(region, &file->regions)
		free(*region);
	op_vector_deinit(&file->regions);
	op_close(&file->wal);
	/* A session that was copied here while it was recorded has brought an index along. */
	if (removes && !file->shares_index) {
		OP_AUTO_FREE char *index =
			op_text_format("%s-shm", sqlite3_filename_database(file->wal_path));

		if (index)
			unlink(index);
	}
	return file->usual->xShmUnmap(handle, removes);
}

/* Where there are no locks, no recorder starts, so a session is read or copied there without. */
static int lock_database(sqlite3_file *handle, int level)
{
	struct file *file = file_of(handle);

	/* On closing, SQLite would try a checkpoint. */
	if (!file->is_writer && level > SQLITE_LOCK_SHARED)
		return SQLITE_BUSY;
	/* SQLite takes ENOLCK for a lock that another holds. Only errno tells the two apart. */
	errno = 0;

	int status = file->usual->xLock(handle, level);

	return op_file_lacks_locks(errno) ? SQLITE_OK : status;
}

static int open_file(sqlite3_vfs *vfs OP_UNUSED, const char *path, sqlite3_file *handle, int flags,
		     int *granted)
{
	int status = usual_vfs->xOpen(usual_vfs, path, handle, flags, granted);
	struct file *file = file_of(handle);

	if (status != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
		return status;
	*file = (struct file){ .usual = handle->pMethods, .methods = *handle->pMethods, .wal = -1 };
	handle->pMethods = &file->methods;
	if (flags & SQLITE_OPEN_WAL) {
		file->wal_path = path;
		file->methods.xWrite = write_wal;
		file->methods.xSync = sync_wal;
		return SQLITE_OK;
	}
	file->wal_path = sqlite3_filename_wal(path);
	file->is_writer = flags & SQLITE_OPEN_READWRITE;
	file->methods.xLock = lock_database;
	file->methods.xShmMap = map_index;
	file->methods.xShmLock = lock_index;
	file->methods.xShmUnmap = unmap_index;
	return SQLITE_OK;
}

/*
 * SQLite would resolve /proc/self/fd/N to a real path, which this process may not be allowed to
 * walk.
 */
static int resolve_path(sqlite3_vfs *vfs OP_UNUSED, const char *path, int size, char *resolved)
{
	if (!op_text_after(path, OP_OPEN_FOLDER_PREFIX))
		return usual_vfs->xFullPathname(usual_vfs, path, size, resolved);
	return snprintf(resolved, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

#define VFS_NAME "opscope"

static void register_vfs(void)
{
	static sqlite3_vfs vfs;

	usual_vfs = sqlite3_vfs_find("unix");
	if (!usual_vfs)
		return;
	vfs = *usual_vfs;
	vfs.zName = VFS_NAME;
	vfs.szOsFile = (int)(usual_size() + sizeof(struct file));
	vfs.xOpen = open_file;
	vfs.xFullPathname = resolve_path;
	sqlite3_vfs_register(&vfs, false);
}

const char *op_vfs_name(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_vfs);
	return VFS_NAME;
}
