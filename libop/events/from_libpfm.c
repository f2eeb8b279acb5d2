// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * The events of CPUs that have no files, from libpfm4. Its tables take milliseconds to relocate, so
 * it is loaded when a name is found nowhere else, and a machine without it only lacks these names.
 */
#include "libop/events/internal.h"

#ifdef HAVE_PERFMON_PFMLIB_PERF_EVENT_H

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <string.h>

#define LIBPFM_FUNCTIONS(X)        \
	X(pfm_initialize)          \
	X(pfm_strerror)            \
	X(pfm_get_pmu_info)        \
	X(pfm_get_event_next)      \
	X(pfm_get_event_info)      \
	X(pfm_get_event_attr_info) \
	X(pfm_get_os_event_encoding)

#define DECLARE(function) __typeof__(function) *(function);
static struct {
	LIBPFM_FUNCTIONS(DECLARE)
	bool ready;
} library;

static void load_library(void)
{
	void *handle = dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);

	if (!handle)
		return;
#define RESOLVE(function)                                                    \
	library.function = (__typeof__(function) *)dlsym(handle, #function); \
	if (!library.function)                                               \
		return;
	LIBPFM_FUNCTIONS(RESOLVE)
	library.ready = library.pfm_initialize() == PFM_SUCCESS;
}

/* It describes the CPU that it runs on, so it has nothing to say of another type. */
static bool is_available(const struct op_catalog *catalog)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!catalog->is_local)
		return false;
	pthread_once(&once, load_library);
	return library.ready;
}

/* Its copy of the kernel's own events is left out, as those are origins of their own. */
static bool describe_pmu(pfm_pmu_t id, pfm_pmu_info_t *pmu)
{
	*pmu = (pfm_pmu_info_t){ .size = sizeof(*pmu) };
	return library.pfm_get_pmu_info(id, pmu) == PFM_SUCCESS && pmu->is_present &&
	       pmu->type != PFM_PMU_TYPE_OS_GENERIC;
}

static bool describe_event(int index, pfm_event_info_t *info)
{
	*info = (pfm_event_info_t){ .size = sizeof(*info) };
	return library.pfm_get_event_info(index, PFM_OS_NONE, info) == PFM_SUCCESS;
}

static struct op_error *read_masks(struct op_catalog *catalog, const pfm_event_info_t *info,
				   const struct op_mask_set **masks)
{
	struct op_mask_set set = { .name = info->name, .type = OP_MASK_EXCLUSIVE };
	struct op_mask *entries =
		op_arena_allocate(&catalog->arena, ((size_t)info->nattrs + 1) * sizeof(*entries));

	if (!entries)
		return op_error_no_memory();
	for (int i = 0; i < info->nattrs; i++) {
		pfm_event_attr_info_t attribute = { .size = sizeof(attribute) };

		if (library.pfm_get_event_attr_info(info->idx, i, PFM_OS_NONE, &attribute) !=
			    PFM_SUCCESS ||
		    attribute.type != PFM_ATTR_UMASK)
			continue;
		entries[set.count] = (struct op_mask){ .value = (uint32_t)attribute.code,
						       .name = attribute.name,
						       .description = attribute.desc };
		if (!set.count || attribute.is_dfl)
			set.preset = entries[set.count];
		set.count++;
	}
	set.entries = entries;
	set.preset.by_name = true;
	*masks = set.count ? op_arena_copy(&catalog->arena, &set, sizeof(set)) : &op_no_masks;
	return *masks ? NULL : op_error_no_memory();
}

/* Where the kernel has no PMU for the cores, the catalogue's stand-in is the one. */
static const struct op_pmu *find_kernel_pmu(const struct op_catalog *catalog, uint32_t type,
					    bool of_core)
{
	const struct op_pmu *pmu = op_pmus_find_type(&catalog->pmus, type);

	return pmu || !of_core ? pmu : catalog->cores.items[0].pmu;
}

static struct op_error *encode(const struct op_lookup *lookup, const pfm_pmu_info_t *source,
			       const char *name, const char *mask)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t argument = { .attr = &attr, .size = sizeof(argument) };
	OP_AUTO_FREE char *text =
		op_text_format("%s::%s%s%s", source->name, name, mask ? ":" : "", mask ? mask : "");

	if (!text)
		return op_error_no_memory();

	int result = library.pfm_get_os_event_encoding(text, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
						       &argument);

	if (result != PFM_SUCCESS)
		return op_error_create(OP_ERROR_INVALID, "libpfm4 says: %s",
				       library.pfm_strerror(result));

	const struct op_pmu *pmu =
		find_kernel_pmu(lookup->catalog, attr.type, source->type == PFM_PMU_TYPE_CORE);

	if (!pmu)
		return op_error_create(OP_ERROR_UNSUPPORTED, "the kernel has no driver for %s",
				       source->name);
	lookup->event->kind = pmu->is_core ? OP_EVENT_HARDWARE : OP_EVENT_DEVICE;
	return op_lookup_add_encoding(
		lookup, (struct op_encoding){
				pmu, attr.type, { attr.config, attr.config1, attr.config2 } });
}

static struct op_error *take_event(const struct op_lookup *lookup, const pfm_pmu_info_t *source,
				   const pfm_event_info_t *info, bool qualified)
{
	struct op_catalog *catalog = lookup->catalog;
	struct op_event *event = lookup->event;
	const struct op_mask_set *masks = NULL;
	struct op_mask mask;

	OP_TRY(read_masks(catalog, info, &masks));
	OP_TRY(op_mask_set_choose(masks, lookup->mask, &catalog->arena, &mask));
	OP_TRY(encode(lookup, source, info->name, mask.name));
	event->description = info->desc;
	event->mask = mask.value;
	event->mask_name = mask.name;
	event->mask_by_name = mask.by_name;
	event->mask_description = mask.description;
	event->name = qualified ? op_catalog_format(catalog, "%s::%s", source->name, info->name) :
				  info->name;
	return event->name ? NULL : op_error_no_memory();
}

static bool has_encoding_for_every_core(const struct op_lookup *lookup)
{
	return lookup->event->encoding_count >=
	       (lookup->event->kind == OP_EVENT_HARDWARE ? lookup->catalog->cores.count : 1);
}

/* libpfm4's own search would answer an alias with another event, and read a dot as a mask. */
static bool find_event(const pfm_pmu_info_t *source, const char *name, pfm_event_info_t *info)
{
	for (int i = source->first_event; describe_event(i, info);
	     i = library.pfm_get_event_next(i))
		if (strcasecmp(info->name, name) == 0)
			return true;
	return false;
}

struct op_error *op_libpfm_find(const struct op_lookup *lookup)
{
	const char *separator = strstr(lookup->name, "::");
	const char *name = separator ? separator + 2 : lookup->name;
	size_t prefix = separator ? (size_t)(separator - lookup->name) : 0;

	if (strchr(name, ':') || !is_available(lookup->catalog))
		return NULL;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX && !has_encoding_for_every_core(lookup);
	     id++) {
		pfm_pmu_info_t source;
		pfm_event_info_t info;

		if (!describe_pmu(id, &source) ||
		    (separator &&
		     (strncasecmp(source.name, lookup->name, prefix) != 0 || source.name[prefix])))
			continue;
		if (find_event(&source, name, &info))
			OP_TRY(take_event(lookup, &source, &info, separator != NULL));
	}
	return NULL;
}

static struct op_error *list_pmu(struct op_catalog *catalog, const pfm_pmu_info_t *source,
				 op_entries *entries)
{
	pfm_event_info_t info;

	for (int i = source->first_event; describe_event(i, &info);
	     i = library.pfm_get_event_next(i)) {
		const char *full = op_catalog_format(catalog, "%s::%s", source->name, info.name);
		struct op_entry entry = op_entry_plain(OP_FROM_LIBPFM, full, info.desc);

		if (!full)
			return op_error_no_memory();
		entry.alias = info.name;
		OP_TRY(read_masks(catalog, &info, &entry.definition.masks));
		OP_TRY(op_vector_push(entries, entry));
	}
	return NULL;
}

struct op_error *op_libpfm_list(struct op_catalog *catalog, op_entries *entries)
{
	if (!is_available(catalog))
		return NULL;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t source;

		if (describe_pmu(id, &source))
			OP_TRY(list_pmu(catalog, &source, entries));
	}
	return NULL;
}

#else

struct op_error *op_libpfm_find(const struct op_lookup *lookup OP_UNUSED)
{
	return NULL;
}

struct op_error *op_libpfm_list(struct op_catalog *catalog OP_UNUSED, op_entries *entries OP_UNUSED)
{
	return NULL;
}

#endif
