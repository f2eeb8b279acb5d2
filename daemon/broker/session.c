// SPDX-License-Identifier: GPL-2.0-or-later
/* The folders that only root may be able to write: the session directory, a capture and /run. */
#include "daemon/broker/requests.h"

#include <errno.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"

struct op_error *run_folder_make(void)
{
	/* The session's umask would keep other users from the sockets. */
	if (mkdir(RUN_FOLDER, 0755) == 0)
		chmod(RUN_FOLDER, 0755);
	return op_file_make_directories(RUN_FOLDER, 0755);
}

/* What root makes in the directory of the user who ran sudo must not lock that user out. */
static struct op_error *open_file(int parent, const char *name, mode_t mode, int *fd)
{
	struct op_account invoker;
	struct stat folder, file;

	OP_TRY(op_safe_path_open_own(parent, name, O_RDWR, mode, fd));
	if (geteuid() != 0 || fstat(parent, &folder) < 0 || fstat(*fd, &file) < 0 ||
	    file.st_uid != 0)
		return NULL;
	/* Whoever can open the lock can hold it. */
	fchmod(*fd, file.st_mode & mode);
	if (!file.st_size && op_privilege_find_invoker(&invoker) && folder.st_uid == invoker.user &&
	    fchown(*fd, folder.st_uid, folder.st_gid) < 0)
		return op_error_from_errno(errno, "cannot give %s to user %u", name, folder.st_uid);
	return NULL;
}

bool is_name_of_cached_image(const char *name)
{
	return op_text_after(name, "build-id-") || op_text_after(name, "sha1-");
}

/* The session directory may be a project's, with pictures in a folder of that name. */
static struct op_error *check_is_cache(int folder)
{
	OP_AUTO(closedir) DIR *listing = op_safe_path_list(folder);

	for (const char *name; (name = op_safe_path_next(listing));)
		if (!is_name_of_cached_image(name))
			return op_error_create(OP_ERROR_INVALID,
					       OP_IMAGES_FOLDER " holds %s, which is not opscope's",
					       name);
	return NULL;
}

struct op_error *session_part_open(int folder, const struct access *access, enum session_part part,
				   int *result)
{
	const char *name = part == SESSION_SAMPLES ? OP_SAMPLES_FOLDER : OP_IMAGES_FOLDER;
	OP_AUTO_CLOSE int fd = -1;

	if (part == SESSION_LOCK) {
		OP_TRY(open_file(folder, OP_LOCK_FILE, 0600, &fd));
	} else if (part == SESSION_DUMP_MARK) {
		OP_TRY(open_file(folder, "complete_dump", 0644, &fd));
	} else {
		OP_TRY(op_safe_path_open_folder(folder, name, true, &fd));
		if (access->is_private && part != SESSION_SAMPLES)
			OP_TRY(check_is_cache(fd));
		OP_TRY(access_take_over(access, fd, name));
	}
	*result = op_steal_fd(&fd);
	return NULL;
}

struct op_error *serve_session_part(struct exchange *exchange)
{
	const struct broker_grants *grants = exchange->grants;
	uint64_t part = op_cursor_varint(&exchange->request);
	bool is_in_capture = part == SESSION_CAPTURED_IMAGES;

	if (part > SESSION_CAPTURED_IMAGES || (is_in_capture && !grants->writes_capture))
		return request_refused();
	return session_part_open(is_in_capture ? grants->capture : grants->session_dir,
				 &grants->access, (enum session_part)part, &exchange->result_fd);
}

struct op_error *serve_capture_kernel(struct exchange *exchange)
{
	struct stat status;
	char name[32];

	snprintf(name, sizeof(name), CAPTURE_KERNEL,
		 (unsigned int)op_cursor_varint(&exchange->request));
	if (!exchange->grants->writes_capture) {
		OP_TRY(op_safe_path_open_plain(exchange->grants->capture, name,
					       &exchange->result_fd, &status));
		return S_ISREG(status.st_mode) ? NULL : request_refused();
	}
	/* For the owner alone, since the kernel's addresses are in it. */
	exchange->result_fd = openat(exchange->grants->capture, name,
				     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return exchange->result_fd < 0 ? op_error_from_errno(errno, "cannot create %s", name) :
					 NULL;
}
