// SPDX-License-Identifier: LGPL-2.1-or-later
/* Counter objects. A kernel counter keeps only an event spec, so that it holds no catalogue. */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>

#include "libop/counters/objects.h"
#include "libop/counters/perf.h"
#include "libop/events/listing.h"

typedef OP_VECTOR(struct opscope_counter *) counter_list;

OP_DEFINE_AUTO(struct opscope_monitor *, opscope_monitor_list_free)
OP_DEFINE_AUTO(struct opscope_counter *, opscope_counter_list_free)

/* Copies the model's texts and takes a reference to its monitor. */
static struct op_error *create_counter(const struct opscope_counter *model,
				       struct opscope_counter **created)
{
	struct opscope_counter *counter = malloc(sizeof(*counter));

	if (!counter)
		return op_error_no_memory();
	*counter = *model;
	counter->references = 1;
	opscope_monitor_ref(counter->monitor);
	counter->name = op_arena_strdup(&counter->arena, model->name);
	counter->description = op_arena_strdup(&counter->arena, model->description);
	counter->spec = op_arena_strdup(&counter->arena, model->spec);
	if (!counter->name || !counter->description || !counter->spec) {
		opscope_counter_unref(counter);
		return op_error_no_memory();
	}
	*created = counter;
	return NULL;
}

static struct op_error *add_counter(counter_list *list, const struct opscope_counter *model)
{
	/* One more, for the NULL that always ends the list. */
	OP_TRY(op_vector_reserve(list, list->count + 2));
	list->items[list->count] = list->items[list->count + 1] = NULL;
	OP_TRY(create_counter(model, &list->items[list->count]));
	list->count++;
	return NULL;
}

static bool belongs_to(const struct op_pmu *pmu, enum op_origin origin)
{
	if (origin == OP_FROM_SOFTWARE)
		return pmu->type == PERF_TYPE_SOFTWARE;
	if (origin == OP_FROM_TRACEPOINTS)
		return pmu->type == PERF_TYPE_TRACEPOINT;
	return origin == OP_FROM_SYSFS || pmu->is_core;
}

static struct op_error *list_kernel_counters(struct opscope_monitor *monitor, counter_list *list)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	OP_SCOPED(op_vector_deinit) op_entries entries = { 0 };

	OP_TRY(op_catalog_create(NULL, &catalog));
	for (enum op_origin origin = 0; origin < OP_FROM_LIBPFM; origin++)
		if (belongs_to(monitor->pmu, origin))
			OP_TRY(op_catalog_list(catalog, origin, &entries));
	op_vector_for_each(entry, &entries) {
		OP_AUTO_FREE char *spec =
			entry->pmu ? op_text_format("%s/%s/", entry->pmu->name, entry->alias) :
				     strdup(entry->definition.name);
		struct opscope_counter model = {
			.monitor = monitor,
			.name = entry->pmu ? entry->alias : entry->definition.name,
			.description = entry->definition.description,
			.spec = spec,
			.confined = true,
		};

		if (!spec)
			return op_error_no_memory();
		if (!entry->pmu || strcmp(entry->pmu->name, monitor->name) == 0)
			OP_TRY(add_counter(list, &model));
	}
	return NULL;
}

static struct op_error *list_own_counters(struct opscope_monitor *monitor, counter_list *list)
{
	struct opscope_counter model = { .monitor = monitor, .description = "", .spec = "" };

	for (; model.index < monitor->counter_names.count; model.index++) {
		model.name = monitor->counter_names.items[model.index];
		OP_TRY(add_counter(list, &model));
	}
	return NULL;
}

static struct op_error *list_counters(struct opscope_monitor *monitor,
				      struct opscope_counter ***counters)
{
	counter_list list = { 0 };

	OP_TRY(op_vector_reserve(&list, 1));
	list.items[0] = NULL;

	struct op_error *error = monitor->pmu ? list_kernel_counters(monitor, &list) :
						list_own_counters(monitor, &list);

	if (error)
		opscope_counter_list_free(list.items);
	else
		*counters = list.items;
	return error;
}

int opscope_counter_list(struct opscope_monitor *monitor, struct opscope_counter ***counters)
{
	return op_counters_result(list_counters(monitor, counters));
}

void opscope_counter_list_free(struct opscope_counter **counters)
{
	for (size_t i = 0; counters && counters[i]; i++)
		opscope_counter_unref(counters[i]);
	free(counters);
}

static struct op_error *counter_for(const struct op_event *event, const char *spec,
				    struct opscope_counter **counter)
{
	OP_AUTO(opscope_monitor_unref) struct opscope_monitor *monitor = NULL;

	OP_TRY(op_perf_check_encoded(event));
	OP_TRY(op_monitor_for_pmu(event->encodings[0].pmu, &monitor));

	struct opscope_counter model = { .monitor = monitor,
					 .name = event->name,
					 .description = event->description,
					 .spec = spec };

	op_event_cpus(event, &model.cpus);
	return create_counter(&model, counter);
}

struct op_error *op_counter_for_event(const struct op_event *event,
				      struct opscope_counter **counter)
{
	OP_TRY(counter_for(event, "", counter));
	(*counter)->event = event;
	return NULL;
}

static struct op_error *find_by_spec(const char *spec, struct opscope_counter **counter)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	struct op_event event;

	OP_TRY(op_catalog_create(NULL, &catalog));
	OP_TRY(op_catalog_parse(catalog, spec, OP_SPEC_COUNTING, &event));
	OP_TRY(op_perf_drop_absent_cores(catalog, &event));
	return counter_for(&event, spec, counter);
}

static struct op_error *find_in_monitor(struct opscope_monitor *monitor, const char *name,
					struct opscope_counter **counter)
{
	OP_AUTO(opscope_counter_list_free) struct opscope_counter **list = NULL;
	OP_AUTO(opscope_counter_unref) struct opscope_counter *other = NULL;

	OP_TRY(list_counters(monitor, &list));
	for (size_t i = 0; list[i]; i++) {
		if (strcmp(list[i]->name, name) == 0) {
			*counter = opscope_counter_ref(list[i]);
			return NULL;
		}
	}
	/* The name may be an alias, in another letter case, a raw code or one of libpfm4's. */
	if (monitor->pmu && op_succeeds(find_by_spec(name, &other)) &&
	    (other->monitor == monitor ||
	     (monitor->pmu->is_core && other->monitor->pmu->is_core))) {
		struct opscope_counter model = { .monitor = monitor,
						 .name = other->name,
						 .description = other->description,
						 .spec = name,
						 .confined = true };

		return create_counter(&model, counter);
	}
	return op_error_create(OP_ERROR_NOT_FOUND, "the monitor %s has no counter named '%s'",
			       monitor->name, name);
}

static struct op_error *find_anywhere(const char *name, struct opscope_counter **counter)
{
	OP_AUTO(opscope_monitor_list_free) struct opscope_monitor **monitors = NULL;

	if (opscope_monitor_list(&monitors) == 0)
		for (size_t i = 0; monitors[i]; i++)
			if (!monitors[i]->pmu &&
			    op_succeeds(find_in_monitor(monitors[i], name, counter)))
				return NULL;
	return find_by_spec(name, counter);
}

int opscope_counter_find(struct opscope_monitor *monitor, const char *name,
			 struct opscope_counter **counter)
{
	return op_counters_result(monitor ? find_in_monitor(monitor, name, counter) :
					    find_anywhere(name, counter));
}

struct opscope_counter *opscope_counter_ref(struct opscope_counter *counter)
{
	counter->references++;
	return counter;
}

void opscope_counter_unref(struct opscope_counter *counter)
{
	if (!counter || --counter->references)
		return;
	opscope_monitor_unref(counter->monitor);
	op_arena_deinit(&counter->arena);
	free(counter);
}

const char *opscope_counter_name(const struct opscope_counter *counter)
{
	return counter->name;
}

const char *opscope_counter_description(const struct opscope_counter *counter)
{
	return counter->description;
}

struct opscope_monitor *opscope_counter_monitor(const struct opscope_counter *counter)
{
	return counter->monitor;
}

int opscope_counter_usable_on(const struct opscope_counter *counter, int cpu)
{
	struct op_cpu_set online;

	if (!op_cpu_set_count(&counter->cpus))
		return opscope_monitor_usable_on(counter->monitor, cpu);
	return op_cpu_set_has(&counter->cpus, cpu) && op_succeeds(op_cpu_set_online(&online)) &&
	       op_cpu_set_has(&online, cpu);
}

static bool is_level(const char *key)
{
	return strcmp(key, "kernel") == 0 || strcmp(key, "user") == 0;
}

/* Writes the configuration's fields between the spec's slashes, and its mask after the name. */
static struct op_error *configure_spec(const struct opscope_counter *counter,
				       const struct opscope_config *config, struct op_buffer *spec)
{
	const char *last_slash = strrchr(counter->spec, '/');
	const char *tail = last_slash ? last_slash : strchr(counter->spec, '\0');
	const struct op_config_value *mask = NULL;

	op_buffer_append(spec, counter->spec, (size_t)(tail - counter->spec));
	op_vector_for_each(value, &config->values) {
		if (is_level(value->key))
			continue;
		if (last_slash)
			op_buffer_printf(spec, ",%s=%" PRIu64, value->key, value->value);
		else if (strcmp(value->key, "mask") == 0 &&
			 strlen(counter->spec) == strlen(counter->name))
			mask = value;
		else
			return op_error_create(OP_ERROR_INVALID, "the counter %s takes no key '%s'",
					       counter->spec, value->key);
	}
	op_buffer_append_text(spec, tail);
	if (mask)
		op_buffer_printf(spec, ":%" PRIu64, mask->value);
	return op_buffer_check(spec);
}

static struct op_error *confine(const struct opscope_counter *counter, struct op_event *event)
{
	for (size_t i = 0; i < event->encoding_count; i++) {
		if (strcmp(event->encodings[i].pmu->name, counter->monitor->name) != 0)
			continue;
		event->partial |= event->encoding_count > 1;
		event->encodings += i;
		event->encoding_count = 1;
		return NULL;
	}
	return op_error_create(OP_ERROR_UNSUPPORTED, "the monitor %s cannot count %s",
			       counter->monitor->name, counter->name);
}

struct op_error *op_counter_resolve(const struct opscope_counter *counter,
				    const struct opscope_config *config,
				    struct op_catalog **catalog, struct op_event *event)
{
	OP_AUTO_BUFFER struct op_buffer spec = { 0 };

	if (counter->event) {
		*event = *counter->event;
		return NULL;
	}
	OP_TRY(configure_spec(counter, config, &spec));
	OP_TRY(op_catalog_create(NULL, catalog));
	OP_TRY(op_catalog_parse(*catalog, op_buffer_text(&spec), OP_SPEC_COUNTING, event));
	op_vector_for_each(value, &config->values) {
		if (!is_level(value->key))
			continue;
		if (value->value > 1)
			return op_error_create(OP_ERROR_INVALID, "'%s' must be 0 or 1", value->key);
		*(strcmp(value->key, "user") == 0 ? &event->user : &event->kernel) = value->value;
	}
	OP_TRY(op_event_check_levels(event));
	OP_TRY(op_perf_drop_absent_cores(*catalog, event));
	return counter->confined ? confine(counter, event) : NULL;
}
