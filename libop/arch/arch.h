/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The table of architectures. Whatever varies by machine is a field of struct op_arch, chosen at
 * run time from an ELF header or a recording. To add a machine, write a file like aarch64.c and
 * list its row in machines.h and arch.c. Registers have their DWARF numbers.
 */
#ifndef OP_ARCH_ARCH_H
#define OP_ARCH_ARCH_H

#include "libop/base/cursor.h"
#include "module/frame_walk.h"

#define OP_NO_REGISTER 0xff
/* How many bytes of code before a return address are enough to recognize the call. */
#define OP_CALL_BYTES 8
#define OP_PERF_REGISTERS 64
#define OP_TRACED_REGISTERS 32

/* A byte of code in a file. */
struct op_code_site {
	const uint8_t *file;
	size_t file_size;
	uint64_t offset;
	uint64_t address;
};

/* The `size` bytes at `distance` from the site, or NULL if the file does not hold them all. */
static inline const uint8_t *op_code_near(struct op_code_site site, int64_t distance, size_t size)
{
	uint64_t offset = site.offset + (uint64_t)distance;

	return offset <= site.file_size && size <= site.file_size - offset ? site.file + offset :
									     NULL;
}

/* A register at a site plus an offset, or with `loads` the word at that address. */
struct op_traced_value {
	int32_t offset;
	/* OP_NO_REGISTER if the value is unknown. */
	uint8_t base;
	bool loads;
};

/*
 * Recognizers of the code that toolchains, C libraries and the kernel ship with no unwind table, or
 * with a wrong one. libop/unwind/tables.c turns their answers into rules. Any function may be NULL.
 */
struct op_idioms {
	/* How many words the lazy-binding stubs have pushed at this distance into .plt. */
	int (*plt_words_pushed)(uint64_t distance);
	/* The word that a lazy-binding stub pushes is the link register. */
	bool plt_pushes_link;
	/* The bytes that a stub pushes and that glibc's table for the resolver leaves out. */
	uint8_t plt_bytes_untold;

	/* The next four override the table. */
	/* The signal trampoline, whose table leaves out the interrupted PC. */
	bool (*is_signal_return)(struct op_code_site site);
	/* The call in clone() that runs a new thread, which then exits. */
	bool (*ends_thread)(struct op_code_site site);
	/* Between the clone system call and the branch that parts parent and child. */
	bool (*follows_clone)(struct op_code_site site);
	/* Assembly whose table leaves out its frame, so that `trace_to_return` comes first. */
	bool (*has_untold_frame)(struct op_code_site site);
	/* False only if none of those four matches anywhere in `size` bytes from the site on. */
	bool (*may_override)(struct op_code_site site, uint64_t size);
	/* Where the interrupted registers lie above the trampoline's SP, in DWARF order. */
	uint16_t signal_registers;
	/* A bit mask of those to restore, which must fit in a rule. */
	uint32_t signal_restores;
	/* The register that holds a system call's result. */
	uint8_t system_call_result;

	/*
	 * Follows the instructions until their function returns, and gives the values that the
	 * stack pointer, the link register and the preserved registers then have.
	 */
	bool (*trace_to_return)(struct op_code_site site,
				struct op_traced_value registers[OP_TRACED_REGISTERS]);

	bool (*follows_system_call)(struct op_code_site site);
	/* How far before the site the frame pointer was last set. False if it was not. */
	bool (*find_prologue)(struct op_code_site site, uint8_t word, uint64_t *distance);
	/*
	 * Recognizes code that has no frame at this instruction: a function's edges, and clone().
	 * Gives the words pushed since the call, and whether the clone system call has just
	 * returned.
	 */
	bool (*is_frameless)(struct op_code_site site, int *pushed, bool *follows_clone);
};

/* A possible PLT stub. */
struct op_stub_code {
	/* At the stub's start. A decoder that succeeds leaves the cursor at the stub's end. */
	struct op_cursor code;
	/* The addresses of the cursor's first byte, and of the global offset table. */
	uint64_t base;
	uint64_t got;
	uint8_t word;
};

/* One class and byte order of a machine's ELF files, in BFD's names. */
struct op_bfd_target {
	uint8_t word;
	bool big_endian;
	const char *architecture;
	const char *format;
};

/* An objdump for a foreign machine, and the Debian package that has it, or NULL. */
struct op_cross_objdump {
	const char *program;
	const char *package;
};

struct op_arch {
	uint16_t elf_machine;
	/* Shell patterns for what `uname -m` prints, up to a NULL. */
	const char *uname_patterns[3];
	/* The size of an address, in bytes. */
	uint8_t word;
	/* The 32-bit machine whose programs this machine's kernel also runs, or NULL. */
	const struct op_arch *compat;
	/* The bits of a code address that locate it. The rest are a signature or the Thumb bit. */
	uint64_t address_bits;
	/* Optional. Clears a signature as the running CPU would. */
	uint64_t (*strip_signature)(uint64_t address);

	/* For perf_event_attr.sample_regs_user. 0 if stacks are not copied on this machine. */
	uint64_t perf_register_mask;
	/*
	 * From perf_event's register index, which is a bit number in the mask, to the DWARF number
	 * or OP_NO_REGISTER. A 64-bit kernel samples a 32-bit program by the kernel's own mask, and
	 * the table of `compat` decodes the result.
	 */
	uint8_t perf_registers[OP_PERF_REGISTERS];
	/* The kernel's call chain includes the link register, which may be stale. */
	bool chain_has_link_register;
	/* The kernel's call chain can extend a stack beyond the end of its copy. */
	bool chain_continues_copy;
	/* In that chain, the link register takes the place of the first frame's return address. */
	bool chain_starts_with_link;
	/* The registers that hold a call's first integer arguments. None if those are on the stack.
	 */
	uint8_t arguments[8];
	uint8_t argument_count;
	/* The PMU drivers heed precise_ip. Other machines' take any value, and would seem exact. */
	bool has_precise_ip;

	/* Optional. Finds the address of the GOT slot that a PLT stub jumps through. */
	bool (*decode_stub)(struct op_stub_code *stub, uint64_t *slot);
	/* PLT stubs start at multiples of this. */
	uint8_t stub_alignment;
	/* The relocation type of a slot that an IFUNC resolver fills. */
	uint32_t irelative;

	/* Optional. Whether a symbol such as "$d" only marks what kind of bytes follow. */
	bool (*is_mapping_symbol)(const char *name);
	/* Optional. Skips a linker's prefix to a symbol, and tells whether that marks a stub. */
	const char *(*skip_symbol_prefix)(const char *name, bool *is_stub);
	/* Optional. A function symbol in this section is a descriptor, which points to code. */
	const char *descriptor_section;
	/* Bit 0 of a function's address selects the Thumb instruction set. */
	bool has_thumb;
	/* Unwind tables are in .ARM.exidx, and too coarse to use without reading the code. */
	bool has_exidx;
	/* Constants lie among the instructions, and the disassembler must be told where. */
	bool has_data_in_code;

	/* What libopcodes disassembles, and the programs to try otherwise. Unused rows are 0. */
	struct op_bfd_target bfd_targets[2];
	struct op_cross_objdump objdumps[2];

	/* Whether copied stacks can be unwound. The fields below are set only if so. */
	bool can_unwind;
	enum op_frame_machine walker;
	/* `link` is OP_NO_REGISTER where a call pushes its return address. */
	uint8_t sp, fp, link, pc;
	/* Bit masks of the integer registers, and of those that a callee must preserve. */
	uint32_t general;
	uint32_t preserved;
	/* From the frame pointer to its saved value, which the return address follows, in bytes. */
	int8_t record_offset;
	/* Go's code keeps no frame pointer here. */
	bool go_lacks_frame_pointer;
	/* A step by the frame pointer also yields the caller's exact stack pointer. */
	bool frame_gives_sp;
	/* Whether `code` ends in a call. `*callee` is 0 unless the instruction gives the target. */
	bool (*ends_in_call)(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee);
	/* DW_CFA_GNU_window_save only says that the return address is signed. */
	bool signs_return_addresses;
	struct op_idioms idioms;
};

/* By ELF's number, such as EM_ARM. NULL if unknown. */
const struct op_arch *op_arch_by_machine(unsigned int elf_machine);

/* By the output of `uname -m`, such as "armv7l". NULL if unknown. */
const struct op_arch *op_arch_by_name(const char *uname_machine);

/* The machine that this program was built for. NULL if unknown. */
const struct op_arch *op_arch_of_program(void);

/* `address_bits` under the running kernel, which decides how wide AArch64's addresses are. */
uint64_t op_arch_address_bits_here(const struct op_arch *arch);

/* Instructions are little-endian on every machine that can be unwound. */
static inline uint32_t op_instruction_at(const uint8_t *code, unsigned int size)
{
	uint32_t value = 0;

	while (size--)
		value = value << 8 | code[size];
	return value;
}

/* Sign-extends the low `bits` bits. */
static inline int32_t op_signed_field(uint32_t value, unsigned int bits)
{
	uint32_t sign = UINT32_C(1) << (bits - 1);

	return (int32_t)(((value & (2 * sign - 1)) ^ sign) - sign);
}

#endif
