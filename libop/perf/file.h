/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Gives the kernel's records in a perf.data file in the order of their times. perf writes one CPU's
 * ring after another, and marks the end of each round. A record can be older than one of the round
 * before, but not than one of the round before that. So two rounds wait in a queue.
 */
#ifndef OP_PERF_FILE_H
#define OP_PERF_FILE_H

#include "libop/perf/header.h"
#include "libop/perf/input.h"

/* A directory from 'perf record --threads' has one for each thread, after the one with the header.
 */
#define OP_PERF_MOST_INPUTS 4096
/* Past either limit, the older half of the queue is given out before its round has ended. */
#define OP_PERF_MOST_QUEUED (1 << 21)
#define OP_PERF_MOST_QUEUED_BYTES (UINT64_C(1) << 30)

/* What a reader must be told. It is complete after the last record. */
struct op_perf_flaws {
	/* The worst ending of any input, and its offset there. */
	enum op_perf_ending ending;
	uint64_t ending_offset;
	/* Records that were too short for their event, or of no known event. */
	uint64_t bad_samples, bad_records;
	/* A limit of the queue has let records overtake older ones. */
	bool is_out_of_order;
	bool has_trace;
};

struct op_perf_file;

/*
 * Reads the header, and on to the first sample, since a pipe has its header among the records. The
 * descriptors stay the caller's. Errors do not name the file.
 */
OP_MUST_CHECK struct op_error *op_perf_file_open(const int *fds, size_t count,
						 struct op_perf_file **file);
void op_perf_file_destroy(struct op_perf_file *file);
OP_DEFINE_AUTO(struct op_perf_file, op_perf_file_destroy)

const struct op_perf_header *op_perf_file_header(const struct op_perf_file *file);
const struct op_perf_flaws *op_perf_file_flaws(const struct op_perf_file *file);

/* The time of the first record that has one, or 0. perf gives none to the state that it found. */
uint64_t op_perf_file_start_ns(const struct op_perf_file *file);

/*
 * The record lasts until the next call. Its type is 0 after the last one. `event` is the index of
 * the event by whose attributes it was decoded.
 */
OP_MUST_CHECK struct op_error *op_perf_file_next(struct op_perf_file *file,
						 struct op_perf_record *record, uint32_t *event);

#define OP_PERF_USUAL_NAME "perf.data"

/*
 * Whether the path leads to a perf.data file, or to a directory that perf has written. One that is
 * unreadable or damaged goes by its name, so that the user hears what is wrong with it.
 */
bool op_perf_is_recording(const char *path);
bool op_perf_is_named_like_recording(const char *path);

#endif
