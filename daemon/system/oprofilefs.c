// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/oprofilefs.h"

#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"
#include "module/oprofile_abi.h"

static bool is_mounted(void)
{
	struct statfs status;

	return statfs(OPROFILEFS, &status) == 0 && status.f_type == OPROFILEFS_MAGIC;
}

bool oprofilefs_is_loaded(void)
{
	OP_AUTO_BUFFER struct op_buffer types = { 0 };

	return op_succeeds(op_file_read(AT_FDCWD, "/proc/filesystems", 65536, &types)) &&
	       strstr(op_buffer_text(&types), "\toprofilefs\n");
}

static struct op_error *load(bool wants_timer)
{
	const char *words[] = { "modprobe", "oprofile", wants_timer ? "timer=1" : NULL, NULL };
	OP_AUTO_BUFFER struct op_buffer said = { 0 };
	posix_spawn_file_actions_t actions;
	int ends[2], status = 0;
	pid_t pid;

	if (access("/proc/modules", F_OK) < 0)
		return op_error_create(OP_ERROR_UNSUPPORTED, "this kernel loads no modules");
	if (pipe2(ends, O_CLOEXEC) < 0)
		return op_error_from_errno(errno, "cannot run modprobe");

	OP_AUTO_CLOSE int output = ends[0];

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);

	/* sudo and su often leave /sbin out of the path. */
	const char *program = access("/sbin/modprobe", X_OK) == 0     ? "/sbin/modprobe" :
			      access("/usr/sbin/modprobe", X_OK) == 0 ? "/usr/sbin/modprobe" :
									"modprobe";
	int failure = posix_spawnp(&pid, program, &actions, NULL, (char *const *)words, environ);

	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (failure)
		return op_error_from_errno(failure, "cannot run modprobe");
	op_error_destroy(op_file_read_fd(output, "modprobe's output", 65536, &said));
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (oprofilefs_is_loaded())
		return NULL;
	return op_error_create(
		OP_ERROR_NOT_FOUND,
		"oprofile.ko does not load (%s); build it for this kernel with 'configure --with-kernel' or dkms",
		said.size ? op_text_trim(said.bytes) : "modprobe gave no reason");
}

struct op_error *oprofilefs_init(bool wants_timer)
{
	if (is_mounted())
		return NULL;
	if (!oprofilefs_is_loaded())
		OP_TRY(load(wants_timer));
	OP_TRY(op_file_make_directories(OPROFILEFS, 0755));
	if (mount("oprofilefs", OPROFILEFS, "oprofilefs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) <
	    0)
		return op_error_from_errno(errno, "cannot mount oprofilefs on " OPROFILEFS);
	return NULL;
}

struct op_error *oprofilefs_deinit(void)
{
	if (is_mounted() && umount(OPROFILEFS) < 0)
		return op_error_advise(
			op_error_from_errno(errno, "cannot unmount " OPROFILEFS),
			"end what is using it, such as a daemon for another session directory");
	if (oprofilefs_is_loaded() && syscall(SYS_delete_module, "oprofile", O_NONBLOCK) < 0)
		return op_error_advise(
			op_error_from_errno(errno, "cannot unload the module"),
			"unmount oprofilefs wherever else it is mounted, and unload any co-processor driver");
	return NULL;
}

struct op_error *oprofilefs_write(uint64_t value, const char *name_format, ...)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	char text[32];
	va_list arguments;

	op_buffer_append_text(&path, OPROFILEFS "/");
	va_start(arguments, name_format);
	op_buffer_vprintf(&path, name_format, arguments);
	va_end(arguments);
	OP_TRY(op_buffer_check(&path));

	OP_AUTO_CLOSE int fd = open(path.bytes, O_WRONLY | O_CLOEXEC);
	int length = snprintf(text, sizeof(text), "%" PRIu64 "\n", value);

	if (fd < 0 || TEMP_FAILURE_RETRY(write(fd, text, (size_t)length)) != length)
		return op_error_from_errno(errno, "cannot set %s to %" PRIu64, path.bytes, value);
	return NULL;
}

static struct op_error *copy_file(int from, int to, const char *name)
{
	OP_AUTO_BUFFER struct op_buffer value = { 0 };
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(op_file_read(from, name, 4096, &value));
	OP_TRY(op_safe_path_open_own(to, name, O_WRONLY | O_TRUNC, 0644, &fd));
	return op_file_write_fd(fd, name, value.bytes, value.size);
}

// NOLINTNEXTLINE(misc-no-recursion): the module's folders are two deep.
static struct op_error *copy_entry(int from, int to, const char *name)
{
	OP_AUTO_CLOSE int original = openat(from, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(closedir) DIR *listing = op_safe_path_list(original);
	OP_AUTO_CLOSE int copy = -1;

	if (original < 0)
		return copy_file(from, to, name);
	OP_TRY(op_safe_path_open_folder(to, name, true, &copy));
	for (const char *inner; (inner = op_safe_path_next(listing));)
		OP_TRY(copy_entry(original, copy, inner));
	return NULL;
}

struct op_error *oprofilefs_copy_statistics(int folder)
{
	OP_AUTO_CLOSE int top = open(OPROFILEFS, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return copy_entry(top, folder, "stats");
}
