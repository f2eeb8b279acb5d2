// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/tables.h"

#include "libop/base/text.h"
#include "libop/unwind/arm.h"
#include "libop/unwind/cfi.h"
#include "libop/unwind/idioms.h"

#define MOST_STUB_SECTIONS 8
/* Entry code without a table has no known end. These hold the calls that it makes. */
#define PROGRAM_ENTRY_SIZE 48
#define LOADER_ENTRY_SIZE 96

struct range {
	uint64_t start;
	uint64_t size;
};

struct op_unwind_tables {
	struct op_elf *elf;
	const struct op_unwind_machine *machine;
	struct op_cfi *cfi;
	struct op_segment segments[OP_MAX_SEGMENTS];
	uint32_t segment_count;
	struct range entry;
	struct range stubs[MOST_STUB_SECTIONS];
	size_t stub_count;
	/* The one whose stubs push a number for the dynamic loader. */
	struct range lazy_stubs;
	bool is_go;
};

static bool holds(struct range range, uint64_t address)
{
	return address - range.start < range.size;
}

static void survey_sections(struct op_unwind_tables *tables)
{
	for (struct op_section section = { 0 }; op_elf_next_section(tables->elf, &section);) {
		struct range range = { section.header.sh_addr, section.header.sh_size };

		if (strcmp(section.name, ".note.go.buildid") == 0)
			tables->is_go = true;
		if (strcmp(section.name, ".plt") == 0)
			tables->lazy_stubs = range;
		if ((op_text_after(section.name, ".plt") || strcmp(section.name, ".iplt") == 0) &&
		    tables->stub_count < MOST_STUB_SECTIONS)
			tables->stubs[tables->stub_count++] = range;
	}
}

/* A plain library can name an entry point too, which is merely where its code starts. */
static void find_entry(struct op_unwind_tables *tables)
{
	const struct op_elf *elf = tables->elf;
	const char *soname = op_elf_soname(elf);
	struct range *entry = &tables->entry;
	struct op_unwind_rule rule;
	GElf_Phdr segment;
	size_t index = 0, most = 0;
	uint64_t end;

	if (soname && op_text_after(soname, "ld-"))
		most = LOADER_ENTRY_SIZE;
	else if (elf->header.e_type == ET_EXEC ||
		 op_elf_next_segment(elf, PT_INTERP, &index, &segment))
		most = PROGRAM_ENTRY_SIZE;
	entry->start = elf->header.e_entry & tables->machine->address_bits;
	/* ARM's tables cannot say that a frame is the outermost. */
	while (entry->size < most &&
	       (elf->header.e_machine == EM_ARM ||
		!op_cfi_find(tables->cfi, entry->start + entry->size, &rule, &end)))
		entry->size++;
}

struct op_error *op_unwind_tables_open(int fd, const char *path, struct op_unwind_tables **result)
{
	OP_AUTO(op_unwind_tables_destroy)
	struct op_unwind_tables *tables = calloc(1, sizeof(*tables));

	if (!tables)
		return op_error_no_memory();
	OP_TRY(op_elf_open(fd, path, 0, &tables->elf));
	tables->machine = op_unwind_machine(tables->elf->header.e_machine);
	if (!tables->machine)
		return op_error_create(OP_ERROR_UNSUPPORTED, "%s is for another machine", path);
	OP_TRY(op_cfi_open(tables->elf, tables->machine, &tables->cfi));
	tables->segment_count = op_elf_code_segments(tables->elf, tables->segments);
	survey_sections(tables);
	find_entry(tables);
	*result = op_steal(tables);
	return NULL;
}

void op_unwind_tables_destroy(struct op_unwind_tables *tables)
{
	if (!tables)
		return;
	op_cfi_destroy(tables->cfi);
	op_elf_destroy(tables->elf);
	free(tables);
}

static bool is_stub(const void *state, uint64_t address)
{
	const struct op_unwind_tables *tables = state;

	for (size_t i = 0; i < tables->stub_count; i++)
		if (holds(tables->stubs[i], address))
			return true;
	return false;
}

/* Go's tables leave out the frame pointer and its changes of stack, so they serve only leaves. */
static void adapt_to_go(const struct op_unwind_machine *machine, struct op_unwind_rule *rule)
{
	int32_t frameless = machine->link == OP_NO_REGISTER ? machine->word : 0;

	if (rule->kind == OP_RULE_STEP && rule->saved_count)
		return;
	if (rule->kind != OP_RULE_STEP || rule->cfa.offset > frameless)
		*rule = (struct op_unwind_rule){ .kind = OP_RULE_FRAME_POINTER };
	rule->flags = OP_RULE_CHAINED;
}

static void find_without_cfi(const struct op_unwind_tables *tables, struct op_code_place place,
			     struct op_unwind_rule *rule)
{
	const struct op_unwind_machine *machine = tables->machine;

	if (holds(tables->lazy_stubs, place.address))
		op_idiom_lazy_stub(machine, place.address - tables->lazy_stubs.start, rule);
	else if (is_stub(tables, place.address))
		op_idiom_leaf(machine, 0, rule);
	else if (machine->elf_machine == EM_ARM)
		op_arm_rule(&(struct op_arm_image){ tables->elf, is_stub, tables }, place, rule);
	else
		op_idiom_find(machine, place, rule);
}

uint64_t op_unwind_tables_find(struct op_unwind_tables *tables, uint64_t offset,
			       struct op_unwind_rule *rule)
{
	const struct op_elf *elf = tables->elf;
	struct op_code_place place = { elf->bytes, elf->size, offset, 0 };

	*rule = (struct op_unwind_rule){ .kind = OP_RULE_FRAME_POINTER };
	if (offset >= elf->size ||
	    !op_segments_address(tables->segments, tables->segment_count, offset, &place.address))
		return 1;

	uint64_t end = place.address + 1;

	if (holds(tables->entry, place.address) || op_idiom_ends_thread(tables->machine, place))
		rule->kind = OP_RULE_ROOT;
	else if (!op_idiom_signal_return(tables->machine, place, rule) &&
		 !op_cfi_find(tables->cfi, place.address, rule, &end))
		find_without_cfi(tables, place, rule);
	if (tables->is_go)
		adapt_to_go(tables->machine, rule);
	if (is_stub(tables, place.address))
		rule->flags |= OP_RULE_STUB;
	/* On ARM, the end of a thread can lie in the middle of a table's row. */
	return tables->machine->elf_machine == EM_ARM ? 1 : end - place.address;
}
