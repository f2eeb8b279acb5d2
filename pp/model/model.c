// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/model/model.h"

#include "libop/base/clock.h"

void pp_session_deinit(struct pp_session *session)
{
	free(session->folder);
	free(session->directory);
	op_vector_deinit(&session->selected);
	op_vector_deinit(&session->covered);
	op_profile_destroy(session->profile);
}

const char *pp_session_label(const struct pp_session *session)
{
	return session->recording ? session->recording : session->folder;
}

bool pp_session_is_perfs(const struct pp_session *session)
{
	op_vector_for_each(run, &session->profile->runs)
		if (!strcmp(run->backend, OP_PERF_DATA_BACKEND))
			return true;
	return false;
}

void pp_sessions_deinit(struct pp_sessions *sessions)
{
	op_vector_for_each(session, &sessions->all)
		pp_session_deinit(session);
	op_vector_deinit(&sessions->all);
}

void pp_model_destroy(struct pp_model *model)
{
	if (!model)
		return;
	op_vector_for_each(image, &model->images)
		op_vector_deinit(&(*image)->symbols);
	pp_sessions_deinit(&model->sessions);
	op_vector_deinit(&model->events);
	op_vector_deinit(&model->columns);
	op_vector_deinit(&model->periods);
	op_vector_deinit(&model->sampled_periods);
	op_vector_deinit(&model->images);
	op_vector_deinit(&model->symbols);
	op_vector_deinit(&model->places);
	op_vector_deinit(&model->frames);
	op_vector_deinit(&model->samples);
	op_vector_deinit(&model->groups);
	op_table_deinit(&model->group_index);
	op_string_pool_deinit(&model->group_texts);
	op_arena_deinit(&model->arena);
	free(model);
}

struct op_error *pp_model_add_symbol(struct pp_model *model, struct pp_image *image,
				     struct pp_symbol symbol, struct pp_symbol **result)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	op_demangle(&text, symbol.raw_name, model->demangling);
	OP_TRY(op_buffer_check(&text));
	symbol.id = (uint32_t)model->symbols.count;
	symbol.image = image;
	symbol.name = strcmp(symbol.raw_name, op_buffer_text(&text)) != 0 ?
			      op_arena_strdup(&model->arena, op_buffer_text(&text)) :
			      symbol.raw_name;
	*result = op_arena_copy(&model->arena, &symbol, sizeof(symbol));
	if (!symbol.name || !*result)
		return op_error_no_memory();
	OP_TRY(op_vector_push(&model->symbols, *result));
	return op_vector_push(&image->symbols, *result);
}

struct op_error *pp_model_add_place(struct pp_model *model, struct pp_place place,
				    struct pp_place **result)
{
	place.id = (uint32_t)model->places.count;
	*result = op_arena_copy(&model->arena, &place, sizeof(place));
	return *result ? op_vector_push(&model->places, *result) : op_error_no_memory();
}

uint32_t pp_frame_real(const struct pp_model *model, uint32_t frame)
{
	while (pp_frame_place(model, frame)->symbol->inlined)
		frame = pp_frame_caller(model, frame);
	return frame;
}

bool pp_is_filed_under_program(enum op_image_kind kind, uint32_t separation)
{
	if (kind == OP_IMAGE_ANONYMOUS || kind == OP_IMAGE_RUNTIME || kind == OP_IMAGE_VDSO)
		return true;
	if (kind == OP_IMAGE_FILE)
		return separation & (OP_SEPARATE_LIB | OP_SEPARATE_KERNEL);
	return separation & OP_SEPARATE_KERNEL;
}

const struct pp_image *pp_sample_application(const struct pp_sample *sample,
					     const struct pp_image *image)
{
	if (sample->separation == PP_NO_SEPARATION ||
	    !pp_is_filed_under_program(image->stored->kind, sample->separation))
		return image;
	return sample->program;
}

void pp_amounts_add(const struct pp_model *model, struct pp_amount *amounts,
		    const struct pp_sample *sample)
{
	size_t batch = model->periods.items[sample->period].batch;

	pp_amount_add(&amounts[sample->column], sample->amount);
	if (model->batches)
		pp_amount_add(&amounts[pp_batch_index(model, batch, sample->column)],
			      sample->amount);
}

/* Only a prefix: in a pid namespace, idle time shares a longer name with outside tasks. */
bool pp_is_idle_program(const struct op_stored_image *image)
{
	return *image->path == '[' && op_text_after(image->path, "[idle");
}

bool pp_event_is_waiting(const struct pp_event *event)
{
	return event->stored->timed && op_text_after(event->stored->name, "OFF_CPU");
}

bool pp_event_sums_argument(const struct pp_event *event)
{
	return event->stored->unit_mask && op_text_after(event->stored->name, "uprobe:");
}

const char *pp_model_callers_remedy(const struct pp_model *model)
{
	return model->sessions.all.count && pp_session_is_perfs(model->sessions.all.items) ?
		       "'perf record --call-graph=dwarf' or 'operf --callgraph'" :
		       "'operf --callgraph' or 'opcontrol --callgraph=DEPTH'";
}

bool pp_model_has_callers(const struct pp_model *model)
{
	op_vector_for_each(sample, &model->samples) {
		if (sample->root != OP_STACK_FLAT)
			return true;
	}
	return false;
}

bool pp_event_has_column(const struct pp_model *model, const struct pp_event *event)
{
	op_vector_for_each(column, &model->columns) {
		if (column->event == event)
			return true;
	}
	return false;
}

bool pp_model_has_fixed_periods(const struct pp_model *model)
{
	op_vector_for_each(sample, &model->samples) {
		uint64_t count = model->columns.items[sample->column].event->stored->count;

		if (sample->amount.weight != sample->amount.samples * count)
			return false;
	}
	return true;
}

uint64_t pp_column_value(const struct pp_column *column, struct pp_amount amount)
{
	if (pp_event_sums_argument(column->event))
		return amount.weight;
	if (!pp_event_is_waiting(column->event))
		return amount.samples;
	return amount.weight / OP_NS_PER_MS + (amount.weight % OP_NS_PER_MS >= OP_NS_PER_MS / 2);
}
