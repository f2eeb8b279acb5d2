// SPDX-License-Identifier: GPL-2.0-or-later
/* Readers against a writer's checkpoints, with the writer's index mapped and on the heap. */
#include <errno.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "libop/base/file.h"
#include "libop/store/database.h"
#include "libop/store/layout.h"
#include "libop/store/vfs.h"
#include "tests/unit/unit.h"

#define CHECKPOINT "PRAGMA wal_checkpoint(PASSIVE)"

static char folder[64], wal_path[96];
static bool is_remote;
static sqlite3 *writer;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
int fstatfs(int fd OP_UNUSED, struct statfs *system)
{
	*system = (struct statfs){ .f_type = is_remote ? NFS_SUPER_MAGIC : TMPFS_MAGIC };
	return 0;
}

/* If set, the next sync fails, and this gets a reader that has come during it. */
static sqlite3 **reader_in_failing_sync;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
int fdatasync(int fd OP_UNUSED)
{
	if (!reader_in_failing_sync)
		return 0;
	assert_ok(op_database_begin_reading(folder, op_steal(reader_in_failing_sync)));
	errno = ENOSPC;
	return -1;
}

static void run(const char *sql)
{
	assert_ok(op_sql_script(writer, sql));
}

/* Changes every page of the table. */
static void next_version(void)
{
	run("UPDATE test SET version = version + 1");
}

/* -1 if the rows are not all of one commit, or cannot be read. */
static int64_t version_in(sqlite3 *reader)
{
	int64_t version;

	return op_succeeds(op_sql_number(
		       reader,
		       "SELECT CASE WHEN min(version) = max(version) AND count(*) = 40"
		       " THEN min(version) ELSE -1 END FROM test",
		       OP_SQL_NO_VALUES, &version)) ?
		       version :
		       -1;
}

static sqlite3 *begin_reading(void)
{
	sqlite3 *reader = NULL;

	assert_ok(op_database_begin_reading(folder, &reader));
	return reader;
}

static off_t wal_size(void)
{
	struct stat status;

	assert_int_equal(stat(wal_path, &status), 0);
	return status.st_size;
}

static int set_up(void **state)
{
	is_remote = *state;
	snprintf(folder, sizeof(folder), "/tmp/opscope-test-XXXXXX");
	assert_non_null(mkdtemp(folder));
	snprintf(wal_path, sizeof(wal_path), "%s/" OP_DATABASE_FILE "-wal", folder);
	assert_ok(op_database_open_for_writing(folder, &writer));
	run("PRAGMA synchronous = OFF; CREATE TABLE test (version INT, filling BLOB);"
	    "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < 40)"
	    " INSERT INTO test SELECT 2, zeroblob(700) FROM numbers");
	return 0;
}

static int tear_down(void **state OP_UNUSED)
{
	op_database_finish(op_steal(writer));
	assert_ok(op_file_remove_tree(AT_FDCWD, folder));
	return 0;
}

static void a_slow_reader_keeps_its_commit_and_holds_up_no_other(void **state OP_UNUSED)
{
	run("PRAGMA wal_checkpoint(TRUNCATE)");

	sqlite3 *slow = begin_reading();

	/* The frames fill more than one region of the index. */
	for (int i = 0; i < 120; i++)
		next_version();
	run(CHECKPOINT);

	sqlite3 *later = begin_reading();

	assert_int_equal(version_in(later), 122);
	assert_int_equal(version_in(slow), 2);
	sqlite3_close(later);
	sqlite3_close(slow);

	off_t grown = wal_size();

	run(CHECKPOINT);
	next_version();
	assert_true(wal_size() < grown);
}

static void a_reader_that_comes_after_a_checkpoint_keeps_its_frames(void **state OP_UNUSED)
{
	run(CHECKPOINT);

	OP_AUTO(sqlite3_close) sqlite3 *reader = begin_reading();

	next_version();
	next_version();
	assert_int_equal(version_in(reader), 2);
}

static int writes, writes_without_readers;

static ssize_t watch_write(int fd, const void *bytes, size_t size, off_t offset)
{
	OP_AUTO_CLOSE int wal = open(wal_path, O_RDONLY | O_CLOEXEC);

	writes++;
	if (fcntl(wal, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_len = 1 }) < 0)
		writes_without_readers += offset == 0 ? 1 : 100;
	return pwritev(fd, &(struct iovec){ (void *)bytes, size }, 1, offset);
}

static void readers_are_locked_out_only_for_the_wals_new_header(void **state OP_UNUSED)
{
	sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
	const char *call = vfs->xGetSystemCall(vfs, "pwrite64") ? "pwrite64" : "pwrite";

	if (!vfs->xGetSystemCall(vfs, call))
		skip();
	writes = writes_without_readers = 0;
	run(CHECKPOINT);
	vfs->xSetSystemCall(vfs, call, (sqlite3_syscall_ptr)watch_write);
	next_version();
	vfs->xSetSystemCall(vfs, call, NULL);
	assert_true(writes > 40);
	assert_int_equal(writes_without_readers, 1);
}

static void only_writers_that_share_an_index_can_be_two(void **state OP_UNUSED)
{
	OP_AUTO(sqlite3_close) sqlite3 *second = NULL;
	sqlite3_file *file;
	volatile void *index;

	assert_int_equal(sqlite3_open_v2(sqlite3_db_filename(writer, "main"), &second,
					 SQLITE_OPEN_READWRITE, op_vfs_name()),
			 SQLITE_OK);
	/* A query would try again for ten seconds. */
	sqlite3_file_control(second, NULL, SQLITE_FCNTL_FILE_POINTER, (void *)&file);
	assert_int_equal(file->pMethods->xShmMap(file, 0, 32768, false, &index),
			 is_remote ? SQLITE_BUSY : SQLITE_OK);
	file->pMethods->xShmUnmap(file, false);
}

static void a_commit_whose_sync_fails_is_taken_back(void **state OP_UNUSED)
{
	static const char change[] = "UPDATE test SET version = version + 10";
	sqlite3 *early = NULL;

	/* As in a session, each commit is synced, and so all that came before it. */
	run("PRAGMA synchronous = FULL; CREATE TABLE synced (id)");
	reader_in_failing_sync = &early;
	assert_fails(op_sql_script(writer, change), "");

	sqlite3 *later = begin_reading();

	assert_int_equal(version_in(later), 2);
	sqlite3_close(later);
	assert_fails(op_sql_script(writer, change), "locked");
	assert_int_equal(version_in(early), 12);
	sqlite3_close(early);
	next_version();
	later = begin_reading();
	assert_int_equal(version_in(later), 3);
	sqlite3_close(later);
}

static atomic_bool is_reading;

static void *read_again_and_again(void *is_sound)
{
	int64_t last = 0;

	for (int i = 0; i < 60 && last >= 0; i++) {
		OP_AUTO(sqlite3_close) sqlite3 *reader = NULL;
		int64_t version = op_succeeds(op_database_begin_reading(folder, &reader)) ?
					  version_in(reader) :
					  -1;

		last = version >= last ? version : -1;
		sqlite3_close(op_steal(reader));
		/* Lets checkpoints through. */
		usleep(1000);
	}
	*(bool *)is_sound = last >= 0;
	is_reading = false;
	return NULL;
}

static void each_reader_sees_one_commit_among_many_checkpoints(void **state OP_UNUSED)
{
	bool is_sound = false;
	pthread_t thread;

	is_reading = true;
	sqlite3_wal_autocheckpoint(writer, 1);
	assert_int_equal(pthread_create(&thread, NULL, read_again_and_again, &is_sound), 0);
	while (is_reading) {
		next_version();
		/* Keeps the WAL short while a reader holds checkpoints back. */
		usleep(200);
	}
	pthread_join(thread, NULL);
	assert_true(is_sound);
}

#define ON_BOTH(test)                                                  \
	{ #test, test, set_up, tear_down, NULL },                      \
	{                                                              \
#test "_remotely", test, set_up, tear_down, &is_remote \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_BOTH(a_slow_reader_keeps_its_commit_and_holds_up_no_other),
		ON_BOTH(a_reader_that_comes_after_a_checkpoint_keeps_its_frames),
		ON_BOTH(readers_are_locked_out_only_for_the_wals_new_header),
		ON_BOTH(only_writers_that_share_an_index_can_be_two),
		ON_BOTH(a_commit_whose_sync_fails_is_taken_back),
		ON_BOTH(each_reader_sees_one_commit_among_many_checkpoints),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
