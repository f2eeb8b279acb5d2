// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * To be loaded as libpfm.so.4: a later release, whose PMUs have numbers that our headers lack.
 * $FAKE_LIBPFM lists them as `NAME TABLE TYPE ...`. Each has the events of the real library's PMU
 * TABLE, and encodes them with perf_event's type TYPE. One whose name holds "unc" is no core.
 */
#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_NUMBER (PFM_PMU_MAX + 100)
#define MAX_PMUS 4
#define REAL(function) ((__typeof__(function) *)dlsym(real_library, #function))

static void *real_library;
static struct {
	const char *name, *table;
	unsigned int type;
} pmus[MAX_PMUS];
static int pmu_count;

pfm_err_t pfm_initialize(void)
{
	static char list[256];
	char *rest = list;

	snprintf(list, sizeof(list), "%s", getenv("FAKE_LIBPFM"));
	for (; rest && pmu_count < MAX_PMUS; pmu_count++) {
		pmus[pmu_count].name = strsep(&rest, " ");
		pmus[pmu_count].table = strsep(&rest, " ");
		pmus[pmu_count].type = (unsigned int)strtoul(strsep(&rest, " "), NULL, 10);
	}
	setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
	real_library = dlopen(getenv("REAL_LIBPFM"), RTLD_NOW | RTLD_LOCAL);
	return REAL(pfm_initialize)();
}

pfm_err_t pfm_get_pmu_info(pfm_pmu_t pmu, pfm_pmu_info_t *output)
{
	int index = (int)pmu - FIRST_NUMBER;

	for (pfm_pmu_t id = 0; index >= 0 && index < pmu_count && id < PFM_PMU_MAX; id++) {
		if (REAL(pfm_get_pmu_info)(id, output) != PFM_SUCCESS ||
		    strcmp(output->name, pmus[index].table) != 0)
			continue;
		output->name = pmus[index].name;
		output->type =
			strstr(output->name, "unc") ? PFM_PMU_TYPE_UNCORE : PFM_PMU_TYPE_CORE;
		output->is_present = 1;
		return PFM_SUCCESS;
	}
	return index < pmu_count ? PFM_ERR_NOTSUPP : PFM_ERR_INVAL;
}

pfm_err_t pfm_get_os_event_encoding(const char *str, int dfl_plm, pfm_os_t os, void *args)
{
	size_t length = strcspn(str, ":");
	char renamed[1024];

	for (int i = 0; i < pmu_count; i++) {
		if (strncmp(pmus[i].name, str, length) != 0 || pmus[i].name[length])
			continue;
		snprintf(renamed, sizeof(renamed), "%s%s", pmus[i].table, str + length);

		pfm_err_t result = REAL(pfm_get_os_event_encoding)(renamed, dfl_plm, os, args);

		((pfm_perf_encode_arg_t *)args)->attr->type = pmus[i].type;
		return result;
	}
	return PFM_ERR_NOTFOUND;
}

const char *pfm_strerror(int code)
{
	return REAL(pfm_strerror)(code);
}

int pfm_get_event_next(int idx)
{
	return REAL(pfm_get_event_next)(idx);
}

pfm_err_t pfm_get_event_info(int idx, pfm_os_t os, pfm_event_info_t *output)
{
	return REAL(pfm_get_event_info)(idx, os, output);
}

pfm_err_t pfm_get_event_attr_info(int eidx, int aidx, pfm_os_t os, pfm_event_attr_info_t *output)
{
	return REAL(pfm_get_event_attr_info)(eidx, aidx, os, output);
}
