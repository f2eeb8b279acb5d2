// SPDX-License-Identifier: LGPL-2.1-or-later
/* The registry of monitors: the kernel's, which stay for good, and the program's own. */
#include <errno.h>
#include <string.h>

#include "libop/counters/objects.h"
#include "libop/events/listing.h"

#define ALL_FLAGS (OPSCOPE_MONITOR_FOLLOWS_TASKS | OPSCOPE_MONITOR_INTERRUPTS)

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
/* Holds a reference to each monitor. */
static OP_VECTOR(struct opscope_monitor *) registry;
static bool kernel_monitors_added;

static struct opscope_monitor **find_slot(const char *name)
{
	op_vector_for_each(slot, &registry)
		if (strcmp((*slot)->name, name) == 0)
			return slot;
	return NULL;
}

static struct op_error *create_monitor(const char *name, struct opscope_monitor **created)
{
	*created = calloc(1, sizeof(**created));
	if (!*created)
		return op_error_no_memory();
	atomic_init(&(*created)->references, 1);
	(*created)->name = op_arena_strdup(&(*created)->arena, name);
	return (*created)->name ? NULL : op_error_no_memory();
}

static struct op_error *add_kernel_monitor(const struct op_pmu *pmu)
{
	OP_AUTO(opscope_monitor_unref) struct opscope_monitor *monitor = NULL;
	struct op_pmu own = *pmu;

	if (find_slot(pmu->name))
		return NULL;
	OP_TRY(create_monitor(pmu->name, &monitor));
	own.name = monitor->name;
	if (pmu->cpus)
		own.cpus = op_arena_copy(&monitor->arena, pmu->cpus, sizeof(*pmu->cpus));
	monitor->pmu = op_arena_copy(&monitor->arena, &own, sizeof(own));
	if (!monitor->pmu || (pmu->cpus && !own.cpus))
		return op_error_no_memory();
	monitor->flags = (pmu->system_only ? 0 : OPSCOPE_MONITOR_FOLLOWS_TASKS) |
			 (pmu->count_only ? 0 : OPSCOPE_MONITOR_INTERRUPTS);
	OP_TRY(op_vector_push(&registry, monitor));
	monitor = NULL;
	return NULL;
}

static struct op_error *add_kernel_monitors(void)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;

	if (kernel_monitors_added)
		return NULL;
	OP_TRY(op_catalog_create(NULL, &catalog));
	op_vector_for_each(pmu, op_catalog_pmus(catalog))
		OP_TRY(add_kernel_monitor(*pmu));
	OP_TRY(add_kernel_monitor(&op_software_pmu));
	kernel_monitors_added = true;
	return NULL;
}

struct op_error *op_monitor_for_pmu(const struct op_pmu *pmu, struct opscope_monitor **monitor)
{
	OP_HOLD(&registry_lock);

	OP_TRY(add_kernel_monitor(pmu));

	struct opscope_monitor *found = *find_slot(pmu->name);

	if (!found->pmu)
		return op_error_create(OP_ERROR_BUSY,
				       "a registered monitor has the name of the PMU %s",
				       pmu->name);
	*monitor = opscope_monitor_ref(found);
	return NULL;
}

static struct op_error *list_monitors(struct opscope_monitor ***monitors)
{
	OP_HOLD(&registry_lock);

	OP_TRY(add_kernel_monitors());

	struct opscope_monitor **list =
		calloc(registry.count + 1, sizeof(struct opscope_monitor *));

	if (!list)
		return op_error_no_memory();
	for (size_t i = 0; i < registry.count; i++)
		list[i] = opscope_monitor_ref(registry.items[i]);
	*monitors = list;
	return NULL;
}

int opscope_monitor_list(struct opscope_monitor ***monitors)
{
	return op_counters_result(list_monitors(monitors));
}

void opscope_monitor_list_free(struct opscope_monitor **monitors)
{
	for (size_t i = 0; monitors && monitors[i]; i++)
		opscope_monitor_unref(monitors[i]);
	free(monitors);
}

static struct op_error *find_monitor(const char *name, struct opscope_monitor **monitor)
{
	OP_HOLD(&registry_lock);

	OP_TRY(add_kernel_monitors());

	struct opscope_monitor **slot = find_slot(name);

	if (!slot)
		return op_error_create(OP_ERROR_NOT_FOUND, "there is no monitor named '%s'", name);
	*monitor = opscope_monitor_ref(*slot);
	return NULL;
}

int opscope_monitor_find(const char *name, struct opscope_monitor **monitor)
{
	return op_counters_result(find_monitor(name, monitor));
}

struct opscope_monitor *opscope_monitor_ref(struct opscope_monitor *monitor)
{
	monitor->references++;
	return monitor;
}

void opscope_monitor_unref(struct opscope_monitor *monitor)
{
	if (!monitor || --monitor->references)
		return;
	if (monitor->methods.destroy)
		monitor->methods.destroy(monitor->data);
	op_vector_deinit(&monitor->counter_names);
	op_arena_deinit(&monitor->arena);
	free(monitor);
}

const char *opscope_monitor_name(const struct opscope_monitor *monitor)
{
	return monitor->name;
}

unsigned int opscope_monitor_flags(const struct opscope_monitor *monitor)
{
	return monitor->flags;
}

int opscope_monitor_usable_on(const struct opscope_monitor *monitor, int cpu)
{
	struct op_cpu_set online;

	if (!op_succeeds(op_cpu_set_online(&online)) || !op_cpu_set_has(&online, cpu))
		return 0;
	if (monitor->pmu)
		return !monitor->pmu->cpus || op_cpu_set_has(monitor->pmu->cpus, cpu);
	return !monitor->methods.usable_on || monitor->methods.usable_on(monitor->data, cpu) > 0;
}

static struct op_error *register_monitor(const char *name, const char *const *counters,
					 unsigned int flags,
					 const struct opscope_monitor_methods *methods, void *data,
					 struct opscope_monitor **registered)
{
	OP_AUTO(opscope_monitor_unref) struct opscope_monitor *monitor = NULL;

	if (!*name || (flags & ~ALL_FLAGS))
		return op_error_create(OP_ERROR_INVALID, "a monitor needs a name, and known flags");
	if (methods->size < sizeof(*methods) || !methods->reserve || !methods->release ||
	    !methods->start || !methods->stop || !methods->read)
		return op_error_create(
			OP_ERROR_INVALID,
			"the methods of %s need their size, and reserve, release, start, stop and read",
			name);
	OP_TRY(create_monitor(name, &monitor));
	for (; *counters; counters++) {
		const char *copy = op_arena_strdup(&monitor->arena, *counters);

		OP_TRY(copy ? op_vector_push(&monitor->counter_names, copy) : op_error_no_memory());
	}

	OP_HOLD(&registry_lock);

	OP_TRY(add_kernel_monitors());
	if (find_slot(name))
		return op_error_from_errno(EEXIST, "cannot register the monitor %s", name);
	OP_TRY(op_vector_push(&registry, monitor));
	/* The methods are set last, so that a failure does not destroy the caller's data. */
	monitor->methods = *methods;
	monitor->data = data;
	monitor->flags = flags;
	*registered = opscope_monitor_ref(op_steal(monitor));
	return NULL;
}

int opscope_monitor_register(const char *name, const char *const *counters, unsigned int flags,
			     const struct opscope_monitor_methods *methods, void *data,
			     struct opscope_monitor **monitor)
{
	return op_counters_result(register_monitor(name, counters, flags, methods, data, monitor));
}

static struct op_error *remove_monitor(struct opscope_monitor *monitor)
{
	OP_HOLD(&registry_lock);

	if (monitor->pmu || monitor->unregistered)
		return op_error_create(OP_ERROR_INVALID, "the monitor %s is %s", monitor->name,
				       monitor->pmu ? "the kernel's" : "already unregistered");

	struct opscope_monitor **slot = find_slot(monitor->name);

	for (registry.count--; slot < registry.items + registry.count; slot++)
		slot[0] = slot[1];
	monitor->unregistered = true;
	return NULL;
}

int opscope_monitor_unregister(struct opscope_monitor *monitor)
{
	int result = op_counters_result(remove_monitor(monitor));

	if (!result)
		opscope_monitor_unref(monitor);
	return result;
}
