// SPDX-License-Identifier: LGPL-2.1-or-later
/* The PMUs that the kernel lists in sysfs. */
#include "libop/base/file.h"
#include "libop/events/internal.h"

bool op_pmu_read(const struct op_catalog *catalog, const struct op_pmu *pmu,
		 struct op_buffer *value, const char *file_format, ...)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	va_list arguments;

	op_buffer_printf(&path, "%s" OP_PMU_DIRECTORY "/%s/", catalog->root, pmu->name);
	va_start(arguments, file_format);
	op_buffer_vprintf(&path, file_format, arguments);
	va_end(arguments);
	return !path.failed && op_succeeds(op_file_read_value(AT_FDCWD, path.bytes, value));
}

struct op_error *op_pmu_list(struct op_catalog *catalog, const struct op_pmu *pmu,
			     const char *folder, op_names *names)
{
	return op_directory_names(&catalog->arena, names, "%s" OP_PMU_DIRECTORY "/%s/%s",
				  catalog->root, pmu->name, folder);
}

static bool read_cpus(const struct op_catalog *catalog, const struct op_pmu *pmu, const char *file,
		      struct op_cpu_set *cpus)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	return op_pmu_read(catalog, pmu, &text, "%s", file) &&
	       op_succeeds(op_cpu_set_parse(op_buffer_text(&text), cpus));
}

/* Sysfs does not say what a PMU can do, so this goes by the conventions of its drivers. */
static struct op_error *describe(struct op_catalog *catalog, struct op_pmu *pmu)
{
	struct op_cpu_set cpus = { .words = { 1 } };
	bool of_some_cores = read_cpus(catalog, pmu, "cpus", &cpus);
	bool has_cpumask = !of_some_cores && read_cpus(catalog, pmu, "cpumask", &cpus);
	/* Before Linux 5.10 POWER's hypervisor PMUs had no cpumask, and any one CPU would do. */
	bool of_hypervisor = op_text_after(pmu->name, "hv_") != NULL;
	bool follows_tasks =
		op_text_after(pmu->name, "arm_spe") || op_text_after(pmu->name, "ibs_");

	pmu->is_core =
		of_some_cores || strcmp(pmu->name, "cpu") == 0 || strcmp(pmu->name, "cpum_cf") == 0;
	pmu->system_only = of_hypervisor || (has_cpumask && !follows_tasks && !pmu->is_core);
	pmu->count_only = pmu->system_only || strcmp(pmu->name, "msr") == 0;
	if (!of_some_cores && !has_cpumask && !of_hypervisor)
		return NULL;
	pmu->cpus = op_arena_copy(&catalog->arena, &cpus, sizeof(cpus));
	return pmu->cpus ? NULL : op_error_no_memory();
}

struct op_error *op_pmus_read(struct op_catalog *catalog)
{
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	OP_TRY(op_directory_names(&catalog->arena, &names, "%s" OP_PMU_DIRECTORY, catalog->root));
	op_vector_for_each(name, &names) {
		struct op_pmu *pmu = op_arena_allocate(&catalog->arena, sizeof(*pmu));
		uint64_t type;

		if (!pmu)
			return op_error_no_memory();
		pmu->name = *name;
		if (!op_pmu_read(catalog, pmu, &text, "type") ||
		    !op_text_to_u64(op_buffer_text(&text), 10, &type))
			continue;
		pmu->type = (uint32_t)type;
		OP_TRY(describe(catalog, pmu));
		OP_TRY(op_vector_push(&catalog->pmus, pmu));
	}
	return NULL;
}

/* The length of a PMU's name without the number of its instance, as in uncore_imc_3. */
static size_t family_length(const char *name)
{
	const char *last = strrchr(name, '_');

	if (last && last[1] && !last[1 + strspn(last + 1, "0123456789")])
		return (size_t)(last - name);
	return strlen(name);
}

bool op_pmu_same_family(const struct op_pmu *a, const struct op_pmu *b)
{
	size_t length = family_length(a->name);

	return (a->is_core && b->is_core) ||
	       (length == family_length(b->name) && strncmp(a->name, b->name, length) == 0);
}

bool op_pmu_answers_to(const struct op_pmu *pmu, const char *name)
{
	size_t length = strlen(name);

	return strcasecmp(pmu->name, name) == 0 ||
	       (length == family_length(pmu->name) && strncasecmp(pmu->name, name, length) == 0);
}

bool op_pmu_is_armv8(const struct op_pmu *pmu)
{
	return op_text_after(pmu->name, "armv8") || op_text_after(pmu->name, "armv9");
}

bool op_pmu_is_apple(const struct op_pmu *pmu)
{
	return op_text_after(pmu->name, "apple_") != NULL;
}
