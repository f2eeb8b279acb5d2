// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbolizer/protocol.h"

#include "libop/base/message.h"
#include "libop/base/vector.h"

/* Only the client's errors are ever shown. */
#define PEER "the symbolizer"

void op_protocol_message_deinit(struct op_protocol_message *message)
{
	op_buffer_deinit(&message->bytes);
	op_close(&message->fd);
}

struct op_buffer op_protocol_request(enum op_protocol_kind kind)
{
	struct op_buffer request = { 0 };

	op_buffer_append_varint(&request, kind);
	return request;
}

struct op_error *op_protocol_send(int socket, const struct op_buffer *request, int fd)
{
	return op_message_send(socket, PEER, request, fd);
}

struct op_error *op_protocol_answer(int socket, const struct op_error *error,
				    const struct op_error *warning, const struct op_buffer *fields,
				    int fd)
{
	OP_AUTO_BUFFER struct op_buffer answer = op_protocol_request(OP_PROTOCOL_ANSWER);

	OP_TRY(op_buffer_check(fields));
	op_buffer_append_varint(&answer, error ? error->kind : 0);
	op_buffer_append_string(&answer, error ? error->message : "");
	op_buffer_append_string(&answer, warning ? warning->message : "");
	if (!error)
		op_buffer_append(&answer, op_buffer_text(fields), fields->size);
	return op_protocol_send(socket, &answer, fd);
}

struct op_error *op_protocol_receive(int socket, bool takes_fd, struct op_protocol_message *message)
{
	op_close(&message->fd);
	OP_TRY(op_message_receive(socket, PEER, &message->bytes, takes_fd ? &message->fd : NULL));
	message->fields = op_cursor_over(message->bytes.bytes, message->bytes.size, false);
	message->kind = op_cursor_varint(&message->fields);
	return NULL;
}

struct op_error *op_protocol_take_error(struct op_protocol_message *answer)
{
	uint64_t kind = op_cursor_varint(&answer->fields);
	const char *error = op_cursor_string(&answer->fields);

	answer->warning = op_cursor_string(&answer->fields);
	if (answer->kind != OP_PROTOCOL_ANSWER || answer->fields.failed)
		return op_protocol_garbled();
	/* Callers fall back on these two. Another kind, such as a lack of memory, is not ours. */
	if (kind != OP_ERROR_NOT_FOUND && kind != OP_ERROR_UNSUPPORTED)
		kind = OP_ERROR_INVALID;
	return *error ? op_error_create((enum op_error_kind)kind, "%s", error) : NULL;
}

struct op_error *op_protocol_take_texts(struct op_cursor *fields, const char ***texts)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(const char *) all = { 0 };

	while (op_cursor_left(fields))
		OP_TRY(op_vector_push(&all, op_cursor_string(fields)));
	OP_TRY(op_vector_push(&all, NULL));
	*texts = op_steal(all.items);
	return NULL;
}

struct op_error *op_protocol_garbled(void)
{
	return op_error_create(OP_ERROR_INVALID, PEER "'s answer makes no sense");
}
