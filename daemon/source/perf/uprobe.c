// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/uprobe.h"

#include <fcntl.h>
#include <inttypes.h>

#include "daemon/source/perf/uprobe_file.h"
#include "daemon/system/broker.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/symbolizer/client.h"

/* No size or count is larger, and sums of such values would overflow. */
#define LARGEST_WEIGHT (UINT64_C(1) << 47)

struct candidates {
	size_t fitting;
	uint64_t offset;
	bool has_indirect;
	/* For messages. */
	struct op_buffer fitting_names, similar_names;
};

static void candidates_deinit(struct candidates *candidates)
{
	op_buffer_deinit(&candidates->fitting_names);
	op_buffer_deinit(&candidates->similar_names);
}

static struct op_error *take_function(void *state, const struct op_found_function *function)
{
	struct candidates *candidates = state;
	struct op_buffer *names = &candidates->similar_names;

	candidates->has_indirect |= function->fit == OP_FUNCTION_IS_INDIRECT;
	if (function->fit == OP_FUNCTION_IS_SIMILAR)
		op_buffer_printf(names, "%s%s", names->size ? ", " : "", function->name);
	if (function->fit != OP_FUNCTION_FITS)
		return NULL;
	candidates->fitting++;
	candidates->offset = function->offset;
	names = &candidates->fitting_names;
	op_buffer_printf(names, "%s%s at 0x%" PRIx64, names->size ? ", " : "", function->name,
			 function->address);
	return NULL;
}

static struct op_error *require_one(const struct candidates *candidates, const char *path,
				    const char *name)
{
	const char *similar = op_buffer_text(&candidates->similar_names);

	if (candidates->fitting == 1)
		return NULL;
	if (candidates->fitting)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s has several such functions; give the whole name or the address of one: %s",
			path, op_buffer_text(&candidates->fitting_names));
	if (candidates->has_indirect)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"%s in %s only chooses an implementation for this CPU; probe the one that 'opreport -l' shows",
			name, path);
	return op_error_create(OP_ERROR_NOT_FOUND, "%s has no function %s; %s%s", path, name,
			       *similar ? "it has " :
					  "it may be inlined, or need the file's debug package",
			       similar);
}

static struct op_error *check_arguments(const struct op_event *event, unsigned int elf_machine)
{
	const struct op_arch *arch = op_arch_by_machine(elf_machine);
	const struct op_arch *own = op_arch_of_program();
	bool has_registers = arch && own && (arch == own || arch == own->compat);
	unsigned int count = has_registers ? arch->argument_count : 0;

	if (!(event->mask >> count))
		return NULL;
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"only arguments in registers can be weights, and that file's machine has %u such",
		count);
}

static struct op_error *resolve(struct source *source, struct op_event *event)
{
	const struct op_uprobe *uprobe = event->uprobe;
	OP_SCOPED(op_symbolizer_deinit)
	struct op_symbolizer symbolizer = { .launcher = &broker_symbolizer_launcher };
	OP_SCOPED(candidates_deinit) struct candidates candidates = { 0 };
	OP_AUTO_FREE char *path = NULL;
	OP_AUTO_CLOSE int fd = -1;
	unsigned int elf_machine = 0;
	const char *kept;

	if (source->target.per_task)
		return op_error_create(OP_ERROR_INVALID,
				       "it cannot follow tasks, so leave out --per-task");
	OP_TRY(uprobe_file_find(&source->target, uprobe->file, &path));
	OP_TRY(op_file_open_regular(AT_FDCWD, path, &fd));
	OP_TRY(op_symbolizer_find_function(&symbolizer, fd, path, uprobe->function, &elf_machine,
					   take_function, &candidates));
	OP_TRY(require_one(&candidates, path, uprobe->function));
	OP_TRY(check_arguments(event, elf_machine));
	OP_TRY(op_arena_keep(&source->texts, path, &kept));

	/* The broker is forked later, so the pointer holds there too, for a CPU that comes back. */
	struct op_encoding encoding = { uprobe->pmu,
					uprobe->pmu->type,
					{ 0, (uintptr_t)kept, candidates.offset } };
	OP_AUTO_FREE char *description =
		op_text_format("Calls of %s in %s", uprobe->function, path);

	event->encodings = op_arena_copy(&source->texts, &encoding, sizeof(encoding));
	event->encoding_count = event->encodings != NULL;
	if (!event->encodings || !description)
		return op_error_no_memory();
	return op_arena_keep(&source->texts, description, &event->description);
}

struct op_error *perf_uprobe_resolve(struct source *source, struct op_event *event)
{
	struct op_error *error = resolve(source, event);

	return error ? op_error_prefix(error, "event '%s'", event->name) : NULL;
}

void perf_uprobe_request(struct perf_event_attr *attr)
{
	const struct op_arch *arch = op_arch_of_program();

	if (!arch || !arch->perf_register_mask || (attr->sample_type & PERF_SAMPLE_STACK_USER))
		return;
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = arch->perf_register_mask;
	attr->sample_stack_user = sizeof(uint64_t);
}

/* A negative argument weighs nothing, and neither does a product that is too large. */
static uint64_t weigh(uint64_t calls, uint64_t mask, const struct op_arch *arch,
		      const uint64_t *registers)
{
	uint64_t weight = calls;

	for (; mask; mask &= mask - 1) {
		unsigned int number = (unsigned int)__builtin_ctzll(mask);
		uint64_t value = arch && number < arch->argument_count ?
					 registers[arch->arguments[number]] :
					 0;

		if (!value || value >> (8 * arch->word - 1) ||
		    __builtin_mul_overflow(weight, value, &weight) || weight > LARGEST_WEIGHT)
			return 0;
	}
	return weight;
}

/* At a function's first instruction. 0 if it was not sampled. */
static uint64_t return_address(const struct op_perf_sample *decoded, const struct op_arch *arch,
			       const uint64_t *registers)
{
	struct op_cursor top =
		op_cursor_over(decoded->stack, decoded->stack_size, OP_HOST_BIG_ENDIAN);

	if (!arch || !arch->can_unwind)
		return 0;
	if (arch->link != OP_NO_REGISTER)
		return registers[arch->link] & op_arch_address_bits_here(arch);
	return arch->word == sizeof(uint64_t) ? op_cursor_u64(&top) : op_cursor_u32(&top);
}

void perf_uprobe_complete(const struct op_event *event, const struct op_perf_sample *decoded,
			  const struct perf_event_attr *attr, struct record_frame *frame,
			  struct record_sample *sample)
{
	uint64_t pc, registers[OP_TRACED_REGISTERS] = { 0 };
	const struct op_arch *arch =
		decoded->abi ? op_perf_user_registers(decoded, op_arch_of_program(),
						      attr->sample_regs_user, &pc, registers) :
			       NULL;
	uint64_t caller = return_address(decoded, arch, registers);

	sample->weight = weigh(sample->weight, event->mask, arch, registers);
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		sample->flags |= SAMPLE_IS_CALL;
	else if (caller)
		frame->address = caller - 1;
}
