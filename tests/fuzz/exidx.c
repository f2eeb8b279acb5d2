// SPDX-License-Identifier: GPL-2.0-or-later
/* .ARM.exidx, the reading of instructions that goes with it, and a walk by the rules they give. */
#include <elf.h>
#include <sys/mman.h>

#include "libop/base/file.h"
#include "libop/unwind/tables.h"
#include "libop/unwind/walk.h"
#include "tests/fuzz/fuzz.h"

#define INDEX_START 128
#define CODE_START 256
#define MOST_CODE 256
#define STACK_START 0x7000

struct library {
	union {
		struct {
			Elf32_Ehdr header;
			Elf32_Phdr segments[2];
		};
		unsigned char bytes[CODE_START + MOST_CODE];
	};
	uint32_t size;
	struct op_unwind_tables *tables;
	struct op_unwind_rule rules[MOST_CODE];
};

/* The index, and the code with its longer entries, lie at addresses that equal their offsets. */
static void lay_out(struct library *library, struct op_cursor index, struct op_cursor code)
{
	index = fuzz_take_up_to(&index, CODE_START - INDEX_START);
	code = fuzz_take_up_to(&code, MOST_CODE);
	library->size = CODE_START + (uint32_t)code.size;
	library->header = (Elf32_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32,
			     OP_HOST_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = EM_ARM,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(Elf32_Ehdr),
		.e_ehsize = sizeof(Elf32_Ehdr),
		.e_phentsize = sizeof(Elf32_Phdr),
		.e_phnum = OP_COUNT_OF(library->segments),
	};
	library->segments[0] = (Elf32_Phdr){ .p_type = PT_LOAD,
					     .p_filesz = library->size,
					     .p_memsz = library->size,
					     .p_flags = PF_R | PF_X };
	library->segments[1] = (Elf32_Phdr){ .p_type = PT_ARM_EXIDX,
					     .p_offset = INDEX_START,
					     .p_vaddr = INDEX_START,
					     .p_filesz = (uint32_t)index.size };
	memcpy(library->bytes + INDEX_START, index.bytes, index.size);
	memcpy(library->bytes + CODE_START, code.bytes, code.size);
}

static const struct op_unwind_rule *rule_at(void *context, uint64_t address)
{
	struct library *library = context;

	if (address < CODE_START || address >= library->size)
		return NULL;

	struct op_unwind_rule *rule = &library->rules[address - CODE_START];

	op_unwind_tables_find(library->tables, address, rule);
	FUZZ_ASSERT(op_unwind_rule_is_sound(rule));
	return rule;
}

static bool read_code(void *context, uint64_t address, void *bytes, size_t size)
{
	struct library *library = context;

	return address <= library->size && size <= library->size - address &&
	       memcpy(bytes, library->bytes + address, size);
}

/* Each behind its size, the index and the code; then the offset of the PC in it, and a stack. */
bool fuzz_exidx(struct op_cursor input)
{
	OP_AUTO(op_unwind_tables_destroy) struct op_unwind_tables *tables = NULL;
	OP_AUTO_FREE struct library *library = calloc(1, sizeof(*library));
	OP_AUTO_CLOSE int fd = memfd_create("library", MFD_CLOEXEC);
	struct op_cursor index = fuzz_take_sized(&input);

	FUZZ_ASSERT(library);
	lay_out(library, index, fuzz_take_sized(&input));
	FUZZ_MUST(op_file_write_fd(fd, "the library", library->bytes, library->size));
	FUZZ_MUST(op_unwind_tables_open(fd, "library", &tables));
	library->tables = tables;

	uint64_t addresses[16];
	struct op_unwind_stack stack = { .addresses = addresses,
					 .capacity = OP_COUNT_OF(addresses) };
	struct op_unwind_snapshot snapshot = { .arch = op_arch_by_machine(EM_ARM),
					       .address_bits = UINT32_MAX - 1,
					       .pc = CODE_START + op_cursor_u8(&input) };
	struct op_cursor memory = fuzz_take_up_to(&input, SIZE_MAX);

	for (size_t i = 0; i < OP_UNWIND_REGISTERS; i++)
		snapshot.registers[i] = STACK_START;
	snapshot.stack = memory.bytes;
	snapshot.stack_size = memory.size;
	op_unwind(&snapshot, &(struct op_unwind_code){ rule_at, read_code, library, NULL }, &stack);
	FUZZ_ASSERT(stack.depth >= 1 && stack.depth <= stack.capacity);
	return stack.depth > 1;
}
