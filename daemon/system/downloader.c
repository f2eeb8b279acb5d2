// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/downloader.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/message.h"
#include "libop/base/privilege.h"
#include "libop/base/text.h"
#include "libop/elf/debuginfod.h"
#include "libop/elf/identity.h"
#include "libop/symbolizer/protocol.h"

#define CHILD_SOCKET 3

static struct op_error *serve_one(void)
{
	OP_AUTO_MESSAGE struct op_protocol_message request = OP_PROTOCOL_MESSAGE_INIT;
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(op_protocol_receive(CHILD_SOCKET, false, &request));

	const char *hex = op_cursor_string(&request.fields);
	bool executable = op_cursor_varint(&request.fields);

	if (hex[strspn(hex, "0123456789abcdef")])
		return op_protocol_garbled();

	OP_AUTO(op_error_destroy)
	struct op_error *error = op_debuginfod_download(hex, executable, &fd, &path);

	return op_protocol_answer(CHILD_SOCKET, error, NULL, &(struct op_buffer){ 0 }, fd);
}

static _Noreturn void serve(int socket)
{
	dup2(socket, CHILD_SOCKET);
	closefrom(CHILD_SOCKET + 1);
	close(STDIN_FILENO);
	if (op_succeeds(op_privilege_drop()))
		while (op_succeeds(serve_one()))
			;
	_exit(0);
}

struct op_error *downloader_start(struct downloader *downloader)
{
	int ends[2];

	if (!op_debuginfod_is_wanted())
		return NULL;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to a process for downloads");

	OP_AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	pid_t child = fork();

	if (child < 0)
		return op_error_from_errno(errno, "cannot start a process for downloads");
	if (!child)
		serve(theirs);
	*downloader = (struct downloader){ child, op_steal_fd(&ours) };
	return NULL;
}

void downloader_deinit(struct downloader *downloader)
{
	if (!downloader->pid)
		return;
	close(downloader->socket);
	TEMP_FAILURE_RETRY(waitpid(downloader->pid, NULL, 0));
	downloader->pid = 0;
}

struct op_error *downloader_get(struct downloader *downloader, const char *identity,
				bool executable, int *fd)
{
	const char *hex = op_text_after(identity, OP_BUILD_ID_PREFIX);

	if (!downloader->pid || !hex)
		return op_error_create(OP_ERROR_NOT_FOUND, "there is no debuginfod server");

	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_DOWNLOAD);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	op_buffer_append_string(&request, hex);
	op_buffer_append_varint(&request, executable);
	OP_TRY(op_protocol_send(downloader->socket, &request, -1));
	OP_TRY(op_protocol_receive(downloader->socket, true, &answer));
	OP_TRY(op_protocol_take_error(&answer));
	*fd = op_steal_fd(&answer.fd);
	return NULL;
}
