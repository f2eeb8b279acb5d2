// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/reader/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#define LARGEST_MESSAGE (UINT32_C(256) << 20)

union one_descriptor {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static struct op_error *broken_off(ssize_t result)
{
	if (result < 0 && errno == EAGAIN)
		return op_error_create(OP_ERROR_BUSY, "the image reader took too long");
	return op_error_create(OP_ERROR_SYSTEM, "the image reader ended");
}

struct op_error *reader_message_send(int socket, const struct op_buffer *message, int fd)
{
	uint32_t size = (uint32_t)message->size;
	union one_descriptor control = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
						     .cmsg_level = SOL_SOCKET,
						     .cmsg_type = SCM_RIGHTS } };
	struct msghdr header = { .msg_iov = &(struct iovec){ &size, sizeof(size) },
				 .msg_iovlen = 1 };

	OP_TRY(op_buffer_check(message));
	if (fd >= 0) {
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
	}

	ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL));

	for (size_t done = 0; sent > 0 && done < size; done += (size_t)sent)
		sent = TEMP_FAILURE_RETRY(
			send(socket, message->bytes + done, size - done, MSG_NOSIGNAL));
	return sent > 0 ? NULL : broken_off(sent);
}

struct op_error *reader_message_receive(int socket, struct op_buffer *message, int *fd)
{
	uint32_t size;
	union one_descriptor control = { 0 };
	struct msghdr header = { .msg_iov = &(struct iovec){ &size, sizeof(size) },
				 .msg_iovlen = 1,
				 .msg_control = fd ? &control : NULL,
				 .msg_controllen = fd ? sizeof(control) : 0 };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_WAITALL | MSG_CMSG_CLOEXEC));

	if (fd) {
		*fd = -1;
		if (control.header.cmsg_type == SCM_RIGHTS)
			memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	}
	if (got != sizeof(size) || size > LARGEST_MESSAGE)
		return broken_off(got);
	op_buffer_truncate(message, 0);
	if (!op_buffer_extend(message, size))
		return op_error_no_memory();
	for (size_t done = 0; got > 0 && done < size; done += (size_t)got)
		got = TEMP_FAILURE_RETRY(recv(socket, message->bytes + done, size - done, 0));
	return got > 0 ? NULL : broken_off(got);
}
