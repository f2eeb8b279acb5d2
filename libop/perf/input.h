/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The records of one file or pipe in the order in which they were written, unpacked if need be. */
#ifndef OP_PERF_INPUT_H
#define OP_PERF_INPUT_H

#include "libop/base/cursor.h"
#include "libop/base/error.h"

/* In place of an offset: the record cannot be read again. */
#define OP_PERF_NO_OFFSET UINT64_MAX

struct op_perf_input;

enum op_perf_ending {
	OP_PERF_WHOLE,
	OP_PERF_CUT_OFF,
	/* Bytes followed that are no record, and so nothing behind them can be found. */
	OP_PERF_DAMAGED,
};

struct op_perf_raw_record {
	/* Over all of the record, until the next call. Its size is 0 after the last record. */
	struct op_cursor bytes;
	uint32_t type;
	uint64_t offset;
};

/* `fd` stays the caller's, and stands at `start`. `end` may be UINT64_MAX. */
OP_MUST_CHECK struct op_error *op_perf_input_create(int fd, uint64_t start, uint64_t end,
						    bool big_endian, struct op_perf_input **input);
void op_perf_input_destroy(struct op_perf_input *input);

/* Trace data that follows a record is passed over. */
OP_MUST_CHECK struct op_error *op_perf_input_next(struct op_perf_input *input,
						  struct op_perf_raw_record *record);

/* After the last record: how the input has ended, and at which offset. */
enum op_perf_ending op_perf_input_ending(const struct op_perf_input *input, uint64_t *offset);

#endif
