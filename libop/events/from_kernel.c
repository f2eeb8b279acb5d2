// SPDX-License-Identifier: LGPL-2.1-or-later
/* The events that every kernel knows by number: portable hardware events and software events. */
#include <linux/perf_event.h>

#include "libop/events/internal.h"

/* The kernel's clock events fire no more often than this. */
#define LEAST_CLOCK_PERIOD_NS 10000
/* On a hybrid machine, the upper half of a portable event's config names the PMU. */
#define PMU_TYPE_SHIFT 32

struct kernel_event {
	const char *name;
	const char *alias;
	const char *description;
	uint32_t type;
	uint64_t config;
	/* What the events files of ARM, Intel, AMD and POWER call the same thing. */
	const char *native_names[4];
	/* What the PMUs of ARMv8 and Apple call it in sysfs, the better name first. */
	const char *arm_names[2];
};

#define HARDWARE(what) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##what
#define SOFTWARE(what)                                   \
	PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##what, { 0 }, \
	{                                                \
		0                                        \
	}
#define CACHE(cache, operation, result)                                       \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache |                     \
				    PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
				    PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* clang-format off */
static const struct kernel_event kernel_events[] = {
	{ "cycles", "cpu-cycles", "Clock cycles while the core is not halted", HARDWARE(CPU_CYCLES),
	  { "CPU_CYCLES", "CPU_CLK_UNHALTED", "cpu_clk_unhalted", "CYCLES" },
	  { "cpu_cycles", "cycles" } },
	{ "instructions", NULL, "Instructions completed", HARDWARE(INSTRUCTIONS),
	  { "INST_RETIRED", "RETIRED_INSTRUCTIONS", "PM_RUN_INST_CMPL" },
	  { "inst_retired", "instructions" } },
	{ "cache-references", NULL, "Cache accesses: last level on x86, level 1 data on ARM",
	  HARDWARE(CACHE_REFERENCES), { "L1D_CACHE", "LLC_REFS" }, { "l1d_cache" } },
	{ "cache-misses", NULL, "Cache misses: last level on x86, level 1 data on ARM",
	  HARDWARE(CACHE_MISSES), { "L1D_CACHE_REFILL", "LLC_MISSES", "PM_LD_MISS_L1" },
	  { "l1d_cache_refill" } },
	{ "branches", "branch-instructions", "Branches completed", HARDWARE(BRANCH_INSTRUCTIONS),
	  { "PC_WRITE_RETIRED", "BR_INST_RETIRED", "RETIRED_BRANCH_INSTRUCTIONS" },
	  { "br_retired", "pc_write_retired" } },
	{ "branch-misses", NULL, "Branches that were predicted wrongly", HARDWARE(BRANCH_MISSES),
	  { "BR_MIS_PRED", "BR_MISS_PRED_RETIRED", "RETIRED_MISPREDICTED_BRANCH_INSTRUCTIONS",
	    "PM_BR_MPRED_CMPL" }, { "br_mis_pred" } },
	{ "bus-cycles", NULL, "Cycles of the bus clock", HARDWARE(BUS_CYCLES),
	  { "BUS_CYCLES", "UNHALTED_REFERENCE_CYCLES" }, { "bus_cycles" } },
	{ "ref-cycles", NULL, "Cycles at a fixed rate, whatever the core's speed",
	  HARDWARE(REF_CPU_CYCLES), { 0 }, { 0 } },
	{ "stalled-cycles-frontend", NULL, "Cycles with no instruction ready to issue",
	  HARDWARE(STALLED_CYCLES_FRONTEND), { 0 }, { "stall_frontend" } },
	{ "stalled-cycles-backend", NULL, "Cycles in which execution could take no more work",
	  HARDWARE(STALLED_CYCLES_BACKEND), { 0 }, { "stall_backend" } },
	{ "L1-dcache-loads", NULL, "Level 1 data cache reads", CACHE(L1D, READ, ACCESS),
	  { 0 }, { "l1d_cache" } },
	{ "L1-dcache-load-misses", NULL, "Level 1 data cache read misses", CACHE(L1D, READ, MISS),
	  { 0 }, { "l1d_cache_refill" } },
	{ "L1-dcache-stores", NULL, "Level 1 data cache writes", CACHE(L1D, WRITE, ACCESS),
	  { 0 }, { 0 } },
	{ "L1-dcache-store-misses", NULL, "Level 1 data cache write misses", CACHE(L1D, WRITE, MISS),
	  { 0 }, { 0 } },
	{ "L1-icache-loads", NULL, "Level 1 instruction cache reads", CACHE(L1I, READ, ACCESS),
	  { 0 }, { "l1i_cache" } },
	{ "L1-icache-load-misses", NULL, "Level 1 instruction cache misses", CACHE(L1I, READ, MISS),
	  { 0 }, { "l1i_cache_refill" } },
	{ "LLC-loads", NULL, "Last-level cache reads", CACHE(LL, READ, ACCESS),
	  { 0 }, { "ll_cache_rd" } },
	{ "LLC-load-misses", NULL, "Last-level cache read misses", CACHE(LL, READ, MISS),
	  { 0 }, { "ll_cache_miss_rd" } },
	{ "LLC-stores", NULL, "Last-level cache writes", CACHE(LL, WRITE, ACCESS), { 0 }, { 0 } },
	{ "LLC-store-misses", NULL, "Last-level cache write misses", CACHE(LL, WRITE, MISS),
	  { 0 }, { 0 } },
	{ "dTLB-loads", NULL, "Data TLB look-ups for reads", CACHE(DTLB, READ, ACCESS),
	  { 0 }, { "l1d_tlb" } },
	{ "dTLB-load-misses", NULL, "Data TLB misses for reads", CACHE(DTLB, READ, MISS),
	  { 0 }, { "l1d_tlb_refill" } },
	{ "dTLB-stores", NULL, "Data TLB look-ups for writes", CACHE(DTLB, WRITE, ACCESS),
	  { 0 }, { 0 } },
	{ "dTLB-store-misses", NULL, "Data TLB misses for writes", CACHE(DTLB, WRITE, MISS),
	  { 0 }, { 0 } },
	{ "iTLB-loads", NULL, "Instruction TLB look-ups", CACHE(ITLB, READ, ACCESS),
	  { 0 }, { "l1i_tlb" } },
	{ "iTLB-load-misses", NULL, "Instruction TLB misses", CACHE(ITLB, READ, MISS),
	  { 0 }, { "l1i_tlb_refill" } },

	{ OP_CLOCK_EVENT, "cpu-clock", "Nanoseconds of CPU time, from a timer", SOFTWARE(CPU_CLOCK) },
	{ OP_TIMER_EVENT, NULL, "Timer interrupts", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", NULL, "Nanoseconds for which the task ran", SOFTWARE(TASK_CLOCK) },
	{ "page-faults", "faults", "Page faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, "Page faults that needed no I/O", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, "Page faults that waited for I/O", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "cs", "Switches from one task to another", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", "Moves of a task to another CPU", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", NULL, "Unaligned accesses that the kernel carried out",
	  SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, "Instructions that the kernel carried out",
	  SOFTWARE(EMULATION_FAULTS) },
};
/* clang-format on */

const struct op_pmu op_software_pmu = { .name = "software", .type = PERF_TYPE_SOFTWARE };

static bool is_clock(const struct kernel_event *known)
{
	return known->type == PERF_TYPE_SOFTWARE && (known->config == PERF_COUNT_SW_CPU_CLOCK ||
						     known->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* The files' own event for the same thing. `twin` stays without a name if the cores have none. */
static struct op_error *find_native_twin(struct op_catalog *catalog,
					 const struct kernel_event *portable, struct op_event *twin)
{
	const struct op_core *core = &catalog->cores.items[0];
	const char *const *names = portable->native_names;
	const char *by_number[OP_COUNT_OF(portable->native_names)] = { 0 };

	if (core->type.has_sbi_numbers) {
		by_number[0] = op_sbi_name_of(core, portable->type, portable->config);
		names = by_number;
	}
	for (size_t i = 0; i < OP_COUNT_OF(by_number) && !twin->name; i++) {
		struct op_event found = { 0 };
		struct op_lookup lookup = { catalog, names[i], "", &found };

		if (lookup.name)
			OP_TRY(op_files_find(&lookup));
		if (op_succeeds(op_cores_drop_lacking(catalog, &found)))
			*twin = found;
	}
	return NULL;
}

/*
 * Before Linux 6.6, ARM's drivers take no PMU in a portable event's config. They do take their own
 * codes, so each kind of core gets its own code where that is known.
 */
static struct op_error *encode_for_one_kind(const struct op_lookup *lookup,
					    const struct op_core *core,
					    const struct kernel_event *portable,
					    const struct op_event *twin)
{
	const struct op_pmu *pmu = core->pmu;
	struct op_encoding own = { pmu, pmu->type, { 0 } };
	struct op_encoding by_kernel = {
		pmu, portable->type, { portable->config | (uint64_t)pmu->type << PMU_TYPE_SHIFT }
	};

	if (op_pmu_is_apple(pmu) || (op_pmu_is_armv8(pmu) && core->listed[0])) {
		for (size_t i = 0; i < OP_COUNT_OF(portable->arm_names); i++)
			if (portable->arm_names[i] &&
			    op_core_listed_code(lookup->catalog, core, portable->arm_names[i],
						&own.config[0]))
				return op_lookup_add_encoding(lookup, own);
		/* ARMv8's driver maps only cache events to codes that sysfs does not list. */
		if (op_pmu_is_armv8(pmu) && portable->type == PERF_TYPE_HARDWARE)
			return NULL;
	} else if (op_text_after(core->type.name, "arm/")) {
		for (size_t i = 0; i < twin->encoding_count; i++)
			if (twin->encodings[i].pmu == pmu)
				return op_lookup_add_encoding(lookup, twin->encodings[i]);
	}
	return op_lookup_add_encoding(lookup, by_kernel);
}

static struct op_error *take_event(const struct op_lookup *lookup, const struct kernel_event *known)
{
	struct op_catalog *catalog = lookup->catalog;
	struct op_event *event = lookup->event;
	bool is_software = known->type == PERF_TYPE_SOFTWARE;
	struct op_encoding encoding = { is_software ? &op_software_pmu :
						      catalog->cores.items[0].pmu,
					known->type,
					{ known->config } };
	struct op_event twin = { 0 };

	OP_TRY(op_lookup_accept(lookup, is_software ? OP_EVENT_SOFTWARE : OP_EVENT_HARDWARE,
				known->name, known->description));
	OP_TRY(find_native_twin(catalog, known, &twin));
	event->native = twin.native;
	event->nanoseconds = is_clock(known);
	event->unit = event->nanoseconds ? "ns" : "";
	event->minimum = OP_MAX(twin.minimum, event->nanoseconds ? LEAST_CLOCK_PERIOD_NS : 1);
	if (is_software || catalog->cores.count == 1)
		return op_lookup_add_encoding(lookup, encoding);
	op_vector_for_each(core, &catalog->cores)
		OP_TRY(encode_for_one_kind(lookup, core, known, &twin));
	return event->encoding_count ? NULL : op_cores_absent_error();
}

const char *op_portable_event_name(uint32_t type, uint64_t config)
{
	if (type != PERF_TYPE_SOFTWARE)
		config &= (UINT64_C(1) << PMU_TYPE_SHIFT) - 1;
	for (const struct kernel_event *known = kernel_events;
	     known < kernel_events + OP_COUNT_OF(kernel_events); known++)
		if (known->type == type && known->config == config)
			return strcmp(known->name, OP_CLOCK_EVENT) ? known->name : known->alias;
	return NULL;
}

struct op_error *op_kernel_find(const struct op_lookup *lookup)
{
	for (size_t i = 0; i < OP_COUNT_OF(kernel_events); i++) {
		const struct kernel_event *known = &kernel_events[i];

		if (strcmp(lookup->name, known->name) == 0 ||
		    (known->alias && strcmp(lookup->name, known->alias) == 0))
			return take_event(lookup, known);
	}
	return NULL;
}

struct op_error *op_kernel_list(struct op_catalog *catalog, enum op_origin origin,
				op_entries *entries)
{
	for (size_t i = 0; i < OP_COUNT_OF(kernel_events); i++) {
		const struct kernel_event *known = &kernel_events[i];
		struct op_entry entry = op_entry_plain(origin, known->name, known->description);
		struct op_event twin = { 0 };

		if ((known->type == PERF_TYPE_SOFTWARE) != (origin == OP_FROM_SOFTWARE))
			continue;
		OP_TRY(find_native_twin(catalog, known, &twin));
		entry.alias = known->alias;
		entry.definition.minimum =
			OP_MAX(twin.minimum, is_clock(known) ? LEAST_CLOCK_PERIOD_NS : 1);
		OP_TRY(op_vector_push(entries, entry));
	}
	return NULL;
}
