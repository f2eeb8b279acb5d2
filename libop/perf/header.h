/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a perf.data file says about its recording: the events, the machine and the build ids. In
 * file mode that is in sections around the data, and in pipe mode in records among it. The layouts
 * are in tools/perf/Documentation/perf.data-file-format.txt in the kernel's source.
 */
#ifndef OP_PERF_HEADER_H
#define OP_PERF_HEADER_H

#include "libop/base/arena.h"
#include "libop/base/table.h"
#include "libop/base/vector.h"
#include "libop/perf/decoder.h"

#define OP_PERF_MOST_EVENTS 4096
#define OP_PERF_MOST_IDS (1 << 22)
#define OP_PERF_LARGEST_SECTION (64 << 20)

struct op_perf_event {
	/* In this machine's byte order, with only the fields that a reader needs. */
	struct perf_event_attr attr;
	/* NULL if the file does not name it. */
	const char *name;
};

/* A text that the file lacks is empty, and a number is 0. */
struct op_perf_header {
	bool big_endian;
	bool is_pipe;
	/* Of the records. The end is UINT64_MAX where they go on to the end of the file. */
	uint64_t data_start, data_end;
	/* In file mode: perf has not come to write the sections, or they have been cut off. */
	bool lacks_sections;

	OP_VECTOR(struct op_perf_event) events;
	const char *host, *release, *architecture, *cpu_name;
	uint32_t cpu_count;
	OP_VECTOR(const char *) command_line;
	/* On the samples' clock. */
	uint64_t first_sample_ns, last_sample_ns;
	/* One moment on the wall clock and on the samples' clock. */
	uint64_t wall_ns, clock_ns;
	struct op_perf_build_id kernel_build_id;

	/* The rest is private. */
	struct op_table ids;
	struct op_table build_ids;
	struct op_arena texts;
};

/* Whether a file that starts with these bytes is a perf.data file. */
#define OP_PERF_MAGIC_SIZE 8
bool op_perf_is_magic(const char bytes[OP_PERF_MAGIC_SIZE]);

/* Leaves `fd` at the first record. The header needs a deinit even after a failure. */
OP_MUST_CHECK struct op_error *op_perf_header_read(int fd, struct op_perf_header *header);
void op_perf_header_deinit(struct op_perf_header *header);

/* Takes a whole record of perf's own, and passes over one that says nothing for the header. */
OP_MUST_CHECK struct op_error *op_perf_header_take(struct op_perf_header *header,
						   struct op_cursor record);

/* The index of the event that has this id, or `events.count`. */
uint32_t op_perf_header_event(const struct op_perf_header *header, uint64_t id);

/* Its size is 0 if the file lists none for that path. */
struct op_perf_build_id op_perf_header_build_id(const struct op_perf_header *header,
						const char *path);

#endif
