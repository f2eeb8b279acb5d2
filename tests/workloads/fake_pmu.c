// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * To be preloaded: stands in for the kernel's hardware events, by the files in $FAKE_PMU.
 *
 *   TYPE-CONFIG-CPU, TYPE-CONFIG   The event exists. Each read gives the file's next three
 *                                  numbers. If it is empty, a real clock counts and samples.
 *   host-only                      Hardware events need exclude_guest, as on Apple's cores.
 *   opened                         Gets `TYPE CONFIG CPU EXCLUDE_GUEST` for each hardware event.
 *
 * Software events that have no file go to the kernel.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARGUMENTS 6

static long call_kernel(long number, const long *with)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");

	return real(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

static int open_file(const char *name, int flags)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", getenv("FAKE_PMU"), name);
	return open(path, flags | O_CLOEXEC, 0666);
}

static int open_readings(const struct perf_event_attr *attr, int cpu)
{
	unsigned long long config = attr->config;
	char name[64];

	snprintf(name, sizeof(name), "%u-%llx-%d", attr->type, config, cpu);

	int fd = open_file(name, O_RDONLY);

	snprintf(name, sizeof(name), "%u-%llx", attr->type, config);
	return fd >= 0 ? fd : open_file(name, O_RDONLY);
}

static long open_event(struct perf_event_attr attr, long *with)
{
	int cpu = (int)with[2], fd = open_readings(&attr, cpu);
	struct stat status;

	if (attr.type == PERF_TYPE_SOFTWARE)
		return fd >= 0 ? fd : call_kernel(SYS_perf_event_open, with);
	if (fd < 0)
		return -1;

	int host_only = open_file("host-only", O_RDONLY);

	if (host_only >= 0)
		close(host_only);
	if (host_only >= 0 && !attr.exclude_guest) {
		close(fd);
		errno = EOPNOTSUPP;
		return -1;
	}

	int log = open_file("opened", O_WRONLY | O_APPEND);

	dprintf(log, "%u %llx %d %d\n", attr.type, (unsigned long long)attr.config, cpu,
		(int)attr.exclude_guest);
	close(log);
	if (fstat(fd, &status) < 0 || status.st_size)
		return fd;
	close(fd);
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.precise_ip = 0;
	with[0] = (long)&attr;
	return call_kernel(SYS_perf_event_open, with);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
long syscall(long number, ...)
{
	long with[ARGUMENTS];
	va_list arguments;

	va_start(arguments, number);

	void *first = va_arg(arguments, void *);

	with[0] = (long)first;
	for (int i = 1; i < ARGUMENTS; i++)
		with[i] = va_arg(arguments, long);
	va_end(arguments);
	if (number != SYS_perf_event_open)
		return call_kernel(number, with);
	return open_event(*(struct perf_event_attr *)first, with);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): as above.
int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);

	long with[ARGUMENTS] = { fd, (long)request, va_arg(arguments, long) };
	long result = call_kernel(SYS_ioctl, with);

	va_end(arguments);
	/* A file of readings needs no starting or stopping. */
	if (result < 0 && errno == ENOTTY &&
	    (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE))
		return 0;
	return (int)result;
}
