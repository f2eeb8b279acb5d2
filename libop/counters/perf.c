// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/counters/perf.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"

#define MAX_PRECISE 3
#define DEFAULT_PARANOID 2
#define SYSCTL_DIRECTORY "/proc/sys/kernel/"

#define CONFIG3_OFFSET 128

#define PROBE_PERIOD 50000
/* An emulator on a busy host can be this late. Only a PMU that never interrupts costs all of it. */
#define PROBE_TIMEOUT_NS (300 * OP_NS_PER_MS)

const struct op_encoding op_perf_dummy = { &op_software_pmu,
					   PERF_TYPE_SOFTWARE,
					   { PERF_COUNT_SW_DUMMY } };

/* The simplest request, for asking the kernel whether it has an event. */
static const struct perf_event_attr counting = { .disabled = 1 };

struct attempt {
	const struct op_event *event;
	const struct op_encoding *encoding;
	union op_perf_attr with;
	pid_t thread;
	int cpu;
};

static int64_t read_setting(const char *path, int64_t otherwise)
{
	int64_t value;

	return op_succeeds(op_file_read_number(AT_FDCWD, path, &value)) ? value : otherwise;
}

int op_perf_paranoid(void)
{
	return (int)read_setting(SYSCTL_DIRECTORY "perf_event_paranoid", DEFAULT_PARANOID);
}

static bool raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= limit.rlim_max)
		return false;
	limit.rlim_cur = limit.rlim_max;
	return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

/* A descriptor, or minus the errno. */
static int call_kernel(const struct attempt *attempt)
{
	for (;;) {
		/* The kernel writes to it when it is too big. */
		union op_perf_attr with = attempt->with;
		long fd = syscall(SYS_perf_event_open, &with.attr, attempt->thread, attempt->cpu,
				  -1, PERF_FLAG_FD_CLOEXEC);
		int number = errno;

		if (fd >= 0)
			return (int)fd;
		if (number != EMFILE || !raise_descriptor_limit())
			return -number;
	}
}

/*
 * Apple's PMU cannot count guests, and wants to be told to leave them out. Any other PMU keeps
 * them: a request for precision is not retried, since that would trade guest time for it.
 */
static int try_open(struct attempt *attempt)
{
	struct attempt host_only = *attempt;
	int result = call_kernel(attempt);

	if ((result != -EOPNOTSUPP && result != -EINVAL) || attempt->with.attr.precise_ip)
		return result;
	host_only.with.attr.exclude_guest = 1;
	result = call_kernel(&host_only);
	if (result >= 0)
		*attempt = host_only;
	return result;
}

static bool opens(const struct attempt *attempt)
{
	struct attempt copy = *attempt;
	OP_AUTO_CLOSE int fd = try_open(&copy);

	return fd >= 0;
}

static struct attempt prepare(const struct op_event *event, const struct op_encoding *encoding,
			      const struct perf_event_attr *model, pid_t thread, int cpu)
{
	struct attempt attempt = {
		.event = event, .encoding = encoding, .thread = thread, .cpu = cpu
	};
	struct perf_event_attr *attr = &attempt.with.attr;

	memset(&attempt.with, 0, sizeof(attempt.with));
	memcpy(attr, model, sizeof(*attr));
	attr->size = sizeof(attempt.with);
	attr->type = encoding->type;
	attr->config = encoding->config[0];
	attr->config1 = encoding->config[1];
	attr->config2 = encoding->config[2];
	attempt.with.words[CONFIG3_OFFSET / sizeof(uint64_t)] = encoding->config[3];
	attr->exclude_kernel = !event->kernel;
	attr->exclude_hv = !event->kernel;
	attr->exclude_user = !event->user;
	attr->precise_ip = 0;
	return attempt;
}

static struct op_error *permission_error(const struct attempt *attempt)
{
	const char *name = attempt->event->name;
	bool all_tasks = attempt->thread == -1;
	int needed = all_tasks ? 0 : attempt->with.attr.exclude_kernel ? 2 : 1;
	int paranoid = op_perf_paranoid();

	if (attempt->event->uprobe)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"no permission to measure %s: a uprobe needs root, with CAP_SYS_ADMIN; run this with sudo",
			name);
	if (geteuid() != 0 && paranoid > needed)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"no permission to measure %s%s: kernel.perf_event_paranoid is %d; run this with sudo, or allow it with 'sudo sysctl kernel.perf_event_paranoid=%d'",
			name,
			all_tasks   ? " system-wide" :
			needed == 1 ? " in the kernel" :
				      "",
			paranoid, needed);
	if (geteuid() != 0 && attempt->thread > 0)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"no permission to measure %s in process %d, which is another user's or is protected; run this with sudo",
			name, attempt->thread);
	return op_error_create(
		OP_ERROR_PERMISSION,
		"no permission to measure %s, although kernel.perf_event_paranoid (%d) allows it; a container or a security policy forbids perf_event_open, so run this with CAP_PERFMON",
		name, paranoid);
}

static enum op_pmu_owner owner_of(const char *device)
{
	OP_AUTO_CLOSE int folder = open(device, O_PATH | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO_BUFFER struct op_buffer facts = { 0 };

	if (!op_succeeds(op_file_read(folder, "uevent", 4096, &facts)) ||
	    (fnmatch("*=arm,cortex-a[5789]-pmu\n*", op_buffer_text(&facts), 0) != 0 &&
	     fnmatch("*=arm,cortex-a1[257]-pmu\n*", op_buffer_text(&facts), 0) != 0))
		return OP_PMU_OF_KERNEL_OR_NONE;
	if (strstr(op_buffer_text(&facts), "DRIVER=oprofile"))
		return OP_PMU_OF_MODULE;
	return strstr(op_buffer_text(&facts), "DRIVER=") ? OP_PMU_OF_KERNEL_OR_NONE :
							   OP_PMU_UNCLAIMED;
}

enum op_pmu_owner op_perf_pmu_owner(void)
{
	enum op_pmu_owner owner = OP_PMU_OF_KERNEL_OR_NONE;
	OP_SCOPED(globfree) glob_t devices = { 0 };

	if (glob("/sys/bus/platform/devices/*pmu*", 0, NULL, &devices) == 0)
		for (size_t i = 0; i < devices.gl_pathc && !owner; i++)
			owner = owner_of(devices.gl_pathv[i]);
	return owner;
}

static struct op_error *no_counters_error(const char *name)
{
	static const char *const causes[] = {
		[OP_PMU_OF_KERNEL_OR_NONE] =
			"the kernel has none here, as in many virtual machines",
		[OP_PMU_OF_MODULE] =
			"the module's armv7 back end has them, so only opcontrol can sample it",
		[OP_PMU_UNCLAIMED] =
			"the kernel's driver has not taken this machine's PMU, so only opcontrol can sample it, through the module",
	};

	return op_error_create(OP_ERROR_UNSUPPORTED,
			       "%s needs hardware counters, and %s; " OP_CLOCK_EVENT
			       " and the other software events work",
			       name, causes[op_perf_pmu_owner()]);
}

static bool has_hardware_counters(const struct attempt *failed)
{
	struct op_encoding cycles = { .type = PERF_TYPE_HARDWARE,
				      .config = { PERF_COUNT_HW_CPU_CYCLES } };
	struct attempt attempt =
		prepare(failed->event, &cycles, &counting, failed->thread, failed->cpu);

	return failed->encoding->pmu->cpus || opens(&attempt);
}

/* The kernel gives one errno for many causes, so this finds which simpler request it takes. */
static struct op_error *diagnose(const struct attempt *failed)
{
	const struct perf_event_attr *attr = &failed->with.attr;
	const struct op_event *event = failed->event;
	const struct op_pmu *pmu = failed->encoding->pmu;
	struct attempt simpler = *failed;
	int64_t most = read_setting(SYSCTL_DIRECTORY "perf_event_max_sample_rate", INT64_MAX);

	if (attr->freq && attr->sample_freq > (uint64_t)most)
		return op_error_create(
			OP_ERROR_INVALID,
			"%" PRIu64
			" Hz is above kernel.perf_event_max_sample_rate, which is %" PRId64
			"; choose a lower frequency, or raise that with sysctl",
			(uint64_t)attr->sample_freq, most);
	simpler.with.attr.precise_ip = 0;
	if (attr->precise_ip && opens(&simpler))
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"%s cannot be sampled with precision %d here; choose a lower one",
			event->name, (int)attr->precise_ip);
	simpler.with.attr.exclude_kernel = simpler.with.attr.exclude_hv = 0;
	simpler.with.attr.exclude_user = 0;
	if (!(event->kernel && event->user) && opens(&simpler))
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the PMU %s cannot tell kernel from user mode; measure %s in both",
			pmu->name, event->name);

	simpler = prepare(event, failed->encoding, &counting, failed->thread, failed->cpu);
	if (opens(&simpler)) {
		simpler.with.attr.sample_period = PROBE_PERIOD;
		return attr->sample_period && !opens(&simpler) ?
			       op_event_count_only_error(event, pmu) :
			       NULL;
	}
	if (event->kind == OP_EVENT_HARDWARE && !has_hardware_counters(failed))
		return no_counters_error(event->name);
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"the PMU %s of this machine cannot count %s; 'ophelp --available' lists what it can",
		pmu->name, event->name);
}

static struct op_error *explain(const struct attempt *attempt, int number)
{
	const char *name = attempt->event->name;

	switch (number) {
	case EACCES:
	case EPERM:
		return permission_error(attempt);
	case ESRCH:
		return op_error_from_errno(number, "cannot measure process %d", attempt->thread);
	case EMFILE:
		return op_error_create(
			OP_ERROR_SYSTEM,
			"too many open files to measure %s, which takes one for each thread and CPU; raise the hard limit that 'ulimit -Hn' shows",
			name);
	case ENOSYS:
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"this kernel has no perf_event; it needs CONFIG_PERF_EVENTS");
	case EBUSY:
		return op_error_create(
			OP_ERROR_BUSY,
			"cannot measure %s: another program has the PMU %s to itself", name,
			attempt->encoding->pmu->name);
	case ENOENT:
	case ENODEV:
	case ENXIO:
	case EINVAL:
	case EOPNOTSUPP:
		OP_TRY(diagnose(attempt));
		break;
	default:
		break;
	}
	return op_error_from_errno(number, "the kernel refuses to measure %s with these settings",
				   name);
}

static bool is_offline(int cpu)
{
	struct op_cpu_set online;

	return cpu >= 0 && op_succeeds(op_cpu_set_online(&online)) && !op_cpu_set_has(&online, cpu);
}

struct op_error *op_perf_open_encoding(struct op_perf_request *request,
				       const struct op_encoding *encoding, pid_t thread, int cpu,
				       int *fd)
{
	const struct op_event *event = request->event;
	struct attempt attempt = prepare(event, encoding, &request->attr, thread, cpu);
	bool has_precision = event->kind == OP_EVENT_HARDWARE && request->attr.sample_period;
	bool best = request->precise == OP_PRECISE_BEST;
	int precise = !has_precision ? 0 : best ? MAX_PRECISE : request->precise;
	int result;

	if (request->attr.sample_period)
		OP_TRY(op_event_check_sampling(event));
	if (encoding->pmu->system_only && thread != -1)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the PMU %s cannot follow a process or a thread, so %s can only be counted system-wide",
			encoding->pmu->name, event->name);
	do {
		attempt.with.attr.precise_ip = precise & MAX_PRECISE;
		result = try_open(&attempt);
	} while (result < 0 && best && precise-- > 0);

	if (result < 0 && !(result == -ENODEV && is_offline(cpu)))
		return explain(&attempt, -result);
	if (result >= 0)
		request->opened = attempt.with;
	*fd = result < 0 ? -1 : result;
	return NULL;
}

struct op_error *op_perf_check_encoded(const struct op_event *event)
{
	if (event->encoding_count)
		return NULL;
	if (event->uprobe)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"%s is for operf and opcontrol; operf's report gives the number of calls",
			event->name);
	if (event->native.extension)
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "perf_event cannot single out %s; sample %s// as a whole",
				       event->name, event->native.extension);
	return op_error_create(OP_ERROR_UNSUPPORTED,
			       "perf_event has no code for %s on this machine", event->name);
}

const struct op_encoding *op_perf_encoding_on(const struct op_event *event, int cpu)
{
	for (size_t i = 0; i < event->encoding_count; i++) {
		const struct op_cpu_set *cpus = event->encodings[i].pmu->cpus;

		if (cpu < 0 || !cpus || op_cpu_set_has(cpus, cpu))
			return &event->encodings[i];
	}
	return NULL;
}

struct op_error *op_perf_open(struct op_perf_request *request, pid_t thread, int cpu, int *fd)
{
	const struct op_encoding *encoding = op_perf_encoding_on(request->event, cpu);

	OP_TRY(op_perf_check_encoded(request->event));
	if (encoding)
		return op_perf_open_encoding(request, encoding, thread, cpu, fd);
	*fd = -1;
	return NULL;
}

/* Whether the driver has no code for a portable event, as against any other refusal. */
static bool driver_lacks(const struct op_event *event, const struct op_encoding *encoding)
{
	struct attempt attempt = prepare(event, encoding, &counting, 0, -1);

	if (encoding->type != PERF_TYPE_HARDWARE && encoding->type != PERF_TYPE_HW_CACHE)
		return false;
	attempt.with.attr.exclude_kernel = !event->kernel || op_perf_paranoid() > 1;
	attempt.with.attr.exclude_user = 0;

	OP_AUTO_CLOSE int fd = try_open(&attempt);

	return fd == -ENOENT || fd == -EINVAL;
}

struct op_error *op_perf_drop_absent_cores(struct op_catalog *catalog, struct op_event *event)
{
	/* The last one stays, so that opening the event says why it fails. */
	for (size_t i = event->encoding_count; i-- > 0 && event->encoding_count > 1;)
		if (driver_lacks(event, &event->encodings[i]))
			OP_TRY(op_catalog_drop_encoding(catalog, event, i));
	return NULL;
}

bool op_perf_drop_kernel_if_denied(struct op_event *event)
{
	static const struct op_encoding clock = { .type = PERF_TYPE_SOFTWARE,
						  .config = { PERF_COUNT_SW_CPU_CLOCK } };

	if (!event->kernel || !event->user || event->levels_given ||
	    event->kind == OP_EVENT_DEVICE || event->kind == OP_EVENT_TRACEPOINT)
		return false;

	struct attempt attempt = prepare(event, &clock, &counting, 0, -1);
	OP_AUTO_CLOSE int fd = try_open(&attempt);

	if (fd != -EACCES && fd != -EPERM)
		return false;
	/* Even where this is denied too, the error then names the least setting that would do. */
	event->kernel = false;
	return true;
}

struct op_error *op_perf_try(const struct op_event *event, bool sampling)
{
	struct op_perf_request request = {
		.event = event,
		.attr = { .disabled = 1, .sample_period = sampling ? PROBE_PERIOD : 0 },
	};

	OP_TRY(op_perf_check_encoded(event));
	for (size_t i = 0; i < event->encoding_count; i++) {
		const struct op_pmu *pmu = event->encodings[i].pmu;
		OP_AUTO_CLOSE int fd = -1;

		OP_TRY(op_perf_open_encoding(
			&request, &event->encodings[i], pmu->system_only ? -1 : 0,
			pmu->system_only ? op_cpu_set_next(pmu->cpus, -1) : -1, &fd));
	}
	return NULL;
}

/* Runs until the counter's ring gets a sample. Some hypervisors and boards never send one. */
static bool interrupts_soon(int fd)
{
	size_t size = 2 * (size_t)sysconf(_SC_PAGESIZE);
	struct perf_event_mmap_page *ring =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int64_t end = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + PROBE_TIMEOUT_NS;
	bool sampled = false;

	if (ring == MAP_FAILED)
		return false;
	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	while (!sampled && op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		for (int spin = 0; spin < PROBE_PERIOD && !sampled; spin++)
			sampled = __atomic_load_n(&ring->data_head, __ATOMIC_RELAXED) != 0;
	ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	munmap(ring, size);
	return sampled;
}

const char *op_perf_default_event(struct op_catalog *catalog)
{
	static const struct perf_event_attr sampling = { .disabled = 1,
							 .sample_period = PROBE_PERIOD,
							 .sample_type = PERF_SAMPLE_IP };
	const char *name = op_catalog_cycles_name(catalog);
	struct op_event cycles;

	if (!op_succeeds(op_catalog_parse(catalog, name, 0, &cycles)) ||
	    cycles.kind != OP_EVENT_HARDWARE)
		return OP_CLOCK_EVENT;
	if (cycles.partial) {
		name = "cycles";
		if (!op_succeeds(op_catalog_parse(catalog, name, 0, &cycles)))
			return OP_CLOCK_EVENT;
	}
	op_perf_drop_kernel_if_denied(&cycles);
	for (size_t i = 0; i < cycles.encoding_count; i++) {
		const struct op_cpu_set *cpus = cycles.encodings[i].pmu->cpus;

		if (cpus && !op_cpu_set_has(cpus, sched_getcpu()))
			continue;

		struct attempt attempt = prepare(&cycles, &cycles.encodings[i], &sampling, 0, -1);
		OP_AUTO_CLOSE int fd = try_open(&attempt);

		if (fd >= 0 && interrupts_soon(fd))
			return name;
	}
	return OP_CLOCK_EVENT;
}
