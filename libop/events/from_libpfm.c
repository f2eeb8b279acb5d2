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

/* libpfm4 keeps a PMU's number in ten bits. PFM_PMU_MAX is only what our headers know of. */
#define PMU_NUMBERS 1024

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

/* libpfm4 describes the CPU that it runs on, so it is of no use for another CPU type. */
static bool is_available(const struct op_catalog *catalog)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!catalog->is_local)
		return false;
	pthread_once(&once, load_library);
	return library.ready;
}

/* libpfm4's copy of the kernel's generic events is left out: from_kernel.c has those. */
static bool describe_pmu(int id, pfm_pmu_info_t *pmu)
{
	*pmu = (pfm_pmu_info_t){ .size = sizeof(*pmu) };
	return library.pfm_get_pmu_info((pfm_pmu_t)id, pmu) == PFM_SUCCESS && pmu->is_present &&
	       pmu->type != PFM_PMU_TYPE_OS_GENERIC;
}

static bool describe_event(int index, pfm_event_info_t *info)
{
	*info = (pfm_event_info_t){ .size = sizeof(*info) };
	return library.pfm_get_event_info(index, PFM_OS_PERF_EVENT, info) == PFM_SUCCESS;
}

/* With perf_event as the layer, the attributes that would have no effect there are left out. */
static bool describe_attribute(const pfm_event_info_t *info, int index,
			       pfm_event_attr_info_t *attribute)
{
	*attribute = (pfm_event_attr_info_t){ .size = sizeof(*attribute) };
	return library.pfm_get_event_attr_info(info->idx, index, PFM_OS_PERF_EVENT, attribute) ==
	       PFM_SUCCESS;
}

/* The modifiers that go into the configs. The kernel clears AMD's bit for guests, `g`. */
static bool is_modifier(const pfm_event_attr_info_t *attribute)
{
	return (attribute->type == PFM_ATTR_MOD_BOOL || attribute->type == PFM_ATTR_MOD_INTEGER) &&
	       attribute->ctrl == PFM_ATTR_CTRL_PMU && strcmp(attribute->name, "g") != 0;
}

/* One of libpfm4's events, in one of its PMUs. */
struct known_event {
	pfm_pmu_info_t source;
	pfm_event_info_t info;
	const struct op_mask_set *masks;
	/* "e, i, c=N", or "". */
	const char *modifiers;
};

/* `masks` is `A+B` or NULL, and `modifiers` is `.c=1`. `*full` is libpfm4's spelling, to free. */
static int encode(const struct known_event *known, const char *masks, const char *modifiers,
		  struct perf_event_attr *attr, char **full)
{
	pfm_perf_encode_arg_t argument = { .attr = attr, .fstr = full, .size = sizeof(argument) };
	OP_AUTO_FREE char *text =
		op_text_format("%s::%s%s%s%s", known->source.name, known->info.name,
			       masks ? ":" : "", masks ? masks : "", modifiers);

	if (!text)
		return PFM_ERR_NOMEM;
	for (char *at = strstr(text, "::") + strlen("::") + strlen(known->info.name); *at; at++)
		if (*at == '.' || *at == '+')
			*at = ':';
	*attr = (struct perf_event_attr){ .size = sizeof(*attr) };
	return library.pfm_get_os_event_encoding(text, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
						 &argument);
}

/* Makes `all` the union of itself and one more mask. */
static struct op_error *add_mask(struct op_catalog *catalog, struct op_mask *all,
				 const struct op_mask *mask)
{
	if (!all->name) {
		*all = *mask;
		return NULL;
	}
	if (!mask->name)
		return NULL;
	all->value |= mask->value;
	all->by_name = true;
	OP_TRY(op_catalog_format(catalog, &all->name, "%s+%s", all->name, mask->name));
	return op_catalog_format(catalog, &all->description, "%s; %s", all->description,
				 mask->description);
}

/* The default is whatever libpfm4 adds to the bare name: a mask of each group, if it has them. */
static struct op_error *find_default(struct op_catalog *catalog, const struct known_event *known,
				     struct op_mask_set *set)
{
	OP_AUTO_FREE char *full = NULL;
	struct perf_event_attr attr;

	if (encode(known, NULL, "", &attr, &full) == PFM_SUCCESS) {
		char *rest = strstr(full, "::") + strlen("::");

		strsep(&rest, ":");
		for (const char *term; (term = strsep(&rest, ":"));)
			for (size_t i = 0; i < set->count; i++)
				if (strcmp(set->entries[i].name, term) == 0)
					OP_TRY(add_mask(catalog, &set->preset, &set->entries[i]));
	}
	set->preset.by_name = true;
	set->needs_choice = !set->preset.name;
	return NULL;
}

static struct op_error *read_attributes(struct op_catalog *catalog, struct known_event *known)
{
	struct op_mask_set set = { .name = known->info.name, .type = OP_MASK_EXCLUSIVE };
	struct op_mask *entries = op_arena_allocate(
		&catalog->arena, ((size_t)known->info.nattrs + 1) * sizeof(*entries));
	pfm_event_attr_info_t attribute;

	if (!entries)
		return op_error_no_memory();
	known->modifiers = "";
	for (int i = 0; i < known->info.nattrs; i++) {
		if (!describe_attribute(&known->info, i, &attribute))
			continue;
		if (attribute.type == PFM_ATTR_UMASK)
			entries[set.count++] = (struct op_mask){ .value = attribute.code,
								 .name = attribute.name,
								 .description = attribute.desc };
		else if (is_modifier(&attribute))
			OP_TRY(op_catalog_format(
				catalog, &known->modifiers, "%s%s%s%s", known->modifiers,
				*known->modifiers ? ", " : "", attribute.name,
				attribute.type == PFM_ATTR_MOD_INTEGER ? "=N" : ""));
	}
	set.entries = entries;
	if (set.count)
		OP_TRY(find_default(catalog, known, &set));
	known->masks = set.count ? op_arena_copy(&catalog->arena, &set, sizeof(set)) : &op_no_masks;
	return known->masks ? NULL : op_error_no_memory();
}

/* What the user added to an event's name. */
struct choice {
	struct op_mask mask;
	/* ".i=1.c=2" */
	const char *modifiers;
	bool user;
	bool kernel;
};

static bool is_called(const char *name, const char *wanted, size_t length)
{
	return strncasecmp(name, wanted, length) == 0 && !name[length];
}

static bool find_modifier(const struct known_event *known, const char *term,
			  pfm_event_attr_info_t *attribute)
{
	for (int i = 0; i < known->info.nattrs; i++)
		if (describe_attribute(&known->info, i, attribute) && is_modifier(attribute) &&
		    is_called(attribute->name, term, strcspn(term, "=")))
			return true;
	return false;
}

/* A term that the event does not know gives OP_ERROR_NOT_FOUND. */
static struct op_error *choose_term(struct op_catalog *catalog, const struct known_event *known,
				    const char *term, struct choice *choice)
{
	const char *value = strchrnul(term, '=');
	pfm_event_attr_info_t attribute;
	struct op_mask mask;
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_mask_set_choose(known->masks, term, &catalog->arena, &mask);

	if (!error)
		return add_mask(catalog, &choice->mask, &mask);
	if (strcmp(term, "u") == 0 || strcmp(term, "k") == 0) {
		*(*term == 'u' ? &choice->user : &choice->kernel) = true;
		return NULL;
	}
	if (!find_modifier(known, term, &attribute))
		return op_error_create(OP_ERROR_NOT_FOUND, "%s; its modifiers are %s%su, k",
				       error->message, known->modifiers,
				       *known->modifiers ? ", " : "");
	/* Written with a value, a modifier cannot be taken for a mask of the same name. */
	return op_catalog_format(catalog, &choice->modifiers, "%s.%s%s", choice->modifiers,
				 attribute.name,
				 !*value && attribute.type == PFM_ATTR_MOD_BOOL ? "=1" : value);
}

static struct op_error *choose(const struct op_lookup *lookup, const struct known_event *known,
			       struct choice *choice)
{
	OP_AUTO_FREE char *terms =
		op_text_format("%s.%s", strchrnul(lookup->name, '.'), lookup->mask);
	char *rest = terms;

	if (!terms)
		return op_error_no_memory();
	for (const char *term; (term = strsep(&rest, ".+"));)
		if (*term)
			OP_TRY(choose_term(lookup->catalog, known, term, choice));
	if (choice->mask.description)
		return NULL;
	return op_mask_set_choose(known->masks, "", &lookup->catalog->arena, &choice->mask);
}

/* libpfm4's arm_ac53 is the kernel's armv8_cortex_a53, and its arm_n1 is armv8_neoverse_n1. */
static const struct op_pmu *find_arm_core(const struct op_catalog *catalog, const char *model)
{
	const char *cortex_a = op_text_after(model, "ac");

	op_vector_for_each(core, &catalog->cores) {
		const char *last = strrchr(core->pmu->name, '_');
		const char *own = last ? op_text_after(last, cortex_a ? "_a" : "_") : NULL;

		if (own && strcmp(own, cortex_a ? cortex_a : model) == 0)
			return core->pmu;
	}
	return NULL;
}

static struct op_error *find_kernel_pmu(const struct op_catalog *catalog,
					const pfm_pmu_info_t *source, struct op_encoding *encoding)
{
	const char *arm_model = op_text_after(source->name, "arm_");

	op_vector_for_each(pmu, &catalog->pmus) {
		encoding->pmu = *pmu;
		if ((*pmu)->type == encoding->type)
			return NULL;
	}
	if (source->type != PFM_PMU_TYPE_CORE)
		return op_error_create(OP_ERROR_UNSUPPORTED, "the kernel has no driver for %s",
				       source->name);
	/* Left to the kernel, a plain raw code would go to any kind of core. */
	encoding->pmu = catalog->cores.count == 1 ? catalog->cores.items[0].pmu :
			arm_model		  ? find_arm_core(catalog, arm_model) :
						    NULL;
	if (!encoding->pmu)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"libpfm4 does not say which kind of core its %s is; write PMU/event=0x%llx/ with a PMU of " OP_PMU_DIRECTORY,
			source->name, (unsigned long long)encoding->config[0]);
	encoding->type = encoding->pmu->type;
	return NULL;
}

static struct op_error *name_event(const struct op_lookup *lookup, const struct known_event *known,
				   const struct choice *choice, const struct op_pmu *pmu)
{
	struct op_event *event = lookup->event;
	bool qualified = strstr(lookup->name, "::");

	event->kind = pmu->is_core ? OP_EVENT_HARDWARE : OP_EVENT_DEVICE;
	event->description = known->info.desc;
	event->mask = choice->mask.value;
	event->mask_name = choice->mask.name;
	event->mask_by_name = choice->mask.by_name;
	event->mask_description = choice->mask.description;
	event->mask_given = choice->mask.name && strchr(lookup->name, '.');
	event->levels_given = choice->user || choice->kernel;
	event->user = choice->user || !choice->kernel;
	event->kernel = choice->kernel || !choice->user;
	return op_catalog_format(lookup->catalog, &event->name, "%s%s%s%s",
				 qualified ? known->source.name : "", qualified ? "::" : "",
				 known->info.name, choice->modifiers);
}

/* Whether the event lacks this PMU so far. Kinds of core, or memory controllers, count together. */
static bool adds_to(const struct op_event *event, const struct op_pmu *pmu)
{
	for (size_t i = 0; i < event->encoding_count; i++)
		if (event->encodings[i].pmu == pmu ||
		    !op_pmu_same_family(event->encodings[i].pmu, pmu))
			return false;
	return true;
}

static struct op_error *take_event(const struct op_lookup *lookup, struct known_event *known)
{
	struct choice choice = { .modifiers = "" };
	struct perf_event_attr attr;

	OP_TRY(read_attributes(lookup->catalog, known));
	OP_TRY(choose(lookup, known, &choice));

	/* A default is spelled out too, or libpfm4 omits what goes with it, such as a latency. */
	int result = encode(known, choice.mask.name, choice.modifiers, &attr, NULL);

	if (result != PFM_SUCCESS)
		return op_error_create(
			OP_ERROR_INVALID,
			"libpfm4 says: %s; 'ophelp --search %s' lists the masks and modifiers",
			library.pfm_strerror(result), known->info.name);

	struct op_encoding encoding = { .type = attr.type,
					.config = { attr.config, attr.config1, attr.config2 } };

	OP_TRY(find_kernel_pmu(lookup->catalog, &known->source, &encoding));
	if (!adds_to(lookup->event, encoding.pmu))
		return NULL;
	if (!lookup->event->name)
		OP_TRY(name_event(lookup, known, &choice, encoding.pmu));
	return op_lookup_add_encoding(lookup, encoding);
}

/* libpfm4's own search would answer an alias with another event. */
static bool find_event(const char *name, struct known_event *known)
{
	const char *separator = strstr(name, "::");

	if (separator && !is_called(known->source.name, name, (size_t)(separator - name)))
		return false;
	if (separator)
		name = separator + strlen("::");
	if (strchr(name, ':'))
		return false;
	for (int i = known->source.first_event; describe_event(i, &known->info);
	     i = library.pfm_get_event_next(i))
		if (is_called(known->info.name, name, strcspn(name, ".")))
			return true;
	return false;
}

static bool covers_every_core(const struct op_lookup *lookup)
{
	return lookup->event->kind == OP_EVENT_HARDWARE &&
	       lookup->event->encoding_count >= lookup->catalog->cores.count;
}

struct op_error *op_libpfm_find(const struct op_lookup *lookup)
{
	OP_AUTO(op_error_destroy) struct op_error *unknown_term = NULL;

	if (!is_available(lookup->catalog))
		return NULL;
	for (int id = 0; id < PMU_NUMBERS && !covers_every_core(lookup); id++) {
		struct known_event known;

		if (!describe_pmu(id, &known.source) || !find_event(lookup->name, &known))
			continue;

		struct op_error *error = take_event(lookup, &known);

		/* A mask may be on one kind of core only. */
		if (error && error->kind != OP_ERROR_NOT_FOUND)
			return error;
		unknown_term = op_error_first(unknown_term, error);
	}
	return lookup->event->name ? NULL : op_steal(unknown_term);
}

static struct op_error *list_pmu(struct op_catalog *catalog, struct known_event *known,
				 op_entries *entries)
{
	for (int i = known->source.first_event; describe_event(i, &known->info);
	     i = library.pfm_get_event_next(i)) {
		struct op_entry entry = op_entry_plain(OP_FROM_LIBPFM, NULL, known->info.desc);

		OP_TRY(op_catalog_format(catalog, &entry.definition.name, "%s::%s",
					 known->source.name, known->info.name));
		OP_TRY(read_attributes(catalog, known));
		entry.alias = known->info.name;
		entry.definition.masks = known->masks;
		entry.modifiers = *known->modifiers ? known->modifiers : NULL;
		OP_TRY(op_vector_push(entries, entry));
	}
	return NULL;
}

struct op_error *op_libpfm_list(struct op_catalog *catalog, op_entries *entries)
{
	if (!is_available(catalog))
		return NULL;
	for (int id = 0; id < PMU_NUMBERS; id++) {
		struct known_event known;

		if (describe_pmu(id, &known.source))
			OP_TRY(list_pmu(catalog, &known, entries));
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
