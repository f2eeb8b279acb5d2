// SPDX-License-Identifier: LGPL-2.1-or-later
/* The events of the CPU types' files, and raw codes. */
#include "libop/base/string_pool.h"
#include "libop/events/internal.h"

/* OProfile's number for ARMv7's cycle counter, and the architecture's own for cycles. */
#define ARMV7_CYCLE_COUNTER 0xff
#define ARM_CPU_CYCLES 0x11

static bool is_x86(const struct op_cpu_type *type)
{
	return op_text_after(type->name, "i386/") || op_text_after(type->name, "x86-64/");
}

/* The first definition of the name whose masks fit. If none does, the error is the first one's. */
static struct op_error *choose(const struct op_lookup *lookup, const op_definitions *definitions,
			       struct op_event *event)
{
	OP_AUTO(op_error_destroy) struct op_error *first_error = NULL;

	op_vector_for_each(definition, definitions) {
		struct op_mask mask;

		if (strcmp(definition->name, lookup->name) != 0)
			continue;

		struct op_error *error = op_mask_set_choose(definition->masks, lookup->mask,
							    &lookup->catalog->arena, &mask);

		if (error) {
			first_error = op_error_first(first_error, error);
			continue;
		}
		event->name = definition->name;
		event->description = definition->description;
		event->from_files = true;
		event->minimum = OP_MAX(definition->minimum, 1);
		event->mask = mask.value;
		event->mask_name = mask.name;
		event->mask_by_name = mask.by_name;
		event->mask_description = mask.description;
		event->native = definition->native;
		event->native.unit_mask = (uint32_t)mask.value;
		event->native.extra = mask.extra;
		return NULL;
	}
	return op_steal(first_error);
}

static uint64_t raw_config(const struct op_core *core, const struct op_native_event *native)
{
	uint64_t number = native->number, mask = native->unit_mask;

	/* AMD keeps the upper four bits of the number apart from the rest. */
	if (is_x86(&core->type))
		return (number & 0xff) | (number >> 8 & 0xf) << 32 | (mask & 0xff) << 8 |
		       (native->extra & ~OP_EXTRA_PEBS);
	/* The masks of POWER's files are its threshold controls. */
	if (op_text_after(core->type.name, "ppc64/"))
		return number | mask << 32;
	if (number == ARMV7_CYCLE_COUNTER && op_text_after(core->type.name, "arm/armv7") &&
	    op_pmu_is_armv8(core->pmu))
		return ARM_CPU_CYCLES;
	return number;
}

/* With mappings, the number is a place in a group, so the code must come from the name. */
static struct op_error *encode_grouped(const struct op_lookup *lookup)
{
	const char *group = strstr(lookup->name, "_GRP");
	struct op_event plain = { 0 };

	for (const char *later = group; later; later = strstr(later + 1, "_GRP"))
		group = later;

	OP_AUTO_FREE char *name =
		group ? strndup(lookup->name, (size_t)(group - lookup->name)) : strdup("PM_CYC");
	struct op_lookup inner = { lookup->catalog, name, "", &plain };

	if (!name)
		return op_error_no_memory();
	if (group || strcmp(lookup->name, "CYCLES") == 0)
		OP_TRY(op_libpfm_find(&inner));
	lookup->event->encodings = plain.encodings;
	lookup->event->encoding_count = plain.encoding_count;
	return NULL;
}

struct op_error *op_files_find(const struct op_lookup *lookup)
{
	const struct op_event blank = *lookup->event;

	op_vector_for_each(core, &lookup->catalog->cores) {
		struct op_event found = blank;

		OP_TRY(choose(lookup, &core->definitions, &found));
		if (!found.name)
			continue;
		if (!lookup->event->name)
			*lookup->event = found;
		if (found.native.has_mapping)
			return encode_grouped(lookup);

		struct op_encoding encoding = { core->pmu,
						core->pmu->type,
						{ raw_config(core, &found.native) } };

		if (core->type.has_sbi_numbers && !op_sbi_encode(&found.native, &encoding))
			continue;
		if (!found.native.extension)
			OP_TRY(op_lookup_add_encoding(lookup, encoding));
	}
	return NULL;
}

struct op_error *op_files_find_anywhere(const struct op_lookup *lookup)
{
	OP_SCOPED(op_vector_deinit) op_cpu_type_list types = { 0 };
	struct op_catalog *catalog = lookup->catalog;

	OP_TRY(op_catalog_list_cpu_types(catalog, &types));
	for (size_t i = 0; i < types.count && !lookup->event->name; i++) {
		OP_SCOPED(op_vector_deinit) op_definitions definitions = { 0 };

		/* Another type's broken file, or its other masks, are no reason to fail. */
		if (op_succeeds(op_definitions_read(&catalog->files, types.items[i].name,
						    &definitions)))
			op_succeeds(choose(lookup, &definitions, lookup->event));
	}
	return NULL;
}

/* A name that several kinds of core have is listed as the first of them defines it. */
struct op_error *op_files_list(struct op_catalog *catalog, op_entries *entries)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool names = { 0 };

	op_vector_for_each(core, &catalog->cores) {
		size_t of_earlier_cores = op_string_pool_count(&names);

		op_vector_for_each(definition, &core->definitions) {
			struct op_entry entry = { *definition, .origin = OP_FROM_FILES };
			uint32_t id;

			OP_TRY(op_string_pool_add(&names, definition->name, &id));
			if (id >= of_earlier_cores)
				OP_TRY(op_vector_push(entries, entry));
		}
	}
	return NULL;
}

static void describe_raw(const struct op_core *core, uint64_t code, struct op_native_event *native)
{
	if (!core->definitions.count || code > UINT32_MAX)
		return;
	native->known = true;
	native->number = (uint32_t)code;
	native->counters = op_all_counters(&core->type);
	if (core->type.has_sbi_numbers) {
		op_sbi_describe_raw((uint32_t)code, native);
	} else if (is_x86(&core->type)) {
		native->number = code & 0xff;
		native->unit_mask = code >> 8 & 0xff;
		native->extra = code & 0xffff0000;
	} else if (op_text_after(core->type.name, "arm/armv7")) {
		native->counters &= code == ARMV7_CYCLE_COUNTER ? 1 : ~UINT64_C(1);
	}
}

struct op_error *op_raw_find(const struct op_lookup *lookup)
{
	struct op_catalog *catalog = lookup->catalog;
	uint64_t code;

	if (lookup->name[0] != 'r' || !op_text_to_u64(lookup->name + 1, 16, &code))
		return NULL;
	OP_TRY(op_lookup_accept(lookup, OP_EVENT_HARDWARE, lookup->name, "Raw hardware event"));
	op_vector_for_each(core, &catalog->cores)
		OP_TRY(op_lookup_add_encoding(
			lookup, (struct op_encoding){ core->pmu, core->pmu->type, { code } }));
	describe_raw(&catalog->cores.items[0], code, &lookup->event->native);
	return NULL;
}
