// SPDX-License-Identifier: GPL-2.0-or-later
/* .eh_frame and its index, and the table of compact rows that is made of them. */
#include <elf.h>
#include <sys/mman.h>

#include "libop/base/file.h"
#include "libop/unwind/compact.h"
#include "libop/unwind/tables.h"
#include "tests/fuzz/fuzz.h"

#define INDEX_START 256
#define FRAME_START 512
#define FILE_SIZE 8192

/* All of it is code, at addresses that equal their offsets. */
union library {
	struct {
		Elf64_Ehdr header;
		Elf64_Phdr segments[2];
	};
	unsigned char bytes[FILE_SIZE];
};

static void lay_out(union library *library, uint16_t machine, struct op_cursor index,
		    struct op_cursor frame)
{
	index = fuzz_take_up_to(&index, FRAME_START - INDEX_START);
	frame = fuzz_take_up_to(&frame, FILE_SIZE - FRAME_START);
	library->header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
			     OP_HOST_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = OP_COUNT_OF(library->segments),
	};
	library->segments[0] = (Elf64_Phdr){ PT_LOAD, PF_R | PF_X, .p_filesz = FILE_SIZE };
	library->segments[1] = (Elf64_Phdr){ PT_GNU_EH_FRAME, PF_R, INDEX_START, INDEX_START,
					     .p_filesz = index.size };
	memcpy(library->bytes + INDEX_START, index.bytes, index.size);
	memcpy(library->bytes + FRAME_START, frame.bytes, frame.size);
}

/* A byte for the machine, the index behind its size, and the entries. */
bool fuzz_eh_frame(struct op_cursor input)
{
	OP_AUTO(op_unwind_tables_destroy) struct op_unwind_tables *tables = NULL;
	OP_AUTO_FREE union library *library = calloc(1, sizeof(*library));
	OP_AUTO_CLOSE int fd = memfd_create("library", MFD_CLOEXEC);
	OP_AUTO_BUFFER struct op_buffer bytes = { 0 };
	uint16_t machine = op_cursor_u8(&input) & 1 ? EM_AARCH64 : EM_X86_64;
	struct op_cursor index = fuzz_take_sized(&input);
	struct op_unwind_rule rule;

	FUZZ_ASSERT(library);
	lay_out(library, machine, index, input);
	FUZZ_MUST(op_file_write_fd(fd, "the library", library->bytes, FILE_SIZE));
	FUZZ_MUST(op_unwind_tables_open(fd, "library", &tables));
	op_unwind_tables_append_compact(tables, 0, &bytes);

	const struct op_compact_table *table = (const void *)bytes.bytes;

	if (!table)
		return false;
	FUZZ_ASSERT(op_compact_table_is_sound(table, bytes.size));
	FUZZ_ASSERT(!op_compact_find(table, FILE_SIZE).cfa_offset);
	for (size_t row = 0; row < table->firsts[OP_COMPACT_BUCKETS]; row++) {
		op_compact_expand(op_arch_by_machine(machine), table->rows[row], &rule);
		FUZZ_ASSERT(op_unwind_rule_is_sound(&rule));
	}
	return true;
}
