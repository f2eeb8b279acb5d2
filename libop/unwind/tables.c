// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/tables.h"

#include "libop/base/text.h"
#include "libop/symbols/arm_functions.h"
#include "libop/symbols/symbols.h"
#include "libop/unwind/arm.h"
#include "libop/unwind/cfi.h"
#include "libop/unwind/compact_rows.h"
#include "libop/unwind/compact_writer.h"
#include "libop/unwind/idioms.h"

#define MOST_STUB_SECTIONS 8
#define STRETCH_REACH (OP_UNWIND_LONGEST_STRETCH / 2)
/* Entry code without a table has no known end. These hold the calls that it makes. */
#define PROGRAM_ENTRY_SIZE 48
#define LOADER_ENTRY_SIZE 96
/* On ARM its end is found from its instructions, within this. */
#define LARGEST_ARM_ENTRY 4096

struct range {
	uint64_t start;
	uint64_t size;
};

struct op_unwind_tables {
	struct op_elf *elf;
	const struct op_arch *machine;
	struct op_cfi *cfi;
	struct op_segment segments[OP_MAX_SEGMENTS];
	uint32_t segment_count;
	/* From the first section of code to the last. A segment can hold data too. */
	uint64_t code_start, code_end;
	struct range entry;
	struct range stubs[MOST_STUB_SECTIONS];
	size_t stub_count;
	/* The one whose stubs push a number for the dynamic loader. */
	struct range lazy_stubs;
	/* Where these two start, which is where their pages are faulted in. */
	uint64_t init, fini;
	bool is_go;
	bool has_sought_symbols;
	struct op_symbols *symbols;
};

static bool holds(struct range range, uint64_t address)
{
	return address - range.start < range.size;
}

static void survey_sections(struct op_unwind_tables *tables)
{
	for (struct op_section section = { 0 }; op_elf_next_section(tables->elf, &section);) {
		struct range range = { section.header.sh_addr, section.header.sh_size };

		if (section.header.sh_flags & SHF_EXECINSTR) {
			if (!tables->code_end || range.start < tables->code_start)
				tables->code_start = range.start;
			tables->code_end = OP_MAX(tables->code_end, range.start + range.size);
		}
		if (strcmp(section.name, ".note.go.buildid") == 0)
			tables->is_go = true;
		if (strcmp(section.name, ".init") == 0)
			tables->init = range.start;
		if (strcmp(section.name, ".fini") == 0)
			tables->fini = range.start;
		if (strcmp(section.name, ".plt") == 0)
			tables->lazy_stubs = range;
		if ((op_text_after(section.name, ".plt") || strcmp(section.name, ".iplt") == 0) &&
		    tables->stub_count < MOST_STUB_SECTIONS)
			tables->stubs[tables->stub_count++] = range;
	}
}

/* A plain library can name an entry point too, which is merely where its code starts. */
static struct op_error *find_entry(struct op_unwind_tables *tables)
{
	const struct op_elf *elf = tables->elf;
	const char *soname = op_elf_soname(elf);
	struct range *entry = &tables->entry;
	struct op_unwind_rule rule;
	GElf_Phdr segment;
	size_t index = 0, most = 0;

	if (soname && op_text_after(soname, "ld-"))
		most = LOADER_ENTRY_SIZE;
	else if (elf->header.e_type == ET_EXEC ||
		 op_elf_next_segment(elf, PT_INTERP, &index, &segment))
		most = PROGRAM_ENTRY_SIZE;
	entry->start = elf->header.e_entry & tables->machine->address_bits;
	/* ARM's tables cannot say that a frame is the outermost. */
	if (most && elf->header.e_machine == EM_ARM) {
		struct op_cursor code = op_elf_loaded(elf, entry->start);

		code.size = OP_MIN(code.size, code.offset + LARGEST_ARM_ENTRY);
		return op_arm_function_size(code, (uint32_t)elf->header.e_entry, &entry->size);
	}
	while (entry->size < most && !op_cfi_find(tables->cfi, entry->start + entry->size, &rule))
		entry->size++;
	return NULL;
}

struct op_error *op_unwind_tables_open(int fd, const char *path, struct op_unwind_tables **result)
{
	OP_AUTO(op_unwind_tables_destroy)
	struct op_unwind_tables *tables = calloc(1, sizeof(*tables));

	if (!tables)
		return op_error_no_memory();
	OP_TRY(op_elf_open(fd, path, 0, &tables->elf));
	tables->machine = op_arch_by_machine(tables->elf->header.e_machine);
	if (!tables->machine || !tables->machine->can_unwind)
		return op_error_create(OP_ERROR_UNSUPPORTED, "%s is for another machine", path);
	OP_TRY(op_cfi_open(tables->elf, tables->machine, &tables->cfi));
	tables->segment_count = op_elf_code_segments(tables->elf, tables->segments);
	survey_sections(tables);
	OP_TRY(find_entry(tables));
	*result = op_steal(tables);
	return NULL;
}

void op_unwind_tables_destroy(struct op_unwind_tables *tables)
{
	if (!tables)
		return;
	op_symbols_destroy(tables->symbols);
	op_cfi_destroy(tables->cfi);
	op_elf_destroy(tables->elf);
	free(tables);
}

const struct op_arch *op_unwind_tables_machine(const struct op_unwind_tables *tables)
{
	return tables->machine;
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
static void adapt_to_go(const struct op_arch *machine, struct op_unwind_rule *rule)
{
	int32_t frameless = machine->link == OP_NO_REGISTER ? machine->word : 0;

	if (rule->kind == OP_RULE_STEP && rule->saved_count)
		return;
	if (rule->kind != OP_RULE_STEP || rule->cfa.offset > frameless)
		*rule = (struct op_unwind_rule){ .kind = OP_RULE_FRAME_POINTER };
	rule->flags = OP_RULE_CHAINED;
}

/* A thread in the kernel is just past its system call, which may be past the table's end. */
static bool find_before_system_call(const struct op_unwind_tables *tables,
				    struct op_code_place place, struct op_unwind_rule *rule)
{
	if (!op_idiom_follows_system_call(tables->machine, place) ||
	    !op_cfi_find(tables->cfi, place.address - 1, rule))
		return false;
	rule->flags |= OP_RULE_AT_PC;
	return true;
}

/* A handler returns to the trampoline's first byte, and not every table starts before that. */
static bool find_before_trampoline(const struct op_unwind_tables *tables,
				   struct op_code_place place, struct op_unwind_rule *rule)
{
	struct op_unwind_rule next;

	if (!op_cfi_find(tables->cfi, place.address + 1, &next) || !(next.flags & OP_RULE_SIGNAL))
		return false;
	*rule = next;
	return true;
}

/* Bare code keeps a frame pointer only if it sets one, as far as we can tell where it starts. */
static bool may_set_frame_pointer(struct op_unwind_tables *tables, struct op_code_place place)
{
	struct op_unwind_rule rule;
	struct op_symbol function;
	uint64_t distance;

	if (!op_idiom_find_prologue(tables->machine, place, &distance) ||
	    (distance && op_cfi_find(tables->cfi, place.address - distance, &rule)))
		return false;
	if (distance && !tables->has_sought_symbols) {
		tables->has_sought_symbols = true;
		op_error_destroy(
			op_symbols_load(tables->elf->fd, tables->elf->path, 0, &tables->symbols));
	}
	/* V8's built-in functions run in the frame of whichever one has jumped to them. */
	return !tables->symbols || !op_symbols_find(tables->symbols, place.offset, &function) ||
	       function.offset <= place.offset - distance ||
	       op_text_after(function.name, "Builtins_");
}

static void find_without_cfi(struct op_unwind_tables *tables, struct op_code_place place,
			     struct op_unwind_rule *rule)
{
	const struct op_arch *machine = tables->machine;

	if (holds(tables->lazy_stubs, place.address)) {
		op_idiom_lazy_stub(machine, place.address - tables->lazy_stubs.start, rule);
	} else if (is_stub(tables, place.address) || place.address == tables->init ||
		   place.address == tables->fini) {
		op_idiom_leaf(machine, 0, rule);
	} else if (machine->elf_machine == EM_ARM) {
		op_arm_rule(&(struct op_arm_image){ tables->elf, is_stub, tables }, place, rule);
	} else if (!find_before_trampoline(tables, place, rule) &&
		   !find_before_system_call(tables, place, rule)) {
		op_idiom_find(machine, place, rule);
		if (rule->kind == OP_RULE_FRAME_POINTER && !tables->is_go &&
		    !may_set_frame_pointer(tables, place))
			rule->flags |= OP_RULE_FRAMELESS;
	}
}

/* glibc's table for AArch64's lazy binding leaves out the two words that the PLT has pushed. */
static void mend_lazy_binding(const struct op_arch *machine, struct op_unwind_rule *rule)
{
	const int32_t pushed = 16;

	if (machine->elf_machine != EM_AARCH64 || !op_unwind_is_slot(rule->return_address) ||
	    rule->return_address.offset != pushed / 2 || rule->saved_count ||
	    rule->cfa.offset > INT32_MAX - pushed)
		return;
	rule->cfa.offset += pushed;
	rule->return_address.offset -= pushed;
}

static void put_frame_pointer_first(const struct op_arch *machine, struct op_unwind_rule *rule)
{
	for (size_t i = 1; i < rule->saved_count; i++) {
		struct op_unwind_saved saved = rule->saved[i];

		if (saved.number != machine->fp)
			continue;
		rule->saved[i] = rule->saved[0];
		rule->saved[0] = saved;
	}
}

static bool overlaps(struct op_unwind_stretch stretch, struct range range)
{
	return range.size &&
	       (range.start - stretch.start < stretch.size || holds(range, stretch.start));
}

/* Whether the table alone has a say in the `size` bytes from the place on. */
static bool is_left_to_table(const struct op_unwind_tables *tables, struct op_code_place first,
			     uint64_t size)
{
	struct op_unwind_stretch row = { first.address, size };

	for (size_t i = 0; i < tables->stub_count; i++)
		if (overlaps(row, tables->stubs[i]))
			return false;
	return !overlaps(row, tables->entry) &&
	       !op_idiom_may_overrule(tables->machine, first, size);
}

/* From a row of a table to the offsets around the place, if nothing else has a say there. */
static struct op_unwind_stretch trust_row(const struct op_unwind_tables *tables,
					  struct op_code_place place, struct op_unwind_stretch row)
{
	uint64_t before = OP_MIN(place.address - row.start, STRETCH_REACH), address;
	uint64_t size = before + OP_MIN(row.start + row.size - place.address, STRETCH_REACH);
	struct op_code_place first = { place.file, place.file_size, place.offset - before,
				       place.address - before };
	bool is_plain = is_left_to_table(tables, first, size);

	for (uint64_t end = 0; end < size; end += OP_MAX(size - 1, 1))
		is_plain &= op_segments_address(tables->segments, tables->segment_count,
						first.offset + end, &address) &&
			    address == first.address + end;
	return is_plain ? (struct op_unwind_stretch){ first.offset, size } :
			  (struct op_unwind_stretch){ place.offset, 1 };
}

static struct op_unwind_stretch find(struct op_unwind_tables *tables, uint64_t offset,
				     bool needs_table, struct op_unwind_rule *rule)
{
	const struct op_elf *elf = tables->elf;
	struct op_code_place place = { elf->bytes, elf->size, offset, 0 };
	struct op_unwind_stretch alone = { offset, 1 }, row = { 0 };

	*rule = (struct op_unwind_rule){ .kind = OP_RULE_CUT };
	if (offset >= elf->size ||
	    !op_segments_address(tables->segments, tables->segment_count, offset, &place.address))
		return alone;
	if (tables->code_end &&
	    (place.address < tables->code_start || place.address >= tables->code_end))
		return alone;
	rule->kind = OP_RULE_FRAME_POINTER;
	if (holds(tables->entry, place.address) || op_idiom_ends_thread(tables->machine, place)) {
		rule->kind = OP_RULE_ROOT;
	} else if (!op_idiom_signal_return(tables->machine, place, rule) &&
		   !op_cfi_find_stretch(tables->cfi, place.address, rule, &row)) {
		if (needs_table)
			return (struct op_unwind_stretch){ 0 };
		find_without_cfi(tables, place, rule);
	}
	if (tables->is_go)
		adapt_to_go(tables->machine, rule);
	if (is_stub(tables, place.address))
		rule->flags |= OP_RULE_STUB;
	if (op_idiom_follows_clone(tables->machine, place))
		rule->flags |= OP_RULE_CLONE;
	mend_lazy_binding(tables->machine, rule);
	put_frame_pointer_first(tables->machine, rule);
	return row.size > 1 ? trust_row(tables, place, row) : alone;
}

struct op_unwind_stretch op_unwind_tables_find(struct op_unwind_tables *tables, uint64_t offset,
					       struct op_unwind_rule *rule)
{
	return find(tables, offset, false, rule);
}

/* Judging x86's bare code takes the symbols, and a pointer to a function leads to padding. */
struct op_unwind_stretch op_unwind_tables_try(struct op_unwind_tables *tables, uint64_t offset,
					      struct op_unwind_rule *rule)
{
	return find(tables, offset,
		    tables->machine->link == OP_NO_REGISTER && !tables->has_sought_symbols, rule);
}

struct briefing {
	const struct op_unwind_tables *tables;
	struct op_compact_writer writer;
	/* The address of the chunk's first byte, were it in the present segment. */
	uint64_t base;
	uint64_t offset;
};

static void take_row(void *state, struct op_unwind_stretch row, struct op_compact_row brief)
{
	struct briefing *briefing = state;
	const struct op_elf *elf = briefing->tables->elf;
	uint64_t within = row.start - briefing->base;
	struct op_code_place first = { elf->bytes, elf->size, briefing->offset + within,
				       row.start };

	if (is_left_to_table(briefing->tables, first, row.size))
		op_compact_writer_add(&briefing->writer, (uint32_t)within, (uint32_t)row.size,
				      brief);
}

void op_unwind_tables_append_briefs(struct op_unwind_tables *tables, uint64_t chunk,
				    struct op_buffer *table)
{
	struct op_eh_frame frame = op_eh_frame_of(tables->elf);
	struct briefing briefing = { tables, .offset = chunk * OP_COMPACT_CHUNK };

	if (tables->is_go || briefing.offset >= tables->elf->size)
		return;
	for (uint32_t i = 0; i < tables->segment_count; i++) {
		struct op_segment segment = tables->segments[i];
		uint64_t first = OP_MAX(briefing.offset, segment.offset);
		uint64_t end = OP_MIN(briefing.offset + OP_COMPACT_CHUNK, tables->elf->size);

		if (first >= end || first - segment.offset >= segment.size)
			continue;

		uint64_t address = segment.address + (first - segment.offset);
		uint64_t stop =
			address + OP_MIN(end - first, segment.size - (first - segment.offset));

		briefing.base = address - (first - briefing.offset);
		if (tables->code_end) {
			address = OP_MAX(address, tables->code_start);
			stop = OP_MIN(stop, tables->code_end);
		}
		op_compact_rows_visit(&frame, tables->machine, address, stop, take_row, &briefing);
	}
	op_compact_writer_finish(&briefing.writer, table);
	op_elf_release_pages(tables->elf);
}
