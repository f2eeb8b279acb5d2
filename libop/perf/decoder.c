// SPDX-License-Identifier: GPL-2.0-or-later
/* The layouts are those of include/uapi/linux/perf_event.h in the kernel's source. */
#include "libop/perf/decoder.h"

#include "libop/base/macros.h"

#define WORD sizeof(uint64_t)

/* Bits that older headers lack. */
#define FORMAT_LOST (1U << 4)
#define SAMPLE_WEIGHT_STRUCT (1U << 24)
#define BRANCH_HW_INDEX (1U << 17)
#define BRANCH_COUNTERS (1U << 19)
#define MISC_MMAP_BUILD_ID (1U << 14)

/* With sample_id_all, a record that is no sample ends with a word for each of these. */
#define TRAILER_FIELDS                                                                 \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static uint64_t count_bits(uint64_t bits)
{
	return (uint64_t)__builtin_popcountll(bits);
}

static struct op_cursor take_words(struct op_cursor *fields, uint64_t count)
{
	/* No record has that many words, and the product cannot overflow. */
	size_t size = (size_t)OP_MIN(count, OP_PERF_LARGEST_RECORD) * WORD;
	const void *words = op_cursor_take(fields, size);

	return op_cursor_over(words, words ? size : 0, fields->big_endian);
}

static uint64_t take_if(struct op_cursor *fields, uint64_t is_there)
{
	return is_there ? op_cursor_u64(fields) : 0;
}

static void take_task(struct op_cursor *fields, struct op_perf_record *record)
{
	record->tgid = op_cursor_u32(fields);
	record->tid = op_cursor_u32(fields);
}

/* The fields that samples and trailers share. Only a sample's `type` may have PERF_SAMPLE_ADDR. */
static void take_sample_id(struct op_cursor *fields, uint64_t type, struct op_perf_record *record)
{
	if (type & PERF_SAMPLE_TID)
		take_task(fields, record);
	record->time_ns = take_if(fields, type & PERF_SAMPLE_TIME);
	take_if(fields, type & PERF_SAMPLE_ADDR);
	if (type & PERF_SAMPLE_ID)
		record->id = op_cursor_u64(fields);
	take_if(fields, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU) {
		record->cpu = op_cursor_u32(fields);
		op_cursor_u32(fields);
	}
}

static uint64_t count_times(uint64_t format)
{
	return count_bits(format &
			  (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

/* A group has its times once, before the counters. A single counter has them behind its value. */
static struct op_cursor take_counts(struct op_cursor *fields, uint64_t format)
{
	uint64_t words = 1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST));

	if (!(format & PERF_FORMAT_GROUP))
		return take_words(fields, words + count_times(format));

	uint64_t counters = op_cursor_u64(fields);

	take_words(fields, count_times(format));
	return take_words(fields, OP_MIN(counters, OP_PERF_LARGEST_RECORD) * words);
}

bool op_perf_next_count(struct op_cursor *counts, uint64_t format, uint64_t *id, uint64_t *value)
{
	*value = op_cursor_u64(counts);
	if (!(format & PERF_FORMAT_GROUP))
		take_words(counts, count_times(format));
	*id = take_if(counts, format & PERF_FORMAT_ID);
	take_if(counts, format & FORMAT_LOST);
	return !counts->failed;
}

static void skip_branches(struct op_cursor *fields, uint64_t branch_type)
{
	uint64_t claimed = op_cursor_u64(fields);

	take_if(fields, branch_type & BRANCH_HW_INDEX);
	take_words(fields, OP_MIN(claimed, OP_PERF_LARGEST_RECORD) *
				   (branch_type & BRANCH_COUNTERS ? 4 : 3));
}

/* The copy has its full room, and then says how much of that was filled. */
static void take_user_stack(struct op_cursor *fields, struct op_perf_sample *sample)
{
	uint64_t room = op_cursor_u64(fields);

	sample->stack = op_cursor_take(fields, room);

	uint64_t filled = take_if(fields, room);

	sample->stack_size = (size_t)OP_MIN(filled, room);
}

static void take_sample(struct op_cursor *fields, const struct perf_event_attr *attr,
			struct op_perf_record *record)
{
	struct op_perf_sample *sample = &record->sample;
	uint64_t type = attr->sample_type;

	record->id = take_if(fields, type & PERF_SAMPLE_IDENTIFIER);
	sample->address = take_if(fields, type & PERF_SAMPLE_IP);
	take_sample_id(fields, type, record);
	sample->period = take_if(fields, type & PERF_SAMPLE_PERIOD);
	if (type & PERF_SAMPLE_READ)
		sample->counts = take_counts(fields, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->chain = take_words(fields, op_cursor_u64(fields));
	if (type & PERF_SAMPLE_RAW)
		op_cursor_take(fields, op_cursor_u32(fields));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(fields, attr->branch_sample_type);
	sample->abi = take_if(fields, type & PERF_SAMPLE_REGS_USER);
	if (sample->abi)
		sample->registers = take_words(fields, count_bits(attr->sample_regs_user));
	if (type & PERF_SAMPLE_STACK_USER)
		take_user_stack(fields, sample);
	take_if(fields, type & (PERF_SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT));
	take_if(fields, type & PERF_SAMPLE_DATA_SRC);
	take_if(fields, type & PERF_SAMPLE_TRANSACTION);
	if (take_if(fields, type & PERF_SAMPLE_REGS_INTR))
		take_words(fields, count_bits(attr->sample_regs_intr));
	take_if(fields, type & PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup = take_if(fields, type & PERF_SAMPLE_CGROUP);
}

/* Leaves `fields` with what comes before the trailer. */
static void take_trailer(struct op_cursor *fields, const struct perf_event_attr *attr,
			 struct op_perf_record *record)
{
	uint64_t type = attr->sample_id_all ? attr->sample_type & TRAILER_FIELDS : 0;
	size_t size = (size_t)count_bits(type) * WORD;
	struct op_cursor trailer = *fields;

	if (size > op_cursor_left(fields)) {
		fields->failed = true;
		return;
	}
	fields->size -= size;
	op_cursor_seek(&trailer, fields->size);
	take_sample_id(&trailer, type, record);
	if (type & PERF_SAMPLE_IDENTIFIER)
		record->id = op_cursor_u64(&trailer);
}

static void take_mapping(struct op_cursor *fields, struct op_perf_record *record)
{
	struct op_perf_mapping *mapping = &record->mapping;

	take_task(fields, record);
	mapping->start = op_cursor_u64(fields);
	mapping->size = op_cursor_u64(fields);
	mapping->offset = op_cursor_u64(fields);
	if (record->header.type == PERF_RECORD_MMAP2) {
		struct op_cursor file = take_words(fields, 3);

		if (!(record->header.misc & MISC_MMAP_BUILD_ID)) {
			mapping->major = op_cursor_u32(&file);
			mapping->minor = op_cursor_u32(&file);
			mapping->inode = op_cursor_u64(&file);
			mapping->generation = op_cursor_u64(&file);
		} else if (file.size && *file.bytes) {
			/* The size has the first of four bytes. */
			mapping->build_id = op_perf_build_id_from(file.bytes + 4, *file.bytes);
		}
		/* Protection and flags. */
		op_cursor_u64(fields);
	}
	mapping->path = op_cursor_string(fields);
}

static void take_sideband(struct op_cursor *fields, struct op_perf_record *record)
{
	switch (record->header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		take_mapping(fields, record);
		break;
	case PERF_RECORD_COMM:
		take_task(fields, record);
		record->name = op_cursor_string(fields);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->tgid = op_cursor_u32(fields);
		record->parent.tgid = op_cursor_u32(fields);
		record->tid = op_cursor_u32(fields);
		record->parent.tid = op_cursor_u32(fields);
		break;
	case PERF_RECORD_KSYMBOL:
		record->kernel_symbol.start = op_cursor_u64(fields);
		record->kernel_symbol.size = op_cursor_u32(fields);
		/* Its type. */
		op_cursor_u16(fields);
		record->kernel_symbol.flags = op_cursor_u16(fields);
		record->kernel_symbol.name = op_cursor_string(fields);
		break;
	case PERF_RECORD_CGROUP:
		record->cgroup.id = op_cursor_u64(fields);
		record->cgroup.path = op_cursor_string(fields);
		break;
	case PERF_RECORD_LOST:
		record->id = op_cursor_u64(fields);
		/* fall through */
	case PERF_RECORD_LOST_SAMPLES:
		record->lost = op_cursor_u64(fields);
		break;
	default:
		break;
	}
}

uint64_t op_perf_identifier(struct op_cursor record)
{
	bool is_sample = op_cursor_u32(&record) == PERF_RECORD_SAMPLE;

	op_cursor_seek(&record, is_sample ? sizeof(struct perf_event_header) : record.size - WORD);
	return op_cursor_u64(&record);
}

uint64_t op_perf_id_of(struct op_cursor record, const struct perf_event_attr *attr)
{
	const uint64_t before_id =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	const uint64_t from_id = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	uint64_t type = attr->sample_type;
	struct op_cursor fields = record;
	bool is_sample = op_cursor_u32(&fields) == PERF_RECORD_SAMPLE;

	if (!(type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)) ||
	    !(is_sample || attr->sample_id_all))
		return 0;
	if (type & PERF_SAMPLE_IDENTIFIER)
		return op_perf_identifier(record);
	op_cursor_seek(&fields, is_sample ? sizeof(struct perf_event_header) +
						    WORD * count_bits(type & before_id) :
					    record.size - WORD * count_bits(type & from_id));
	return op_cursor_u64(&fields);
}

bool op_perf_decode(struct op_cursor fields, const struct perf_event_attr *attr,
		    struct op_perf_record *record)
{
	*record = (struct op_perf_record){ .cpu = UINT32_MAX, .sample = { 0 } };
	record->header.type = op_cursor_u32(&fields);
	record->header.misc = op_cursor_u16(&fields);
	record->header.size = op_cursor_u16(&fields);
	if (record->header.type == PERF_RECORD_SAMPLE) {
		take_sample(&fields, attr, record);
	} else {
		take_trailer(&fields, attr, record);
		take_sideband(&fields, record);
	}
	return !fields.failed;
}

const struct op_arch *op_perf_user_registers(const struct op_perf_sample *sample,
					     const struct op_arch *recorder, uint64_t mask,
					     uint64_t *pc, uint64_t registers[32])
{
	size_t word = sample->abi == PERF_SAMPLE_REGS_ABI_64 ? sizeof(uint64_t) : sizeof(uint32_t);
	const struct op_arch *arch = recorder->word == word ? recorder : recorder->compat;
	struct op_cursor values = sample->registers;

	if (sample->abi == PERF_SAMPLE_REGS_ABI_NONE || !arch || arch->word != word)
		return NULL;
	*pc = 0;
	for (; mask; mask &= mask - 1) {
		uint8_t number = arch->perf_registers[__builtin_ctzll(mask)];
		uint64_t value = op_cursor_u64(&values);

		if (word == sizeof(uint32_t))
			value = (uint32_t)value;
		if (number == arch->pc)
			*pc = value;
		else if (number != OP_NO_REGISTER)
			registers[number] = value;
	}
	return *pc ? arch : NULL;
}
