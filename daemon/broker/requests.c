// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/broker/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "module/oprofile_abi.h"

struct op_error *request_refused(void)
{
	return op_error_create(OP_ERROR_PERMISSION, "the broker does not serve that request");
}

struct op_error *serve_enable_module(struct exchange *exchange)
{
	const char *value = op_cursor_varint(&exchange->request) ? "1" : "0";

	if (!exchange->grants->drives_module)
		return request_refused();

	OP_AUTO_CLOSE int fd = open(OPROFILEFS "/enable", O_WRONLY | O_CLOEXEC);

	if (fd < 0 || TEMP_FAILURE_RETRY(write(fd, value, 1)) != 1)
		return op_error_from_errno(errno, "cannot set " OPROFILEFS "/enable to %s", value);
	return NULL;
}

/* The module opens the file in the caller's sandbox, and the recorder's would refuse it. */
struct op_error *serve_cookie(struct exchange *exchange)
{
	uint64_t cookie = op_cursor_varint(&exchange->request);
	struct statfs system;

	if (!exchange->grants->drives_module || fstatfs(exchange->given_fd, &system) < 0 ||
	    system.f_type != OPROFILEFS_MAGIC)
		return request_refused();
	exchange->result_fd = ioctl(exchange->given_fd, OPROFILE_IOC_OPEN_COOKIE, &cookie);
	return exchange->result_fd < 0 ? op_error_from_errno(errno, "the module cannot open it") :
					 NULL;
}

struct op_error *serve_counter(struct exchange *exchange)
{
	const struct broker_grants *grants = exchange->grants;
	uint64_t index = op_cursor_varint(&exchange->request);
	int cpu = (int)op_cursor_varint(&exchange->request);
	const struct perf_event_attr *attr =
		index < grants->attr_count ?
			(const void *)((const char *)grants->attrs + index * grants->attr_size) :
			NULL;

	/* An inherited event was granted for the target's tasks, not for all on a CPU. */
	if (!attr || attr->inherit)
		return request_refused();
	exchange->result_fd =
		(int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	return exchange->result_fd < 0 ? op_error_from_errno(errno, "cannot open its events") :
					 NULL;
}

struct op_error *serve_real_time(struct exchange *exchange)
{
	pid_t thread = (pid_t)op_cursor_varint(&exchange->request);

	/* The null signal only tells whether the thread is the recorder's. */
	if (tgkill(exchange->is_in_broker ? getppid() : getpid(), thread, 0) < 0 ||
	    sched_setscheduler(thread, SCHED_FIFO | SCHED_RESET_ON_FORK,
			       &(struct sched_param){ .sched_priority = 1 }) < 0)
		return request_refused();
	return NULL;
}

struct op_error *serve_signal_command(struct exchange *exchange)
{
	uint64_t number = op_cursor_varint(&exchange->request);

	if (exchange->grants->command <= 0 ||
	    (number != SIGHUP && number != SIGINT && number != SIGQUIT && number != SIGTERM))
		return request_refused();
	kill(exchange->grants->command, (int)number);
	return NULL;
}

struct op_error *serve_remove_socket(struct exchange *exchange)
{
	if (!exchange->grants->socket_path)
		return request_refused();
	unlink(exchange->grants->socket_path);
	return NULL;
}

request_handler *const request_handlers[] = {
	serve_read_proc,       serve_list_tasks,
	serve_program_path,    serve_mapped_file,
	serve_image,	       serve_vdso,
	serve_blocked_stack,   serve_temporary_folder,
	serve_perf_map,	       serve_invoker_can_read,
	serve_bpf_functions,   serve_kernel_symbols,
	serve_cached_kallsyms, serve_enable_module,
	serve_cookie,	       serve_counter,
	serve_real_time,       serve_session_part,
	serve_capture_kernel,  serve_start_symbolizer,
	serve_end_symbolizer,  serve_signal_command,
	serve_remove_socket,
};

struct op_error *requests_serve(struct exchange *exchange)
{
	uint64_t index = op_cursor_varint(&exchange->request);

	if (index >= OP_COUNT_OF(request_handlers) || exchange->request.failed)
		return request_refused();

	struct op_error *error = request_handlers[index](exchange);

	if (!error)
		error = op_buffer_check(exchange->answer);
	if (error)
		op_close(&exchange->result_fd);
	return error;
}
