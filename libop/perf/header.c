// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/perf/header.h"

#include <errno.h>
#include <sys/stat.h>

#include "libop/base/text.h"

#define PIPE_HEADER_SIZE 16
#define FILE_HEADER_SIZE 104
#define SECTION_SIZE 16
#define EVENT_TYPE_SIZE 72
#define UPDATE_OF_NAME 2
#define MISC_BUILD_ID_SIZE (1U << 15)

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_CPUDESC = 8,
	FEATURE_CMDLINE = 11,
	FEATURE_EVENT_DESC = 12,
	FEATURE_SAMPLE_TIME = 21,
	FEATURE_CLOCK_DATA = 29,
};

struct event_id {
	uint64_t id;
	uint32_t event;
};

struct listed_build_id {
	uint64_t path_hash;
	struct op_perf_build_id id;
};

struct section {
	uint64_t offset, size;
};

bool op_perf_is_magic(const char bytes[OP_PERF_MAGIC_SIZE])
{
	/* The second is the first on a big-endian machine, and the third is before Linux 3.4. */
	return !memcmp(bytes, "PERFILE2", OP_PERF_MAGIC_SIZE) ||
	       !memcmp(bytes, "2ELIFREP", OP_PERF_MAGIC_SIZE) ||
	       !memcmp(bytes, "PERFFILE", OP_PERF_MAGIC_SIZE);
}

void op_perf_header_deinit(struct op_perf_header *header)
{
	op_vector_deinit(&header->events);
	op_vector_deinit(&header->command_line);
	op_table_deinit(&header->ids);
	op_table_deinit(&header->build_ids);
	op_arena_deinit(&header->texts);
}

static struct op_cursor take_part(struct op_cursor *cursor, uint64_t size)
{
	const void *bytes = op_cursor_take(cursor, size);

	return op_cursor_over(bytes, bytes ? (size_t)size : 0, cursor->big_endian);
}

/* A text that zeros pad to the end of the cursor. */
static struct op_error *keep_text(struct op_perf_header *header, struct op_cursor padded,
				  const char **text)
{
	return op_arena_keep(&header->texts, op_cursor_string(&padded), text);
}

static struct op_error *take_text(struct op_perf_header *header, struct op_cursor *cursor,
				  const char **text)
{
	return keep_text(header, take_part(cursor, op_cursor_u32(cursor)), text);
}

/* A big-endian compiler lays out bit fields from the other end of the word. */
static unsigned int bit_field(uint64_t word, bool big_endian, unsigned int at, unsigned int width)
{
	return (unsigned int)(word >> (big_endian ? 64 - at - width : at)) & ((1U << width) - 1);
}

/* The cursor gives zeros for the fields that an older kernel lacked, as the kernel takes them. */
static struct perf_event_attr decode_attr(struct op_cursor bytes)
{
	struct perf_event_attr attr = { .type = op_cursor_u32(&bytes) };

	attr.size = op_cursor_u32(&bytes);
	attr.config = op_cursor_u64(&bytes);
	attr.sample_period = op_cursor_u64(&bytes);
	attr.sample_type = op_cursor_u64(&bytes);
	attr.read_format = op_cursor_u64(&bytes);

	uint64_t flags = op_cursor_u64(&bytes);

	attr.inherit = bit_field(flags, bytes.big_endian, 1, 1) & 1;
	attr.exclude_user = bit_field(flags, bytes.big_endian, 4, 1) & 1;
	attr.exclude_kernel = bit_field(flags, bytes.big_endian, 5, 1) & 1;
	attr.freq = bit_field(flags, bytes.big_endian, 10, 1) & 1;
	attr.enable_on_exec = bit_field(flags, bytes.big_endian, 12, 1) & 1;
	attr.precise_ip = bit_field(flags, bytes.big_endian, 15, 2) & 3;
	attr.sample_id_all = bit_field(flags, bytes.big_endian, 18, 1) & 1;
	attr.comm_exec = bit_field(flags, bytes.big_endian, 24, 1) & 1;
	op_cursor_seek(&bytes, offsetof(struct perf_event_attr, branch_sample_type));
	attr.branch_sample_type = op_cursor_u64(&bytes);
	attr.sample_regs_user = op_cursor_u64(&bytes);
	op_cursor_seek(&bytes, offsetof(struct perf_event_attr, sample_regs_intr));
	attr.sample_regs_intr = op_cursor_u64(&bytes);
	op_cursor_seek(&bytes, offsetof(struct perf_event_attr, sample_max_stack));
	attr.sample_max_stack = op_cursor_u16(&bytes);
	return attr;
}

static struct op_error *add_event(struct op_perf_header *header, struct op_cursor attr,
				  struct op_cursor ids)
{
	if (attr.size < PERF_ATTR_SIZE_VER0)
		return op_error_create(OP_ERROR_INVALID, "the attributes of an event are damaged");
	if (header->events.count == OP_PERF_MOST_EVENTS ||
	    header->ids.count + ids.size / sizeof(uint64_t) > OP_PERF_MOST_IDS)
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "it has over %d events or %d counters; record fewer events",
				       OP_PERF_MOST_EVENTS, OP_PERF_MOST_IDS);
	while (op_cursor_left(&ids) >= sizeof(uint64_t)) {
		struct event_id *entry =
			op_table_insert(&header->ids, &(uint64_t){ op_cursor_u64(&ids) }, NULL);

		if (!entry)
			return op_error_no_memory();
		entry->event = (uint32_t)header->events.count;
	}
	return op_vector_push(&header->events, (struct op_perf_event){ .attr = decode_attr(attr) });
}

uint32_t op_perf_header_event(const struct op_perf_header *header, uint64_t id)
{
	const struct event_id *entry = op_table_find(&header->ids, &id);

	return entry ? entry->event : (uint32_t)header->events.count;
}

/* Old versions name events by their config alone, which only tells tracepoints apart. */
static struct op_error *take_event_type(struct op_perf_header *header, struct op_cursor fields)
{
	uint64_t config = op_cursor_u64(&fields);

	op_vector_for_each(event, &header->events)
		if (event->attr.type == PERF_TYPE_TRACEPOINT && event->attr.config == config)
			return keep_text(header, fields, &event->name);
	return NULL;
}

static struct op_error *take_event_names(struct op_perf_header *header, struct op_cursor fields)
{
	uint32_t count = op_cursor_u32(&fields), attr_size = op_cursor_u32(&fields);

	for (uint32_t i = 0; i < OP_MIN(count, header->events.count); i++) {
		const char *name;

		op_cursor_take(&fields, attr_size);

		uint64_t id_count = op_cursor_u32(&fields);

		OP_TRY(take_text(header, &fields, &name));

		struct op_cursor ids = take_part(&fields, id_count * sizeof(uint64_t));
		uint32_t event = id_count ? op_perf_header_event(header, op_cursor_u64(&ids)) : i;

		if (*name)
			header->events.items[event < header->events.count ? event : i].name = name;
	}
	return NULL;
}

static struct op_error *take_update(struct op_perf_header *header, struct op_cursor fields)
{
	uint64_t kind = op_cursor_u64(&fields);
	uint32_t event = op_perf_header_event(header, op_cursor_u64(&fields));

	if (kind != UPDATE_OF_NAME || event == header->events.count)
		return NULL;
	return keep_text(header, fields, &header->events.items[event].name);
}

static uint64_t hash_path(const char *path)
{
	return op_hash_bytes(path, strlen(path));
}

/* `fields` is what follows the record's header. */
static struct op_error *take_build_id(struct op_perf_header *header, uint16_t misc,
				      struct op_cursor fields)
{
	unsigned int mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct op_perf_build_id id = { 0 };

	op_cursor_u32(&fields);

	const uint8_t *bytes = op_cursor_take(&fields, sizeof(id.bytes));
	uint8_t size = op_cursor_u8(&fields);

	op_cursor_take(&fields, 3);

	const char *path = op_cursor_string(&fields);

	if (!bytes || fields.failed || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return NULL;
	id = op_perf_build_id_from(bytes, misc & MISC_BUILD_ID_SIZE ? size : 0);
	/* The kernel has the path of its vmlinux, if perf found one. */
	if (mode == PERF_RECORD_MISC_KERNEL &&
	    (op_text_after(path, OP_PERF_KERNEL_PATH) || (*path != '[' && !strstr(path, ".ko"))))
		header->kernel_build_id = id;

	bool is_new;
	struct listed_build_id *listed =
		op_table_insert(&header->build_ids, &(uint64_t){ hash_path(path) }, &is_new);

	if (!listed)
		return op_error_no_memory();
	/* A pipe lists a build id just before it is needed. A list cannot say which is which. */
	if (!is_new && !header->is_pipe && memcmp(&listed->id, &id, sizeof(id)) != 0)
		id.size = 0;
	listed->id = id;
	return NULL;
}

struct op_perf_build_id op_perf_header_build_id(const struct op_perf_header *header,
						const char *path)
{
	const struct listed_build_id *listed =
		op_table_find(&header->build_ids, &(uint64_t){ hash_path(path) });

	return listed ? listed->id : (struct op_perf_build_id){ 0 };
}

static struct op_error *take_build_ids(struct op_perf_header *header, struct op_cursor list)
{
	while (op_cursor_left(&list)) {
		op_cursor_u32(&list);

		uint16_t misc = op_cursor_u16(&list);
		uint64_t size = op_cursor_u16(&list);

		OP_TRY(take_build_id(header, misc,
				     take_part(&list, size - sizeof(struct perf_event_header))));
	}
	return NULL;
}

static struct op_error *take_command_line(struct op_perf_header *header, struct op_cursor fields)
{
	header->command_line.count = 0;
	for (uint32_t left = op_cursor_u32(&fields); left && op_cursor_left(&fields); left--) {
		const char *word;

		OP_TRY(take_text(header, &fields, &word));
		OP_TRY(op_vector_push(&header->command_line, word));
	}
	return NULL;
}

static struct op_error *take_feature(struct op_perf_header *header, uint64_t feature,
				     struct op_cursor fields)
{
	switch (feature) {
	case FEATURE_BUILD_ID:
		return take_build_ids(header, fields);
	case FEATURE_HOSTNAME:
		return take_text(header, &fields, &header->host);
	case FEATURE_OSRELEASE:
		return take_text(header, &fields, &header->release);
	case FEATURE_ARCH:
		return take_text(header, &fields, &header->architecture);
	case FEATURE_CPUDESC:
		return take_text(header, &fields, &header->cpu_name);
	case FEATURE_CMDLINE:
		return take_command_line(header, fields);
	case FEATURE_EVENT_DESC:
		return take_event_names(header, fields);
	case FEATURE_NRCPUS:
		/* The CPUs that are online, and those that could be. Their order has changed. */
		header->cpu_count = op_cursor_u32(&fields);
		header->cpu_count = OP_MIN(header->cpu_count, op_cursor_uint(&fields, 4));
		return NULL;
	case FEATURE_SAMPLE_TIME:
		header->first_sample_ns = op_cursor_u64(&fields);
		header->last_sample_ns = op_cursor_u64(&fields);
		return NULL;
	case FEATURE_CLOCK_DATA:
		/* A version, and the clock's id. */
		op_cursor_u64(&fields);
		header->wall_ns = op_cursor_u64(&fields);
		header->clock_ns = op_cursor_u64(&fields);
		return NULL;
	default:
		return NULL;
	}
}

struct op_error *op_perf_header_take(struct op_perf_header *header, struct op_cursor record)
{
	uint32_t type = op_cursor_u32(&record);
	uint16_t misc = op_cursor_u16(&record);
	uint64_t number;

	op_cursor_u16(&record);

	struct op_cursor fields = record;

	switch (type) {
	case OP_PERF_RECORD_ATTR:
		op_cursor_u32(&record);
		number = op_cursor_u32(&record);
		record = take_part(&fields, number ? number : PERF_ATTR_SIZE_VER0);
		return add_event(header, record, take_part(&fields, op_cursor_left(&fields)));
	case OP_PERF_RECORD_EVENT_TYPE:
		return take_event_type(header, fields);
	case OP_PERF_RECORD_BUILD_ID:
		return take_build_id(header, misc, fields);
	case OP_PERF_RECORD_EVENT_UPDATE:
		return take_update(header, fields);
	case OP_PERF_RECORD_FEATURE:
		number = op_cursor_u64(&fields);
		return take_feature(header, number, fields);
	default:
		return NULL;
	}
}

struct sections {
	int fd;
	uint64_t file_size;
	bool big_endian;
};

static struct section take_section(struct op_cursor *cursor)
{
	struct section section = { .offset = op_cursor_u64(cursor) };

	section.size = op_cursor_u64(cursor);
	return section;
}

/* The cursor has failed if the file does not hold the section. */
static struct op_cursor read_section(const struct sections *file, struct section section,
				     struct op_buffer *bytes)
{
	bool is_there = section.size <= OP_MIN(file->file_size, OP_PERF_LARGEST_SECTION) &&
			section.offset <= file->file_size - section.size;

	op_buffer_truncate(bytes, 0);

	void *room = is_there ? op_buffer_extend(bytes, (size_t)section.size) : NULL;
	struct op_cursor cursor = op_cursor_over(room, room ? bytes->size : 0, file->big_endian);

	cursor.failed = !room || pread(file->fd, room, bytes->size, (off_t)section.offset) !=
					 (ssize_t)bytes->size;
	return cursor;
}

static struct op_error *read_events(struct op_perf_header *header, const struct sections *file,
				    uint64_t entry_size, struct section attrs, struct section types)
{
	OP_AUTO_BUFFER struct op_buffer table = { 0 }, list = { 0 };
	struct op_cursor entries = read_section(file, attrs, &table);

	while (op_cursor_left(&entries)) {
		struct op_cursor attr = take_part(&entries, entry_size - SECTION_SIZE);

		OP_TRY(add_event(header, attr, read_section(file, take_section(&entries), &list)));
	}
	if (!header->events.count)
		return op_error_create(OP_ERROR_INVALID, "it is cut off before its list of events");
	for (entries = read_section(file, types, &table); op_cursor_left(&entries);)
		OP_TRY(take_event_type(header, take_part(&entries, EVENT_TYPE_SIZE)));
	return NULL;
}

/* Behind the data, a table has the place of each feature whose bit is set. */
static struct op_error *read_features(struct op_perf_header *header, const struct sections *file,
				      uint64_t bits)
{
	OP_AUTO_BUFFER struct op_buffer table = { 0 }, content = { 0 };

	/* The bits are in an array of longs. Every recording has one of the first 32 features. */
	if (header->big_endian && !(bits >> FEATURE_HOSTNAME & 1) && bits >> 32 > (uint32_t)bits)
		bits = bits >> 32 | bits << 32;

	struct section place = { header->data_end,
				 (uint64_t)__builtin_popcountll(bits) * SECTION_SIZE };
	struct op_cursor places = read_section(file, place, &table);

	header->lacks_sections = places.failed;
	for (; bits && !places.failed; bits &= bits - 1) {
		struct op_cursor fields = read_section(file, take_section(&places), &content);
		unsigned int feature = (unsigned int)__builtin_ctzll(bits);

		header->lacks_sections |= fields.failed && feature == FEATURE_BUILD_ID;
		if (!fields.failed)
			OP_TRY(take_feature(header, feature, fields));
	}
	return NULL;
}

static struct op_error *read_file_mode(int fd, uint64_t size, struct op_perf_header *header)
{
	OP_AUTO_BUFFER struct op_buffer bytes = { 0 };
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return op_error_create(
			OP_ERROR_INVALID,
			"it was recorded to a file, and cannot be read from a pipe; name the file, or record with 'perf record -o -'");

	const struct sections file = { fd, (uint64_t)status.st_size, header->big_endian };
	struct op_cursor fields =
		read_section(&file, (struct section){ 0, OP_MIN(size, FILE_HEADER_SIZE) }, &bytes);

	op_cursor_seek(&fields, PIPE_HEADER_SIZE);

	uint64_t entry_size = op_cursor_u64(&fields);
	struct section attrs = take_section(&fields), data = take_section(&fields);
	struct section types = take_section(&fields);

	OP_TRY(read_events(header, &file, entry_size, attrs, types));
	header->data_start = OP_MIN(data.offset, file.file_size);
	/* perf writes the size of the data only as it ends. */
	header->lacks_sections = !data.size || data.size > UINT64_MAX - data.offset;
	if (!header->lacks_sections) {
		header->data_end = OP_MAX(data.offset + data.size, header->data_start);
		OP_TRY(read_features(header, &file, op_cursor_u64(&fields)));
	}
	if (lseek(fd, (off_t)header->data_start, SEEK_SET) < 0)
		return op_error_from_errno(errno, "cannot read it");
	return NULL;
}

/* Recordings are large, so people compress those that they send. */
static const char *packer_of(const char start[PIPE_HEADER_SIZE])
{
	static const char *const packers[][2] = { { "\x1f\x8b", "gzip" },
						  { "\3757zXZ", "xz" },
						  { "BZh", "bzip2" },
						  { "\x28\xb5\x2f\xfd", "zstd" } };

	for (size_t i = 0; i < OP_COUNT_OF(packers); i++)
		if (!memcmp(start, packers[i][0], strlen(packers[i][0])))
			return packers[i][1];
	return NULL;
}

struct op_error *op_perf_header_read(int fd, struct op_perf_header *header)
{
	char start[PIPE_HEADER_SIZE] = "";
	size_t size = 0;

	*header = (struct op_perf_header){ .data_start = PIPE_HEADER_SIZE,
					   .data_end = UINT64_MAX,
					   .ids = OP_TABLE_INIT_KEYED(struct event_id, id),
					   .build_ids = OP_TABLE_INIT_KEYED(struct listed_build_id,
									    path_hash) };
	header->host = header->release = header->architecture = header->cpu_name = "";
	for (ssize_t got = 1; got && size < sizeof(start); size += (size_t)got) {
		got = TEMP_FAILURE_RETRY(read(fd, start + size, sizeof(start) - size));
		if (got < 0)
			return op_error_from_errno(errno, "cannot read it");
	}
	if (packer_of(start))
		return op_error_create(OP_ERROR_INVALID, "it is compressed; unpack it with '%s -d'",
				       packer_of(start));
	if (size < sizeof(start) || !op_perf_is_magic(start))
		return op_error_create(OP_ERROR_INVALID, "it %s",
				       !size ? "is empty" :
				       op_perf_is_magic(start) ?
					       "is cut off inside its header" :
					       "does not start as perf.data does");
	/* The header's size is small, so its first byte tells the byte order in every version. */
	header->big_endian = !start[OP_PERF_MAGIC_SIZE];

	struct op_cursor fields =
		op_cursor_over(start + OP_PERF_MAGIC_SIZE, sizeof(uint64_t), header->big_endian);
	uint64_t header_size = op_cursor_u64(&fields);

	header->is_pipe = header_size == PIPE_HEADER_SIZE;
	return header->is_pipe ? NULL : read_file_mode(fd, header_size, header);
}
