// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/cgroup.h>
#include <linux/kallsyms.h>
#include <linux/module.h>

#include "encoder.h"
#include "event_buffer.h"
#include "init_code.h"
#include "run.h"

/* What the reader has been told in this batch. All zeros means nothing. */
static struct {
	bool cpu;
	bool task;
	bool cookie;
	u64 time;
	enum oprofile_code mode;
	unsigned long cookie_value;
	struct op_anonymous anonymous;
	unsigned long init_function;
} stated;

/* Unlike the above, a period holds until the next PERIOD. 0 stands for the counter's count. */
static u32 stated_periods[OP_STREAM_COUNTERS];

#define ADD_EXTENDED(code, payload) \
	op_event_buffer_add_extended(code, payload, sizeof(*(payload)), NULL, 0)

void op_encoder_init(void)
{
	memset(stated_periods, 0, sizeof(stated_periods));
	/* The reader has set no count for this counter. */
	stated_periods[OPROFILE_BOOT_COUNTER] = U32_MAX;
}

void op_encoder_begin_batch(void)
{
	memset(&stated, 0, sizeof(stated));
}

void op_encoder_task_changed(void)
{
	stated.task = false;
}

static bool commit(void)
{
	if (op_event_buffer_commit())
		return true;
	op_encoder_begin_batch();
	return false;
}

static void add_classic(enum oprofile_code code, unsigned long payload)
{
	op_event_buffer_add_code(code);
	op_event_buffer_add(payload);
}

static void state_cpu_and_time(unsigned int cpu, u64 nanoseconds)
{
	struct oprofile_time time = { .nanoseconds = nanoseconds };

	if (!stated.cpu)
		add_classic(OPROFILE_CPU_SWITCH, cpu);
	if (stated.time != nanoseconds)
		ADD_EXTENDED(OPROFILE_TIME, &time);
	stated.cpu = true;
	stated.time = nanoseconds;
}

static void state_period(const struct op_entry *sample)
{
	struct oprofile_period period = {
		.period = sample->period ?: op_run.counters[sample->counter].count,
		.counter = sample->counter,
	};

	if (stated_periods[sample->counter] != sample->period)
		ADD_EXTENDED(OPROFILE_PERIOD, &period);
}

static void state_mode(const struct op_location *location)
{
	enum oprofile_code mode =
		location->place == OP_PLACE_KERNEL ? OPROFILE_KERNEL_ENTER : OPROFILE_KERNEL_EXIT;

	if (stated.mode != mode)
		op_event_buffer_add_code(mode);
	stated.mode = mode;
}

static void add_cgroup(struct cgroup *cgroup)
{
#ifdef CONFIG_CGROUPS
	static char path[PATH_MAX];
	struct oprofile_cgroup record = { .id = cgroup_id(cgroup) };

	path[0] = '\0';
	cgroup_path(cgroup, path, sizeof(path));
	op_event_buffer_add_extended(OPROFILE_CGROUP, &record, sizeof(record), path, strlen(path));
#endif
}

static void state_task(const struct op_cpu_buffer *buffer)
{
	const struct op_task *task = &buffer->task;
	struct oprofile_thread_name name = {};

	if (stated.task)
		return;
	add_classic(OPROFILE_CTX_SWITCH, task->tid);
	op_event_buffer_add(op_cookie_value(buffer->application));
	add_classic(OPROFILE_CTX_TGID, task->tgid);
	memcpy(name.name, task->name, strnlen(task->name, sizeof(name.name)));
	ADD_EXTENDED(OPROFILE_THREAD_NAME, &name);
	if (task->cgroup)
		add_cgroup(task->cgroup);
	stated.task = true;
	stated.cookie = false;
}

static void state_cookie(unsigned long value)
{
	if (stated.cookie && stated.cookie_value == value)
		return;
	add_classic(OPROFILE_COOKIE_SWITCH, value);
	stated.cookie = true;
	stated.cookie_value = value;
	stated.anonymous = (struct op_anonymous){};
}

static void state_anonymous(const struct op_anonymous *anonymous)
{
	struct oprofile_anon_map map = { .start = anonymous->start, .end = anonymous->end };
	const char *name = anonymous->name ?: "";

	state_cookie(OPROFILE_NO_COOKIE);
	if (memcmp(&stated.anonymous, anonymous, sizeof(*anonymous)))
		op_event_buffer_add_extended(OPROFILE_ANON_MAP, &map, sizeof(map), name,
					     strlen(name));
	stated.anonymous = *anonymous;
}

static noinline void state_init_function(unsigned long address)
{
	static char names[MODULE_NAME_LEN + KSYM_NAME_LEN];
	struct op_init_function function;
	int length;

	if (!op_init_code_find(address, &function) || stated.init_function == function.record.start)
		return;
	length = scnprintf(names, sizeof(names), "%s %s", function.module_name, function.name);
	op_event_buffer_add_extended(OPROFILE_INIT_FUNCTION, &function.record,
				     sizeof(function.record), names, length);
	stated.init_function = function.record.start;
}

/* A caller's address may lie just past its function. */
static void add_address(const struct op_location *location, unsigned int counter, bool is_caller)
{
	if (location->place == OP_PLACE_COOKIE)
		state_cookie(op_cookie_value(location->cookie));
	else if (location->place == OP_PLACE_ANONYMOUS)
		state_anonymous(&location->anonymous);
	else if (!list_empty(&op_loading_modules))
		state_init_function(location->address - is_caller);
	op_event_buffer_add(location->address);
	op_event_buffer_add(counter);
}

static const struct op_location *frame(const struct op_cpu_buffer *buffer, unsigned int depth)
{
	return &op_cpu_buffer_at(buffer, buffer->tail + depth)->location;
}

static bool define_cookie(const struct op_location *location)
{
	return location->place != OP_PLACE_COOKIE || op_cookie_define(location->cookie);
}

static bool define_cookies(const struct op_cpu_buffer *buffer, unsigned int callers,
			   const struct op_user_stack *stack)
{
	unsigned int i;

	for (i = 0; i <= callers; i++)
		if (!define_cookie(frame(buffer, i)))
			return false;
	for (i = 0; stack && i < stack->mapping_count; i++)
		if (!define_cookie(&stack->mappings[i].location))
			return false;
	return op_cookie_define(buffer->application);
}

static void add_code_mapping(const struct op_code_mapping *mapping)
{
	const struct op_location *location = &mapping->location;
	struct oprofile_user_code code = { .start = mapping->start, .end = mapping->end };
	const char *name = "";

	if (location->place == OP_PLACE_LOST)
		return;
	if (location->place == OP_PLACE_COOKIE) {
		code.offset = location->address;
		code.cookie = op_cookie_value(location->cookie);
	} else {
		name = location->anonymous.name ?: "";
	}
	op_event_buffer_add_extended(OPROFILE_USER_CODE, &code, sizeof(code), name, strlen(name));
}

static void add_stack(const struct op_user_stack *stack)
{
	const size_t most = OPROFILE_MAX_PAYLOAD_BYTES - sizeof(struct oprofile_user_stack);
	const struct op_user_thread *thread = &stack->thread;
	const struct op_stack_piece *piece;
	size_t i;

	op_event_buffer_add_extended(OPROFILE_USER_REGISTERS, &thread->head, sizeof(thread->head),
				     thread->values, thread->head.count * sizeof(u64));
	for (i = 0; i < stack->mapping_count; i++)
		add_code_mapping(&stack->mappings[i]);
	op_for_each_stack_piece(piece, stack) {
		for (i = 0; i < piece->size; i += most) {
			struct oprofile_user_stack part = { .address = piece->address + i };

			op_event_buffer_add_extended(OPROFILE_USER_STACK, &part, sizeof(part),
						     piece->bytes + i,
						     min_t(size_t, piece->size - i, most));
		}
	}
}

size_t op_encoder_stack_size(const struct op_user_stack *stack)
{
	/* A mapping's entry is about as large as its record. Records add under 1/64 to the bytes.
	 */
	return sizeof(stack->thread) + stack->mapping_count * sizeof(*stack->mappings) +
	       stack->size + stack->size / 64;
}

bool op_encoder_write_sample(const struct op_cpu_buffer *buffer, unsigned int callers,
			     const struct op_user_stack *stack)
{
	const struct op_entry *sample = op_cpu_buffer_at(buffer, buffer->tail);
	struct oprofile_trace_status status = { .flags = sample->trace_flags };
	unsigned int depth;

	if (!define_cookies(buffer, callers, stack))
		return false;
	state_cpu_and_time(buffer->cpu, buffer->time);
	state_period(sample);
	if (sample->traced)
		op_event_buffer_add_code(OPROFILE_TRACE_BEGIN);
	state_mode(&sample->location);
	state_task(buffer);
	add_address(&sample->location, sample->counter, false);
	for (depth = 1; depth <= callers; depth++) {
		state_mode(frame(buffer, depth));
		add_address(frame(buffer, depth), 0, true);
	}
	if (stack)
		add_stack(stack);
	if (callers < sample->callers)
		status.flags &= ~OPROFILE_TRACE_COMPLETE;
	if (status.flags || stack)
		ADD_EXTENDED(OPROFILE_TRACE_STATUS, &status);
	if (!commit())
		return false;
	stated_periods[sample->counter] = sample->period;
	return true;
}

bool op_encoder_write_repeat(const struct op_cpu_buffer *buffer, const struct op_entry *sample)
{
	if (stated.time != buffer->time)
		state_cpu_and_time(buffer->cpu, buffer->time);
	op_event_buffer_add(sample->location.address);
	op_event_buffer_add(sample->counter);
	return commit();
}

static bool write_loss(struct op_cpu_buffer *buffer, unsigned int cause, unsigned int counter)
{
	atomic_long_t *unreported = &buffer->unreported[cause][counter];
	struct oprofile_loss loss = {
		.samples = (unsigned long)atomic_long_read(unreported),
		.cause = cause,
		.counter = counter,
	};

	if (!loss.samples)
		return true;
	state_cpu_and_time(buffer->cpu, ktime_get_mono_fast_ns());
	ADD_EXTENDED(OPROFILE_LOSS, &loss);
	if (!commit())
		return false;
	atomic_long_sub(loss.samples, unreported);
	return true;
}

bool op_encoder_write_losses(struct op_cpu_buffer *buffer)
{
	unsigned int counter, cause;

	for (counter = 0; counter < OP_STREAM_COUNTERS; counter++) {
		if (!op_run.counters[counter].enabled)
			continue;
		for (cause = 1; cause < OP_LOSS_CAUSE_LIMIT; cause++)
			if (!write_loss(buffer, cause, counter))
				return false;
	}
	return true;
}

bool op_encoder_write_module_loaded(void)
{
	op_event_buffer_add_code(OPROFILE_MODULE_LOADED);
	return commit();
}
