/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One event counted by the kernel over one scope, through as many descriptors as that takes. */
#ifndef OP_COUNTERS_COUNTING_H
#define OP_COUNTERS_COUNTING_H

#include "libop/counters/opscope/counters.h"
#include "libop/events/event.h"

struct op_counting;

/* The event is needed only during the call. */
OP_MUST_CHECK struct op_error *op_counting_create(const struct op_event *event,
						  const struct opscope_request *request,
						  struct op_counting **counting);
void op_counting_destroy(struct op_counting *counting);

OP_MUST_CHECK struct op_error *op_counting_enable(struct op_counting *counting, bool enable);
OP_MUST_CHECK struct op_error *op_counting_read(struct op_counting *counting,
						struct opscope_reading *reading);

/* Counts being added up, each task's or CPU's scaled by its own times. All zeros is empty. */
struct op_count_sum {
	struct opscope_reading reading;
	/* The time that `reading.value` covers, and that of tasks or CPUs that got no counter. */
	uint64_t estimated_ns;
	uint64_t missed_ns;
};

/* Adds what was counted since the last such call. */
OP_MUST_CHECK struct op_error *op_counting_add_change(struct op_counting *counting,
						      struct op_count_sum *sum);

/* The total. A task or CPU that never got a counter is estimated at the others' rate. */
struct opscope_reading op_count_sum_reading(const struct op_count_sum *sum);

/* How many threads were born while a process's counters were opened, and so may have none. */
size_t op_counting_uncertain_threads(const struct op_counting *counting);

/* A descriptor that becomes readable at each threshold, or -1 if the count has to be polled. */
int op_counting_overflow_fd(const struct op_counting *counting);

/* The estimate of what would have been counted had the counter been there all the time. */
uint64_t op_reading_scale(const struct opscope_reading *reading);

/* The threads of a process, in order. One that has gone has none. */
typedef OP_VECTOR(pid_t) op_thread_ids;
OP_MUST_CHECK struct op_error *op_process_threads(pid_t process, op_thread_ids *threads);
size_t op_threads_count_new(const op_thread_ids *before, const op_thread_ids *after);

/* Bounds how often the counters are opened again for a process that keeps starting threads. */
struct op_attach_tries {
	int count;
	int64_t deadline_ns;
};

struct op_attach_tries op_attach_tries_begin(void);
bool op_attach_tries_go_on(struct op_attach_tries *tries);

#endif
