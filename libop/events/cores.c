// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Which kinds of core have an event. ARM's PMUs open any code, and count nothing for one that they
 * lack, so the kernel cannot be asked by trying.
 */
#include <inttypes.h>

#include "libop/events/internal.h"

/* ARM numbers its architectural events in two ranges of 64, from 0 and from this. */
#define ARM_EXTENDED_BASE 0x4000
#define ARM_RANGE_SIZE 64
#define ARM_CODE_MASK 0xffff

bool op_core_listed_code(const struct op_catalog *catalog, const struct op_core *core,
			 const char *name, uint64_t *code)
{
	OP_AUTO_BUFFER struct op_buffer terms = { 0 };

	if (!op_pmu_read_event(catalog, core->pmu, name, &terms))
		return false;

	const char *number = op_text_after(op_buffer_text(&terms), "event=");

	return number && op_text_to_u64(number, 0, code);
}

/* The word of `core->listed` that has the code's bit, or NULL if the code is not architectural. */
static uint64_t *listed_word(struct op_core *core, uint64_t code)
{
	if ((code & ~(uint64_t)ARM_EXTENDED_BASE) >= ARM_RANGE_SIZE)
		return NULL;
	return &core->listed[code >= ARM_EXTENDED_BASE];
}

struct op_error *op_core_read_listed(struct op_catalog *catalog, struct op_core *core)
{
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };

	/* The kernel gives the Cortex-A5 the list of an older PMU, which has fewer events. */
	if (!op_text_after(core->pmu->name, "armv") ||
	    strcmp(core->pmu->name, "armv7_cortex_a5") == 0)
		return NULL;
	OP_TRY(op_pmu_list(catalog, core->pmu, "events", &names));
	op_vector_for_each(name, &names) {
		uint64_t code;

		if (op_core_listed_code(catalog, core, *name, &code) && listed_word(core, code))
			*listed_word(core, code) |= UINT64_C(1) << code % ARM_RANGE_SIZE;
	}
	return NULL;
}

static bool core_lacks(struct op_core *core, const struct op_encoding *encoding)
{
	uint64_t code = encoding->config[0] & ARM_CODE_MASK;
	const uint64_t *word = listed_word(core, code);

	/* Code 0 is the software increment, which every core has and newer kernels do not list. */
	if (encoding->pmu != core->pmu || encoding->type != core->pmu->type || !word || !code)
		return false;
	return (code < ARM_RANGE_SIZE && core->type.lacks >> code & 1) ||
	       (core->listed[0] && !(*word >> code % ARM_RANGE_SIZE & 1));
}

struct op_error *op_catalog_drop_encoding(struct op_catalog *catalog, struct op_event *event,
					  size_t index)
{
	/* Copies of the event share the old array, so it must not be changed. */
	struct op_encoding *kept = op_arena_copy(&catalog->arena, event->encodings,
						 event->encoding_count * sizeof(*kept));

	if (!kept)
		return op_error_no_memory();
	event->encoding_count--;
	memmove(kept + index, kept + index + 1, (event->encoding_count - index) * sizeof(*kept));
	event->encodings = kept;
	event->partial = event->encoding_count > 0;
	return NULL;
}

struct op_error *op_cores_drop_lacking(struct op_catalog *catalog, struct op_event *event)
{
	const struct op_encoding *first = event->encodings;

	if (!catalog->is_local || !event->encoding_count)
		return NULL;
	op_vector_for_each(core, &catalog->cores)
		for (size_t i = event->encoding_count; i-- > 0;)
			if (core_lacks(core, &event->encodings[i]))
				OP_TRY(op_catalog_drop_encoding(catalog, event, i));
	if (event->encoding_count)
		return NULL;
	if (!first->pmu->cpus)
		return op_cores_absent_error();
	return op_error_advise(op_cores_absent_error(),
			       "%s/config=0x%" PRIx64 "/ opens its code unchecked",
			       first->pmu->name, first->config[0]);
}

struct op_error *op_cores_absent_error(void)
{
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"no core of this machine has that event; 'ophelp --available' lists what they have");
}
