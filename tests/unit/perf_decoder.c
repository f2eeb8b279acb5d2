// SPDX-License-Identifier: GPL-2.0-or-later
/* perf_event's records, written by hand after the kernel's header, in both byte orders. */
#include <elf.h>

#include "libop/perf/decoder.h"
#include "tests/unit/unit.h"

struct writer {
	bool big_endian;
	size_t size;
	uint8_t bytes[1024];
};

static void put(struct writer *out, unsigned int size, uint64_t value)
{
	for (unsigned int i = 0; i < size; i++)
		out->bytes[out->size++] =
			(uint8_t)(value >> 8 * (out->big_endian ? size - 1 - i : i));
}

static void put_words(struct writer *out, const uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		put(out, 8, words[i]);
}

#define WORDS(out, ...)                                   \
	put_words(out, (const uint64_t[]){ __VA_ARGS__ }, \
		  OP_COUNT_OF(((uint64_t[]){ __VA_ARGS__ })))

static void put_pair(struct writer *out, uint32_t first, uint32_t second)
{
	put(out, 4, first);
	put(out, 4, second);
}

static void put_text(struct writer *out, const char *text)
{
	memcpy(out->bytes + out->size, text, strlen(text) + 1);
	out->size += (strlen(text) + 8) / 8 * 8;
}

static struct writer begin(bool big_endian, uint32_t type)
{
	struct writer out = { .big_endian = big_endian };

	put(&out, 4, type);
	put(&out, 2, PERF_RECORD_MISC_USER);
	put(&out, 2, 0);
	return out;
}

static struct op_cursor written(const struct writer *out)
{
	return op_cursor_over(out->bytes, out->size, out->big_endian);
}

static const struct perf_event_attr everything = {
	.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
		       PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
		       PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
		       PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
		       PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
		       PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION |
		       PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP,
	.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED,
	/* On x86: the stack pointer and the PC. */
	.sample_regs_user = 1 << 7 | 1 << 8,
	.sample_regs_intr = 7,
	.sample_id_all = 1,
};

static struct writer sample_with_everything(bool big_endian, uint64_t abi)
{
	struct writer out = begin(big_endian, PERF_RECORD_SAMPLE);

	WORDS(&out, 42, 0x401000);
	put_pair(&out, 100, 101);
	/* Time, data address, id and stream. */
	WORDS(&out, 5000, 0xdead, 42, 0xdead);
	put_pair(&out, 3, 0);
	WORDS(&out, 997);
	/* A group of two counters. */
	WORDS(&out, 2, 0xdead, 0xdead, 0xdead, 0xdead, 0xdead);
	WORDS(&out, 2, PERF_CONTEXT_USER, 0x401000);
	/* Twelve raw bytes, and one branch. */
	put_pair(&out, 12, 0xdead);
	WORDS(&out, 0xdead, 1, 0xdead, 0xdead, 0xdead);
	WORDS(&out, abi, UINT64_C(0x7f0012345678), 0x401000);
	/* Room for sixteen bytes of stack, of which eight are filled. */
	WORDS(&out, 16);
	put_text(&out, "a stack's top");
	WORDS(&out, 8);
	/* Weight, source and transaction; the interrupt's registers; the physical address. */
	WORDS(&out, 0xdead, 0xdead, 0xdead, abi, 0xdead, 0xdead, 0xdead, 0xdead);
	WORDS(&out, 77);
	return out;
}

UNIT_TEST(a_sample_has_the_fields_that_its_event_asks_for)
{
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		struct writer out = sample_with_everything(big_endian, PERF_SAMPLE_REGS_ABI_64);
		struct op_perf_record record;

		assert_int_equal(op_perf_identifier(written(&out)), 42);
		assert_true(op_perf_decode(written(&out), &everything, &record));
		assert_int_equal(record.header.misc, PERF_RECORD_MISC_USER);
		assert_int_equal(record.sample.address, 0x401000);
		assert_int_equal(record.tgid, 100);
		assert_int_equal(record.tid, 101);
		assert_int_equal(record.time_ns, 5000);
		assert_int_equal(record.cpu, 3);
		assert_int_equal(record.sample.period, 997);
		assert_int_equal(op_cursor_left(&record.sample.chain), 16);
		assert_int_equal(op_cursor_u64(&record.sample.chain), PERF_CONTEXT_USER);
		assert_int_equal(record.sample.stack_size, 8);
		assert_memory_equal(record.sample.stack, "a stack'", 8);
		assert_int_equal(record.sample.cgroup, 77);
	}
}

UNIT_TEST(another_event_lays_out_the_same_fields_otherwise)
{
	const struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD |
							     PERF_SAMPLE_REGS_USER |
							     PERF_SAMPLE_STACK_USER |
							     PERF_SAMPLE_CGROUP,
					      .sample_regs_user = 0xff };
	struct writer out = begin(true, PERF_RECORD_SAMPLE);
	struct op_perf_record record;

	/* A kernel thread has neither user registers nor a user stack. */
	WORDS(&out, 0x9000, 997, PERF_SAMPLE_REGS_ABI_NONE, 0, 77);
	assert_true(op_perf_decode(written(&out), &attr, &record));
	assert_int_equal(record.sample.address, 0x9000);
	assert_int_equal(record.sample.period, 997);
	assert_int_equal(record.sample.stack_size, 0);
	assert_int_equal(record.sample.cgroup, 77);
	assert_int_equal(record.cpu, UINT32_MAX);
}

UNIT_TEST(a_record_that_is_cut_anywhere_is_refused)
{
	struct writer out = sample_with_everything(false, PERF_SAMPLE_REGS_ABI_64);
	struct op_perf_record record;

	while (out.size--)
		assert_false(op_perf_decode(written(&out), &everything, &record));
}

UNIT_TEST(registers_follow_the_sampled_program_and_not_the_build)
{
	const struct op_arch *recorder = op_arch_by_machine(EM_X86_64);

	for (int is_wide = 0; is_wide < 2; is_wide++) {
		struct writer out = sample_with_everything(true, is_wide ? PERF_SAMPLE_REGS_ABI_64 :
									   PERF_SAMPLE_REGS_ABI_32);
		struct op_perf_record record;
		uint64_t pc, registers[32];

		assert_true(op_perf_decode(written(&out), &everything, &record));
		assert_ptr_equal(op_perf_user_registers(&record.sample, recorder,
							everything.sample_regs_user, &pc,
							registers),
				 op_arch_by_machine(is_wide ? EM_X86_64 : EM_386));
		assert_int_equal(pc, 0x401000);
		assert_int_equal(registers[is_wide ? 7 : 4],
				 is_wide ? UINT64_C(0x7f0012345678) : 0x12345678);
	}
}

static void put_trailer(struct writer *out)
{
	put_pair(out, 100, 101);
	WORDS(out, 5000, 42, 0xdead);
	put_pair(out, 3, 0);
	WORDS(out, 42);
}

UNIT_TEST(a_sideband_record_has_its_time_at_its_end)
{
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		struct writer out = begin(big_endian, PERF_RECORD_MMAP2);
		struct op_perf_record record;

		put_pair(&out, 100, 101);
		WORDS(&out, 0x400000, 0x2000, 0x1000);
		put_pair(&out, 8, 1);
		WORDS(&out, 1234, 9, 0xdead);
		put_text(&out, "/bin/demo");
		put_trailer(&out);
		assert_int_equal(op_perf_identifier(written(&out)), 42);
		assert_true(op_perf_decode(written(&out), &everything, &record));
		assert_int_equal(record.time_ns, 5000);
		assert_int_equal(record.cpu, 3);
		assert_int_equal(record.mapping.offset, 0x1000);
		assert_int_equal(record.mapping.major, 8);
		assert_int_equal(record.mapping.inode, 1234);
		assert_string_equal(record.mapping.path, "/bin/demo");

		/* A fork is written by the parent, but is about the child. */
		out = begin(big_endian, PERF_RECORD_FORK);
		put_pair(&out, 200, 100);
		put_pair(&out, 201, 101);
		WORDS(&out, 5000);
		put_trailer(&out);
		assert_true(op_perf_decode(written(&out), &everything, &record));
		assert_int_equal(record.tgid, 200);
		assert_int_equal(record.tid, 201);
		assert_int_equal(record.parent.tid, 101);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_has_the_fields_that_its_event_asks_for),
		cmocka_unit_test(another_event_lays_out_the_same_fields_otherwise),
		cmocka_unit_test(a_record_that_is_cut_anywhere_is_refused),
		cmocka_unit_test(registers_follow_the_sampled_program_and_not_the_build),
		cmocka_unit_test(a_sideband_record_has_its_time_at_its_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
