// SPDX-License-Identifier: GPL-2.0-or-later
/* The opener's answers about the session directory and a capture, which need not be the recorder's.
 */
#include "daemon/broker/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "daemon/commit/image_cache.h"
#include "daemon/source/file/manifest.h"
#include "libop/base/safe_path.h"
#include "libop/store/layout.h"

OP_DEFINE_AUTO(DIR, closedir)

/* What root makes in the directory of the user who ran sudo must not lock that user out. */
static struct op_error *open_file(const char *name, mode_t mode, int *fd)
{
	struct stat folder, file;

	OP_TRY(op_safe_path_open_own(broker_grants.session_dir, name, O_RDWR, mode, fd));
	if (geteuid() != 0 || fstat(broker_grants.session_dir, &folder) < 0 ||
	    fstat(*fd, &file) < 0 || file.st_uid != 0)
		return NULL;
	/* Whoever can open the lock can hold it. */
	fchmod(*fd, file.st_mode & mode);
	if (!file.st_size && folder.st_uid == op_accounts_invoking_user() &&
	    fchown(*fd, folder.st_uid, folder.st_gid) < 0)
		return op_error_from_errno(errno, "cannot give %s to user %u", name, folder.st_uid);
	return NULL;
}

/* The session directory may be a project's, with pictures in a folder of that name. */
static struct op_error *check_is_cache(int folder)
{
	OP_AUTO(closedir) DIR *listing = op_safe_path_list(folder);

	for (const char *name; (name = op_safe_path_next(listing));)
		if (!image_cache_owns(name))
			return op_error_create(OP_ERROR_INVALID,
					       OP_IMAGES_FOLDER " holds %s, which is not opscope's",
					       name);
	return NULL;
}

static struct op_error *open_folder(int parent, const char *name, int *fd)
{
	OP_TRY(op_safe_path_open_folder(parent, name, true, fd));
	if (broker_grants.access.is_private && strcmp(name, OP_IMAGES_FOLDER) == 0)
		OP_TRY(check_is_cache(*fd));
	return access_take_over(&broker_grants.access, *fd, name);
}

struct op_error *serve_session_part(struct exchange *exchange)
{
	int *fd = &exchange->result_fd;

	switch (op_cursor_varint(&exchange->request)) {
	case SESSION_LOCK:
		return open_file(OP_LOCK_FILE, 0600, fd);
	case SESSION_DUMP_MARK:
		return open_file("complete_dump", 0644, fd);
	case SESSION_SAMPLES:
		return open_folder(broker_grants.session_dir, OP_SAMPLES_FOLDER, fd);
	case SESSION_IMAGES:
		return open_folder(broker_grants.session_dir, OP_IMAGES_FOLDER, fd);
	case SESSION_CAPTURED_IMAGES:
		return broker_grants.writes_capture ?
			       open_folder(broker_grants.capture, OP_IMAGES_FOLDER, fd) :
			       request_refused();
	default:
		return request_refused();
	}
}

struct op_error *serve_capture_kernel(struct exchange *exchange)
{
	struct stat status;
	char name[32];

	snprintf(name, sizeof(name), CAPTURE_KERNEL,
		 (unsigned int)op_cursor_varint(&exchange->request));
	if (!broker_grants.writes_capture) {
		OP_TRY(op_safe_path_open_plain(broker_grants.capture, name, &exchange->result_fd,
					       &status));
		return S_ISREG(status.st_mode) ? NULL : request_refused();
	}
	/* For the owner alone, since the kernel's addresses are in it. */
	exchange->result_fd =
		openat(broker_grants.capture, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return exchange->result_fd < 0 ? op_error_from_errno(errno, "cannot create %s", name) :
					 NULL;
}
