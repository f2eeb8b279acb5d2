// SPDX-License-Identifier: GPL-2.0-or-later
/* The frame-pointer walker, on stack images that are laid out as each compiler does it. */
#include <stdio.h>
#include <stdlib.h>

#include "libop/base/cursor.h"
#include "libop/base/macros.h"
#include "module/frame_walk.h"
#include "tests/unit/unit.h"

#define STACK 0x7000000U
#define CODE 0x1000U
#define BYTES 0x1000U

/* Functions of 0x100 bytes. Each calls the one before it, and so returns to its own 0x40. */
#define LEAF 0x1100U
#define MIDDLE 0x1200U
#define OUTER 0x1300U
#define MAIN 0x1400U
#define RETURN(function) ((function) + 0x40)

#define ARM_PUSH_FP_LR 0xe92d4800
#define ARM_PUSH_FP 0xe52db004
#define ARM_ADD_FP_SP 0xe28db000
#define NDS32_GP 0x5000U
/* c.addi sp, -16; c.sdsp ra, 8(sp) */
#define RISCV_MAKE_ROOM_AND_SAVE_RA 0xe4061141

static struct {
	enum op_frame_machine machine;
	unsigned int word;
	bool big_endian;
	unsigned int depth;
	uint64_t signature_bits;
	uint8_t stack[BYTES];
	uint8_t code[BYTES];
} image;

static void store(uint8_t *place, unsigned int size, uint64_t value)
{
	for (unsigned int i = 0; i < size; i++)
		place[image.big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
}

static void slot(uint64_t frame, int index, uint64_t value)
{
	store(image.stack + (frame - STACK) + (ptrdiff_t)index * image.word, image.word, value);
}

static void instruction(uint64_t address, uint32_t value)
{
	store(&image.code[address - CODE], 4, value);
}

static void call(uint64_t caller, uint64_t callee)
{
	uint64_t address = RETURN(caller) - 4;
	uint32_t distance = (uint32_t)(callee - address);

	if (image.machine == OP_FRAME_AARCH64)
		instruction(address, 0x94000000 | (distance >> 2 & 0x3ffffff));
	else if (image.machine == OP_FRAME_PPC64)
		instruction(address, 0x48000001 | (distance & 0x3fffffc));
	else if (image.machine == OP_FRAME_RISCV64)
		instruction(address, 0xef | (distance & 0x800ff000) | (distance & 0x7fe) << 20 |
					     (distance & 0x800) << 9);
	else
		instruction(address, 0xeb000000 | ((distance - 8) >> 2 & 0xffffff));
}

static void begin(enum op_frame_machine machine, unsigned int word, bool big_endian)
{
	const uint32_t saves_link = machine == OP_FRAME_AARCH64 ? 0xa9bf7bfd :
				    machine == OP_FRAME_PPC64	? 0x7c0802a6 :
				    machine == OP_FRAME_RISCV64 ? RISCV_MAKE_ROOM_AND_SAVE_RA :
								  ARM_PUSH_FP_LR;

	memset(&image, 0, sizeof(image));
	memset(image.stack, 0x55, BYTES);
	image.machine = machine;
	image.word = word;
	image.big_endian = big_endian;
	image.depth = 100;
	for (uint64_t function = MIDDLE; function <= MAIN; function += 0x100) {
		instruction(function, saves_link);
		call(function, function - 0x100);
	}
}

static bool read_image(void *context OP_UNUSED, __u64 address, unsigned int size, __u64 *value)
{
	bool is_stack = address >= STACK;
	struct op_cursor memory =
		op_cursor_over(is_stack ? image.stack : image.code, BYTES, image.big_endian);

	op_cursor_seek(&memory, address - (is_stack ? STACK : CODE));
	*value = op_cursor_uint(&memory, size);
	return !memory.failed;
}

/* The callers in hexadecimal, then "root" or "cut". */
static const char *walk(uint64_t pc, uint64_t sp, uint64_t fp, uint64_t lr)
{
	static char text[2048];
	struct op_frame_walk state = { .machine = image.machine,
				       .registers = { pc, sp, fp, lr, NDS32_GP },
				       .interrupted = true,
				       .frames_left = image.depth,
				       .signature_bits = image.signature_bits,
				       .read = read_image };
	enum op_frame_step step;
	size_t used = 0;

	while ((step = op_frame_walk_next(&state)) == OP_FRAME_CALLER)
		used += (size_t)snprintf(text + used, sizeof(text) - used, "%llx ",
					 (unsigned long long)op_frame_walk_address(&state));
	snprintf(text + used, sizeof(text) - used, step == OP_FRAME_ROOT ? "root" : "cut");
	return text;
}

/* The frames of LEAF, if it has one, MIDDLE and OUTER. */
#define F0 (STACK + 0x100)
#define F1 (STACK + 0x200)
#define F2 (STACK + 0x300)

#define FROM_LEAF "1240 1340 1440 root"
#define FROM_MIDDLE "1340 1440 root"

static void frame(uint64_t at, int link_slot, uint64_t link, int return_slot, uint64_t address)
{
	slot(at, link_slot, link);
	slot(at, return_slot, address);
}

static void chain(int link_slot, int return_slot)
{
	frame(F1, link_slot, F2, return_slot, RETURN(OUTER));
	frame(F2, link_slot, 0, return_slot, RETURN(MAIN));
}

UNIT_TEST(x86_chains_in_both_word_sizes)
{
	begin(OP_FRAME_X86_64, 8, false);
	chain(0, 1);
	assert_string_equal(walk(MIDDLE + 8, STACK, F1, 0), FROM_MIDDLE);
	begin(OP_FRAME_I386, 4, false);
	chain(0, 1);
	assert_string_equal(walk(MIDDLE + 8, STACK, F1, 0), FROM_MIDDLE);
}

UNIT_TEST(a_broken_chain_is_cut)
{
	const uint64_t bad_links[] = { F1, F0, F2 + 4, STACK + BYTES - 8, F1 + (16U << 20), ~0ULL };

	begin(OP_FRAME_X86_64, 8, false);
	chain(0, 1);
	assert_string_equal(walk(MIDDLE, F1 + 8, F1, 0), "cut");
	assert_string_equal(walk(MIDDLE, STACK, 0, 0), "cut");
	for (size_t i = 0; i < sizeof(bad_links) / sizeof(*bad_links); i++) {
		slot(F1, 0, bad_links[i]);
		assert_string_equal(walk(MIDDLE, STACK, F1, 0), "1340 cut");
	}
}

UNIT_TEST(a_stack_is_whole_only_if_the_depth_allows_it)
{
	begin(OP_FRAME_X86_64, 8, false);
	chain(0, 1);
	image.depth = 2;
	assert_string_equal(walk(MIDDLE, STACK, F1, 0), FROM_MIDDLE);
	image.depth = 1;
	assert_string_equal(walk(MIDDLE, STACK, F1, 0), "1340 cut");
}

static void check_link_register(uint64_t sp, uint64_t fp)
{
	assert_string_equal(walk(LEAF + 0x20, sp, fp, RETURN(MIDDLE)), FROM_LEAF);
	/* Before its call, after it, in a loop around it, and with the register used for data. */
	assert_string_equal(walk(MIDDLE + 0x20, sp, fp, RETURN(OUTER)), FROM_MIDDLE);
	assert_string_equal(walk(MIDDLE + 0x60, sp, fp, RETURN(MIDDLE)), FROM_MIDDLE);
	assert_string_equal(walk(MIDDLE + 0x20, sp, fp, RETURN(MIDDLE)), FROM_MIDDLE);
	assert_string_equal(walk(MIDDLE + 0x60, sp, fp, LEAF + 8), FROM_MIDDLE);
}

UNIT_TEST(aarch64_leaves_get_their_caller_once)
{
	begin(OP_FRAME_AARCH64, 8, false);
	chain(0, 1);
	check_link_register(F0, F1);

	/* Called through a register: a far leaf, and a near one on the other side of an entry. */
	instruction(RETURN(MIDDLE) - 4, 0xd63f0020);
	assert_string_equal(walk(0x900000, F0, F1, RETURN(MIDDLE)), FROM_LEAF);
	assert_string_equal(walk(LEAF + 0x20, F0, F1, RETURN(MIDDLE)), FROM_LEAF);
	assert_string_equal(walk(MIDDLE + 0x60, F0, F1, RETURN(MIDDLE)), FROM_MIDDLE);
}

UNIT_TEST(aarch64_return_addresses_lose_their_signature)
{
	static const unsigned int address_widths[] = { 39, 42, 47, 48, 52 };

	for (size_t i = 0; i < OP_COUNT_OF(address_widths); i++) {
		uint64_t signature = UINT64_C(5) << address_widths[i];

		begin(OP_FRAME_AARCH64, 8, false);
		image.signature_bits = UINT64_MAX << address_widths[i];
		chain(0, 1);
		slot(F1, 1, RETURN(OUTER) | signature);
		assert_string_equal(walk(LEAF, F0, F1, RETURN(MIDDLE) | signature), FROM_LEAF);
	}
}

UNIT_TEST(ppc64_back_chains_in_both_byte_orders)
{
	const uint64_t outermost = STACK + 0x400;

	for (int big_endian = 0; big_endian < 2; big_endian++) {
		begin(OP_FRAME_PPC64, 8, big_endian);
		slot(F1, 0, F2);
		frame(F2, 0, outermost, 2, RETURN(OUTER));
		frame(outermost, 0, 0, 2, RETURN(MAIN));
		check_link_register(F1, F1);

		/* A leaf with a frame leaves an earlier call's return address in its caller's. */
		instruction(LEAF, 0xf821ff01);
		slot(F0, 0, F1);
		slot(F1, 2, MIDDLE + 0x10);
		assert_string_equal(walk(LEAF + 0x20, F0, F0, RETURN(MIDDLE)), FROM_LEAF);
	}
}

static void apcs_frame(uint64_t at, uint64_t link, uint64_t function, uint64_t address)
{
	frame(at, -3, link, -1, address);
	frame(at, -2, at + 4, 0, function + 12);
}

UNIT_TEST(arm_frames_of_each_compiler)
{
	begin(OP_FRAME_ARM, 4, false);
	chain(-1, 0);
	check_link_register(F0, F1);

	begin(OP_FRAME_ARM, 4, false);
	chain(0, 1);
	check_link_register(F0, F1);

	begin(OP_FRAME_ARM, 4, false);
	apcs_frame(F1, F2, MIDDLE, RETURN(OUTER));
	apcs_frame(F2, 0, OUTER, RETURN(MAIN));
	check_link_register(F0, F1);
}

UNIT_TEST(arm_frames_mixed_in_one_stack)
{
	begin(OP_FRAME_ARM, 4, false);
	frame(F0, 0, F1, 1, RETURN(MIDDLE));
	frame(F1, -1, F2, 0, RETURN(OUTER));
	apcs_frame(F2, 0, OUTER, RETURN(MAIN));
	instruction(LEAF, ARM_PUSH_FP_LR);
	assert_string_equal(walk(LEAF + 0x20, STACK, F0, 0), FROM_LEAF);
}

UNIT_TEST(arm_leaf_of_gcc_ignores_an_old_return_address_above_it)
{
	begin(OP_FRAME_ARM, 4, false);
	chain(-1, 0);
	frame(F0, 0, F1, 1, RETURN(MAIN));
	instruction(LEAF, ARM_PUSH_FP);
	instruction(LEAF + 4, ARM_ADD_FP_SP);
	assert_string_equal(walk(LEAF + 0x20, F0, F0, RETURN(MIDDLE)), FROM_LEAF);
	instruction(RETURN(MIDDLE) - 4, 0xe12fff33);
	assert_string_equal(walk(LEAF + 0x20, F0, F0, RETURN(MIDDLE)), FROM_LEAF);
}

UNIT_TEST(arm_link_register_left_by_a_callee_is_no_caller)
{
	begin(OP_FRAME_ARM, 4, false);
	chain(-1, 0);
	assert_string_equal(walk(OUTER + 0x60, F1, F2, RETURN(MIDDLE)), "1440 root");
}

UNIT_TEST(arm_walk_ends_in_thumb_code)
{
	begin(OP_FRAME_ARM, 4, false);
	chain(-1, 0);
	assert_string_equal(walk(MIDDLE + 0x21, F0, F1, 0), "cut");
	slot(F1, 0, RETURN(OUTER) | 1);
	assert_string_equal(walk(MIDDLE + 0x20, F0, F1, 0), "1340 cut");
}

UNIT_TEST(nds32_ordinary_small_and_leaf_frames)
{
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		begin(OP_FRAME_NDS32, 4, big_endian);
		chain(-2, -1);
		assert_string_equal(walk(MIDDLE, F0, F1, RETURN(OUTER)), FROM_MIDDLE);
		/* Once a call has returned, lp differs from the saved word, as in a leaf. */
		assert_string_equal(walk(MIDDLE + 0x60, F0, F1, RETURN(MIDDLE)), FROM_MIDDLE);

		frame(F1, -3, F2, -2, NDS32_GP);
		assert_string_equal(walk(MIDDLE + 0x60, F0, F1, RETURN(MIDDLE)), FROM_MIDDLE);

		slot(F0, -1, F1);
		assert_string_equal(walk(LEAF, F0 - 8, F0, RETURN(MIDDLE)), FROM_LEAF);
		assert_string_equal(walk(LEAF, F0, F0, RETURN(MIDDLE)), "cut");
		assert_string_equal(walk(MIDDLE, F0, F1 + 4, RETURN(OUTER)), "cut");
	}
}

UNIT_TEST(riscv_leaves_get_their_caller_once_after_each_kind_of_call)
{
	begin(OP_FRAME_RISCV64, 8, false);
	chain(-2, -1);
	check_link_register(F0, F1);

	/* auipc ra, 0; jalr ra, -0x138(ra) */
	instruction(RETURN(MIDDLE) - 8, 0x00000097);
	instruction(RETURN(MIDDLE) - 4, 0xec8080e7);
	check_link_register(F0, F1);
	/* Only the call's target can tell this leaf from code before the call. */
	assert_string_equal(walk(LEAF + 0x20, F0, 0, RETURN(MIDDLE)), "1240 root");

	/* c.nop; c.jalr a5 */
	instruction(RETURN(MIDDLE) - 4, 0x97820001);
	check_link_register(F0, F1);
}

UNIT_TEST(riscv_leaf_of_gcc_saves_only_the_frame_pointer)
{
	begin(OP_FRAME_RISCV64, 8, false);
	chain(-2, -1);
	frame(F0, -2, F2, -1, F1);
	assert_string_equal(walk(LEAF + 0x20, F0 - 16, F0, RETURN(MIDDLE)), FROM_LEAF);
	/* Its caller keeps data in the frame pointer. */
	slot(F0, -1, 12345);
	assert_string_equal(walk(LEAF + 0x20, F0 - 16, F0, RETURN(MIDDLE)), "1240 cut");
}

UNIT_TEST(noise_ends_every_walk)
{
	unsigned int seed = 1;

	for (int round = 0; round < 3000; round++) {
		enum op_frame_machine machine = round % (OP_FRAME_RISCV64 + 1);
		bool wide = machine == OP_FRAME_X86_64 || machine == OP_FRAME_AARCH64 ||
			    machine == OP_FRAME_PPC64 || machine == OP_FRAME_RISCV64;
		size_t callers = 0;

		begin(machine, wide ? 8 : 4, false);
		for (unsigned int i = 0; i < BYTES / image.word; i++)
			slot(STACK, (int)i, STACK + (unsigned int)rand_r(&seed) % (BYTES / 8) * 8);
		for (const char *c = walk(LEAF, STACK, F0, RETURN(MIDDLE)); *c; c++)
			callers += *c == ' ';
		/* A chain that must rise through random words ends long before the depth does. */
		assert_in_range(callers, 0, image.depth / 2);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_chains_in_both_word_sizes),
		cmocka_unit_test(a_broken_chain_is_cut),
		cmocka_unit_test(a_stack_is_whole_only_if_the_depth_allows_it),
		cmocka_unit_test(aarch64_leaves_get_their_caller_once),
		cmocka_unit_test(aarch64_return_addresses_lose_their_signature),
		cmocka_unit_test(ppc64_back_chains_in_both_byte_orders),
		cmocka_unit_test(arm_frames_of_each_compiler),
		cmocka_unit_test(arm_frames_mixed_in_one_stack),
		cmocka_unit_test(arm_leaf_of_gcc_ignores_an_old_return_address_above_it),
		cmocka_unit_test(arm_link_register_left_by_a_callee_is_no_caller),
		cmocka_unit_test(arm_walk_ends_in_thumb_code),
		cmocka_unit_test(nds32_ordinary_small_and_leaf_frames),
		cmocka_unit_test(riscv_leaves_get_their_caller_once_after_each_kind_of_call),
		cmocka_unit_test(riscv_leaf_of_gcc_saves_only_the_frame_pointer),
		cmocka_unit_test(noise_ends_every_walk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
