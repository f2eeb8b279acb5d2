// SPDX-License-Identifier: GPL-2.0-or-later
/* Moves samples outwards on their stacks: out of the kernel, or into the user's own code. */
#include "pp/load/steps.h"
#include "pp/model/function_name.h"

#define KERNEL_SYMBOL "[kernel]"

/* How near a frame is to the code that the user wrote. The innermost of the nearest is charged. */
enum nearness {
	IN_KERNEL,
	IN_LIBRARY,
	/* A standard library's code that was compiled into the program. */
	IN_PROGRAM_FILE,
	IN_PROGRAM,
	/* Under a language runtime, the program's file is only the interpreter. */
	IN_RUNTIME_LIBRARY,
	IN_SCRIPT,
};

static bool is_kernel(const struct pp_image *image)
{
	const struct op_stored_image *stored = image->stored;

	if (stored->kind == OP_IMAGE_UNKNOWN)
		return !strcmp(stored->path, "/no-vmlinux") ||
		       !strcmp(stored->path, "[unknown kernel code]");
	return stored->kind == OP_IMAGE_KERNEL || stored->kind == OP_IMAGE_MODULE;
}

static bool starts_with_one(const char *text, const char *const *prefixes, size_t count)
{
	while (count && !op_text_after(text, prefixes[count - 1]))
		count--;
	return count;
}

bool pp_source_is_of_system(const struct pp_source_file *file)
{
	static const char *const folders[] = { "/usr/include/", "/usr/lib/", "/usr/local/include/",
					       "/usr/local/lib/", "/rustc/" };

	return starts_with_one(file->path, folders, OP_COUNT_OF(folders));
}

/* Sets `is_standard` for each symbol that its name puts in a standard library, and for PLT stubs.
 */
static struct op_error *find_standard(const struct pp_model *model, bool *is_standard)
{
	static const char *const scopes[] = {
		"std::",   "__gnu_cxx::", "__gthread_", "core::",   "alloc::",	"<std::",
		"<core::", "<alloc::",	  "runtime.",	"runtime/", "syscall.", "internal/"
	};
	OP_AUTO_BUFFER struct op_buffer name = { 0 };
	OP_AUTO_BUFFER struct op_buffer bare = { 0 };

	op_vector_for_each(symbol, &model->symbols) {
		op_buffer_truncate(&name, 0);
		op_demangle(&name, (*symbol)->raw_name, OP_DEMANGLE_NORMAL);
		pp_function_name_bare(op_buffer_text(&name), &bare);
		OP_TRY(op_buffer_check(&name));
		OP_TRY(op_buffer_check(&bare));
		is_standard[(*symbol)->id] =
			starts_with_one(op_buffer_text(&bare), scopes, OP_COUNT_OF(scopes)) ||
			op_text_ends_with((*symbol)->raw_name, "@plt");
	}
	return NULL;
}

/* For a place in a file, as if that file were the program. */
static enum nearness nearness_of(const struct pp_place *place, const bool *is_standard)
{
	const struct pp_symbol *symbol = place->symbol;
	enum op_image_kind kind = symbol->image->stored->kind;
	bool is_own = place->position.file ? !pp_source_is_of_system(place->position.file) :
					     !is_standard[symbol->id];

	if (symbol->truncated || is_kernel(symbol->image))
		return IN_KERNEL;
	if (kind == OP_IMAGE_RUNTIME || (kind == OP_IMAGE_ANONYMOUS && !symbol->unknown))
		return is_own ? IN_SCRIPT : IN_RUNTIME_LIBRARY;
	return is_own ? IN_PROGRAM : IN_PROGRAM_FILE;
}

static void charge_sample(const struct pp_model *model, const unsigned char *nearness,
			  struct pp_sample *sample)
{
	enum nearness best = IN_KERNEL;

	for (uint32_t frame = sample->frame; frame; frame = pp_frame_caller(model, frame)) {
		struct pp_place *place = pp_frame_place(model, frame);
		enum nearness own = nearness[place->id];

		if (own <= IN_PROGRAM && place->symbol->image != sample->program)
			own = OP_MIN(own, IN_LIBRARY);
		if (own > best) {
			best = own;
			sample->frame = frame;
			sample->place = place;
		}
	}
}

struct op_error *pp_charge_program(struct pp_model *model, bool waits_only)
{
	OP_AUTO_FREE bool *is_standard = calloc(model->symbols.count, sizeof(bool));
	OP_AUTO_FREE unsigned char *nearness = calloc(model->places.count, 1);

	OP_TRY(is_standard && nearness ? find_standard(model, is_standard) : op_error_no_memory());
	op_vector_for_each(place, &model->places)
		nearness[(*place)->id] = (unsigned char)nearness_of(*place, is_standard);
	op_vector_for_each(sample, &model->samples) {
		if (!waits_only || pp_event_is_waiting(model->events.items[sample->column]))
			charge_sample(model, nearness, sample);
	}
	return NULL;
}

struct op_error *pp_charge_rank_symbols(const struct pp_model *model, unsigned char **ranks)
{
	OP_AUTO_FREE bool *is_standard = calloc(model->symbols.count, sizeof(bool));
	OP_AUTO_FREE unsigned char *found = calloc(model->symbols.count, 1);

	OP_TRY(is_standard && found ? find_standard(model, is_standard) : op_error_no_memory());
	op_vector_for_each(symbol, &model->symbols) {
		enum nearness own =
			nearness_of(&(struct pp_place){ .symbol = *symbol }, is_standard);

		if (own <= IN_PROGRAM && !(*symbol)->image->is_program)
			own = OP_MIN(own, IN_LIBRARY);
		found[(*symbol)->id] = (unsigned char)own;
	}
	*ranks = op_steal(found);
	return NULL;
}

/* Adds two frames of one new symbol: the first has no caller, and the second is of a cut stack. */
static struct op_error *add_placeholder(struct pp_model *model, struct pp_image *image,
					uint32_t *frame)
{
	struct pp_place place = { 0 }, *added;

	OP_TRY(pp_model_add_symbol(model, image,
				   (struct pp_symbol){ .raw_name = KERNEL_SYMBOL, .unknown = true },
				   &place.symbol));
	OP_TRY(pp_model_add_place(model, place, &added));
	*frame = (uint32_t)model->frames.count;
	OP_TRY(op_vector_push(&model->frames, (struct op_stack){ 0, added->id }));
	return op_vector_push(&model->frames, (struct op_stack){ PP_TRUNCATED_FRAME, added->id });
}

struct op_error *pp_charge_hide_kernel(struct pp_model *model, pp_arc_list *arcs)
{
	/* By image, or 0. */
	OP_AUTO_FREE uint32_t *placeholders = calloc(model->images.count, sizeof(uint32_t));

	if (!placeholders)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples) {
		uint32_t image = sample->place->symbol->image->id, frame = sample->frame;

		while (frame && is_kernel(pp_frame_place(model, frame)->symbol->image))
			frame = pp_frame_caller(model, frame);
		if (frame < OP_STACK_ROOTS) {
			if (!placeholders[image])
				OP_TRY(add_placeholder(model, model->images.items[image],
						       &placeholders[image]));
			frame = placeholders[image] + (frame == PP_TRUNCATED_FRAME);
		}
		sample->frame = frame;
		sample->place = pp_frame_place(model, frame);
	}
	op_vector_keep_if(arc, arcs,
			  !is_kernel(arc->caller->symbol->image) &&
				  !is_kernel(arc->callee->symbol->image));
	return NULL;
}
