// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/code_file.h"

#include <sys/stat.h>

#include "daemon/source/record.h"
#include "libop/base/clock.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define PIECE_SIZE ((size_t)256 << 10)
#define TAIL_SIZE 64
#define LARGEST_FILE (INT64_C(4) << 30)
/* A file's times move with the kernel's tick. These are two of the longest. */
#define FILE_TIME_LAG_NS (20 * OP_NS_PER_MS)

/* From tools/perf/Documentation/jitdump-specification.txt in the kernel's source. */
#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_HEADER_SIZE 40
#define JITDUMP_RECORD_HEADER_SIZE 16
#define JITDUMP_HAS_ARCH_CLOCK 1
enum {
	JITDUMP_CODE_LOAD,
	JITDUMP_CODE_MOVE
};

/* One call's worth of work. */
struct reading {
	struct code_file *file;
	struct code_map *map;
	int64_t now_ns;
	int64_t written_by_ns;
	uint64_t file_size;
};

/* A delay between the two clocks makes this too small, which is the safe side. */
static int64_t wall_clock_lead_ns(void)
{
	int64_t wall_ns = op_clock_ns(CLOCK_REALTIME);

	return wall_ns - op_clock_ns(CLOCK_MONOTONIC);
}

void code_file_init(struct code_file *file)
{
	*file = (struct code_file){ .fd = -1, .wall_lead_ns = wall_clock_lead_ns() };
}

void code_file_deinit(struct code_file *file)
{
	op_close(&file->fd);
}

/* All that is known of a range without a time is that it came since the last reading. */
static struct code_range untimed_range(const struct reading *reading)
{
	return (struct code_range){ .earliest_ns = reading->file->read_ns,
				    .latest_ns = reading->written_by_ns };
}

/* "START SIZE NAME", in hexadecimal. A line of any other form is passed over. */
static struct op_error *take_line(const struct reading *reading, char *line)
{
	struct code_range range = untimed_range(reading);
	char *rest = op_text_trim(line);
	const char *start = strsep(&rest, " \t");

	rest = rest ? op_text_trim(rest) : NULL;

	const char *size = strsep(&rest, " \t");

	if (!rest || !op_text_to_u64(start, 16, &range.start) ||
	    !op_text_to_u64(size, 16, &range.size))
		return NULL;
	return code_map_add(reading->map, range, op_text_trim(rest));
}

static struct op_error *take_lines(const struct reading *reading, char *piece, size_t size)
{
	char *line = piece;

	for (char *end; (end = memchr(line, '\n', size - (size_t)(line - piece))); line = end + 1) {
		*end = '\0';
		OP_TRY(take_line(reading, line));
	}
	if (line == piece && size == PIECE_SIZE)
		return op_error_create(OP_ERROR_INVALID, "it has a line of over %zu bytes",
				       PIECE_SIZE);
	reading->file->offset += (uint64_t)(line - piece);
	return NULL;
}

static struct op_error *take_header(struct code_file *file, struct op_cursor piece)
{
	uint32_t magic = op_cursor_u32(&piece);

	op_cursor_seek(&piece, 8);

	uint32_t size = op_cursor_u32(&piece);

	op_cursor_seek(&piece, 32);
	file->has_own_clock = op_cursor_u64(&piece) & JITDUMP_HAS_ARCH_CLOCK;
	if (piece.failed)
		return NULL;
	if (magic != JITDUMP_MAGIC || size < JITDUMP_HEADER_SIZE)
		return op_error_create(OP_ERROR_INVALID, "it has no jitdump header");
	file->offset = size;
	return NULL;
}

static struct op_error *take_load(const struct reading *reading, struct op_cursor *fields,
				  struct code_range range)
{
	range.start = op_cursor_u64(fields);
	range.size = op_cursor_u64(fields);
	range.index = op_cursor_u64(fields);

	const char *name = op_cursor_string(fields);

	return fields->failed ? NULL : code_map_add(reading->map, range, name);
}

static struct op_error *take_move(const struct reading *reading, struct op_cursor *fields,
				  struct code_range range)
{
	struct code_range vacated = range;

	vacated.start = op_cursor_u64(fields);
	range.start = op_cursor_u64(fields);
	vacated.size = range.size = op_cursor_u64(fields);
	range.index = op_cursor_u64(fields);
	if (fields->failed)
		return NULL;

	struct code_map *map = reading->map;
	/* A copy, since adding a range can free the map's names. */
	OP_AUTO_FREE char *name =
		strdup(code_map_text(map, code_map_name_by_index(map, vacated.start, range.index)));

	OP_TRY(name ? code_map_add(map, vacated, "") : op_error_no_memory());
	return code_map_add(map, range, name);
}

static struct op_error *take_record(const struct reading *reading, uint32_t type,
				    struct op_cursor fields)
{
	struct code_range range = untimed_range(reading);
	uint64_t time_ns = op_cursor_u64(&fields);

	/* A time that is yet to come is on some other clock than the samples'. */
	if (!reading->file->has_own_clock && time_ns && time_ns <= (uint64_t)reading->now_ns)
		range.earliest_ns = range.latest_ns = (int64_t)time_ns;
	/* The process, the thread and an address that repeats the code's. */
	op_cursor_take(&fields, 16);
	if (type == JITDUMP_CODE_LOAD)
		return take_load(reading, &fields, range);
	return type == JITDUMP_CODE_MOVE ? take_move(reading, &fields, range) : NULL;
}

/* A record larger than a piece is mostly its code, which is not needed. */
static struct op_error *take_records(const struct reading *reading, const char *bytes, size_t size)
{
	struct op_cursor piece = op_cursor_over(bytes, size, OP_HOST_BIG_ENDIAN);
	struct code_file *file = reading->file;

	if (!file->offset)
		return take_header(file, piece);
	while (op_cursor_left(&piece) >= JITDUMP_RECORD_HEADER_SIZE) {
		size_t start = piece.offset;
		uint32_t type = op_cursor_u32(&piece);
		uint32_t record_size = op_cursor_u32(&piece);

		if (record_size < JITDUMP_RECORD_HEADER_SIZE)
			return op_error_create(OP_ERROR_INVALID, "it is damaged at offset %llu",
					       (unsigned long long)file->offset);
		if (file->offset + record_size > reading->file_size ||
		    (start && record_size > size - start))
			break;

		struct op_cursor fields = piece;

		fields.size = start + OP_MIN(record_size, size - start);
		OP_TRY(take_record(reading, type, fields));
		file->offset += record_size;
		op_cursor_seek(&piece, (uint64_t)start + record_size);
	}
	return NULL;
}

static uint64_t hash_tail(const struct code_file *file)
{
	char tail[TAIL_SIZE];
	size_t size = (size_t)OP_MIN(file->offset, sizeof(tail));
	ssize_t got = pread(file->fd, tail, size, (off_t)(file->offset - size));

	return op_hash_bytes(tail, (size_t)OP_MAX(got, 0));
}

static struct op_error *take_rest(const struct reading *reading)
{
	struct code_file *file = reading->file;
	OP_AUTO_FREE char *piece = malloc(PIECE_SIZE);

	if (!piece)
		return op_error_no_memory();
	for (uint64_t before = UINT64_MAX;
	     file->offset != before && file->offset < reading->file_size;) {
		ssize_t got = pread(file->fd, piece,
				    (size_t)OP_MIN(PIECE_SIZE, reading->file_size - file->offset),
				    (off_t)file->offset);
		size_t size = (size_t)OP_MAX(got, 0);

		before = file->offset;
		OP_TRY(file->is_jitdump ? take_records(reading, piece, size) :
					  take_lines(reading, piece, size));
	}
	file->tail_hash = hash_tail(file);
	return NULL;
}

/* Only then does the file's time date its last line. Writing through a mapping seldom sets it. */
static bool has_lines_appended(const struct code_file *file, const struct stat *status)
{
	char last;

	return !file->is_jitdump && file->offset && status->st_size > file->size &&
	       pread(file->fd, &last, 1, status->st_size - 1) == 1 && last == '\n';
}

/*
 * A time by which the new lines had been written. With only the time of the reading, new code at an
 * old address would stay unnamed for longer.
 */
static int64_t written_by_ns(const struct code_file *file, const struct stat *status,
			     int64_t wall_lead_ns, int64_t now_ns)
{
	/* If the wall clock was set meanwhile, the change may be on either side of that. */
	int64_t lag_ns = FILE_TIME_LAG_NS - OP_MIN(wall_lead_ns, file->wall_lead_ns);
	int64_t by_ns;

	/* Some file systems keep whole seconds, and a file server has a clock of its own. */
	if (!has_lines_appended(file, status) || !status->st_ctim.tv_nsec ||
	    !op_file_is_local(file->fd) ||
	    __builtin_add_overflow(op_timespec_ns(status->st_ctim), lag_ns, &by_ns) ||
	    by_ns <= file->read_ns)
		return now_ns;
	return OP_MIN(by_ns, now_ns);
}

struct op_error *code_file_read(struct code_file *file, struct code_map *map)
{
	/* The next reading dates its lines from this time on, so it is taken before the file's
	 * size. */
	int64_t began_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct stat status;

	if (fstat(file->fd, &status) < 0 || status.st_size > LARGEST_FILE)
		return op_error_create(OP_ERROR_INVALID, "it is larger than 4 GiB");
	/* A JVM writes its whole map again each time that it is asked for it. */
	if (file->offset && !file->is_jitdump && hash_tail(file) != file->tail_hash)
		file->offset = 0;

	int64_t wall_lead_ns = wall_clock_lead_ns(), now_ns = op_clock_ns(CLOCK_MONOTONIC);

	if (!file->offset && file->size) {
		file->rewritten_ns = now_ns;
		map->excess_links = 0;
	}
	if (file->offset < (uint64_t)status.st_size)
		OP_TRY(take_rest(&(struct reading){
			file, map, now_ns, written_by_ns(file, &status, wall_lead_ns, now_ns),
			(uint64_t)status.st_size }));
	file->size = status.st_size;
	file->is_removed = !status.st_nlink;
	/* A map that takes its place may have been there since the last reading. */
	if (!file->is_removed || file->is_jitdump) {
		file->read_ns = began_ns;
		file->wall_lead_ns = wall_lead_ns;
	}
	if (!file->is_jitdump)
		map->settled_ns = file->read_ns;
	return NULL;
}

struct op_error *code_file_read_complete(struct code_file *file, struct code_map *map)
{
	struct stat status;

	if (fstat(file->fd, &status) < 0 || status.st_size > LARGEST_FILE)
		return op_error_create(OP_ERROR_INVALID, "it is larger than 4 GiB");
	return take_rest(&(struct reading){ file, map, LATEST_TIME_NS, LATEST_TIME_NS,
					    (uint64_t)status.st_size });
}

struct op_error *code_file_read_again(const struct code_file *file, struct code_map *map)
{
	struct code_file again = { .fd = file->fd, .is_jitdump = file->is_jitdump };
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	OP_TRY(take_rest(&(struct reading){ &again, map, now_ns, now_ns, file->offset }));
	return again.offset == file->offset && again.tail_hash == file->tail_hash ?
		       NULL :
		       op_error_create(OP_ERROR_INVALID, "it has been written anew");
}
