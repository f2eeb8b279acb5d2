// SPDX-License-Identifier: GPL-2.0-or-later
/* Call chains and stacks as real PMUs and other machines give them, from made-up samples. */
#include <elf.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>

#include "daemon/stack/unwinder.h"
#include "libop/base/file.h"
#include "libop/unwind/walk.h"
#include "tests/unit/unit.h"

#define KERNEL PERF_CONTEXT_KERNEL
#define USER PERF_CONTEXT_USER
#define WORDS(...) (const uint64_t[]){ __VA_ARGS__ }, OP_COUNT_OF(((uint64_t[]){ __VA_ARGS__ }))

/* Each function calls the one before it, and so has this return address. */
#define RETURN(function) ((function) + 0x44)
enum {
	CODE = 0x1000,
	LEAF = 0x1100,
	MIDDLE = 0x1200,
	OUTER = 0x1300,
	MAIN = 0x1400,
	CODE_END = 0x1500,
};

static const char kernel_symbols[] = "part vmlinux 0 0 -\n"
				     "9000 T _stext\n"
				     "9100 T leaf\n"
				     "9200 T middle\n"
				     "9300 T outer\n"
				     "9400 T entry\n"
				     "9500 T _etext\n";

static struct images images;
static struct unwinder unwinder;
static struct address_space space;

static int file_of(const void *bytes, size_t size)
{
	int fd = memfd_create("made up", MFD_CLOEXEC);

	assert_ok(op_file_write_fd(fd, "a made-up file", bytes, size));
	lseek(fd, 0, SEEK_SET);
	return fd;
}

/* The code is POWER's. */
static int set_up(void **state OP_UNUSED)
{
	OP_AUTO_CLOSE int snapshot = file_of(kernel_symbols, strlen(kernel_symbols));
	OP_AUTO(image_release) struct image *image = NULL;
	uint32_t code[(CODE_END - CODE) / 4] = { 0 };

	for (unsigned int function = MIDDLE; function <= MAIN; function += 0x100) {
		code[(function - CODE) / 4] = 0x7c0802a6;	      /* mflr r0 */
		code[(RETURN(function) - CODE) / 4 - 1] = 0x4bfffec1; /* bl .-0x140 */
	}
	code[(LEAF + 0x20 - CODE) / 4] = 0xf821ff01; /* stdu r1, -256(r1) */
	code[(LEAF + 0x80 - CODE) / 4] = 0x38210100; /* addi r1, r1, 256 */
	code[0] = 0xf821ff01;			     /* A function that is called through a stub. */
	assert_ok(image_create(OP_IMAGE_FILE, "/program", &image));
	image->code_fd = file_of(code, sizeof(code));
	image->cookie = 1;
	assert_ok(address_space_map(
		&space, (struct mapping){ .start = CODE, .end = CODE_END, .image = image }));
	assert_ok(jobs_create(false, &images.jobs));
	assert_ok(image_create(OP_IMAGE_KERNEL, "vmlinux", &images.kernel));
	unwinder_init(&unwinder, &images, (struct record_sink){ 0 },
		      &(struct op_run){ .callgraph_depth = 100 });
	assert_ok(kernel_map_load(snapshot, &unwinder.cache.kernel));
	unwinder.cache.kernel_state = KERNEL_LOADED;
	return 0;
}

static int tear_down(void **state OP_UNUSED)
{
	jobs_destroy(images.jobs);
	unwinder_deinit(&unwinder);
	image_release(images.kernel);
	address_space_deinit(&space);
	return 0;
}

static struct record_sample unwind(struct record_frame sampled, const uint64_t *chain,
				   size_t length, uint32_t flags)
{
	for (;;) {
		struct record_sample sample = { .flags = flags,
						.frames = &sampled,
						.depth = 1,
						.chain = chain,
						.chain_length = length };
		struct op_error *error = unwinder_unwind(&unwinder, &space, &sample);

		if (!job_is_pending(error)) {
			assert_ok(error);
			return sample;
		}
		assert_ok(jobs_finish(images.jobs));
	}
}

/* The frames in hexadecimal, each with k or u for its side. */
static const char *take(struct record_frame sampled, const uint64_t *chain, size_t length)
{
	static char text[512];
	struct record_sample sample = unwind(sampled, chain, length, 0);
	size_t used = 0;

	for (size_t i = 0; i < sample.depth; i++)
		used += (size_t)snprintf(text + used, sizeof(text) - used, "%c%" PRIx64 " ",
					 sample.frames[i].space == FRAME_KERNEL ? 'k' : 'u',
					 sample.frames[i].address);
	text[used - 1] = '\0';
	return text;
}

static const char *take_user(uint64_t address, const uint64_t *chain, size_t length)
{
	return take((struct record_frame){ .address = address, .space = FRAME_USER }, chain,
		    length);
}

static const char *take_kernel(uint64_t address, const uint64_t *chain, size_t length)
{
	return take((struct record_frame){ .address = address, .space = FRAME_KERNEL }, chain,
		    length);
}

UNIT_TEST(a_user_sample_gets_no_kernel_callers)
{
	assert_string_equal(
		take_user(LEAF, WORDS(KERNEL, 0x9110, 0x9244, 0x9344, USER, LEAF, RETURN(MIDDLE))),
		"u1100 u1243");
}

UNIT_TEST(a_precise_address_gets_no_callers_of_another_function)
{
	assert_string_equal(take_user(LEAF, WORDS(USER, OUTER + 8, RETURN(MAIN))), "u1100");
	assert_string_equal(take_kernel(0x9110, WORDS(KERNEL, 0x9310, 0x9444, USER, LEAF)),
			    "k9110");
	assert_string_equal(take_kernel(0x9110, WORDS(USER, LEAF, RETURN(MIDDLE))), "k9110");
}

UNIT_TEST(a_precise_address_keeps_the_callers_of_its_own_function)
{
	assert_string_equal(take_kernel(0x9110, WORDS(KERNEL, 0x9180, 0x9244, USER, LEAF)),
			    "k9110 k9243 u1100");
}

UNIT_TEST(a_chain_goes_on_behind_a_signal_frame)
{
	assert_string_equal(
		take_user(LEAF, WORDS(USER, LEAF, RETURN(MIDDLE), USER, OUTER + 8, RETURN(MAIN))),
		"u1100 u1243 u1308 u1443");
}

static void assert_mended(const uint64_t *chain, size_t length, const uint64_t *truth,
			  size_t true_length)
{
	uint64_t mended[32];

	/* This fetches the code that the mending reads. */
	unwind((struct record_frame){ .address = chain[1] }, chain, length,
	       SAMPLE_CHAIN_HAS_LINK_REGISTER);
	assert_int_equal(power_chain_mend(&unwinder, chain, length, mended), true_length);
	assert_memory_equal(mended, truth, true_length * sizeof(*truth));
}

UNIT_TEST(powers_link_register_is_a_caller_only_in_a_leaf)
{
	/* Without a frame, and with one in whose word an earlier callee has left an address. */
	assert_mended(WORDS(USER, LEAF + 8, RETURN(MIDDLE), RETURN(OUTER), RETURN(MAIN)),
		      WORDS(USER, LEAF + 8, RETURN(MIDDLE), RETURN(OUTER), RETURN(MAIN)));
	assert_mended(WORDS(USER, LEAF + 0x40, RETURN(MIDDLE), MIDDLE + 0x14, RETURN(OUTER)),
		      WORDS(USER, LEAF + 0x40, RETURN(MIDDLE), RETURN(OUTER)));
	assert_mended(WORDS(USER, CODE + 4, RETURN(MIDDLE), MIDDLE + 0x14, RETURN(OUTER)),
		      WORDS(USER, CODE + 4, RETURN(MIDDLE), RETURN(OUTER)));
	assert_mended(WORDS(USER, CODE + 0x40, RETURN(MIDDLE), RETURN(MIDDLE) - 4, RETURN(OUTER)),
		      WORDS(USER, CODE + 0x40, RETURN(MIDDLE), RETURN(OUTER)));
	/* When it has popped the frame. */
	assert_mended(WORDS(USER, LEAF + 0x84, RETURN(MIDDLE), RETURN(OUTER)),
		      WORDS(USER, LEAF + 0x84, RETURN(MIDDLE), RETURN(OUTER)));
	/* Before the function's call, and after it. */
	assert_mended(WORDS(USER, MIDDLE + 0x20, RETURN(OUTER), RETURN(OUTER), RETURN(MAIN)),
		      WORDS(USER, MIDDLE + 0x20, RETURN(OUTER), RETURN(MAIN)));
	assert_mended(WORDS(USER, MIDDLE + 0x60, RETURN(MIDDLE), RETURN(OUTER), RETURN(MAIN)),
		      WORDS(USER, MIDDLE + 0x60, RETURN(OUTER), RETURN(MAIN)));
}

UNIT_TEST(power_has_a_link_register_behind_each_signal_frame)
{
	assert_mended(
		WORDS(USER, LEAF, RETURN(MIDDLE), RETURN(OUTER), USER, OUTER + 0x60, RETURN(OUTER),
		      RETURN(MAIN)),
		WORDS(USER, LEAF, RETURN(MIDDLE), RETURN(OUTER), USER, OUTER + 0x60, RETURN(MAIN)));
}

UNIT_TEST(power_has_one_in_the_kernel_too)
{
	assert_mended(WORDS(KERNEL, 0x9108, 0x9244, 0x9344), WORDS(KERNEL, 0x9108, 0x9244, 0x9344));
	assert_mended(WORDS(KERNEL, 0x9140, 0x9244, 0x9214, 0x9344),
		      WORDS(KERNEL, 0x9140, 0x9244, 0x9344));
	assert_mended(WORDS(KERNEL, 0x9460, 0x9444), WORDS(KERNEL, 0x9460));
	assert_mended(WORDS(KERNEL, 0x9220, 0x9344, 0, 0x9444),
		      WORDS(KERNEL, 0x9220, 0x9344, 0x9444));
	assert_mended(WORDS(KERNEL, 0x9260, 0x9244, 0x9344, KERNEL, 0x9360, 0x9344, 0x9444),
		      WORDS(KERNEL, 0x9260, 0x9344, KERNEL, 0x9360, 0x9444));
}

/* MIDDLE is left by a table, OUTER by its frame pointer, and MAIN is the root. */
static const struct op_unwind_rule *aarch64_rule_at(void *base, uint64_t address)
{
	static const struct op_unwind_rule rules[] = {
		{ .kind = OP_RULE_STEP,
		  .cfa = { .base = 31, .offset = 16 },
		  .return_address = { .base = OP_UNWIND_CFA, .offset = -8, .loads = true } },
		{ .kind = OP_RULE_FRAME_POINTER },
		{ .kind = OP_RULE_ROOT },
	};
	uint64_t function = (address - *(uint64_t *)base - MIDDLE) / 0x100;

	return function < OP_COUNT_OF(rules) ? &rules[function] : NULL;
}

static bool read_no_code(void *context OP_UNUSED, uint64_t address OP_UNUSED, void *bytes OP_UNUSED,
			 size_t size OP_UNUSED)
{
	return false;
}

UNIT_TEST(aarch64_signatures_start_where_addresses_end)
{
	static const unsigned int address_widths[] = { 39, 42, 47, 48, 52 };

	for (size_t i = 0; i < OP_COUNT_OF(address_widths); i++) {
		/* The top bit of the addresses is set, and the lowest of the signatures. */
		uint64_t base = UINT64_C(1) << (address_widths[i] - 1), signature = 10 * base;
		uint64_t memory[] = { 0, signature + base + RETURN(OUTER), 0,
				      signature + base + RETURN(MAIN) };
		uint64_t addresses[4];
		struct op_unwind_stack stack = { .addresses = addresses,
						 .capacity = OP_COUNT_OF(addresses) };
		struct op_unwind_snapshot snapshot = {
			.arch = op_arch_by_machine(EM_AARCH64),
			.address_bits = 2 * base - 1,
			.pc = base + MIDDLE,
			.registers = { [29] = 0x8010, [31] = 0x8000 },
			.stack = memory,
			.stack_size = sizeof(memory)
		};

		op_unwind(&snapshot,
			  &(struct op_unwind_code){ aarch64_rule_at, read_no_code, &base, NULL },
			  &stack);
		assert_true(stack.complete);
		assert_int_equal(stack.depth, 3);
		assert_int_equal(addresses[2], base + RETURN(MAIN) - 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_user_sample_gets_no_kernel_callers),
		cmocka_unit_test(a_precise_address_gets_no_callers_of_another_function),
		cmocka_unit_test(a_precise_address_keeps_the_callers_of_its_own_function),
		cmocka_unit_test(a_chain_goes_on_behind_a_signal_frame),
		cmocka_unit_test(powers_link_register_is_a_caller_only_in_a_leaf),
		cmocka_unit_test(power_has_a_link_register_behind_each_signal_frame),
		cmocka_unit_test(power_has_one_in_the_kernel_too),
		cmocka_unit_test(aarch64_signatures_start_where_addresses_end),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
