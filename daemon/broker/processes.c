// SPDX-License-Identifier: GPL-2.0-or-later
/* The broker's answers about other users' processes and the files that they run. */
#include "daemon/broker/requests.h"

#include <elf.h>
#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"

#define LARGEST_PROC_FILE ((size_t)256 << 20)
#define LARGEST_VDSO 65536
#define LARGEST_STACK 65536

struct proc_path {
	char text[48];
};

static struct proc_path path_in_proc(uint32_t tid, const char *name)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%u/%s", tid, name);
	return path;
}

static const char *after_number(const char *path)
{
	size_t digits = strspn(path, "0123456789");

	return digits && path[digits] == '/' ? path + digits + 1 : NULL;
}

/* The files that the recorder may read: never a process's memory, environment or open files. */
static bool is_listed(const char *path)
{
	static const char *const of_a_task[] = { "stat", "status", "maps", "comm" };
	const char *name = after_number(path);

	if (!name)
		return strcmp(path, "modules") == 0;
	if (op_text_after(name, "task/"))
		name = after_number(name + strlen("task/"));
	for (size_t i = 0; name && i < OP_COUNT_OF(of_a_task); i++)
		if (strcmp(name, of_a_task[i]) == 0)
			return true;
	return false;
}

static struct op_error *read_proc(const char *path, struct op_buffer *content)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	return op_file_read_fd(fd, path, LARGEST_PROC_FILE, content);
}

struct op_error *serve_read_proc(struct exchange *exchange)
{
	const char *name = op_cursor_string(&exchange->request);
	char path[64];

	if (!is_listed(name) || snprintf(path, sizeof(path), "/proc/%s", name) >= (int)sizeof(path))
		return request_refused();
	return read_proc(path, exchange->answer);
}

struct op_error *serve_list_tasks(struct exchange *exchange)
{
	uint32_t tgid = (uint32_t)op_cursor_varint(&exchange->request);
	bool is_all = tgid == BROKER_ALL_PROCESSES;
	OP_AUTO(closedir)
	DIR *listing = opendir(is_all ? "/proc" : path_in_proc(tgid, "task").text);
	uint64_t id;

	for (const char *name; (name = op_safe_path_next(listing));)
		if (op_text_to_u64(name, 10, &id))
			op_buffer_append_varint(exchange->answer, id);
	return NULL;
}

struct op_error *serve_program_path(struct exchange *exchange)
{
	uint32_t tid = (uint32_t)op_cursor_varint(&exchange->request);
	char path[PATH_MAX];
	ssize_t length = readlink(path_in_proc(tid, "exe").text, path, sizeof(path));

	op_buffer_append(exchange->answer, path, (size_t)OP_MAX(length, 0));
	return NULL;
}

/* The file is looked at before it is opened, since opening a device can have effects. */
static struct op_error *open_regular(const char *path, const struct mapped_file *wanted, int *fd,
				     struct stat *status)
{
	OP_AUTO_CLOSE int place = open(path, O_PATH | O_CLOEXEC);

	if (place < 0 || fstat(place, status) < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	if (wanted && status->st_ino != wanted->inode)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "it was replaced before it could be read");
	if (!S_ISREG(status->st_mode))
		return op_error_create(OP_ERROR_INVALID, "%s is not a regular file", path);
	*fd = op_safe_path_reopen(place, O_RDONLY);
	return *fd < 0 ? op_error_from_errno(errno, "cannot open %s", path) : NULL;
}

/* A core file holds secrets, not code. Reading one of the kernel's empty files can have effects. */
static bool is_elf_image(int fd, const struct stat *status)
{
	unsigned char head[EI_NIDENT + 2];

	return status->st_size > 0 && pread(fd, head, sizeof(head), 0) == sizeof(head) &&
	       memcmp(head, ELFMAG, SELFMAG) == 0 && head[EI_NIDENT] != ET_CORE &&
	       head[EI_NIDENT + 1] != ET_CORE;
}

static bool is_mapped_as_code(const struct mapped_file *file)
{
	OP_AUTO_BUFFER struct op_buffer maps = { 0 };
	uint64_t start, inode;
	char access[5];

	op_error_destroy(read_proc(path_in_proc(file->tid, "maps").text, &maps));
	for (char *rest = maps.bytes; rest;)
		if (sscanf(strsep(&rest, "\n"), "%" SCNx64 "-%*x %4s %*x %*s %" SCNu64, &start,
			   access, &inode) == 3 &&
		    start == file->start)
			return inode == file->inode && strchr(access, 'x');
	return false;
}

/*
 * Devices are compared only on tmpfs, where each mount numbers its inodes from 1: overlayfs and
 * btrfs report another device in stat() than in a mapping. Elsewhere a file system reuses an
 * inode's number at once, but not its generation.
 */
static bool is_same_inode(const struct mapped_file *file, int fd, const struct stat *status)
{
	struct statfs system;
	/* File systems write an int here, although the request's number says long. */
	unsigned int generation[2] = { 0 };

	if (file->device != status->st_dev && fstatfs(fd, &system) == 0 &&
	    system.f_type == TMPFS_MAGIC)
		return false;
	return !file->generation || ioctl(fd, FS_IOC_GETVERSION, generation) < 0 ||
	       generation[0] == (uint32_t)file->generation;
}

/* A time in the future is a wrong clock, not a change. */
bool file_was_rewritten(const struct stat *status, int64_t since_ns)
{
	int64_t modified_ns = op_timespec_ns(status->st_mtim);

	return since_ns && modified_ns > since_ns && op_timespec_ns(status->st_ctim) > since_ns &&
	       modified_ns <= op_clock_ns(CLOCK_REALTIME);
}

/* Only the kernel's own link to a mapping vouches for a file that is no ELF image. */
static struct op_error *open_if_same(struct exchange *exchange, const struct mapped_file *file,
				     const char *path, bool is_kernels_link)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat status = { 0 };

	if (!path)
		return op_error_no_memory();
	OP_TRY(open_regular(path, file, &fd, &status));
	if (!is_same_inode(file, fd, &status) || file_was_rewritten(&status, file->mapped_ns))
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "it was replaced before it could be read");
	if (exchange->is_in_broker && !is_elf_image(fd, &status) &&
	    !(is_kernels_link && is_mapped_as_code(file)))
		return op_error_create(OP_ERROR_INVALID, "it is no ELF file");
	op_buffer_append(exchange->answer, &status, sizeof(status));
	exchange->result_fd = op_steal_fd(&fd);
	return NULL;
}

struct op_error *serve_mapped_file(struct exchange *exchange)
{
	struct op_cursor *request = &exchange->request;
	struct mapped_file file = { .tid = (uint32_t)op_cursor_varint(request) };

	file.start = op_cursor_varint(request);
	file.end = op_cursor_varint(request);
	file.device = op_cursor_varint(request);
	file.inode = op_cursor_varint(request);
	file.generation = op_cursor_varint(request);
	file.mapped_ns = (int64_t)op_cursor_varint(request);
	file.path = op_cursor_string(request);

	/* map_files needs privilege. Without that, exe still finds a deleted program. */
	OP_AUTO_FREE char *by_range = op_text_format("/proc/%u/map_files/%" PRIx64 "-%" PRIx64,
						     file.tid, file.start, file.end);
	OP_AUTO_FREE char *by_root = op_text_format("/proc/%u/root%s", file.tid, file.path);

	if (op_succeeds(open_if_same(exchange, &file, by_range, true)) ||
	    op_succeeds(open_if_same(exchange, &file, by_root, false)) ||
	    op_succeeds(open_if_same(exchange, &file, path_in_proc(file.tid, "exe").text, false)))
		return NULL;
	return open_if_same(exchange, &file, file.path, false);
}

struct op_error *serve_image(struct exchange *exchange)
{
	const char *path = op_cursor_string(&exchange->request);
	struct stat status;

	OP_TRY(open_regular(path, NULL, &exchange->result_fd, &status));
	if (!is_elf_image(exchange->result_fd, &status))
		return op_error_create(OP_ERROR_INVALID, "%s is no ELF file", path);
	return NULL;
}

struct op_error *serve_vdso(struct exchange *exchange)
{
	uint32_t tid = (uint32_t)op_cursor_varint(&exchange->request);
	OP_AUTO_BUFFER struct op_buffer maps = { 0 };
	/* Opened first, since the descriptor keeps this address space even after an exec. */
	OP_AUTO_CLOSE int memory = open(path_in_proc(tid, "mem").text, O_RDONLY | O_CLOEXEC);
	uint64_t start = 0, end = 0;

	OP_TRY(read_proc(path_in_proc(tid, "maps").text, &maps));
	for (char *rest = maps.size ? maps.bytes : NULL; rest && !end;) {
		char *line = strsep(&rest, "\n");

		if (!op_text_ends_with(line, " [vdso]") || strchr(line, '/'))
			continue;
		start = strtoull(line, &line, 16);
		end = strtoull(line + 1, NULL, 16);
	}

	size_t wanted = (size_t)OP_MIN(end - start, LARGEST_VDSO);
	char *room = op_buffer_extend(exchange->answer, wanted);
	ssize_t size = room ? pread(memory, room, wanted, (off_t)start) : 0;

	if (size <= 0)
		return op_error_create(OP_ERROR_NOT_FOUND, "cannot read the vdso of thread %u",
				       tid);
	op_buffer_truncate(exchange->answer, (size_t)size);
	return NULL;
}

/* The system call and its arguments, then SP and PC; and how often the thread has run. */
static struct op_error *read_blocked_state(uint32_t tid, struct op_buffer *call,
					   struct op_buffer *runs)
{
	op_error_destroy(read_proc(path_in_proc(tid, "schedstat").text, runs));
	return read_proc(path_in_proc(tid, "syscall").text, call);
}

struct op_error *serve_blocked_stack(struct exchange *exchange)
{
	uint32_t tid = (uint32_t)op_cursor_varint(&exchange->request);
	OP_AUTO_BUFFER struct op_buffer call = { 0 }, runs = { 0 };
	OP_AUTO_BUFFER struct op_buffer later_call = { 0 }, later_runs = { 0 };
	uint64_t sp = 0, pc = 0;

	if (!exchange->grants->reads_blocked_stacks)
		return request_refused();
	OP_TRY(read_blocked_state(tid, &call, &runs));
	for (const char *field = op_buffer_text(&call); (field = strstr(field, " 0x")); field++) {
		sp = pc;
		pc = strtoull(field, NULL, 16);
	}
	op_buffer_append_varint(exchange->answer, pc);
	op_buffer_append_varint(exchange->answer, sp);

	OP_AUTO_CLOSE int memory = open(path_in_proc(tid, "mem").text, O_RDONLY | O_CLOEXEC);
	size_t start = exchange->answer->size;
	char *room = op_buffer_extend(exchange->answer, LARGEST_STACK);
	ssize_t size = room ? pread(memory, room, LARGEST_STACK, (off_t)sp) : 0;

	/* The stack of a thread that has run since would show callers that it never had. */
	if (size < 0 || !op_succeeds(read_blocked_state(tid, &later_call, &later_runs)) ||
	    strcmp(op_buffer_text(&call), op_buffer_text(&later_call)) != 0 ||
	    strcmp(op_buffer_text(&runs), op_buffer_text(&later_runs)) != 0)
		size = 0;
	if (room)
		op_buffer_truncate(exchange->answer, start + (size_t)size);
	return NULL;
}

struct op_error *serve_temporary_folder(struct exchange *exchange)
{
	uint32_t tgid = (uint32_t)op_cursor_varint(&exchange->request);
	struct proc_path folder =
		tgid ? path_in_proc(tgid, "root/tmp") : (struct proc_path){ "/tmp" };

	exchange->result_fd = open(folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return exchange->result_fd < 0 ? op_error_from_errno(errno, "cannot open %s", folder.text) :
					 NULL;
}

struct op_error *serve_perf_map(struct exchange *exchange)
{
	struct stat status;
	char name[32];

	snprintf(name, sizeof(name), "perf-%u.map", (uint32_t)op_cursor_varint(&exchange->request));

	OP_AUTO_CLOSE int place = openat(exchange->given_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (place < 0 || fstat(place, &status) < 0)
		return op_error_create(OP_ERROR_NOT_FOUND, "there is no %s", name);
	op_buffer_append(exchange->answer, &status, sizeof(status));
	if (S_ISREG(status.st_mode) && status.st_nlink == 1)
		exchange->result_fd = op_safe_path_reopen(place, O_RDONLY);
	if (exchange->result_fd < 0)
		exchange->result_fd = op_steal_fd(&place);
	return NULL;
}

/* The own group of the user who ran sudo, once the broker has joined that user's other groups. */
static gid_t invokers_group = (gid_t)-1;

void join_invokers_groups(const struct access *access)
{
	const struct passwd *user =
		access->is_private && geteuid() == 0 && access->invoker != NO_USER ?
			getpwuid(access->invoker) :
			NULL;

	if (user && initgroups(user->pw_name, user->pw_gid) == 0)
		invokers_group = user->pw_gid;
}

/* setfsuid() and setfsgid() change only the calling thread, so other requests are not affected. */
struct op_error *serve_invoker_can_read(struct exchange *exchange)
{
	const char *path = op_cursor_string(&exchange->request);
	uid_t invoker = exchange->grants->access.invoker;
	OP_AUTO_CLOSE int fd = -1;
	struct stat wanted, found = { 0 };

	if (invokers_group == (gid_t)-1 || fstat(exchange->given_fd, &wanted) < 0)
		return request_refused();
	setfsgid(invokers_group);
	setfsuid(invoker);

	bool is_invoker = (uid_t)setfsuid(invoker) == invoker;
	struct op_error *error =
		is_invoker ? open_regular(path, NULL, &fd, &found) : request_refused();

	setfsuid(geteuid());
	setfsgid(getegid());
	OP_TRY(error);
	return op_file_is_same(&found, &wanted) ? NULL : request_refused();
}
