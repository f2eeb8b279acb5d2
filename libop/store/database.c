// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/database.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"
#include "libop/store/schema.h"
#include "libop/store/vfs.h"

#define BUSY_TIMEOUT_MS 10000
#define PAUSE_MICROSECONDS 20000
#define TRIES_WITHOUT_WAL 5
#define TRIES_WITH_WAL 100
/* Hardly a page is read twice. */
#define SMALL_CACHE "PRAGMA cache_size = -128"
#define TRUNCATED OP_DATABASE_FILE " is truncated"

/* A URI, so that no folder's name can be taken for one. */
static struct op_error *connect_to(const char *path, const char *parameters, int flags,
				   sqlite3 **result)
{
	OP_AUTO_BUFFER struct op_buffer uri = { 0 };
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;

	op_buffer_append_text(&uri, "file:");
	for (const char *next = path; *next; next++)
		op_buffer_printf(&uri, "%%%02x", (unsigned char)*next);
	op_buffer_append_text(&uri, parameters);
	OP_TRY(op_buffer_check(&uri));
	if (sqlite3_open_v2(uri.bytes, &database, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX,
			    op_vfs_name()) != SQLITE_OK)
		return op_sql_error(database);
	sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS);
	op_sql_distrust(database);
	/* A reader who cannot write can neither create the WAL's two files nor do without them. */
	/* A session may come from anyone, and none of ours has a view or a trigger. */
	sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	/* A reader who cannot write can neither create the WAL nor do without it. */
	sqlite3_file_control(database, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
	*result = op_steal(database);
	return NULL;
}

static struct op_error *begin_with(const char *path, const char *parameters, const char *begin,
				   sqlite3 **result)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;

	OP_TRY(connect_to(path, parameters, SQLITE_OPEN_READONLY, &database));
	OP_TRY(op_sql_script(database, begin));
	OP_TRY(op_schema_check(database));
	OP_TRY(op_sql_script(database, SMALL_CACHE));
	*result = op_steal(database);
	return NULL;
}

/* Closing a descriptor would drop this process's locks on the file, so none is opened. */
static struct op_error *check_readable(const char *path)
{
	bool is_in_open_folder = op_text_after(path, OP_OPEN_FOLDER_PREFIX);
	struct stat status;

	if (fstatat(AT_FDCWD, path, &status, is_in_open_folder ? AT_SYMLINK_NOFOLLOW : 0) < 0 ||
	    (S_ISREG(status.st_mode) && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0))
		return op_error_from_errno(errno, "cannot open %s",
					   is_in_open_folder ? op_file_base_name(path) : path);
	return S_ISREG(status.st_mode) ? NULL : op_sql_damaged("not a regular file");
}

static struct op_error *check_companion(const char *path, const char *suffix, bool *exists)
{
	OP_AUTO_FREE char *companion = op_text_format("%s%s", path, suffix);

	if (!companion)
		return op_error_no_memory();

	struct op_error *error = check_readable(companion);

	*exists = !error;
	if (error && error->kind != OP_ERROR_NOT_FOUND)
		return error;
	op_error_destroy(error);
	return NULL;
}

static struct op_error *begin_in_any_state(const char *path, sqlite3 **database)
{
	OP_AUTO(op_error_destroy) struct op_error *error = NULL;
	bool has_wal = false;

	/* opscope writes no journal, but SQLite would open one, and wait if it were a FIFO. */
	OP_TRY(check_companion(path, "-journal", &(bool){ false }));
	/* A recorder that is starting or stopping passes through states that cannot be read. */
	for (int tries = 0; tries < (has_wal ? TRIES_WITH_WAL : TRIES_WITHOUT_WAL); tries++) {
		OP_TRY(check_companion(path, "-wal", &has_wal));
		op_error_destroy(error);
		error = begin_with(path, "", "BEGIN", database);
		if (!error || error->kind == OP_ERROR_INVALID ||
		    error->kind == OP_ERROR_UNSUPPORTED || error->kind == OP_ERROR_BUSY)
			return op_steal(error);
		usleep(PAUSE_MICROSECONDS);
	}
	if (has_wal)
		return op_steal(error);
	/* A copy without its WAL, in a folder where none can be made, has no recorder. */
	return begin_with(path, "?immutable=1", "BEGIN", database);
}

/*
 * SQLite opens its files one by one, by path, and a session can be renamed in between. So the
 * path is made to lead through the open folder, unless there is no /proc.
 */
static struct op_error *pin_folder(char **path, int *pinned)
{
	if (op_text_after(*path, OP_OPEN_FOLDER_PREFIX))
		return NULL;

	/* Where the database is a link, the WAL is beside what it leads to. */
	OP_AUTO_FREE char *folder = realpath(*path, NULL);

	if (!folder)
		return op_error_from_errno(errno, "cannot open %s", *path);

	char *name = strrchr(folder, '/');

	*name++ = '\0';
	*pinned = open(*folder ? folder : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (*pinned < 0)
		return op_error_from_errno(errno, "cannot open %s", *path);
	if (access(op_layout_open_folder(*pinned).path, F_OK) < 0)
		return NULL;
	free(*path);
	*path = op_text_format("%s/%s", op_layout_open_folder(*pinned).path, name);
	return *path ? NULL : op_error_no_memory();
}

static struct op_error *check_sound(void *unused OP_UNUSED, struct op_sql_row *row)
{
	return strcmp(op_sql_text(row), "ok") == 0 ? NULL : op_sql_damaged(TRUNCATED);
}

static bool has_frames_in_wal(const char *path)
{
	OP_AUTO_FREE char *wal = op_text_format("%s-wal", path);
	struct stat status;

	return wal && stat(wal, &status) == 0 && status.st_size > 0;
}

/* SQLite misses whole pages, but takes the rest of a partial one for zeros, and so loses rows. */
static struct op_error *check_length(sqlite3 *database, const char *path, off_t length)
{
	int64_t page_size, pages;

	OP_TRY(op_sql_number(database, "PRAGMA page_size", OP_SQL_NO_VALUES, &page_size));
	OP_TRY(op_sql_number(database, "PRAGMA page_count", OP_SQL_NO_VALUES, &pages));
	if (length >= pages * page_size || length % page_size == 0)
		return NULL;
	if (!has_frames_in_wal(path))
		return op_sql_damaged(TRUNCATED);
	/* A checkpoint that ran out of room leaves a partial page, which is whole in the WAL. */
	return op_sql_query(database, "PRAGMA quick_check(1)", OP_SQL_NO_VALUES, check_sound, NULL);
}

static struct op_error *gone(void)
{
	return op_error_create(OP_ERROR_NOT_FOUND,
			       "it was saved or reset while it was being read; try again");
}

struct op_error *op_database_begin_reading(const char *folder, sqlite3 **result)
{
	OP_AUTO_FREE char *path = op_text_format("%s/" OP_DATABASE_FILE, folder);
	OP_AUTO_CLOSE int pinned = -1;
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	struct stat before, after;

	if (!path)
		return op_error_no_memory();
	OP_TRY(pin_folder(&path, &pinned));
	OP_TRY(check_readable(path));
	if (stat(path, &before) < 0)
		return gone();

	OP_AUTO(op_error_destroy) struct op_error *error = begin_in_any_state(path, &database);

	/* Removal takes the database first. If the database is still there, so was its WAL. */
	if (stat(path, &after) < 0 || after.st_ino != before.st_ino)
		return gone();
	if (error)
		return op_steal(error);
	OP_TRY(check_length(database, path, after.st_size));
	*result = op_steal(database);
	return NULL;
}

static struct op_error *check_uuid(void *wanted, struct op_sql_row *row)
{
	return strcmp(op_sql_text(row), *(const char **)wanted) == 0 ? NULL : gone();
}

struct op_error *op_database_begin_again(const char *folder, const char *uuid, sqlite3 **result)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	struct op_error *error = op_database_begin_reading(folder, &database);

	if (error && error->kind == OP_ERROR_NOT_FOUND) {
		op_error_destroy(error);
		return gone();
	}
	OP_TRY(error);
	OP_TRY(op_sql_query(database, "SELECT uuid FROM session", OP_SQL_NO_VALUES, check_uuid,
			    &uuid));
	*result = op_steal(database);
	return NULL;
}

static struct op_error *remove_with_suffix(const char *path, const char *suffix)
{
	OP_AUTO_FREE char *doomed = op_text_format("%s%s", path, suffix);

	return doomed ? op_file_remove_tree(AT_FDCWD, doomed) : op_error_no_memory();
}

/* Creates the database under another name first, so that a crash leaves no half-made session. */
static struct op_error *create(const char *path)
{
	OP_AUTO_FREE char *draft = op_text_format("%s.new", path);
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;

	if (!draft)
		return op_error_no_memory();
	OP_TRY(remove_with_suffix(path, ".new"));
	OP_TRY(remove_with_suffix(path, "-wal"));
	OP_TRY(remove_with_suffix(path, "-shm"));
	OP_TRY(connect_to(draft, "", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &database));
	OP_TRY(op_schema_create(database));
	/* Not every server of a shared folder can rename a file that is open. */
	sqlite3_close(op_steal(database));
	if (rename(draft, path) < 0)
		return op_error_from_errno(errno, "cannot create %s", path);
	return NULL;
}

static struct op_error *enter_wal_mode(sqlite3 *database, const char *path)
{
	OP_AUTO_FREE char *wal = op_text_format("%s-wal", path);

	if (!wal)
		return op_error_no_memory();
	/*
	 * If a report run by root made the WAL first, we could not open it for a moment. SQLite
	 * gives an empty file the database's mode, and makes the file itself where mknod() cannot.
	 */
	mknod(wal, S_IFREG | 0644, 0);
	/*
	 * Changing the mode rewrites one page. With a journal file for that, a crash could leave a
	 * hot journal, which a reader who cannot write is unable to get past.
	 */
	return op_sql_script(database, "PRAGMA journal_mode = MEMORY; PRAGMA journal_mode = WAL");
}

static struct op_error *note_wal_mode(void *in_wal_mode, struct op_sql_row *row)
{
	*(bool *)in_wal_mode = sqlite3_stricmp(op_sql_text(row), "wal") == 0;
	return NULL;
}

struct op_error *op_database_open_for_writing(const char *folder, sqlite3 **result)
{
	OP_AUTO_FREE char *path = op_text_format("%s/" OP_DATABASE_FILE, folder);
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	bool exists, in_wal_mode = false;

	if (!path)
		return op_error_no_memory();
	OP_TRY(op_file_make_directories(folder, 0755));
	OP_TRY(check_companion(path, "", &exists));
	if (!exists)
		OP_TRY(create(path));
	OP_TRY(check_companion(path, "-journal", &exists));
	OP_TRY(check_companion(path, "-wal", &exists));
	OP_TRY(check_companion(path, "-shm", &exists));
	OP_TRY(connect_to(path, "", SQLITE_OPEN_READWRITE, &database));
	OP_TRY(op_schema_check(database));
	OP_TRY(op_sql_query(database, "PRAGMA journal_mode", OP_SQL_NO_VALUES, note_wal_mode,
			    &in_wal_mode));
	if (!in_wal_mode)
		OP_TRY(enter_wal_mode(database, path));
	OP_TRY(op_sql_script(database, "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;"
				       "PRAGMA journal_size_limit = 4194304;" SMALL_CACHE));
	*result = op_steal(database);
	return NULL;
}

void op_database_finish(sqlite3 *database)
{
	if (!database)
		return;
	sqlite3_busy_timeout(database, 200);
	sqlite3_file_control(database, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){ 0 });
	if (!op_succeeds(op_sql_script(database, "PRAGMA journal_mode = MEMORY")))
		sqlite3_file_control(database, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
	sqlite3_close(database);
}

/* The lock is not on the database, since closing any descriptor of that drops SQLite's locks. */
static int open_folder(const char *folder)
{
	return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A read lock keeps no one waiting, and unlike flock() it can be tested without being taken. */
int op_recording_lock(const char *folder)
{
	int fd = open_folder(folder);

	if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK }) < 0)
		op_close(&fd);
	return fd;
}

bool op_recording_is_locked(const char *folder)
{
	OP_AUTO_CLOSE int fd = open_folder(folder);
	struct flock lock = { .l_type = F_WRLCK };
	OP_AUTO_CLOSE int wal = -1;

	if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK)
		return true;
	/* Over a network, other machines see the locks on files, but not those on folders. */
	return op_succeeds(op_file_open_regular(fd, OP_DATABASE_FILE "-wal", &wal)) &&
	       op_vfs_has_writer(wal);
}
