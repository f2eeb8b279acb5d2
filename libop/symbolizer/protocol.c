// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbolizer/protocol.h"

#include "libop/base/message.h"

#define PEER "the image reader"

struct op_error *reader_message_send(int socket, const struct op_buffer *message, int fd)
{
	return op_message_send(socket, PEER, message, fd);
}

struct op_error *reader_message_receive(int socket, struct op_buffer *message, int *fd)
{
	return op_message_receive(socket, PEER, message, fd);
}
