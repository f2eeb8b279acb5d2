// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/reader/protocol.h"

#include "daemon/link.h"

#define PEER "the image reader"

struct op_error *reader_message_send(int socket, const struct op_buffer *message, int fd)
{
	return link_send(socket, PEER, message, fd);
}

struct op_error *reader_message_receive(int socket, struct op_buffer *message, int *fd)
{
	return link_receive(socket, PEER, message, fd);
}
