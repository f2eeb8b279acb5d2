// SPDX-License-Identifier: GPL-2.0-or-later
/* What people type: event files, specifications and settings. */
#include "daemon/control/daemonrc.h"
#include "libop/events/listing.h"
#include "pp/load/spec.h"
#include "tests/fuzz/fuzz.h"

#define CPUINFO "processor\t: 0\nCPU part\t: 0xc0f\nmodel name\t: Some CPU\n"
#define PMU "." OP_PMU_DIRECTORY "/hv_gpci/"
#define MOST_WORDS 32

struct error_count {
	struct op_reviewer reviewer;
	unsigned int errors;
};

static void count_error(struct op_reviewer *reviewer, bool is_error, const char *message OP_UNUSED)
{
	OP_CONTAINER_OF(reviewer, struct error_count, reviewer)->errors += is_error;
}

static void check_masks(const struct op_mask_set *set, struct op_arena *arena)
{
	struct op_mask mask;

	FUZZ_ASSERT(set->count && set->preset.description);
	FUZZ_MUST(op_mask_set_choose(set, "", arena, &mask));
	if (fuzz_accepts(op_mask_set_choose(set, "0x3", arena, &mask)))
		FUZZ_ASSERT(mask.value == 3);
}

static void detect(const struct op_event_files *path)
{
	OP_SCOPED(op_vector_deinit) op_cpu_type_list types = { 0 };

	if (!fuzz_accepts(op_cpu_types_read(path, &types)))
		return;

	const char *name = op_cpu_types_detect(&types, path, CPUINFO, 0);

	FUZZ_ASSERT(!name || op_cpu_types_find(&types, name));
}

/* The lint finds an error in just those files that do not load. */
bool fuzz_event_files(struct op_cursor input)
{
	static const char *const files[] = { "x/y/events", "x/y/unit_masks", "x/y/event_mappings",
					     "x/z/events", "cpu_types" };
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	OP_SCOPED(op_vector_deinit) op_definitions loaded = { 0 };
	OP_SCOPED(op_vector_deinit) op_definitions linted = { 0 };
	struct error_count lint = { .reviewer.report = count_error };
	struct op_event_files path = { { "." }, 1, &arena, NULL };
	struct op_event_files reviewed = { { "." }, 1, &arena, &lint.reviewer };

	for (size_t i = 0; i < OP_COUNT_OF(files); i++)
		fuzz_write(files[i], fuzz_take_page(&input));

	bool loads = fuzz_accepts(op_definitions_read(&path, "x/y", &loaded));

	lint.errors += !fuzz_accepts(op_definitions_read(&reviewed, "x/y", &linted));
	FUZZ_ASSERT(loads == !lint.errors);
	op_vector_for_each(definition, &loaded)
		check_masks(definition->masks, &arena);
	detect(&path);
	return loads && loaded.count;
}

static void make_machine(void)
{
	static const char *const files[][2] = {
		{ "i386/own/events", "event:0x3c counters:0 minimum:6000 name:TICKS\n"
				     "event:0x2e counters:0,1 um:bits name:MISSES\n" },
		{ "i386/own/unit_masks", "name:bits type:bitmask default:0x1\n0x1 extra: one\n"
					 "0x1 extra:inv other\n0x40 Plain\n" },
		{ PMU "type", "9" },
		{ PMU "format/request", "config:0-31" },
		{ PMU "format/split", "config:32-35,60-63" },
		{ PMU "format/length", "config1:24-31" },
		{ PMU "format/offset", "config1:32-63" },
		{ PMU "events/idle", "request=0x10,length=8,offset=?" },
		{ PMU "events/idle.scale", "0.5" },
	};

	if (access(files[0][0], F_OK) < 0)
		for (size_t i = 0; i < OP_COUNT_OF(files); i++)
			fuzz_write_text(files[i][0], files[i][1]);
}

/* An event that can be sampled has a canonical spec, which names the same event. */
static bool parse_events(const char *specs, unsigned int flags)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	OP_SCOPED(op_vector_deinit) op_event_list events = { 0 };

	make_machine();
	FUZZ_MUST(op_catalog_create("i386/own", &catalog));
	if (!fuzz_accepts(op_catalog_parse_list(catalog, specs, flags, &events)))
		return false;
	fuzz_accepts(op_events_assign(catalog, OP_ASSIGN_FOR_MODULE, events.items, events.count));
	for (size_t i = 0; !flags && i < events.count; i++) {
		OP_AUTO_BUFFER struct op_buffer spec = { 0 };
		const struct op_event *event = &events.items[i];
		struct op_event again;

		op_event_append_spec(&spec, event);
		FUZZ_MUST(op_catalog_parse(catalog, op_buffer_text(&spec), flags, &again));
		FUZZ_ASSERT(strcmp(again.name, event->name) == 0 && again.count == event->count);
		FUZZ_ASSERT(again.mask == event->mask && again.kernel == event->kernel);
	}
	return true;
}

static bool parse_profile_spec(char *text)
{
	OP_SCOPED(pp_specs_deinit) struct pp_specs specs = { 0 };
	const char *words[MOST_WORDS + 1] = { 0 };
	struct op_stored_event event = { .name = "CPU_CYCLES" };
	struct op_context context = { .thread_name = "demo", .cgroup = "/", .cpu = OP_NONE };
	struct pp_facts facts = { .event = &event,
				  .count = 1000,
				  .context = &context,
				  .application = &(struct op_stored_image){ .path = "/bin/demo" },
				  .image = &(struct op_stored_image){ .path = "/lib/libc.so.6" } };
	bool matches = false;

	for (size_t i = 0; i < MOST_WORDS; i++)
		words[i] = strsep(&text, " ");
	if (!fuzz_accepts(pp_specs_parse(&specs, words)))
		return false;
	FUZZ_MUST(pp_spec_match(&specs.current, &facts, &matches));
	FUZZ_ASSERT(fuzz_accepts(pp_spec_check(&specs.current)) || !matches);
	return matches;
}

/* The first byte is 'p' for a profile specification, or else has the flags of a list of events. */
bool fuzz_specs(struct op_cursor input)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	uint8_t kind = op_cursor_u8(&input);

	fuzz_copy(input, &text);
	return kind == 'p' ? parse_profile_spec(text.bytes) :
			     parse_events(op_buffer_text(&text), kind % (2U * OP_SPEC_FOREIGN));
}

/* Settings that were saved are read back as they were. */
bool fuzz_daemonrc(struct op_cursor input)
{
	OP_SCOPED(settings_deinit) struct settings first = { 0 };
	OP_SCOPED(settings_deinit) struct settings second = { 0 };
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	OP_AUTO_BUFFER struct op_buffer saved = { 0 };
	OP_AUTO_BUFFER struct op_buffer saved_again = { 0 };

	fuzz_copy(input, &text);
	if (!fuzz_accepts(daemonrc_parse(&text, "daemonrc", &first)) ||
	    !fuzz_accepts(settings_check(&first)) || !fuzz_accepts(daemonrc_format(&first, &saved)))
		return false;
	fuzz_copy(op_cursor_over(saved.bytes, saved.size, false), &text);
	FUZZ_MUST(daemonrc_parse(&text, "daemonrc", &second));
	FUZZ_MUST(daemonrc_format(&second, &saved_again));
	FUZZ_ASSERT(strcmp(op_buffer_text(&saved), op_buffer_text(&saved_again)) == 0);
	return first.sampling.events.count > 0;
}
