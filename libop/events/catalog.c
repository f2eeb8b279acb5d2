// SPDX-License-Identifier: LGPL-2.1-or-later
#include <linux/perf_event.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "libop/base/file.h"
#include "libop/events/internal.h"

#define GENERIC_TYPE "generic"
#define TIMER_TYPE "timer"

/* /proc/cpuinfo is slow to read on a big machine. The first CPU's part fits in this many bytes. */
#define CPUINFO_FIRST_CPU_BYTES 4096
#define CPUINFO_MAX_BYTES ((size_t)32 << 20)

#define AMD_BASIC_COUNTERS 4
#define AMD_EXTENDED_COUNTERS 6

/* A placeholder for a kernel without a PMU, so that opening a hardware event explains the lack. */
static const struct op_pmu absent_core = { .name = "cpu", .type = PERF_TYPE_RAW, .is_core = true };

/* What an x86 CPU says of its own PMU. Zeros where it says nothing. */
struct perfmon {
	unsigned int counters;
	uint32_t missing_events;
};

static struct perfmon ask_cpu(const struct op_catalog *catalog OP_UNUSED, const char *type,
			      const char *cpuinfo)
{
	OP_AUTO_BUFFER struct op_buffer flags = { 0 };

#if defined(__x86_64__) || defined(__i386__)
	unsigned int eax, ebx, ecx, edx;

	if (op_text_after(type, "i386/") && !*catalog->root &&
	    __get_cpuid(0xa, &eax, &ebx, &ecx, &edx) && (eax & 0xff))
		return (struct perfmon){ OP_MIN(eax >> 8 & 0xff, OP_MAX_COUNTERS), ebx };
#endif
	if (!op_text_after(type, "x86-64/") || !op_cpuinfo_field(cpuinfo, 0, "flags", &flags))
		return (struct perfmon){ 0 };
	if (strstr(op_buffer_text(&flags), "perfctr_core"))
		return (struct perfmon){ .counters = AMD_EXTENDED_COUNTERS };
	return (struct perfmon){ .counters = AMD_BASIC_COUNTERS };
}

struct op_error *op_catalog_format(struct op_catalog *catalog, const char **kept,
				   const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	*kept = text.failed ? NULL : op_arena_strdup(&catalog->arena, op_buffer_text(&text));
	return *kept ? NULL : op_error_no_memory();
}

/* The type's entry in `cpu_types`, or a placeholder. */
static struct op_cpu_type describe_type(const struct op_catalog *catalog, const char *name)
{
	const struct op_cpu_type *type = op_cpu_types_find(&catalog->types, name);

	return type ? *type : (struct op_cpu_type){ .name = name, .display_name = name };
}

/* Fits the event files to the CPU: hides the events that it lacks, and limits the counters. */
static void fit_events(struct op_core *core, struct perfmon perfmon)
{
	op_definitions *definitions = &core->definitions;
	uint64_t named = 0;
	size_t kept = 0;

	op_vector_for_each(definition, definitions)
		if (definition->native.counters != OP_ANY_COUNTER)
			named |= definition->native.counters;
	if (perfmon.counters)
		core->type.counters = perfmon.counters;
	else if (!core->type.counters && named)
		core->type.counters = 64 - (unsigned int)__builtin_clzll(named);
	for (size_t i = 0; i < definitions->count; i++) {
		struct op_definition definition = definitions->items[i];

		definition.native.counters &= op_all_counters(&core->type);
		if (definition.filter == OP_NO_FILTER ||
		    !(perfmon.missing_events >> definition.filter & 1))
			definitions->items[kept++] = definition;
	}
	definitions->count = kept;
}

/* Without /proc/cpuinfo the CPU type is unknown, which is no error. */
static struct op_error *read_cpuinfo(const struct op_catalog *catalog, struct op_buffer *cpuinfo)
{
	size_t wanted = catalog->cores.count > 1 ? CPUINFO_MAX_BYTES : CPUINFO_FIRST_CPU_BYTES;
	OP_AUTO_FREE char *path = op_text_format("%s/proc/cpuinfo", catalog->root);
	OP_AUTO_CLOSE int fd = -1;
	char block[4096];

	if (!path || !op_succeeds(op_file_open_regular(AT_FDCWD, path, &fd)))
		return NULL;
	for (ssize_t size; cpuinfo->size < wanted && (size = read(fd, block, sizeof(block))) > 0;)
		op_buffer_append(cpuinfo, block, (size_t)size);
	return op_buffer_check(cpuinfo);
}

static struct op_error *find_cores(struct op_catalog *catalog)
{
	OP_TRY(op_pmus_read(catalog));
	op_vector_for_each(pmu, &catalog->pmus)
		if ((*pmu)->is_core)
			OP_TRY(op_vector_push(&catalog->cores, (struct op_core){ .pmu = *pmu }));
	if (catalog->cores.count)
		return NULL;
	return op_vector_push(&catalog->cores, (struct op_core){ .pmu = &absent_core });
}

/* A CPU that has no event files is shown by the model name in /proc/cpuinfo. */
static struct op_error *name_generic(struct op_catalog *catalog, const char *cpuinfo, int cpu,
				     struct op_cpu_type *type)
{
	OP_AUTO_BUFFER struct op_buffer name = { 0 };

	if (!op_cpuinfo_field(cpuinfo, cpu, "model name", &name) &&
	    !op_cpuinfo_field(cpuinfo, cpu, "cpu", &name))
		return NULL;
	return op_catalog_format(catalog, &type->display_name, "%s", op_buffer_text(&name));
}

/* Gives the core the `named` CPU type, or else the one that it is found to be, with its events. */
static struct op_error *load_core(struct op_catalog *catalog, const char *named,
				  const char *cpuinfo, struct op_core *core)
{
	int cpu = core->pmu->cpus ? op_cpu_set_next(core->pmu->cpus, -1) : 0;
	const char *own = op_cpu_types_detect(&catalog->types, &catalog->files, cpuinfo, cpu);

	/* Apple's cores report ARMv8, but their PMU does not take its event numbers. */
	if (!own || (op_pmu_is_apple(core->pmu) && op_text_after(own, "arm/armv8")))
		own = GENERIC_TYPE;

	const char *name = named ? op_arena_strdup(&catalog->arena, named) : own;

	if (!name)
		return op_error_no_memory();

	bool is_local = strcmp(name, own) == 0;

	catalog->is_local |= is_local;
	core->type = describe_type(catalog, name);
	OP_TRY(op_core_read_listed(catalog, core));
	if (strcmp(name, GENERIC_TYPE) == 0)
		return named ? NULL : name_generic(catalog, cpuinfo, cpu, &core->type);
	if (strcmp(name, TIMER_TYPE) == 0)
		return NULL;
	if (!op_event_files_have(&catalog->files, name, "events"))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"there are no event files for the CPU type '%s'; 'ophelp --list-cpu-types' shows the types, and OPROFILE_EVENTS_DIR adds your own",
			name);
	OP_TRY(op_definitions_read(&catalog->files, name, &core->definitions));
	fit_events(core, is_local ? ask_cpu(catalog, name, cpuinfo) : (struct perfmon){ 0 });
	return NULL;
}

struct op_error *op_catalog_create(const char *cpu_type, struct op_catalog **created)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = calloc(1, sizeof(*catalog));
	OP_AUTO_BUFFER struct op_buffer cpuinfo = { 0 };
	const char *root = secure_getenv("OPSCOPE_MACHINE_ROOT");

	if (!catalog)
		return op_error_no_memory();
	OP_TRY(op_catalog_format(catalog, &catalog->root, "%s", root ? root : ""));
	catalog->files.arena = &catalog->arena;
	OP_TRY(op_event_files_add_defaults(&catalog->files));
	OP_TRY(op_cpu_types_read(&catalog->files, &catalog->types));
	OP_TRY(find_cores(catalog));
	OP_TRY(read_cpuinfo(catalog, &cpuinfo));
	op_vector_for_each(core, &catalog->cores)
		OP_TRY(load_core(catalog, cpu_type, op_buffer_text(&cpuinfo), core));
	*created = op_steal(catalog);
	return NULL;
}

void op_catalog_destroy(struct op_catalog *catalog)
{
	if (!catalog)
		return;
	op_vector_for_each(core, &catalog->cores)
		op_vector_deinit(&core->definitions);
	op_vector_deinit(&catalog->cores);
	op_vector_deinit(&catalog->pmus);
	op_vector_deinit(&catalog->types);
	op_arena_deinit(&catalog->arena);
	free(catalog);
}

const struct op_cpu_type *op_catalog_cpu_type(const struct op_catalog *catalog)
{
	return &catalog->cores.items[0].type;
}

const char *op_catalog_cycles_name(const struct op_catalog *catalog)
{
	const struct op_core *core = &catalog->cores.items[0];

	if (strcmp(core->type.name, TIMER_TYPE) == 0)
		return OP_TIMER_EVENT;
	op_vector_for_each(definition, &core->definitions)
		if (core->type.cycles && strcmp(definition->name, core->type.cycles) == 0)
			return core->type.cycles;
	return "cycles";
}

const op_pmus *op_catalog_pmus(const struct op_catalog *catalog)
{
	return &catalog->pmus;
}

bool op_catalog_is_local(const struct op_catalog *catalog)
{
	return catalog->is_local;
}

struct op_error *op_catalog_list(struct op_catalog *catalog, enum op_origin origin,
				 op_entries *entries)
{
	switch (origin) {
	case OP_FROM_FILES:
		return op_files_list(catalog, entries);
	case OP_FROM_SYSFS:
		return op_sysfs_list(catalog, entries);
	case OP_FROM_TRACEPOINTS:
		return op_tracepoint_list(catalog, entries);
	case OP_FROM_LIBPFM:
		return op_libpfm_list(catalog, entries);
	default:
		return op_kernel_list(catalog, origin, entries);
	}
}

struct op_error *op_catalog_list_cpu_types(struct op_catalog *catalog, op_cpu_type_list *types)
{
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };

	for (size_t i = 0; i < catalog->files.count; i++)
		OP_TRY(op_directory_cpu_types(catalog->files.directories[i], &catalog->arena,
					      &names));
	OP_TRY(op_vector_push(&names, TIMER_TYPE));
	op_vector_for_each(name, &names)
		OP_TRY(op_vector_push(types, describe_type(catalog, *name)));
	return NULL;
}
