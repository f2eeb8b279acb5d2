// SPDX-License-Identifier: GPL-2.0-or-later
/* Gives each sample its group, by the keys of --by. */
#include "pp/load/steps.h"

/* A row that stands for a group lies in no image. */
static const struct op_stored_image no_file = { .kind = OP_IMAGE_UNKNOWN,
						.identity = "",
						.path = "" };
static const struct pp_image no_image = { OP_NONE, &no_file, .long_name = "", .short_name = "" };

struct group_entry {
	struct pp_key_value values[PP_KEYS];
	uint32_t id;
};

/* One of the names that a thread had while it ran one program, or with NULL the thread itself. */
struct thread_name {
	const struct pp_image *program;
	const char *host;
	uintptr_t tid;
	const char *name;
	/* For the thread itself, these are of its most sampled name. */
	uint64_t samples;
	const char *best;
};

static struct op_error *intern(struct pp_model *model, const char *text, const char **result)
{
	uint32_t id;

	*result = NULL;
	if (!text || !*text)
		return NULL;
	OP_TRY(op_string_pool_add(&model->group_texts, text, &id));
	*result = op_string_pool_text(&model->group_texts, id);
	return NULL;
}

/* A period that spans runs has a host only if they agree. */
static const char *host_of(const struct pp_period *period)
{
	const struct op_profile *profile = period->session->profile;

	if (period->time.run < profile->runs.count)
		return profile->runs.items[period->time.run].host;
	op_vector_for_each(run, &profile->runs) {
		if (strcmp(run->host, profile->runs.items->host) != 0)
			return NULL;
	}
	return profile->runs.count ? profile->runs.items->host : NULL;
}

static struct op_error *thread_of(struct pp_model *model, const struct pp_sample *sample,
				  struct thread_name *thread)
{
	*thread = (struct thread_name){ sample->program,
					.tid = op_context_task(sample->context).tid };
	if (!pp_keys_have(&model->keys, PP_KEY_HOST))
		return NULL;
	return intern(model, host_of(&model->periods.items[sample->period]), &thread->host);
}

/* A thread starts with its parent's name, and is still one thread after it has taken its own. */
static struct op_error *name_threads(struct pp_model *model, struct op_table *threads)
{
	op_vector_for_each(sample, &model->samples) {
		struct thread_name thread, named, *entry;

		OP_TRY(thread_of(model, sample, &thread));
		named = thread;
		OP_TRY(intern(model, sample->context->thread_name, &named.name));
		if (!named.name || thread.tid == OP_NONE)
			continue;
		entry = op_table_insert(threads, &named, NULL);
		if (entry) {
			named.samples = entry->samples += sample->amount.samples;
			entry = op_table_insert(threads, &thread, NULL);
		}
		if (!entry)
			return op_error_no_memory();
		if (named.samples > entry->samples) {
			entry->samples = named.samples;
			entry->best = named.name;
		}
	}
	return NULL;
}

static struct op_error *find_task_value(struct pp_model *model, const struct op_table *threads,
					const struct pp_sample *sample, enum pp_key key,
					struct pp_key_value *value)
{
	const struct op_context *context = sample->context;
	struct op_task task = op_context_task(context);
	/* The program of a kernel thread is the kernel, which says little. */
	bool has_program = sample->program->stored->kind == OP_IMAGE_FILE || !*context->thread_name;
	const struct thread_name *named;
	struct thread_name thread;

	*value = (struct pp_key_value){ NULL, OP_NONE };
	switch (key) {
	case PP_KEY_PROCESS:
		value->number = task.tgid;
		return intern(model,
			      has_program ? sample->program->long_name : context->thread_name,
			      &value->text);
	case PP_KEY_THREAD:
		OP_TRY(thread_of(model, sample, &thread));
		named = op_table_find(threads, &thread);
		value->number = task.tid;
		return intern(model, named ? named->best : context->thread_name, &value->text);
	case PP_KEY_COMM:
		return intern(model, context->thread_name, &value->text);
	case PP_KEY_CGROUP:
		return intern(model, context->cgroup, &value->text);
	case PP_KEY_CPU:
		value->number = task.cpu;
		return NULL;
	case PP_KEY_HOST:
		return intern(model, host_of(&model->periods.items[sample->period]), &value->text);
	case PP_KEY_APPLICATION:
		return intern(model, sample->program->long_name, &value->text);
	default:
		return NULL;
	}
}

/* Code without a line is filed under its image, as "[libc.so.6]". */
static struct op_error *find_code_value(struct pp_model *model, const struct pp_place *place,
					enum pp_key key, struct pp_key_value *value)
{
	const struct pp_image *image = place->symbol->image;

	value->number = OP_NONE;
	if (key == PP_KEY_IMAGE || (!place->position.file && *image->short_name == '['))
		return intern(model, image->long_name, &value->text);
	if (place->position.file) {
		value->number = key == PP_KEY_LINE ? place->position.line : OP_NONE;
		return intern(model, place->position.file->path, &value->text);
	}

	OP_AUTO_FREE char *text = op_text_format("[%s]", image->short_name);

	return text ? intern(model, text, &value->text) : op_error_no_memory();
}

static const char *make_label(struct pp_model *model, const struct pp_key_value *values,
			      bool long_names)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	for (size_t i = 0; i < model->keys.count; i++) {
		op_buffer_printf(&text, "%s%s", i ? ", " : "",
				 model->keys.all[i] == PP_KEY_CPU ? "cpu " : "");
		pp_key_value_describe(model->keys.all[i], values[i], long_names, &text);
	}
	return text.failed ? NULL : op_arena_strdup(&model->arena, op_buffer_text(&text));
}

/* Completes `values` with those of the place. */
static struct op_error *find_group(struct pp_model *model, struct pp_key_value *values,
				   const struct pp_place *place, uint32_t *id)
{
	for (size_t i = 0; i < model->keys.count; i++) {
		if (model->keys.all[i] >= PP_KEY_IMAGE)
			OP_TRY(find_code_value(model, place, model->keys.all[i], &values[i]));
	}

	struct group_entry *entry = op_table_insert(&model->group_index, values, NULL);

	if (entry && !entry->id) {
		struct pp_group *group = op_arena_allocate(&model->arena, sizeof(*group));
		const char *label = make_label(model, values, false);

		if (!group || !label)
			return op_error_no_memory();
		memcpy(group->values, values, sizeof(group->values));
		group->long_label = make_label(model, values, true);
		group->symbol = (struct pp_symbol){ OP_NONE, &no_image,	      label,
						    label,   .unknown = true, .program = true };
		OP_TRY(group->long_label ? op_vector_push(&model->groups, group) :
					   op_error_no_memory());
		entry->id = (uint32_t)model->groups.count;
	}
	if (!entry)
		return op_error_no_memory();
	*id = entry->id;
	return NULL;
}

struct op_error *pp_groups_find(struct pp_model *model, const struct pp_place *place,
				uint32_t *group)
{
	struct pp_key_value values[PP_KEYS];

	if (!pp_keys_depend_on_frame(&model->keys))
		return NULL;
	memcpy(values, model->groups.items[*group - 1]->values, sizeof(values));
	return find_group(model, values, place, group);
}

static bool is_recorded(const struct pp_model *model, size_t index)
{
	enum pp_key key = model->keys.all[index];
	bool is_id = key == PP_KEY_PROCESS || key == PP_KEY_THREAD || key == PP_KEY_CPU;

	op_vector_for_each(group, &model->groups) {
		struct pp_key_value value = (*group)->values[index];

		if (is_id ? value.number != OP_NONE : value.text != NULL)
			return true;
	}
	return false;
}

static struct op_error *require_recorded(const struct pp_model *model, size_t index)
{
	enum pp_key key = model->keys.all[index];
	const struct pp_session *session = model->sessions.all.items;
	const char *remedy = "record again, with this release";

	if (is_recorded(model, index))
		return NULL;
	if ((key == PP_KEY_CGROUP || key == PP_KEY_CPU) && pp_session_is_perfs(session))
		remedy = key == PP_KEY_CPU ? "record with 'perf record --sample-cpu'" :
					     "record with 'perf record --all-cgroups'";
	else if (key == PP_KEY_CGROUP)
		remedy = "recording them takes perf_event, Linux 5.7 and cgroup v2";
	else if (session->remote && key == PP_KEY_CPU)
		remedy = "push sessions that were recorded with --separate=cpu";
	else if (session->remote && key <= PP_KEY_THREAD)
		remedy =
			"use --by=comm, or push sessions that were recorded with --separate=thread";
	return op_error_create(OP_ERROR_NOT_FOUND, "--by=%s: %s has no %s for these samples; %s",
			       pp_key_names[key], pp_session_label(session), pp_key_names[key],
			       remedy);
}

static struct op_error *resolve_lines(struct pp_model *model, const struct pp_query *query)
{
	OP_SCOPED(op_vector_deinit) pp_site_list sites = { 0 };

	if (query->detail.inlined)
		return NULL;
	if (query->detail.is_flat_view) {
		op_vector_for_each(place, &model->places)
			OP_TRY(pp_sites_add(&sites, (*place)->symbol, *place));
	} else {
		op_vector_for_each(sample, &model->samples)
			OP_TRY(pp_sites_add(&sites, sample->place->symbol, sample->place));
	}
	return pp_sites_load_lines(model, &sites);
}

struct op_error *pp_groups_assign(struct pp_model *model, const struct pp_query *query)
{
	OP_SCOPED(op_table_deinit)
	struct op_table threads = OP_TABLE_INIT(struct thread_name, samples);
	struct pp_key_value values[PP_KEYS] = { 0 };

	model->keys = query->layout.keys;
	model->group_index = OP_TABLE_INIT(struct group_entry, id);
	if (pp_keys_need_lines(&model->keys))
		OP_TRY(resolve_lines(model, query));
	if (pp_keys_have(&model->keys, PP_KEY_THREAD))
		OP_TRY(name_threads(model, &threads));
	op_vector_for_each(sample, &model->samples) {
		bool is_same_task = sample > model->samples.items &&
				    sample[-1].context == sample->context &&
				    sample[-1].period == sample->period;

		for (size_t i = 0; !is_same_task && i < model->keys.count; i++)
			OP_TRY(find_task_value(model, &threads, sample, model->keys.all[i],
					       &values[i]));
		if (is_same_task && !pp_keys_depend_on_frame(&model->keys))
			sample->group = sample[-1].group;
		else
			OP_TRY(find_group(model, values, sample->place, &sample->group));
	}
	for (size_t i = 0; i < model->keys.count; i++)
		OP_TRY(require_recorded(model, i));
	return NULL;
}
