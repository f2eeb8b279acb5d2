// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/opener.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

/* Far more than one image needs. */
#define MOST_REQUESTS 1000

struct request {
	int32_t folder;
	char name[PATH_MAX];
};

/* One byte, with a descriptor if the file was granted. */
struct reply {
	char byte;
	struct iovec part;
	struct msghdr message;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void reply_init(struct reply *reply)
{
	*reply = (struct reply){ .part = { &reply->byte, 1 },
				 .message = { .msg_iov = &reply->part,
					      .msg_iovlen = 1,
					      .msg_control = reply->control,
					      .msg_controllen = sizeof(reply->control) } };
}

void pp_grants_deinit(struct pp_grants *grants)
{
	pp_list_deinit(&grants->paths);
	pp_list_deinit(&grants->names);
	op_vector_deinit(&grants->statuses);
}

struct op_error *pp_opener_ask(int socket, int32_t folder, const char *name, int *fd)
{
	struct request request = { .folder = folder };
	struct reply reply;

	reply_init(&reply);
	snprintf(request.name, sizeof(request.name), "%s", name);
	if (TEMP_FAILURE_RETRY(send(socket, &request, sizeof(request), MSG_NOSIGNAL)) < 0 ||
	    TEMP_FAILURE_RETRY(recvmsg(socket, &reply.message, MSG_CMSG_CLOEXEC)) < 0)
		return op_error_from_errno(errno, "cannot ask for %s", name);

	const struct cmsghdr *granted = CMSG_FIRSTHDR(&reply.message);

	if (!granted)
		return op_error_create(OP_ERROR_NOT_FOUND, "%s is no ELF file", name);
	memcpy(fd, CMSG_DATA(granted), sizeof(*fd));
	return NULL;
}

/* The size is looked at first, since reading a file of /proc can have effects. */
int pp_opener_open_elf(int folder, const char *name, struct stat *status)
{
	OP_AUTO_CLOSE int fd = -1;
	char magic[SELFMAG];

	if (!op_succeeds(op_file_open_regular(folder, name, &fd)) || fstat(fd, status) < 0 ||
	    !status->st_size || status->st_size > (off_t)1 << 40 ||
	    pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return -1;
	return op_steal_fd(&fd);
}

static void send_reply(int socket, int fd)
{
	struct reply reply;

	reply_init(&reply);
	if (fd >= 0) {
		struct cmsghdr *rights = CMSG_FIRSTHDR(&reply.message);

		rights->cmsg_level = SOL_SOCKET;
		rights->cmsg_type = SCM_RIGHTS;
		rights->cmsg_len = CMSG_LEN(sizeof(fd));
		memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	} else {
		reply.message.msg_controllen = 0;
	}
	/* A child that has died is found out when its answer is read. */
	sendmsg(socket, &reply.message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

struct op_error *pp_opener_serve(int socket, const struct pp_opener_folder *folders,
				 size_t folder_count, struct pp_grants *grants)
{
	struct request request;

	for (int i = 0; i < MOST_REQUESTS; i++) {
		if (TEMP_FAILURE_RETRY(recv(socket, &request, sizeof(request), 0)) !=
		    sizeof(request))
			break;
		request.name[PATH_MAX - 1] = '\0';

		const struct pp_opener_folder *folder =
			(uint32_t)request.folder < folder_count ? &folders[request.folder] : NULL;
		struct stat status;
		OP_AUTO_CLOSE int fd =
			pp_opener_open_elf(folder ? folder->fd : AT_FDCWD, request.name, &status);

		send_reply(socket, fd);
		if (fd < 0)
			continue;

		OP_AUTO_FREE char *path =
			folder ? op_text_format("%s/%s", folder->path, request.name) :
				 strdup(request.name);

		OP_TRY(path ? pp_list_add(&grants->paths, path) : op_error_no_memory());
		OP_TRY(pp_list_add(&grants->names, request.name));
		OP_TRY(op_vector_push(&grants->statuses, status));
	}
	return NULL;
}
