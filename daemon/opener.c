// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/opener.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define LARGEST_PROC_FILE ((size_t)256 << 20)
#define LARGEST_VDSO 65536
#define DELETED_MARK " (deleted)"

struct op_error *opener_read_proc(struct op_buffer *content, const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	va_list arguments;

	op_buffer_append_text(&path, "/proc/");
	va_start(arguments, format);
	op_buffer_vprintf(&path, format, arguments);
	va_end(arguments);
	OP_TRY(op_buffer_check(&path));
	return op_file_read(AT_FDCWD, path.bytes, LARGEST_PROC_FILE, content);
}

/*
 * Devices are not compared, since overlayfs and btrfs report another in stat() than in a mapping.
 * A file system reuses an inode's number at once, but not its generation.
 */
static bool is_same_inode(const struct mapped_file *file, int fd, const struct stat *status)
{
	/* File systems write an int here, although the request's number says long. */
	unsigned int generation[2] = { 0 };

	if (status->st_ino != file->inode)
		return false;
	return !file->generation || ioctl(fd, FS_IOC_GETVERSION, generation) < 0 ||
	       generation[0] == (uint32_t)file->generation;
}

/* A time in the future is a wrong clock, not a change. */
bool opener_was_rewritten(const struct stat *status, int64_t since_ns)
{
	int64_t modified_ns = op_timespec_ns(status->st_mtim);

	return since_ns && modified_ns > since_ns && op_timespec_ns(status->st_ctim) > since_ns &&
	       modified_ns <= op_clock_ns(CLOCK_REALTIME);
}

static struct op_error *open_if_same(const struct mapped_file *file, const char *path, int *result,
				     struct stat *status)
{
	OP_AUTO_CLOSE int fd = -1;

	if (!path)
		return op_error_no_memory();
	OP_TRY(op_file_open_regular(AT_FDCWD, path, &fd));
	if (fstat(fd, status) < 0 || !is_same_inode(file, fd, status) ||
	    opener_was_rewritten(status, file->mapped_ns))
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "it was replaced before it could be read");
	*result = op_steal_fd(&fd);
	return NULL;
}

struct op_error *opener_mapped_file(const struct mapped_file *file, int *fd, struct stat *status)
{
	/* The first needs privilege. The last finds a deleted program without. */
	OP_AUTO_FREE char *by_range = op_text_format("/proc/%u/map_files/%" PRIx64 "-%" PRIx64,
						     file->tid, file->start, file->end);
	OP_AUTO_FREE char *by_root = op_text_format("/proc/%u/root%s", file->tid, file->path);
	OP_AUTO_FREE char *program = op_text_format("/proc/%u/exe", file->tid);

	if (op_succeeds(open_if_same(file, by_range, fd, status)) ||
	    op_succeeds(open_if_same(file, by_root, fd, status)) ||
	    op_succeeds(open_if_same(file, program, fd, status)))
		return NULL;
	return open_if_same(file, file->path, fd, status);
}

static struct op_error *copy_vdso(const void *bytes, size_t size, int *result, struct stat *status)
{
	OP_AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);

	OP_TRY(op_file_write_fd(fd, "a copy of the vdso", bytes, size));
	if (fstat(fd, status) < 0)
		return op_error_from_errno(errno, "cannot copy the vdso");
	*result = op_steal_fd(&fd);
	return NULL;
}

struct op_error *opener_own_vdso(int *result, struct stat *status)
{
	OP_AUTO_BUFFER struct op_buffer maps = { 0 };
	unsigned long start = getauxval(AT_SYSINFO_EHDR);
	char range[32];

	OP_TRY(opener_read_proc(&maps, "self/maps"));
	snprintf(range, sizeof(range), "\n%08lx-", start);

	const char *line = strstr(op_buffer_text(&maps), range);

	if (!start || !line)
		return op_error_create(OP_ERROR_NOT_FOUND, "this kernel has no vdso");

	unsigned long end = strtoul(line + strlen(range), NULL, 16);

	// NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds numbers.
	return copy_vdso((const void *)start, end - start, result, status);
}

struct op_error *opener_vdso_of(uint32_t tid, int *result, struct stat *status)
{
	OP_AUTO_BUFFER struct op_buffer maps = { 0 };
	OP_AUTO_FREE char *path = op_text_format("/proc/%u/mem", tid);
	/* First, since it stays with this address space even if the process execs. */
	OP_AUTO_CLOSE int memory = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char bytes[LARGEST_VDSO];
	uint64_t start = 0, end = 0;

	OP_TRY(opener_read_proc(&maps, "%u/maps", tid));
	for (char *rest = maps.size ? maps.bytes : NULL; rest && !end;) {
		char *line = strsep(&rest, "\n");

		if (!op_text_ends_with(line, " [vdso]") || strchr(line, '/'))
			continue;
		start = strtoull(line, &line, 16);
		end = strtoull(line + 1, NULL, 16);
	}

	ssize_t size =
		pread(memory, bytes, (size_t)OP_MIN(end - start, sizeof(bytes)), (off_t)start);

	if (size <= 0)
		return op_error_create(OP_ERROR_NOT_FOUND, "cannot read the vdso of thread %u",
				       tid);
	return copy_vdso(bytes, (size_t)size, result, status);
}

void opener_program_path(uint32_t tid, char *path, size_t size)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/%u/exe", tid);

	ssize_t length = readlink(link, path, size - 1);

	path[OP_MAX(length, 0)] = '\0';
}

void opener_trim_deleted_mark(char *path)
{
	if (op_text_ends_with(path, DELETED_MARK))
		path[strlen(path) - strlen(DELETED_MARK)] = '\0';
}

void opener_raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
