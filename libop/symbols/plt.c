// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/plt.h"

#include <limits.h>

#include "libop/base/table.h"
#include "libop/base/text.h"

#define X86_ENDBR64 0xfa1e0ff3
#define X86_ENDBR32 0xfb1e0ff3
#define X86_BND_PREFIX 0xf2
#define X86_JUMP_INDIRECT 0x25ff
#define X86_JUMP_BY_EBX 0xa3ff
#define X86_PUSH 0x68
#define AARCH64_BTI_C 0xd503245f
#define AARCH64_BR_X17 0xd61f0220
#define THUMB_BX_PC 0x4778

struct slot {
	uint64_t address;
	const char *target;
	uint64_t resolver;
	bool is_relocated;
};

struct decoder {
	/* At the supposed stub. A decoder that succeeds leaves it at the stub's end. */
	struct op_cursor code;
	/* The addresses of the cursor's first byte, and of the global offset table. */
	uint64_t base;
	uint64_t table;
	bool pc_relative;
};

struct machine {
	uint16_t number;
	uint32_t indirect_relocation;
	/* Stubs start at multiples of this. */
	size_t step;
	bool (*decode)(struct decoder *decoder, uint64_t *slot);
};

/* Steps over the next `size` bytes if they are `value`. */
static bool accept(struct op_cursor *code, size_t size, uint64_t value)
{
	struct op_cursor ahead = *code;

	if (op_cursor_uint(&ahead, size) != value || ahead.failed)
		return false;
	*code = ahead;
	return true;
}

static bool decode_x86(struct decoder *decoder, uint64_t *slot)
{
	struct op_cursor *code = &decoder->code;
	size_t start = code->offset;
	bool wide = accept(code, 4, X86_ENDBR64) || accept(code, 4, X86_ENDBR32);

	accept(code, 1, X86_BND_PREFIX);

	uint16_t jump = op_cursor_u16(code);

	*slot = (uint64_t)(int32_t)op_cursor_u32(code);
	if (jump == X86_JUMP_BY_EBX)
		*slot += decoder->table;
	else if (jump != X86_JUMP_INDIRECT)
		return false;
	else if (decoder->pc_relative)
		*slot += decoder->base + code->offset;
	wide |= accept(code, 1, X86_PUSH);
	op_cursor_seek(code, start + (wide ? 16 : 8));
	return true;
}

/* adrp x16, PAGE; ldr x17, [x16, #LOW]; add x16, x16, #LOW; [autia1716;] br x17 */
static bool decode_aarch64(struct decoder *decoder, uint64_t *slot)
{
	struct op_cursor *code = &decoder->code;

	accept(code, 4, AARCH64_BTI_C);

	uint64_t page = (decoder->base + code->offset) & ~UINT64_C(0xfff);
	uint32_t adrp = op_cursor_u32(code);
	uint32_t load = op_cursor_u32(code);
	uint64_t pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);

	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return false;
	*slot = page + (((pages ^ 0x100000) - 0x100000) << 12) + (uint64_t)(load >> 10 & 0xfff) * 8;
	for (int i = 0; i < 3; i++) {
		if (op_cursor_u32(code) == AARCH64_BR_X17)
			return true;
	}
	return false;
}

static uint32_t arm_immediate(uint32_t instruction)
{
	uint64_t doubled = (instruction & 0xff) * UINT64_C(0x100000001);

	return (uint32_t)(doubled >> (instruction >> 7 & 0x1e));
}

/* [bx pc; nop;] add ip, pc, #A; add ip, ip, #B, once or twice; ldr pc, [ip, #C]! */
static bool decode_arm(struct decoder *decoder, uint64_t *slot)
{
	struct op_cursor *code = &decoder->code;

	if (accept(code, 2, THUMB_BX_PC))
		op_cursor_u16(code);
	*slot = decoder->base + code->offset + 8;

	uint32_t word = op_cursor_u32(code);

	if (word >> 12 != 0xe28fc)
		return false;
	do {
		*slot += arm_immediate(word);
		word = op_cursor_u32(code);
	} while (word >> 12 == 0xe28cc);
	*slot += word & 0xfff;
	return word >> 12 == 0xe5bcf;
}

static const struct machine machines[] = {
	{ EM_X86_64, R_X86_64_IRELATIVE, 8, decode_x86 },
	{ EM_386, R_386_IRELATIVE, 8, decode_x86 },
	{ EM_AARCH64, R_AARCH64_IRELATIVE, 4, decode_aarch64 },
	{ EM_ARM, R_ARM_IRELATIVE, 4, decode_arm },
};

static bool read_relocation(const struct op_section *section, Elf_Data *data, int index,
			    GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (section->header.sh_type == SHT_RELA)
		return gelf_getrela(data, index, relocation);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*relocation = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	return true;
}

/*
 * Fills in those of `slots` that the section relocates, until none is `left`. From its end, since
 * linkers put first the relative ones, which can be megabytes.
 */
static void name_slots(const struct op_elf *elf, const struct machine *machine,
		       const struct op_section *section, struct op_table *slots, size_t *left)
{
	Elf_Data *data = elf_getdata(section->handle, NULL);
	Elf_Scn *table = elf_getscn(elf->handle, section->header.sh_link);
	Elf_Data *symbols = elf_getdata(table, NULL);
	GElf_Shdr table_header = { 0 };
	GElf_Rela relocation;
	GElf_Sym symbol;

	gelf_getshdr(table, &table_header);

	struct op_cursor names = op_elf_strings(elf, table_header.sh_link);
	size_t entry_size = op_elf_word_size(elf) * (section->header.sh_type == SHT_RELA ? 3 : 2);
	int count = data ? (int)OP_MIN(data->d_size / entry_size, INT_MAX) : 0;

	while (*left && count && read_relocation(section, data, --count, &relocation)) {
		struct slot *slot = op_table_find(slots, &relocation.r_offset);
		int index = (int)GELF_R_SYM(relocation.r_info);

		if (!slot || slot->is_relocated)
			continue;
		slot->is_relocated = true;
		--*left;
		if (GELF_R_TYPE(relocation.r_info) == machine->indirect_relocation) {
			struct op_cursor stored = op_elf_loaded(elf, slot->address);

			slot->resolver = section->header.sh_type == SHT_RELA ?
						 (uint64_t)relocation.r_addend :
						 op_cursor_uint(&stored, op_elf_word_size(elf));
		} else if (index > 0 && gelf_getsym(symbols, index, &symbol) &&
			   symbol.st_name < names.size) {
			slot->target = (const char *)names.bytes + symbol.st_name;
		}
	}
}

bool op_region_is_plt(const struct op_region *region)
{
	return !strcmp(region->name, ".plt") || !strcmp(region->name, ".iplt") ||
	       op_text_after(region->name, ".plt.");
}

/* Until the slots are named, a stub's `resolver` holds its slot's address. */
static struct op_error *decode_region(const struct op_elf *elf, const struct machine *machine,
				      const struct op_region *region, uint64_t table,
				      op_stubs *stubs)
{
	for (size_t at = 0; at < region->place.size;) {
		/* Instructions are little-endian even where the data is not. */
		struct decoder decoder = { op_cursor_over(region->bytes, region->place.size, false),
					   region->place.address, table,
					   machine->number == EM_X86_64 };
		uint64_t slot;

		op_cursor_seek(&decoder.code, at);
		if (!machine->decode(&decoder, &slot) || decoder.code.failed) {
			at += machine->step;
			continue;
		}
		OP_TRY(op_vector_push(
			stubs,
			(struct op_stub){
				.offset = region->place.offset + at,
				.size = decoder.code.offset - at,
				.resolver = op_elf_word_size(elf) == 4 ? (uint32_t)slot : slot,
			}));
		at = decoder.code.offset;
	}
	return NULL;
}

static struct op_error *name_stubs(const struct op_elf *elf, const struct machine *machine,
				   op_stubs *stubs)
{
	OP_SCOPED(op_table_deinit)
	struct op_table slots = OP_TABLE_INIT_KEYED(struct slot, address);

	op_vector_for_each(stub, stubs) {
		if (!op_table_insert(&slots, &stub->resolver, NULL))
			return op_error_no_memory();
	}

	size_t left = slots.count;

	for (int is_for_plt = 1; is_for_plt >= 0; is_for_plt--) {
		for (struct op_section section = { 0 };
		     left && op_elf_next_section(elf, &section);) {
			if ((section.header.sh_type == SHT_RELA ||
			     section.header.sh_type == SHT_REL) &&
			    (section.header.sh_flags & SHF_ALLOC) &&
			    op_text_ends_with(section.name, "plt") == is_for_plt)
				name_slots(elf, machine, &section, &slots, &left);
		}
	}
	op_vector_for_each(stub, stubs) {
		const struct slot *slot = op_table_find(&slots, &stub->resolver);

		stub->target = slot->target;
		stub->resolver = slot->resolver;
	}
	return NULL;
}

struct op_error *op_plt_read(const struct op_elf *elf, const struct op_layout *layout,
			     op_stubs *stubs)
{
	const struct machine *machine = NULL;
	struct op_section table;

	for (size_t i = 0; i < OP_COUNT_OF(machines); i++) {
		if (machines[i].number == elf->header.e_machine)
			machine = &machines[i];
	}
	if (!machine || (!op_elf_find_section(elf, ".got.plt", &table) &&
			 !op_elf_find_section(elf, ".got", &table)))
		return NULL;
	op_vector_for_each(region, &layout->regions) {
		if (region->bytes && op_region_is_plt(region))
			OP_TRY(decode_region(elf, machine, region, table.header.sh_addr, stubs));
	}
	return name_stubs(elf, machine, stubs);
}
