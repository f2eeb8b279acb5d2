/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Decodes perf_event's records. Which fields a record has follows from the attributes of the event
 * that wrote it, and the bytes may be in either order.
 */
#ifndef OP_PERF_DECODER_H
#define OP_PERF_DECODER_H

#include <linux/perf_event.h>

#include "libop/arch/arch.h"
#include "libop/base/cursor.h"
#include "libop/perf/build_id.h"

/* A record's size has 16 bits. */
#define OP_PERF_LARGEST_RECORD 65536

/* The records that perf adds to the kernel's. */
enum {
	OP_PERF_RECORD_ATTR = 64,
	OP_PERF_RECORD_EVENT_TYPE = 65,
	OP_PERF_RECORD_TRACING_DATA = 66,
	OP_PERF_RECORD_BUILD_ID = 67,
	OP_PERF_RECORD_FINISHED_ROUND = 68,
	OP_PERF_RECORD_AUXTRACE = 71,
	OP_PERF_RECORD_EVENT_UPDATE = 78,
	OP_PERF_RECORD_FEATURE = 80,
	OP_PERF_RECORD_COMPRESSED = 81,
	OP_PERF_RECORD_COMPRESSED2 = 83,
};

struct op_perf_sample {
	uint64_t address;
	/* These are 0 where the attributes do not ask for them. */
	uint64_t period;
	uint64_t cgroup;
	/* With PERF_SAMPLE_READ, for op_perf_next_count(). */
	struct op_cursor counts;
	/* 64-bit entries: addresses, and the PERF_CONTEXT_ markers between the sides. */
	struct op_cursor chain;
	/* The user side's: PERF_SAMPLE_REGS_ABI_, and a word for each bit of sample_regs_user. */
	uint64_t abi;
	struct op_cursor registers;
	/* The part of the user stack's copy that the kernel has filled. */
	const void *stack;
	size_t stack_size;
};

struct op_perf_mapping {
	uint64_t start;
	uint64_t size;
	uint64_t offset;
	/* These are 0 in a PERF_RECORD_MMAP, and where the record has a build id instead. */
	uint32_t major, minor;
	uint64_t inode;
	uint64_t generation;
	struct op_perf_build_id build_id;
	const char *path;
};

/* Its texts and bytes point into the record. */
struct op_perf_record {
	struct perf_event_header header;
	/* Whom the record is about: for a fork, the child. */
	uint32_t tgid, tid;
	uint64_t time_ns;
	uint64_t id;
	/* UINT32_MAX unless the attributes ask for it. */
	uint32_t cpu;
	union {
		struct op_perf_sample sample;
		struct op_perf_mapping mapping;
		/* Of PERF_RECORD_COMM. */
		const char *name;
		/* Of PERF_RECORD_FORK and PERF_RECORD_EXIT. */
		struct {
			uint32_t tgid, tid;
		} parent;
		struct {
			uint64_t start;
			uint32_t size;
			uint16_t flags;
			const char *name;
		} kernel_symbol;
		struct {
			uint64_t id;
			const char *path;
		} cgroup;
		/* Of PERF_RECORD_LOST and PERF_RECORD_LOST_SAMPLES. */
		uint64_t lost;
	};
};

/* The id of the event that wrote a whole record, if all events ask for PERF_SAMPLE_IDENTIFIER. */
uint64_t op_perf_identifier(struct op_cursor record);

/* The same by the attributes of any of the file's events. 0 if they ask for no id. */
uint64_t op_perf_id_of(struct op_cursor record, const struct perf_event_attr *attr);

/* Takes one counter off a sample's `counts`. `id` is 0 unless `format` asks for it. */
bool op_perf_next_count(struct op_cursor *counts, uint64_t format, uint64_t *id, uint64_t *value);

/* False if the record is too short. One of an unknown type has only the fields before the union. */
bool op_perf_decode(struct op_cursor record, const struct perf_event_attr *attr,
		    struct op_perf_record *decoded);

/*
 * Puts a sample's user registers in the order of their DWARF numbers, and returns the machine of
 * the sampled program. `mask` is the event's sample_regs_user, for the machine `recorder`. Returns
 * NULL for a thread with no user side, and for a program that is wider than the recorder.
 */
const struct op_arch *op_perf_user_registers(const struct op_perf_sample *sample,
					     const struct op_arch *recorder, uint64_t mask,
					     uint64_t *pc, uint64_t registers[32]);

#endif
