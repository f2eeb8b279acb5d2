// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/idioms.h"

#include <elf.h>
#include <string.h>

#include "libop/base/macros.h"

#define HAS(place, distance, literal) has_bytes(place, distance, literal, sizeof(literal) - 1)

#define X86_STUB_SIZE 16
#define LARGEST_FUNCTION 65536
/* In the kernel's struct rt_sigframe: x0 to x30, then the SP and the PC. */
#define AARCH64_SIGNAL_REGISTERS 312

static bool has_bytes(struct op_code_place place, int64_t distance, const char *bytes, size_t size)
{
	const uint8_t *code = op_code_near(place, distance, size);

	return code && memcmp(code, bytes, size) == 0;
}

void op_idiom_leaf(const struct op_arch *machine, int pushed, struct op_unwind_rule *rule)
{
	*rule = (struct op_unwind_rule){
		.kind = OP_RULE_STEP,
		.flags = OP_RULE_INFERRED,
		.cfa = { .base = machine->sp, .offset = pushed * machine->word },
		.return_address = { .base = machine->link },
	};
	if (machine->link != OP_NO_REGISTER)
		return;
	rule->cfa.offset += machine->word;
	rule->return_address = op_unwind_word_at(OP_UNWIND_CFA, -machine->word);
}

/* The first stub pushes something more, and enters the loader. */
void op_idiom_lazy_stub(const struct op_arch *machine, uint64_t distance,
			struct op_unwind_rule *rule)
{
	int pushed;

	if (machine->elf_machine == EM_AARCH64)
		pushed = distance >= 4 && distance < 32 ? 2 : 0;
	else if (machine->elf_machine == EM_ARM)
		pushed = distance >= 4 && distance < 20;
	else if (distance < X86_STUB_SIZE)
		pushed = distance < 6 ? 1 : 2;
	else
		pushed = distance % X86_STUB_SIZE >= 11;
	op_idiom_leaf(machine, pushed, rule);
	if (machine->elf_machine == EM_ARM && pushed)
		rule->return_address = op_unwind_word_at(OP_UNWIND_CFA, -machine->word);
}

bool op_idiom_signal_return(const struct op_arch *machine, struct op_code_place place,
			    struct op_unwind_rule *rule)
{
	bool found = false;

	/* mov x8, #__NR_rt_sigreturn; svc #0. A return address leads to the instruction before. */
	for (int start = -4; machine->elf_machine == EM_AARCH64 && start <= 4; start += 4)
		found |= HAS(place, start - (int)(place.address % 4),
			     "\x68\x11\x80\xd2\x01\0\0\xd4");
	if (!found)
		return false;
	*rule = (struct op_unwind_rule){
		.kind = OP_RULE_STEP,
		.flags = OP_RULE_SIGNAL,
		.cfa = op_unwind_word_at(machine->sp, AARCH64_SIGNAL_REGISTERS + 8 * machine->sp),
		.return_address =
			op_unwind_word_at(machine->sp, AARCH64_SIGNAL_REGISTERS + 8 * machine->pc),
	};
	for (uint8_t number = machine->link; rule->saved_count < OP_UNWIND_MOST_SAVED; number--)
		op_unwind_rule_save(
			rule, number,
			op_unwind_word_at(machine->sp, AARCH64_SIGNAL_REGISTERS + 8 * number));
	return true;
}

/* What follows the call is mov r7, #__NR_exit; svc #0, in one of its three encodings. */
bool op_idiom_ends_thread(const struct op_arch *machine, struct op_code_place place)
{
	return machine->elf_machine == EM_ARM && place.address % 2 &&
	       (HAS(place, 1, "\x4f\xf0\x01\x07\x00\xdf") || HAS(place, 1, "\x01\x27\x00\xdf") ||
		HAS(place, 1, "\x01\x70\xa0\xe3\0\0\0\xef"));
}

/* The number of clone goes to r7 or x8, and then come svc #0 and a comparison. */
bool op_idiom_follows_clone(const struct op_arch *machine, struct op_code_place place)
{
	static const char thumb[] = "\x4f\xf0\x78\x07\x00\xdf";
	static const char aarch64[] = "\x88\x1b\x80\xd2\x01\0\0\xd4";

	if (machine->elf_machine == EM_ARM)
		return HAS(place, -6, thumb) || HAS(place, -8, thumb);
	return machine->elf_machine == EM_AARCH64 &&
	       (HAS(place, -8, aarch64) || HAS(place, -12, aarch64));
}

/* Each has a system call within a few instructions. */
bool op_idiom_may_overrule(const struct op_arch *machine, struct op_code_place place, uint64_t size)
{
	const size_t margin = 16;

	if (machine->link == OP_NO_REGISTER)
		return false;

	const uint8_t *code = op_code_near(place, -(int64_t)margin, (size_t)size + 2 * margin);

	return machine->elf_machine != EM_AARCH64 || !code ||
	       memmem(code, (size_t)size + 2 * margin, "\x01\0\0\xd4", 4);
}

bool op_idiom_follows_system_call(const struct op_arch *machine, struct op_code_place place)
{
	return machine->link == OP_NO_REGISTER &&
	       (HAS(place, -2, "\x0f\x05") || HAS(place, -2, "\xcd\x80"));
}

bool op_idiom_find_prologue(const struct op_arch *machine, struct op_code_place place,
			    uint64_t *distance)
{
	/* mov %rsp, %rbp, in both its encodings. i386 leaves out the first byte. */
	static const char moves[][3] = { { 0x48, (char)0x89, (char)0xe5 },
					 { 0x48, (char)0x8b, (char)0xec } };
	size_t size = machine->word == 8 ? 3 : 2;

	*distance = 0;
	if (machine->link != OP_NO_REGISTER)
		return true;
	for (*distance = size; *distance <= OP_MIN(place.offset, LARGEST_FUNCTION); ++*distance) {
		const uint8_t *code = place.file + place.offset - *distance;
		const char *move = moves[code[size - 1] == 0xec] + sizeof(*moves) - size;

		if (code[size - 1] == (uint8_t)move[size - 1] && memcmp(code, move, size) == 0)
			return true;
	}
	return false;
}

/* glibc ends the table before the system call, since parent and child then differ. */
static bool is_in_x86_64_clone(struct op_code_place place, bool *has_called)
{
	/* syscall; test %rax, %rax; jl; jz; ret */
	for (int start = 0; start > -10; start--) {
		if (HAS(place, start, "\x0f\x05\x48\x85\xc0\x7c") &&
		    HAS(place, start + 7, "\x74\x01\xc3")) {
			*has_called = start != 0;
			return true;
		}
	}
	return false;
}

static void find_for_x86(const struct op_arch *machine, struct op_code_place place,
			 struct op_unwind_rule *rule)
{
	bool has_called = false;

	if (machine->word == 8 && is_in_x86_64_clone(place, &has_called)) {
		op_idiom_leaf(machine, 0, rule);
		rule->flags |= has_called ? OP_RULE_CLONE : 0;
	} else if (HAS(place, 0, "\xc3") || HAS(place, 0, "\xc2") || /* ret */
		   HAS(place, 0, "\xf3\x0f\x1e") ||		     /* endbr */
		   HAS(place, 0, "\x55\x48\x89\xe5") ||		     /* push %rbp; mov %rsp, %rbp */
		   HAS(place, 0, "\x55\x89\xe5")) {
		op_idiom_leaf(machine, 0, rule);
	} else if (HAS(place, -1, "\x55\x48\x89\xe5") || HAS(place, -1, "\x55\x89\xe5")) {
		op_idiom_leaf(machine, 1, rule);
	} else {
		return;
	}
	rule->flags |= OP_RULE_AT_PC;
}

void op_idiom_find(const struct op_arch *machine, struct op_code_place place,
		   struct op_unwind_rule *rule)
{
	/* Where there is a link register, the frame-pointer walker reads the code itself. */
	if (machine->link == OP_NO_REGISTER)
		find_for_x86(machine, place, rule);
}
