// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/broker/requests.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "daemon/broker/bpf_programs.h"
#include "daemon/control/channel.h"
#include "daemon/system/oprofilefs.h"
#include "module/oprofile_abi.h"

struct broker_grants broker_grants = { .session_dir = -1, .capture = -1 };

struct op_error *request_refused(void)
{
	return op_error_create(OP_ERROR_PERMISSION, "the opener does not serve that request");
}

static void append_function(void *answer, uint64_t address, uint32_t size)
{
	op_buffer_append_varint(answer, address);
	op_buffer_append_varint(answer, size);
}

static struct op_error *serve_bpf_functions(struct exchange *exchange)
{
	bool describes = op_cursor_varint(&exchange->request);
	uint64_t hash = bpf_programs_list(describes ? append_function : NULL, exchange->answer);

	append_function(exchange->answer, 0, 0);
	op_buffer_append_varint(exchange->answer, hash);
	return NULL;
}

static struct op_error *serve_drive_module(struct exchange *exchange)
{
	uint64_t order = op_cursor_varint(&exchange->request);

	if (!broker_grants.drives_module)
		return request_refused();
	return order == MODULE_DUMP ? oprofilefs_write(1, "dump") :
				      oprofilefs_write(order == MODULE_START, "enable");
}

/* The module opens the file in the caller's sandbox, and the recorder's would refuse it. */
static struct op_error *serve_cookie(struct exchange *exchange)
{
	uint64_t cookie = op_cursor_varint(&exchange->request);
	struct statfs system;

	if (!broker_grants.drives_module || fstatfs(exchange->given_fd, &system) < 0 ||
	    system.f_type != OPROFILEFS_MAGIC)
		return request_refused();
	exchange->result_fd = ioctl(exchange->given_fd, OPROFILE_IOC_OPEN_COOKIE, &cookie);
	return exchange->result_fd < 0 ? op_error_from_errno(errno, "the module cannot open it") :
					 NULL;
}

static struct op_error *serve_counter(struct exchange *exchange)
{
	uint32_t event = (uint32_t)op_cursor_varint(&exchange->request);
	uint32_t cpu = (uint32_t)op_cursor_varint(&exchange->request);

	return broker_grants.open_counter ?
		       broker_grants.open_counter(event, cpu, &exchange->result_fd) :
		       request_refused();
}

static struct op_error *serve_hurry_thread(struct exchange *exchange)
{
	pid_t thread = (pid_t)op_cursor_varint(&exchange->request);

	/* The null signal only tells whether the thread is the recorder's. */
	if (tgkill(broker_grants.is_apart ? getppid() : getpid(), thread, 0) < 0 ||
	    sched_setscheduler(thread, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }) <
		    0)
		return request_refused();
	return NULL;
}

static struct op_error *serve_signal_command(struct exchange *exchange)
{
	uint64_t number = op_cursor_varint(&exchange->request);

	if (broker_grants.command <= 0 ||
	    (number != SIGHUP && number != SIGINT && number != SIGQUIT && number != SIGTERM))
		return request_refused();
	kill(broker_grants.command, (int)number);
	return NULL;
}

static struct op_error *serve_remove_socket(struct exchange *exchange OP_UNUSED)
{
	if (!broker_grants.listens_for)
		return request_refused();
	channel_remove(broker_grants.listens_for);
	return NULL;
}

struct op_error *requests_serve(struct exchange *exchange)
{
	static request_handler *const handlers[REQUEST_COUNT] = {
		[REQUEST_READ_PROC] = serve_read_proc,
		[REQUEST_LIST_TASKS] = serve_list_tasks,
		[REQUEST_PROGRAM_PATH] = serve_program_path,
		[REQUEST_MAPPED_FILE] = serve_mapped_file,
		[REQUEST_IMAGE] = serve_image,
		[REQUEST_VDSO] = serve_vdso,
		[REQUEST_BLOCKED_STACK] = serve_blocked_stack,
		[REQUEST_TEMPORARY_FOLDER] = serve_temporary_folder,
		[REQUEST_PERF_MAP] = serve_perf_map,
		[REQUEST_GUEST_CAN_READ] = serve_guest_can_read,
		[REQUEST_BPF_FUNCTIONS] = serve_bpf_functions,
		[REQUEST_KERNEL_SYMBOLS] = serve_kernel_symbols,
		[REQUEST_DRIVE_MODULE] = serve_drive_module,
		[REQUEST_COOKIE] = serve_cookie,
		[REQUEST_COUNTER] = serve_counter,
		[REQUEST_HURRY_THREAD] = serve_hurry_thread,
		[REQUEST_SESSION_PART] = serve_session_part,
		[REQUEST_CAPTURE_KERNEL] = serve_capture_kernel,
		[REQUEST_START_SYMBOLIZER] = serve_start_symbolizer,
		[REQUEST_END_SYMBOLIZER] = serve_end_symbolizer,
		[REQUEST_SIGNAL_COMMAND] = serve_signal_command,
		[REQUEST_REMOVE_SOCKET] = serve_remove_socket,
	};
	uint64_t kind = op_cursor_varint(&exchange->request);
	struct op_error *error = kind < REQUEST_COUNT && !exchange->request.failed ?
					 handlers[kind](exchange) :
					 request_refused();

	if (!error)
		error = op_buffer_check(exchange->answer);
	if (error)
		op_close(&exchange->result_fd);
	return error;
}
