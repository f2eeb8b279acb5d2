// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The kernel takes 60 ms to write out its symbols, so a copy is kept for the next recording. Its
 * first line says which boot and which modules it is of.
 */
#include "daemon/broker/requests.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "daemon/control/channel.h"
#include "libop/base/file.h"

#define COPY CONTROL_FOLDER "/kallsyms"
/* Enough to tell whether the kernel shows its addresses as it did then. */
#define OPENING_SIZE 512

static bool is_up_to_date(int copy, const struct op_buffer *opening)
{
	OP_AUTO_FREE char *found = malloc(opening->size);
	struct stat status;

	return found && fstat(copy, &status) == 0 && status.st_uid == geteuid() &&
	       pread(copy, found, opening->size, 0) == (ssize_t)opening->size &&
	       memcmp(found, opening->bytes, opening->size) == 0;
}

static struct op_error *write_rest(int kallsyms, int draft)
{
	char piece[1 << 14];
	ssize_t size;

	while ((size = TEMP_FAILURE_RETRY(read(kallsyms, piece, sizeof(piece)))) > 0)
		OP_TRY(op_file_write_fd(draft, COPY, piece, (size_t)size));
	return size < 0 ? op_error_from_errno(errno, "cannot read /proc/kallsyms") : NULL;
}

/* It has no name until it is whole. */
static struct op_error *make_copy(int kallsyms, const struct op_buffer *opening, int *copy)
{
	OP_TRY(channel_make_folder());

	OP_AUTO_CLOSE int draft = open(CONTROL_FOLDER, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0400);

	if (draft < 0)
		return op_error_from_errno(errno, "cannot create " COPY);
	unlink(COPY);
	OP_TRY(op_file_write_fd(draft, COPY, opening->bytes, opening->size));
	OP_TRY(write_rest(kallsyms, draft));
	/* If another recording was quicker, its copy serves the next. */
	if (linkat(AT_FDCWD, op_file_link_of(draft).path, AT_FDCWD, COPY, AT_SYMLINK_FOLLOW) < 0 &&
	    errno != EEXIST)
		return op_error_from_errno(errno, "cannot create " COPY);
	*copy = open(op_file_link_of(draft).path, O_RDONLY | O_CLOEXEC);
	return *copy < 0 ? op_error_from_errno(errno, "cannot open " COPY) : NULL;
}

struct op_error *serve_kernel_symbols(struct exchange *exchange)
{
	OP_AUTO_BUFFER struct op_buffer opening = { 0 };
	OP_AUTO_CLOSE int kallsyms = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
	OP_AUTO_CLOSE int copy = open(COPY, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char first[OPENING_SIZE];
	struct statfs system;

	if (geteuid() != 0 || fstatfs(kallsyms, &system) < 0 || system.f_type != PROC_SUPER_MAGIC ||
	    read(kallsyms, first, sizeof(first)) != sizeof(first))
		return request_refused();
	OP_TRY(op_file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &opening));
	op_buffer_truncate(&opening, strcspn(op_buffer_text(&opening), "\n"));
	op_buffer_printf(&opening, " %" PRIx64 "\n", op_cursor_varint(&exchange->request));
	op_buffer_append(&opening, first, sizeof(first));
	OP_TRY(op_buffer_check(&opening));
	if (!is_up_to_date(copy, &opening))
		return make_copy(kallsyms, &opening, &exchange->result_fd);
	exchange->result_fd = op_steal_fd(&copy);
	return NULL;
}
