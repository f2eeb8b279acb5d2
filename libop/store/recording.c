// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/recording.h"

#include <fcntl.h>
#include <time.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/store/database.h"
#include "libop/store/rows.h"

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

	return fd < 0 || fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* In UTC, since the note can travel to another machine. */
static struct op_error *note_cut_short(struct op_profile *profile, struct op_run *run)
{
	time_t start = (time_t)(run->wall_start_ns / OP_NS_PER_SECOND);
	OP_AUTO_BUFFER struct op_buffer notes = { 0 };
	char written[32] = "an unknown time";
	struct tm parts;

	if (gmtime_r(&start, &parts))
		strftime(written, sizeof(written), "%FT%TZ", &parts);

	OP_AUTO_FREE char *line = op_text_format(
		"the run from %s was cut short, and has only its first %.1f s: the recorder was killed, the disk was full, or this is a copy that was made meanwhile",
		written, (double)run->duration_ns / (double)OP_NS_PER_SECOND);

	if (!line)
		return op_error_no_memory();
	if (strstr(run->notes, line))
		return NULL;
	op_buffer_printf(&notes, "%s%s%s", line, *run->notes ? "\n" : "", run->notes);
	OP_TRY(op_buffer_check(&notes));
	run->notes = op_arena_strdup(&profile->arena, notes.bytes);
	return run->notes ? NULL : op_error_no_memory();
}

struct op_error *op_recording_begin_reading(const char *folder, struct op_profile *profile,
					    sqlite3 **database)
{
	bool locked = op_recording_is_locked(folder);

	OP_TRY(op_database_begin_reading(folder, database));
	locked = locked || op_recording_is_locked(folder);
	OP_TRY(op_rows_load(*database, profile));
	op_vector_for_each(run, &profile->runs) {
		if (run->finished)
			continue;
		if (locked && run == &profile->runs.items[profile->runs.count - 1])
			profile->recording = true;
		else
			OP_TRY(note_cut_short(profile, run));
	}
	return NULL;
}
