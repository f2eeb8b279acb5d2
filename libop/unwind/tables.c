// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/tables.h"

#include "libop/base/text.h"
#include "libop/symbols/arm_functions.h"
#include "libop/unwind/sources.h"

#define STRETCH_REACH (OP_UNWIND_LONGEST_STRETCH / 2)
/* Entry code without a table has no known end. These sizes reach past the calls that it makes. */
#define PROGRAM_ENTRY_SIZE 48
#define LOADER_ENTRY_SIZE 96
/* On ARM the end of the entry code is found from its instructions, within this many bytes. */
#define LARGEST_ARM_ENTRY 4096

static bool holds(struct op_unwind_stretch range, uint64_t address)
{
	return address - range.start < range.size;
}

static void survey_sections(struct op_unwind_tables *tables)
{
	for (struct op_section section = { 0 }; op_elf_next_section(tables->elf, &section);) {
		struct op_unwind_stretch range = { section.header.sh_addr, section.header.sh_size };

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
		    tables->stub_count < OP_COUNT_OF(tables->stubs))
			tables->stubs[tables->stub_count++] = range;
	}
}

/* A plain library can name an entry point too, which is merely where its code starts. */
static struct op_error *find_entry(struct op_unwind_tables *tables)
{
	const struct op_elf *elf = tables->elf;
	const char *soname = op_elf_soname(elf);
	struct op_unwind_stretch *entry = &tables->entry;
	struct op_unwind_rule rule;
	GElf_Phdr segment;
	size_t index = 0, most = 0;

	if (soname && op_text_after(soname, "ld-"))
		most = LOADER_ENTRY_SIZE;
	else if (elf->header.e_type == ET_EXEC ||
		 op_elf_next_segment(elf, PT_INTERP, &index, &segment))
		most = PROGRAM_ENTRY_SIZE;
	entry->start = elf->header.e_entry & tables->arch->address_bits;
	/* ARM's tables cannot say that a frame is the outermost. */
	if (most && elf->arch->has_exidx) {
		struct op_cursor code = op_elf_loaded(elf, entry->start);

		code.size = OP_MIN(code.size, code.offset + LARGEST_ARM_ENTRY);
		return op_arm_function_size(code, (uint32_t)elf->header.e_entry, &entry->size);
	}
	while (entry->size < most &&
	       !op_cfi_find(&tables->cfi, entry->start + entry->size, &rule, NULL))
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
	tables->arch = tables->elf->arch;
	if (!tables->arch->can_unwind)
		return op_error_create(OP_ERROR_UNSUPPORTED, "%s is for another machine", path);
	op_cfi_init(&tables->cfi, tables->elf);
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
	op_cfi_deinit(&tables->cfi);
	op_elf_destroy(tables->elf);
	free(tables);
}

static bool overlaps(struct op_unwind_stretch stretch, struct op_unwind_stretch range)
{
	return range.size &&
	       (range.start - stretch.start < stretch.size || holds(range, stretch.start));
}

bool op_unwind_has_stub(const struct op_unwind_tables *tables, uint64_t address, uint64_t size)
{
	for (size_t i = 0; i < tables->stub_count; i++)
		if (overlaps((struct op_unwind_stretch){ address, size }, tables->stubs[i]))
			return true;
	return false;
}

/* Go's tables leave out the frame pointer and its changes of stack, so they serve only leaves. */
static void adapt_to_go(const struct op_arch *arch, struct op_unwind_rule *rule)
{
	int32_t frameless = arch->link == OP_NO_REGISTER ? arch->word : 0;

	if (rule->kind == OP_RULE_STEP && rule->saved_count)
		return;
	if (rule->kind != OP_RULE_STEP || rule->cfa.offset > frameless)
		*rule = (struct op_unwind_rule){ .kind = arch->go_lacks_frame_pointer ?
								 OP_RULE_CUT :
								 OP_RULE_FRAME_POINTER };
	rule->flags = arch->go_lacks_frame_pointer ? 0 : OP_RULE_CHAINED;
}

/* The rule for code that has pushed so many words since its call, and changed nothing else. */
static struct op_unwind_rule leaf_rule(const struct op_arch *arch, int pushed)
{
	struct op_unwind_rule rule = { .kind = OP_RULE_STEP,
				       .flags = OP_RULE_INFERRED,
				       .cfa = { .base = arch->sp, .offset = pushed * arch->word },
				       .return_address = { .base = arch->link } };

	if (arch->link == OP_NO_REGISTER) {
		rule.cfa.offset += arch->word;
		rule.return_address = op_unwind_word_at(OP_UNWIND_CFA, -arch->word);
	}
	return rule;
}

/* The rule at this distance from the start of .plt. */
static struct op_unwind_rule lazy_stub_rule(const struct op_arch *arch, uint64_t distance)
{
	int pushed = arch->idioms.plt_words_pushed ? arch->idioms.plt_words_pushed(distance) : 0;
	struct op_unwind_rule rule = leaf_rule(arch, pushed);

	if (pushed && arch->idioms.plt_pushes_link)
		rule.return_address = op_unwind_word_at(OP_UNWIND_CFA, -arch->word);
	return rule;
}

static struct op_unwind_value signal_register(const struct op_arch *arch, uint8_t number)
{
	return op_unwind_word_at(arch->sp, arch->idioms.signal_registers + arch->word * number);
}

static struct op_unwind_rule signal_return_rule(const struct op_arch *arch)
{
	struct op_unwind_rule rule = { .kind = OP_RULE_STEP,
				       .flags = OP_RULE_SIGNAL,
				       .cfa = signal_register(arch, arch->sp),
				       .return_address = signal_register(arch, arch->pc) };

	for (uint8_t number = 0; number < OP_UNWIND_REGISTERS; number++)
		if (arch->idioms.signal_restores >> number & 1)
			op_unwind_rule_save(&rule, number, signal_register(arch, number));
	return rule;
}

static bool matches(bool (*idiom)(struct op_code_site), struct op_code_site site)
{
	return idiom && idiom(site);
}

/* A thread in the kernel is just past its system call, which may be past the table's end. */
static bool find_before_system_call(struct op_unwind_tables *tables, struct op_code_site site,
				    struct op_unwind_rule *rule)
{
	if (!matches(tables->arch->idioms.follows_system_call, site) ||
	    !op_cfi_find(&tables->cfi, site.address - 1, rule, NULL))
		return false;
	rule->flags |= OP_RULE_AT_PC;
	return true;
}

/* A handler returns to the trampoline's first byte, and not every table starts before that. */
static bool find_before_trampoline(struct op_unwind_tables *tables, struct op_code_site site,
				   struct op_unwind_rule *rule)
{
	struct op_unwind_rule next;

	if (!op_cfi_find(&tables->cfi, site.address + 1, &next, NULL) ||
	    !(next.flags & OP_RULE_SIGNAL))
		return false;
	*rule = next;
	return true;
}

static bool find_frameless(const struct op_arch *arch, struct op_code_site site,
			   struct op_unwind_rule *rule)
{
	bool follows_clone;
	int pushed;

	if (!arch->idioms.is_frameless || !arch->idioms.is_frameless(site, &pushed, &follows_clone))
		return false;
	*rule = leaf_rule(arch, pushed);
	rule->flags |= OP_RULE_AT_PC | (follows_clone ? OP_RULE_CLONE : 0);
	return true;
}

static struct op_unwind_value value_of(struct op_traced_value traced)
{
	return (struct op_unwind_value){ traced.offset, .base = traced.base,
					 .loads = traced.loads };
}

static bool find_by_tracing(const struct op_unwind_tables *tables, struct op_code_site site,
			    struct op_unwind_rule *rule)
{
	const struct op_arch *arch = tables->arch;
	struct op_traced_value registers[OP_TRACED_REGISTERS];

	if (!arch->idioms.trace_to_return || tables->is_go ||
	    op_elf_word_size(tables->elf) != arch->word ||
	    !arch->idioms.trace_to_return(site, registers))
		return false;
	*rule = (struct op_unwind_rule){ .kind = OP_RULE_STEP,
					 .flags = OP_RULE_INFERRED,
					 .cfa = value_of(registers[arch->sp]),
					 .return_address = value_of(registers[arch->link]) };
	for (uint8_t number = 0; number < OP_TRACED_REGISTERS; number++) {
		struct op_traced_value value = registers[number];

		if ((arch->preserved >> number & 1) &&
		    (value.base != number || value.offset || value.loads))
			op_unwind_rule_save(rule, number, value_of(value));
	}
	return true;
}

/* Code without a table keeps a frame pointer only if the nearest prologue is in its function. */
static bool may_set_frame_pointer(struct op_unwind_tables *tables, struct op_code_site site)
{
	struct op_unwind_rule rule;
	struct op_symbol function;
	uint64_t distance;

	if (!tables->arch->idioms.find_prologue)
		return true;
	if (!tables->arch->idioms.find_prologue(site, tables->arch->word, &distance) ||
	    op_cfi_find(&tables->cfi, site.address - distance, &rule, NULL))
		return false;
	if (!tables->has_sought_symbols) {
		/* Symbolizing the frames meets the same errors, and reports them. */
		struct op_warning ignored = { .raised = true };

		tables->has_sought_symbols = true;
		op_error_destroy(op_symbols_load(tables->elf->fd, tables->elf->path, 0, &ignored,
						 &tables->symbols));
	}
	/* V8's built-in functions run in the frame of whichever one has jumped to them. */
	return !tables->symbols || !op_symbols_find(tables->symbols, site.offset, &function) ||
	       function.offset <= site.offset - distance ||
	       op_text_after(function.name, "Builtins_");
}

static void find_without_cfi(struct op_unwind_tables *tables, struct op_code_site site,
			     struct op_unwind_rule *rule)
{
	const struct op_arch *arch = tables->arch;

	if (holds(tables->lazy_stubs, site.address))
		*rule = lazy_stub_rule(arch, site.address - tables->lazy_stubs.start);
	else if (op_unwind_has_stub(tables, site.address, 1) || site.address == tables->init ||
		 site.address == tables->fini)
		*rule = leaf_rule(arch, 0);
	else if (arch->has_exidx)
		op_arm_rule(tables, site, rule);
	else if (!find_before_trampoline(tables, site, rule) &&
		 !find_before_system_call(tables, site, rule) &&
		 !find_by_tracing(tables, site, rule) && !find_frameless(arch, site, rule) &&
		 !tables->is_go && !may_set_frame_pointer(tables, site))
		rule->flags |= OP_RULE_FRAMELESS;
}

/* The resolver's table is known by its return address, which lies above the CFA. */
static void mend_lazy_binding(const struct op_arch *arch, struct op_unwind_rule *rule)
{
	const int32_t pushed = arch->idioms.plt_bytes_untold;

	if (!pushed || !op_unwind_is_slot(rule->return_address) ||
	    rule->return_address.offset != pushed - arch->word || rule->saved_count ||
	    rule->cfa.offset > INT32_MAX - pushed)
		return;
	rule->cfa.offset += pushed;
	rule->return_address.offset -= pushed;
}

bool op_unwind_is_left_to_table(const struct op_unwind_tables *tables, struct op_code_site first,
				uint64_t size)
{
	const struct op_idioms *idioms = &tables->arch->idioms;

	return !op_unwind_has_stub(tables, first.address, size) &&
	       !overlaps((struct op_unwind_stretch){ first.address, size }, tables->entry) &&
	       !(idioms->may_override && idioms->may_override(first, size));
}

/* The file offsets that share the site's row, or only the site if any may be overridden. */
static struct op_unwind_stretch trust_row(const struct op_unwind_tables *tables,
					  struct op_code_site site, struct op_unwind_stretch row)
{
	uint64_t before = OP_MIN(site.address - row.start, STRETCH_REACH), address;
	uint64_t size = before + OP_MIN(row.start + row.size - site.address, STRETCH_REACH);
	struct op_code_site first = { site.file, site.file_size, site.offset - before,
				      site.address - before };
	bool is_plain = op_unwind_is_left_to_table(tables, first, size);

	for (uint64_t end = 0; end < size; end += OP_MAX(size - 1, 1))
		is_plain &= op_segments_address(tables->segments, tables->segment_count,
						first.offset + end, &address) &&
			    address == first.address + end;
	return is_plain ? (struct op_unwind_stretch){ first.offset, size } :
			  (struct op_unwind_stretch){ site.offset, 1 };
}

struct op_unwind_stretch op_unwind_tables_find(struct op_unwind_tables *tables, uint64_t offset,
					       struct op_unwind_rule *rule)
{
	const struct op_elf *elf = tables->elf;
	const struct op_idioms *idioms = &tables->arch->idioms;
	struct op_code_site site = { elf->bytes, elf->size, offset, 0 };
	struct op_unwind_stretch alone = { offset, 1 }, row = { 0 };

	*rule = (struct op_unwind_rule){ .kind = OP_RULE_CUT };
	if (offset >= elf->size ||
	    !op_segments_address(tables->segments, tables->segment_count, offset, &site.address))
		return alone;
	/* A trampoline that starts the code is looked up in the byte before it. */
	if (tables->code_end &&
	    (site.address < tables->code_start || site.address >= tables->code_end) &&
	    !matches(idioms->is_signal_return, site))
		return alone;
	rule->kind = OP_RULE_FRAME_POINTER;
	if (holds(tables->entry, site.address) || matches(idioms->ends_thread, site))
		rule->kind = OP_RULE_ROOT;
	else if (matches(idioms->is_signal_return, site))
		*rule = signal_return_rule(tables->arch);
	else if (!(matches(idioms->has_untold_frame, site) &&
		   find_by_tracing(tables, site, rule)) &&
		 !op_cfi_find(&tables->cfi, site.address, rule, &row))
		find_without_cfi(tables, site, rule);
	if (tables->is_go)
		adapt_to_go(tables->arch, rule);
	if (op_unwind_has_stub(tables, site.address, 1))
		rule->flags |= OP_RULE_STUB;
	if (matches(idioms->follows_clone, site))
		rule->flags |= OP_RULE_CLONE;
	mend_lazy_binding(tables->arch, rule);
	return row.size > 1 ? trust_row(tables, site, row) : alone;
}
