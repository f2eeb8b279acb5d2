// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/broker.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/message.h"
#include "libop/base/text.h"
#include "libop/sandbox/sandbox.h"

#define BROKER "the broker"
#define DELETED_MARK " (deleted)"
/* The short timeout is for what another user can make hang, such as a file on a FUSE mount. */
#define SHORT_TIMEOUT_SECONDS 10
#define LONG_TIMEOUT_SECONDS 120
#define MOST_HUNG_DEVICES 16
#define AMPLE_DESCRIPTORS 65536
/* For the store, the symbolizers and the control socket. */
#define RESERVED_DESCRIPTORS 32

/* The recorder sends the far end of each new link through this. */
static int switchboard = -1;
static pid_t broker_pid;
/* For a recorder that has no broker, and serves its own requests. */
static struct broker_grants own_grants = { .session_dir = -1, .capture = -1 };

static _Thread_local int own_link = -1;

struct op_error *split_privilege(const struct broker_grants *grants)
{
	const int folders[] = { grants->session_dir,
				grants->writes_capture ? grants->capture : -1 };

	if (!op_privilege_is_held()) {
		own_grants = *grants;
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		return op_sandbox_limit_calls(OP_SANDBOX_LONE_RECORDER);
	}
	OP_TRY(broker_fork(grants, &broker_pid, &switchboard));
	op_sandbox_leave_network();
	OP_TRY(op_privilege_become(grants->access.owner));
	OP_TRY(op_sandbox_confine_to(
		(const char *const[]){ "/proc", "/sys", "/dev/urandom", OPROFILEFS, NULL }, folders,
		OP_COUNT_OF(folders)));
	return op_sandbox_limit_calls(OP_SANDBOX_RECORDER);
}

bool split_has_broker(void)
{
	return broker_pid;
}

void split_leave_thread(void)
{
	op_close(&own_link);
}

void split_end(void)
{
	split_leave_thread();
	op_close(&switchboard);
	if (broker_pid)
		TEMP_FAILURE_RETRY(waitpid(broker_pid, NULL, WUNTRACED));
	broker_pid = 0;
}

int split_watch_fd(void)
{
	return switchboard;
}

static struct op_error *connect_thread(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to " BROKER);

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];

	OP_TRY(op_message_send(switchboard, BROKER, &(struct op_buffer){ 0 }, theirs));
	own_link = op_steal_fd(&ours);
	return NULL;
}

static struct op_error *exchange_messages(const struct op_buffer *request, int given_fd,
					  int seconds, struct op_buffer *answer, int *fd)
{
	if (own_link < 0)
		OP_TRY(connect_thread());
	op_message_set_timeout(own_link, seconds);

	struct op_error *error = op_message_send(own_link, BROKER, request, given_fd);

	if (!error)
		error = op_message_receive(own_link, BROKER, answer, fd);
	if (error)
		op_close(&own_link);
	if (error && error->kind == OP_ERROR_BUSY)
		error->number = ETIMEDOUT;
	return error;
}

static struct op_error *unpack_outcome(struct op_buffer *answer)
{
	struct op_cursor fields = op_cursor_over(answer->bytes, answer->size, false);

	if (answer->size && !answer->bytes[answer->size - 1]) {
		op_buffer_truncate(answer, answer->size - 1);
		return NULL;
	}

	enum op_error_kind kind = (enum op_error_kind)op_cursor_varint(&fields);
	int number = (int)op_cursor_varint(&fields);
	struct op_error *error = op_error_create(kind, "%s", op_cursor_string(&fields));

	if (error->kind != OP_ERROR_NO_MEMORY)
		error->number = number;
	return error;
}

struct op_error *split_ask(const struct op_buffer *request, int given_fd, int seconds,
			   struct op_buffer *answer, int *result_fd)
{
	struct op_cursor fields = op_cursor_over(request->bytes, request->size, false);
	struct exchange exchange = { &own_grants, false, fields, given_fd, answer, -1 };

	op_buffer_truncate(answer, 0);
	OP_TRY(op_buffer_check(request));

	struct op_error *error = broker_pid ? exchange_messages(request, given_fd, seconds, answer,
								&exchange.result_fd) :
					      requests_serve(&exchange);
	OP_AUTO_CLOSE int fd = exchange.result_fd;

	if (!error && broker_pid)
		error = unpack_outcome(answer);
	if (!error && result_fd && fd < 0)
		error = op_error_from_errno(EMFILE, "cannot open it");
	if (error) {
		op_buffer_truncate(answer, 0);
		return error->number == EMFILE ?
			       op_error_advise(error, "raise the limit that 'ulimit -Hn' shows") :
			       error;
	}
	if (result_fd)
		*result_fd = op_steal_fd(&fd);
	return NULL;
}

struct call {
	/* One of `request_handlers`. */
	request_handler *handler;
	const uint64_t *numbers;
	size_t number_count;
	const char *text;
	const int *given_fd;
	bool is_slow;
	/* Either may be NULL. */
	struct op_buffer *answer;
	int *result_fd;
};

#define NUMBERS(...)                                  \
	.numbers = (const uint64_t[]){ __VA_ARGS__ }, \
	.number_count = OP_COUNT_OF(((const uint64_t[]){ __VA_ARGS__ }))

static struct op_error *ask(const struct call *call)
{
	OP_AUTO_BUFFER struct op_buffer request = { 0 };
	OP_AUTO_BUFFER struct op_buffer unwanted = { 0 };
	size_t index = 0;

	while (request_handlers[index] != call->handler)
		index++;
	op_buffer_append_varint(&request, index);
	for (size_t i = 0; i < call->number_count; i++)
		op_buffer_append_varint(&request, call->numbers[i]);
	if (call->text)
		op_buffer_append_string(&request, call->text);
	return split_ask(&request, call->given_fd ? *call->given_fd : -1,
			 call->is_slow ? LONG_TIMEOUT_SECONDS : SHORT_TIMEOUT_SECONDS,
			 call->answer ? call->answer : &unwanted, call->result_fd);
}

#define ASK(...) ask(&(struct call){ .handler = __VA_ARGS__ })

static void take_status(const struct op_buffer *answer, struct stat *status)
{
	*status = answer->size == sizeof(*status) ? *(const struct stat *)(void *)answer->bytes :
						    (struct stat){ 0 };
}

struct op_error *broker_read_proc(struct op_buffer *content, const char *format, ...)
{
	char name[64];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(name, sizeof(name), format, arguments);
	va_end(arguments);
	return ASK(serve_read_proc, .text = name, .is_slow = !strchr(name, '/'), .answer = content);
}

struct op_error *broker_kernel_symbols(uint64_t version, int *fd)
{
	return ASK(serve_kernel_symbols, NUMBERS(version), .is_slow = true, .result_fd = fd);
}

struct op_error *broker_cached_kallsyms(const char *folder, int *fd)
{
	return ASK(serve_cached_kallsyms, .text = folder, .result_fd = fd);
}

struct op_error *broker_list_tasks(uint32_t tgid, struct op_buffer *ids)
{
	return ASK(serve_list_tasks, NUMBERS(tgid), .answer = ids);
}

/* A new descriptor has the lowest free number, so its number tells how many are in use. */
static struct op_error *spare_descriptors(int *fd)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
	    (rlim_t)*fd + OP_MIN(RESERVED_DESCRIPTORS, limit.rlim_cur / 3) < limit.rlim_cur)
		return NULL;
	op_close(fd);
	return op_error_create(
		OP_ERROR_SYSTEM,
		"too many files are open; raise the limit of %llu that 'ulimit -Hn' shows",
		(unsigned long long)limit.rlim_cur);
}

/* A file system that has hung is left alone for a minute, so that other files get their turn. */
static _Thread_local struct hung_device {
	uint64_t device;
	int64_t until_ns;
} hung_devices[MOST_HUNG_DEVICES];

struct op_error *broker_mapped_file(const struct mapped_file *file, int *fd, struct stat *status)
{
	struct hung_device *hung = &hung_devices[file->device % MOST_HUNG_DEVICES];
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };

	if (hung->device == file->device && op_clock_ns(CLOCK_MONOTONIC) < hung->until_ns)
		return op_error_create(OP_ERROR_BUSY, "its file system does not answer");

	struct op_error *error =
		ASK(serve_mapped_file,
		    NUMBERS(file->tid, file->start, file->end, file->device, file->inode,
			    file->generation, (uint64_t)file->mapped_ns),
		    .text = file->path, .answer = &answer, .result_fd = fd);

	if (error && error->number == ETIMEDOUT)
		*hung = (struct hung_device){ file->device, op_clock_ns(CLOCK_MONOTONIC) +
								    60 * OP_NS_PER_SECOND };
	take_status(&answer, status);
	return error ? error : spare_descriptors(fd);
}

/* The broker's working directory is not ours. */
struct op_error *broker_image(const char *path, int *fd)
{
	OP_AUTO_FREE char *absolute = NULL;

	if (*path != '/')
		OP_TRY(op_file_absolute_path(path, &absolute));
	return ASK(serve_image, .text = absolute ? absolute : path, .result_fd = fd);
}

bool broker_invoker_can_read(const char *path, int fd)
{
	return op_succeeds(ASK(serve_invoker_can_read, .text = path, .given_fd = &fd));
}

static struct op_error *copy_vdso(const void *bytes, size_t size, int *result, struct stat *status)
{
	OP_AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);

	OP_TRY(op_file_write_fd(fd, "a copy of the vdso", bytes, size));
	if (fstat(fd, status) < 0)
		return op_error_from_errno(errno, "cannot copy the vdso");
	*result = op_steal_fd(&fd);
	return NULL;
}

struct op_error *broker_own_vdso(int *result, struct stat *status)
{
	OP_AUTO_BUFFER struct op_buffer maps = { 0 };
	unsigned long start = getauxval(AT_SYSINFO_EHDR);
	char range[32];

	OP_TRY(op_file_read(AT_FDCWD, "/proc/self/maps", SIZE_MAX / 2, &maps));
	snprintf(range, sizeof(range), "\n%08lx-", start);

	const char *line = strstr(op_buffer_text(&maps), range);

	if (!start || !line)
		return op_error_create(OP_ERROR_NOT_FOUND, "this kernel has no vdso");

	unsigned long end = strtoul(line + strlen(range), NULL, 16);

	// NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds numbers.
	return copy_vdso((const void *)start, end - start, result, status);
}

struct op_error *broker_vdso_of(uint32_t tid, int *fd, struct stat *status)
{
	OP_AUTO_BUFFER struct op_buffer vdso = { 0 };

	OP_TRY(ASK(serve_vdso, NUMBERS(tid), .answer = &vdso));
	return copy_vdso(vdso.bytes, vdso.size, fd, status);
}

struct op_error *broker_blocked_stack(uint32_t tid, struct op_buffer *buffer,
				      struct blocked_stack *stack)
{
	OP_TRY(ASK(serve_blocked_stack, NUMBERS(tid), .answer = buffer));

	struct op_cursor answer = op_cursor_over(buffer->bytes, buffer->size, false);

	stack->pc = op_cursor_varint(&answer);
	stack->sp = op_cursor_varint(&answer);
	stack->size = op_cursor_left(&answer);
	stack->bytes = op_cursor_take(&answer, stack->size);
	return NULL;
}

void broker_program_path(uint32_t tid, char *path, size_t size)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };

	op_error_destroy(ASK(serve_program_path, NUMBERS(tid), .answer = &answer));
	snprintf(path, size, "%s", op_buffer_text(&answer));
}

void broker_trim_deleted_mark(char *path)
{
	if (op_text_ends_with(path, DELETED_MARK))
		path[strlen(path) - strlen(DELETED_MARK)] = '\0';
}

int broker_temporary_folder(uint32_t tgid)
{
	int fd = -1;

	op_error_destroy(ASK(serve_temporary_folder, NUMBERS(tgid), .result_fd = &fd));
	return fd;
}

bool broker_perf_map(int folder, uint32_t pid, int *fd, struct stat *status)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	bool is_there = op_succeeds(ASK(serve_perf_map, NUMBERS(pid), .given_fd = &folder,
					.answer = &answer, .result_fd = fd));

	take_status(&answer, status);
	return is_there;
}

void broker_list_bpf(bool wants_ids, struct op_buffer *list)
{
	op_error_destroy(
		ASK(serve_bpf_functions, NUMBERS(wants_ids), .is_slow = true, .answer = list));
}

struct op_error *broker_enable_module(bool is_on)
{
	return ASK(serve_enable_module, NUMBERS(is_on), .is_slow = true);
}

struct op_error *broker_cookie(int buffer, uint64_t cookie, int *fd)
{
	return ASK(serve_cookie, NUMBERS(cookie), .given_fd = &buffer, .result_fd = fd);
}

struct op_error *broker_counter(uint32_t attr, uint32_t cpu, int *fd)
{
	return ASK(serve_counter, NUMBERS(attr, cpu), .result_fd = fd);
}

bool broker_real_time(void)
{
	return op_succeeds(ASK(serve_real_time, NUMBERS((uint64_t)gettid())));
}

struct op_error *broker_session_part(int folder, const struct access *access,
				     enum session_part part, int *fd)
{
	if (!split_has_broker())
		return session_part_open(folder, access, part, fd);
	return ASK(serve_session_part, NUMBERS(part), .is_slow = true, .result_fd = fd);
}

struct op_error *broker_capture_kernel(unsigned int number, int *fd)
{
	return ASK(serve_capture_kernel, NUMBERS(number), .is_slow = true, .result_fd = fd);
}

static struct op_error *start_symbolizer(pid_t *pid, int *socket)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };

	OP_TRY(ASK(serve_start_symbolizer, .is_slow = true, .answer = &answer,
		   .result_fd = socket));

	struct op_cursor fields = op_cursor_over(answer.bytes, answer.size, false);

	*pid = (pid_t)op_cursor_varint(&fields);
	return NULL;
}

static void end_symbolizer(pid_t pid)
{
	op_error_destroy(ASK(serve_end_symbolizer, NUMBERS((uint64_t)pid)));
}

const struct op_symbolizer_launcher broker_symbolizer_launcher = { start_symbolizer,
								   end_symbolizer };

void broker_signal_command(int number)
{
	op_error_destroy(ASK(serve_signal_command, NUMBERS((uint64_t)number)));
}

void broker_remove_socket(void)
{
	op_error_destroy(ASK(serve_remove_socket));
}

void broker_raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	if (limit.rlim_max >= AMPLE_DESCRIPTORS ||
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ AMPLE_DESCRIPTORS, AMPLE_DESCRIPTORS }) < 0)
		setrlimit(RLIMIT_NOFILE, &limit);
}
