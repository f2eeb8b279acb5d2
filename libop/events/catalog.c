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

static struct perfmon ask_cpuid(void)
{
#if defined(__x86_64__) || defined(__i386__)
	unsigned int eax, ebx, ecx, edx;

	if (__get_cpuid(0xa, &eax, &ebx, &ecx, &edx) && (eax & 0xff))
		return (struct perfmon){ OP_MIN(eax >> 8 & 0xff, OP_MAX_COUNTERS), ebx };
#endif
	return (struct perfmon){ 0 };
}

static struct perfmon ask_cpu(const struct op_catalog *catalog, const char *type,
			      const char *cpuinfo)
{
	OP_AUTO_BUFFER struct op_buffer flags = { 0 };

	if (op_text_after(type, "i386/") && !*catalog->root)
		return ask_cpuid();
	if (op_text_after(type, "x86-64/") && op_cpuinfo_field(cpuinfo, 0, "flags", &flags))
		return (struct perfmon){ .counters =
						 strstr(op_buffer_text(&flags), "perfctr_core") ?
							 AMD_EXTENDED_COUNTERS :
							 AMD_BASIC_COUNTERS };
	return (struct perfmon){ 0 };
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
static struct op_cpu_type_entry describe_type(const struct op_catalog *catalog, const char *name)
{
	const struct op_cpu_type_entry *entry = op_cpu_types_find(&catalog->types, name);

	return entry ? *entry : (struct op_cpu_type_entry){ .type = { name, name, 0 } };
}

/* Fits the event files to the CPU: hides the events that it lacks, and limits the counters. */
static void fit_model(struct op_model *model, struct perfmon perfmon)
{
	op_definitions *definitions = &model->definitions;
	uint64_t named = 0;
	size_t kept = 0;

	op_vector_for_each(definition, definitions)
		if (definition->native.counters != OP_ANY_COUNTER)
			named |= definition->native.counters;
	if (perfmon.counters)
		model->type.counters = perfmon.counters;
	else if (!model->type.counters && named)
		model->type.counters = 64 - (unsigned int)__builtin_clzll(named);
	for (size_t i = 0; i < definitions->count; i++) {
		struct op_definition definition = definitions->items[i];

		definition.native.counters &= op_all_counters(&model->type);
		if (definition.filter == OP_NO_FILTER ||
		    !(perfmon.missing_events >> definition.filter & 1))
			definitions->items[kept++] = definition;
	}
	definitions->count = kept;
}

/* `cpuinfo` is NULL for a type that is not this machine's. */
static struct op_error *load_model(struct op_catalog *catalog, const char *name,
				   const char *cpuinfo, struct op_model **loaded)
{
	op_vector_for_each(known, &catalog->models) {
		*loaded = *known;
		if (strcmp((*known)->type.name, name) == 0)
			return NULL;
	}

	struct op_model *model = op_arena_allocate(&catalog->arena, sizeof(*model));
	const char *kept = op_arena_strdup(&catalog->arena, name);

	if (!model || !kept)
		return op_error_no_memory();

	struct op_cpu_type_entry entry = describe_type(catalog, kept);

	*model = (struct op_model){ .type = entry.type,
				    .cycles = entry.cycles,
				    .lacks = entry.lacks };
	*loaded = model;
	OP_TRY(op_vector_push(&catalog->models, model));
	if (strcmp(name, GENERIC_TYPE) == 0 || strcmp(name, TIMER_TYPE) == 0)
		return NULL;
	if (!op_search_path_has(&catalog->path, name, "events"))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"there are no event files for the CPU type '%s'; 'ophelp --list-cpu-types' shows the types, and OPROFILE_EVENTS_DIR adds your own",
			name);
	OP_TRY(op_definitions_read(&catalog->path, name, &catalog->arena, NULL,
				   &model->definitions));
	fit_model(model, cpuinfo ? ask_cpu(catalog, name, cpuinfo) : (struct perfmon){ 0 });
	return NULL;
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
				     struct op_model *model)
{
	OP_AUTO_BUFFER struct op_buffer name = { 0 };

	if (!op_cpuinfo_field(cpuinfo, cpu, "model name", &name) &&
	    !op_cpuinfo_field(cpuinfo, cpu, "cpu", &name))
		return NULL;
	return op_catalog_format(catalog, &model->type.display_name, "%s", op_buffer_text(&name));
}

static struct op_error *load_models(struct op_catalog *catalog, const char *named)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	OP_TRY(read_cpuinfo(catalog, &text));
	op_vector_for_each(core, &catalog->cores) {
		const char *cpuinfo = op_buffer_text(&text);
		int cpu = core->pmu->cpus ? op_cpu_set_next(core->pmu->cpus, -1) : 0;
		const char *detected =
			op_cpu_types_detect(&catalog->types, &catalog->path, cpuinfo, cpu);

		/* Apple's cores report ARMv8, but their PMU does not take its event numbers. */
		if (detected && op_pmu_is_apple(core->pmu) && op_text_after(detected, "arm/armv8"))
			detected = NULL;

		const char *own = detected ? detected : GENERIC_TYPE;
		bool is_local = !named || strcmp(named, own) == 0;
		struct op_model *model;

		OP_TRY(load_model(catalog, named ? named : own, is_local ? cpuinfo : NULL, &model));
		if (!named && !detected)
			OP_TRY(name_generic(catalog, cpuinfo, cpu, model));
		core->model = model;
		catalog->is_local |= is_local;
	}
	return NULL;
}

struct op_error *op_catalog_create(const char *cpu_type, struct op_catalog **created)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = calloc(1, sizeof(*catalog));
	const char *root = secure_getenv("OPSCOPE_MACHINE_ROOT");

	if (!catalog)
		return op_error_no_memory();
	OP_TRY(op_catalog_format(catalog, &catalog->root, "%s", root ? root : ""));
	OP_TRY(op_search_path_add_defaults(&catalog->path, &catalog->arena));
	OP_TRY(op_cpu_types_read(&catalog->path, &catalog->arena, NULL, &catalog->types));
	OP_TRY(find_cores(catalog));
	OP_TRY(load_models(catalog, cpu_type));
	*created = op_steal(catalog);
	return NULL;
}

void op_catalog_destroy(struct op_catalog *catalog)
{
	if (!catalog)
		return;
	op_vector_for_each(model, &catalog->models)
		op_vector_deinit(&(*model)->definitions);
	op_vector_deinit(&catalog->models);
	op_vector_deinit(&catalog->cores);
	op_vector_deinit(&catalog->pmus);
	op_cpu_types_deinit(&catalog->types);
	op_arena_deinit(&catalog->arena);
	free(catalog);
}

const struct op_cpu_type *op_catalog_cpu_type(const struct op_catalog *catalog)
{
	return &catalog->models.items[0]->type;
}

const char *op_catalog_cycles_name(const struct op_catalog *catalog)
{
	const struct op_model *model = catalog->models.items[0];

	if (strcmp(model->type.name, TIMER_TYPE) == 0)
		return OP_TIMER_EVENT;
	op_vector_for_each(definition, &model->definitions)
		if (model->cycles && strcmp(definition->name, model->cycles) == 0)
			return model->cycles;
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
	static op_lister *const listers[OP_ORIGIN_COUNT] = {
		[OP_FROM_FILES] = op_files_list,
		[OP_FROM_PORTABLE] = op_portable_list,
		[OP_FROM_SOFTWARE] = op_software_list,
		[OP_FROM_SYSFS] = op_sysfs_list,
		[OP_FROM_TRACEPOINTS] = op_tracepoint_list,
		[OP_FROM_LIBPFM] = op_libpfm_list,
	};

	return listers[origin](catalog, entries);
}

struct op_error *op_catalog_list_cpu_types(struct op_catalog *catalog, op_cpu_type_list *types)
{
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };

	for (size_t i = 0; i < catalog->path.count; i++)
		OP_TRY(op_directory_cpu_types(catalog->path.directories[i], &catalog->arena,
					      &names));
	OP_TRY(op_vector_push(&names, TIMER_TYPE));
	op_vector_for_each(name, &names)
		OP_TRY(op_vector_push(types, describe_type(catalog, *name).type));
	return NULL;
}
