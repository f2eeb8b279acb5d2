// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/legacy/legacy.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/string_pool.h"
#include "libop/base/text.h"
#include "libop/events/catalog.h"
#include "libop/legacy/file.h"
#include "libop/store/counts.h"

#define MOST_MHZ 1e6
/* The stream had an address and an event for each sample. */
#define WORDS_A_SAMPLE 2

OP_DEFINE_AUTO(FTS, fts_close)

struct loader {
	struct op_profile *profile;
	struct op_run run;
	struct op_buffer notes;
	struct op_catalog *catalog;
	/* Each numbers its entries as the profile's vector does. */
	struct op_string_pool images;
	struct op_table contexts;
	struct op_table frames;
	struct op_table stacks;
	struct op_table counts;
};

static void loader_deinit(struct loader *loader)
{
	op_profile_destroy(loader->profile);
	op_buffer_deinit(&loader->notes);
	op_catalog_destroy(loader->catalog);
	op_string_pool_deinit(&loader->images);
	op_table_deinit(&loader->contexts);
	op_table_deinit(&loader->frames);
	op_table_deinit(&loader->stacks);
	op_table_deinit(&loader->counts);
}

bool op_legacy_is_session(const char *folder)
{
	OP_AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return faccessat(fd, "{root}", F_OK, 0) == 0 || faccessat(fd, "{kern}", F_OK, 0) == 0;
}

static struct op_error *describe_machine(struct loader *loader, const struct op_legacy_file *file)
{
	const char *type = op_legacy_cpu_type(file);
	struct op_run *run = &loader->run;

	run->big_endian = file->big_endian;
	run->cpu_type = run->cpu_name = type ? type : "";
	if (file->cpu_mhz > 0 && file->cpu_mhz < MOST_MHZ)
		run->cpu_khz = (uint32_t)((uint64_t)(file->cpu_mhz * 2000) + 1) / 2;
	run->word_size = strstr(run->cpu_type, "64") || strstr(run->cpu_type, "armv8") ? 8 : 4;
	if (!type || !op_succeeds(op_catalog_create(type, &loader->catalog)))
		return NULL;
	return op_arena_keep(&loader->profile->arena,
			     op_catalog_cpu_type(loader->catalog)->display_name, &run->cpu_name);
}

static int compare_events(const void *left, const void *right)
{
	const struct op_stored_event *a = left, *b = right;

	return OP_ORDER_BY(strcmp(a->name, b->name), OP_COMPARE(a->count, b->count),
			   OP_COMPARE(a->unit_mask, b->unit_mask));
}

static struct op_error *find_event(struct loader *loader, const struct op_legacy_name *name,
				   uint32_t *id)
{
	struct op_profile *profile = loader->profile;
	struct op_stored_event event = { .name = name->event,
					 .unit_mask = name->unit_mask,
					 .count = name->count,
					 .kernel = true,
					 .user = true };

	for (*id = 0; *id < profile->events.count; ++*id)
		if (compare_events(&profile->events.items[*id], &event) == 0)
			return NULL;

	OP_AUTO_FREE char *spec = op_text_format("%s:%" PRIu64 ":%" PRIu64, name->event,
						 name->count, name->unit_mask);
	struct op_event known;
	bool described =
		spec && loader->catalog &&
		op_succeeds(op_catalog_parse(loader->catalog, spec, OP_SPEC_FOREIGN, &known));

	OP_TRY(op_arena_keep(&loader->profile->arena, name->event, &event.name));
	OP_TRY(op_arena_keep(&loader->profile->arena, described ? known.description : NULL,
			     &event.description));
	OP_TRY(op_arena_keep(&loader->profile->arena, described ? known.mask_description : NULL,
			     &event.mask_description));
	return op_vector_push(&profile->events, event);
}

static struct op_error *find_image(struct loader *loader, const struct op_legacy_image *named,
				   bool is_kernel, uint64_t embedded_offset, uint32_t *id)
{
	struct op_profile *profile = loader->profile;
	OP_AUTO_FREE char *key =
		op_text_format("%" PRIx32 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %s", named->tgid,
			       named->start, named->end, embedded_offset, named->path);

	OP_TRY(key ? op_string_pool_add(&loader->images, key, id) : op_error_no_memory());
	if (*id == profile->images.count) {
		struct op_segment range = { named->start, named->end - named->start, named->start };
		struct op_stored_image image = { .kind = named->kind,
						 .identity = "",
						 .embedded_offset = embedded_offset,
						 .tgid = named->tgid };

		OP_TRY(op_arena_keep(&loader->profile->arena, named->path, &image.path));
		if (range.size)
			image.segments = op_arena_copy(&profile->arena, &range, sizeof(range));
		image.segment_count = image.segments != NULL;
		OP_TRY(op_vector_push(&profile->images, image));
	}
	if (is_kernel && named->kind == OP_IMAGE_FILE)
		profile->images.items[*id].kind = strstr(op_file_base_name(named->path), ".ko") ?
							  OP_IMAGE_MODULE :
							  OP_IMAGE_KERNEL;
	return NULL;
}

static struct op_error *find_context(struct loader *loader, const struct op_legacy_name *name,
				     uint32_t *id)
{
	struct op_context context = { 0, "", "", name->tgid, name->tid, .cpu = name->cpu };
	bool added;

	OP_TRY(find_image(loader, &name->application, false, 0, &context.application));
	OP_TRY(op_table_number(
		&loader->contexts,
		(uint32_t[]){ context.application, name->tgid, name->tid, name->cpu }, id, &added));
	if (name->tgid != OP_NONE)
		loader->run.separation |= OP_SEPARATE_THREAD;
	if (name->cpu != OP_NONE)
		loader->run.separation |= OP_SEPARATE_CPU;
	return added ? op_vector_push(&loader->profile->contexts, context) : NULL;
}

/* Puts one more frame on `stack`. `key` counts from the start of anonymous memory. */
static struct op_error *push_frame(struct loader *loader, uint32_t image, uint64_t key,
				   uint32_t *stack)
{
	struct op_profile *profile = loader->profile;
	const struct op_stored_image *stored = &profile->images.items[image];
	struct op_frame frame = { image, stored->kind == OP_IMAGE_UNKNOWN ? 0 : key };
	struct op_stack node = { .parent = *stack };
	bool added;

	if (stored->segment_count)
		frame.offset += stored->segments[0].address;
	OP_TRY(op_table_number(&loader->frames, (uint64_t[]){ image, frame.offset }, &node.frame,
			       &added));
	if (added) {
		OP_TRY(op_vector_push(&profile->frames, frame));
		OP_TRY(op_vector_push(&profile->frame_names, OP_NONE));
	}
	OP_TRY(op_table_number(&loader->stacks, &node, stack, &added));
	*stack += OP_STACK_ROOTS;
	return added ? op_vector_push(&profile->stacks, node) : NULL;
}

static struct op_error *add_counts(struct loader *loader, const struct op_legacy_name *name,
				   const struct op_legacy_file *file)
{
	struct op_count count = { 0 };
	bool calls = name->callee.path != NULL;
	uint32_t image;
	uint32_t callee = 0;

	OP_TRY(find_event(loader, name, &count.event));
	OP_TRY(find_context(loader, name, &count.context));
	OP_TRY(find_image(loader, &name->image, file->is_kernel, file->embedded_offset, &image));
	if (calls)
		OP_TRY(find_image(loader, &name->callee, file->callee_is_kernel, 0, &callee));
	if (file->mtime && file->mtime <= UINT32_MAX)
		loader->profile->images.items[image].mtime_ns =
			(int64_t)file->mtime * OP_NS_PER_SECOND;
	op_table_for_each(struct op_legacy_count, entry, &file->counts) {
		uint64_t return_offset = entry->key >> 32;

		count.stack = calls ? OP_STACK_CUT : OP_STACK_FLAT;
		count.samples = calls ? 0 : entry->samples;
		count.weight = entry->samples * OP_MAX(name->count, 1);
		if (calls)
			OP_TRY(push_frame(loader, image, return_offset - (return_offset > 0),
					  &count.stack));
		OP_TRY(push_frame(loader, calls ? callee : image,
				  calls ? (uint32_t)entry->key : entry->key, &count.stack));
		OP_TRY(op_counts_add(&loader->counts, &count));
	}
	return NULL;
}

static struct op_error *load_file(struct loader *loader, const char *path, const char *inside)
{
	OP_SCOPED(op_legacy_file_deinit) struct op_legacy_file file = { 0 };
	OP_AUTO_FREE char *parts = strdup(inside);
	struct op_legacy_name name;

	if (!parts)
		return op_error_no_memory();
	if (op_text_ends_with(inside, ".jo"))
		return op_error_create(OP_ERROR_UNSUPPORTED, "%s holds JIT code's names", path);
	if (!op_legacy_name_parse(parts, &name))
		return op_error_create(OP_ERROR_INVALID, "%s is not named as a sample file", path);
	OP_TRY(op_legacy_file_read(path, &file));
	if (!loader->profile->events.count)
		OP_TRY(describe_machine(loader, &file));
	return add_counts(loader, &name, &file);
}

static struct op_error *load_statistic(struct loader *loader, const FTSENT *entry)
{
	static const char *const causes[][2] = {
		{ "event_lost_overflow", "event-buffer-full" },
		{ "sample_lost_overflow", "cpu-buffer-full" },
		{ "sample_lost_no_mm", "no-address-space" },
		{ "sample_lost_no_mapping", "no-mapping" },
		{ "sample_invalid_eip", "invalid-address" },
	};
	int64_t value;

	for (size_t i = 0; i < OP_COUNT_OF(causes); i++) {
		if (strcmp(entry->fts_name, causes[i][0]) != 0 ||
		    !op_succeeds(op_file_read_number(AT_FDCWD, entry->fts_path, &value)) ||
		    value <= 0)
			continue;

		struct op_loss loss = { OP_NONE, causes[i][1], (uint64_t)value };

		if (i == 0)
			loss.samples = (loss.samples + 1) / WORDS_A_SAMPLE;
		return op_profile_add_loss(loader->profile, 0, loss);
	}
	return NULL;
}

static struct op_error *load_entry(struct loader *loader, const FTSENT *entry, const char *inside)
{
	bool samples = op_text_after(inside, "{root}") || op_text_after(inside, "{kern}");

	if ((samples || !*inside) &&
	    (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR))
		return op_error_from_errno(entry->fts_errno, "cannot read %s", entry->fts_path);
	if (entry->fts_info != FTS_F)
		return NULL;
	if (!samples)
		return op_text_after(inside, "stats/") ? load_statistic(loader, entry) : NULL;

	struct op_error *error = load_file(loader, entry->fts_path, inside);

	if (!error || (error->kind != OP_ERROR_INVALID && error->kind != OP_ERROR_UNSUPPORTED))
		return error;
	op_buffer_printf(&loader->notes, "%s; it is left out\n", error->message);
	op_error_destroy(error);
	return NULL;
}

/* So that events get the same columns on every file system. */
static int compare_entries(const FTSENT **left, const FTSENT **right)
{
	return strcmp((*left)->fts_name, (*right)->fts_name);
}

static struct op_error *load_tree(struct loader *loader, const char *folder)
{
	char *starts[] = { (char *)folder, NULL };
	OP_AUTO(fts_close)
	FTS *walk = fts_open(starts, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_entries);

	if (!walk)
		return op_error_from_errno(errno, "cannot read %s", folder);
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		const char *inside = entry->fts_path + strnlen(entry->fts_path, strlen(folder));

		OP_TRY(load_entry(loader, entry, inside + strspn(inside, "/")));
	}
	return NULL;
}

/* The files do not say which counter an event had, so the columns go by name. */
static struct op_error *sort_events(struct op_profile *profile)
{
	struct op_stored_event *events = profile->events.items;
	size_t count = profile->events.count;
	const struct op_stored_event *before =
		op_arena_copy(&profile->arena, events, count * sizeof(*events));

	if (!before)
		return op_error_no_memory();
	op_vector_sort(&profile->events, compare_events);
	op_vector_for_each(entry, &profile->counts) {
		const struct op_stored_event *sorted = bsearch(&before[entry->event], events, count,
							       sizeof(*events), compare_events);

		entry->event = (uint32_t)(sorted - events);
	}
	return NULL;
}

struct op_error *op_legacy_load(const char *folder, struct op_profile **profile)
{
	OP_SCOPED(loader_deinit)
	struct loader loader = {
		.profile = calloc(1, sizeof(struct op_profile)),
		/* Where OProfile did not separate, it wrote the image as its own application. */
		.run = { "", "", "", "", "", "", "", "", "", "", "",
			 .separation = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL, .finished = true },
		.contexts = OP_TABLE_INIT_SET(uint32_t[4]),
		.frames = OP_TABLE_INIT_SET(uint64_t[2]),
		.stacks = OP_TABLE_INIT_SET(struct op_stack),
		.counts = OP_COUNTS_INIT,
	};

	if (!loader.profile)
		return op_error_no_memory();
	loader.profile->uuid = "";
	for (int i = 0; i < OP_STACK_ROOTS; i++)
		OP_TRY(op_vector_push(&loader.profile->stacks,
				      (struct op_stack){ OP_NONE, OP_NONE }));
	OP_TRY(load_tree(&loader, folder));
	OP_TRY(op_buffer_check(&loader.notes));
	loader.profile->counts = op_counts_take_list(&loader.counts);
	if (!loader.profile->counts.count)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "%s has no samples that can be read%s%.*s", folder,
				       loader.notes.size ? ": " : "",
				       (int)strcspn(op_buffer_text(&loader.notes), "\n"),
				       op_buffer_text(&loader.notes));
	OP_TRY(sort_events(loader.profile));
	OP_TRY(op_arena_keep(&loader.profile->arena, op_buffer_text(&loader.notes),
			     &loader.run.notes));
	OP_TRY(op_vector_push(&loader.profile->runs, loader.run));
	*profile = op_steal(loader.profile);
	return NULL;
}
