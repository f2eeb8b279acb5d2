// SPDX-License-Identifier: GPL-2.0-or-later
/* Where the kernel's functions lie: a copy of /proc/kallsyms, and the extents of BPF functions. */
#include "daemon/broker/requests.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/bpf.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "libop/base/file.h"
#include "libop/base/safe_path.h"

#define KALLSYMS "/proc/kallsyms"
#define KEPT_COPY RUN_FOLDER "/kallsyms"
/* Enough of kallsyms to tell whether the kernel hides its addresses. */
#define OPENING_SIZE 512
/* The verifier's limit on the functions of one BPF program. */
#define MOST_FUNCTIONS 256

static struct op_error *write_copy(const char *heading, int copy)
{
	OP_AUTO_CLOSE int kallsyms = open(KALLSYMS, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char piece[1 << 14];
	ssize_t size = -1;

	OP_TRY(op_file_write_fd(copy, "a copy of " KALLSYMS, heading, strlen(heading)));
	while (kallsyms >= 0 &&
	       (size = TEMP_FAILURE_RETRY(read(kallsyms, piece, sizeof(piece)))) > 0)
		OP_TRY(op_file_write_fd(copy, "a copy of " KALLSYMS, piece, (size_t)size));
	return size < 0 ? op_error_from_errno(errno, "cannot read " KALLSYMS) : NULL;
}

static bool is_up_to_date(int copy, const char *heading, const char opening[OPENING_SIZE])
{
	size_t length = strlen(heading), size = length + OPENING_SIZE;
	OP_AUTO_FREE char *found = malloc(size);
	struct stat status;

	return found && fstat(copy, &status) == 0 && status.st_uid == geteuid() &&
	       pread(copy, found, size, 0) == (ssize_t)size && !memcmp(found, heading, length) &&
	       !memcmp(found + length, opening, OPENING_SIZE);
}

/* The new copy has no name until it is whole. Returns it open for reading, or -1. */
static int rebuild_kept_copy(const char *heading)
{
	if (!op_succeeds(run_folder_make()))
		return -1;

	OP_AUTO_CLOSE int draft = open(RUN_FOLDER, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0400);

	unlink(KEPT_COPY);
	if (draft < 0 || !op_succeeds(write_copy(heading, draft)))
		return -1;
	/* If another recording was quicker, its copy is the one that stays. */
	if (linkat(AT_FDCWD, op_file_link_of(draft).path, AT_FDCWD, KEPT_COPY, AT_SYMLINK_FOLLOW) &&
	    errno != EEXIST)
		return -1;
	return open(op_file_link_of(draft).path, O_RDONLY | O_CLOEXEC);
}

/* Returns -1 on failure, and where another file is mounted over kallsyms, as in containers. */
static int open_kept_copy(const char *heading)
{
	OP_AUTO_CLOSE int kallsyms = open(KALLSYMS, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	OP_AUTO_CLOSE int copy = open(KEPT_COPY, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char opening[OPENING_SIZE];
	struct statfs system;

	if (fstatfs(kallsyms, &system) < 0 || system.f_type != PROC_SUPER_MAGIC ||
	    read(kallsyms, opening, sizeof(opening)) != sizeof(opening))
		return -1;
	return is_up_to_date(copy, heading, opening) ? op_steal_fd(&copy) :
						       rebuild_kept_copy(heading);
}

/*
 * Hands out a file with one line of heading and then kallsyms. The kernel takes 60 ms to write out
 * its symbols, so root keeps the copy for the next recording. The heading has the boot's id and the
 * caller's version of the loaded modules, and the copy is rebuilt when either has changed.
 */
struct op_error *serve_kernel_symbols(struct exchange *exchange)
{
	uint64_t version = op_cursor_varint(&exchange->request);
	OP_AUTO_BUFFER struct op_buffer heading = { 0 };
	bool may_keep = version && geteuid() == 0 &&
			op_succeeds(op_file_read_value(AT_FDCWD, "/proc/sys/kernel/random/boot_id",
						       &heading));

	op_buffer_printf(&heading, " %" PRIx64 "\n", version);
	OP_TRY(op_buffer_check(&heading));
	if (may_keep && (exchange->result_fd = open_kept_copy(heading.bytes)) >= 0)
		return NULL;
	exchange->result_fd = memfd_create("kallsyms", MFD_CLOEXEC);
	if (exchange->result_fd < 0)
		return op_error_from_errno(errno, "cannot make a copy of " KALLSYMS);
	return write_copy(heading.bytes, exchange->result_fd);
}

/* Only a plain file of that name, which tells no more than /proc/kallsyms does. */
struct op_error *serve_cached_kallsyms(struct exchange *exchange)
{
	const char *path = op_cursor_string(&exchange->request);
	struct stat status;

	if (!exchange->grants->reads_cached_kallsyms)
		return request_refused();

	OP_AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	OP_TRY(op_safe_path_open_plain(folder, "kallsyms", &exchange->result_fd, &status));
	return S_ISREG(status.st_mode) ? NULL : request_refused();
}

static int call_bpf(enum bpf_cmd command, union bpf_attr *request)
{
	return (int)syscall(SYS_bpf, command, request, sizeof(*request));
}

static void append_bpf_functions(struct op_buffer *answer, uint32_t program_id)
{
	uint64_t addresses[MOST_FUNCTIONS] = { 0 };
	uint32_t sizes[MOST_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MOST_FUNCTIONS,
				      .nr_jited_func_lens = MOST_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)addresses,
				      .jited_func_lens = (uintptr_t)sizes };
	union bpf_attr request;

	/* The kernel wants every byte that a command does not use to be zero. */
	memset(&request, 0, sizeof(request));
	request.prog_id = program_id;

	OP_AUTO_CLOSE int program = call_bpf(BPF_PROG_GET_FD_BY_ID, &request);

	request.info.bpf_fd = (uint32_t)program;
	request.info.info_len = sizeof(info);
	request.info.info = (uintptr_t)&info;
	if (program < 0 || call_bpf(BPF_OBJ_GET_INFO_BY_FD, &request) < 0)
		return;
	for (uint32_t i = 0; i < OP_MIN(info.nr_jited_ksyms, MOST_FUNCTIONS); i++) {
		op_buffer_append_varint(answer, addresses[i]);
		op_buffer_append_varint(answer, sizes[i]);
	}
}

/* kallsyms has the names of compiled BPF functions, but no sizes. Only root sees any program. */
struct op_error *serve_bpf_functions(struct exchange *exchange)
{
	bool wants_ids = op_cursor_varint(&exchange->request);
	union bpf_attr request;

	memset(&request, 0, sizeof(request));
	while (call_bpf(BPF_PROG_GET_NEXT_ID, &request) == 0) {
		request.start_id = request.next_id;
		if (wants_ids)
			op_buffer_append_varint(exchange->answer, request.next_id);
		else
			append_bpf_functions(exchange->answer, request.next_id);
	}
	return NULL;
}
