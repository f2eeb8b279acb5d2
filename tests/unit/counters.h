/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the tests of reservations share. */
#ifndef OP_TESTS_COUNTERS_H
#define OP_TESTS_COUNTERS_H

#include <semaphore.h>
#include <time.h>

#include "libop/counters/objects.h"
#include "tests/unit/unit.h"

OP_DEFINE_AUTO(struct opscope_reservation, opscope_reservation_unref)
#define SCOPED_RESERVATION OP_AUTO(opscope_reservation_unref) struct opscope_reservation *

#define assert_done(call)                                     \
	do {                                                  \
		if ((call) != 0) {                            \
			fail_msg("%s", opscope_last_error()); \
			abort();                              \
		}                                             \
	} while (0)

#define assert_refused(call, number, words)                         \
	do {                                                        \
		assert_int_equal(-(call), number);                  \
		if (!strstr(opscope_last_error(), words))           \
			fail_msg("got '%s'", opscope_last_error()); \
	} while (0)

static inline uint64_t value_of(struct opscope_reservation *reservation)
{
	struct opscope_reading reading;

	assert_done(opscope_reservation_read(reservation, &reading));
	return reading.value;
}

struct calls {
	atomic_uint count;
	atomic_bool out_of_order;
	sem_t made;
};

static inline void calls_init(struct calls *calls)
{
	*calls = (struct calls){ 0 };
	sem_init(&calls->made, 0, 0);
}

static inline void note_call(struct opscope_reservation *reservation OP_UNUSED, uint64_t overflow,
			     void *data)
{
	struct calls *calls = data;

	if (++calls->count != overflow)
		calls->out_of_order = true;
	sem_post(&calls->made);
}

static inline void await_call(struct calls *calls)
{
	struct timespec limit = { .tv_sec = time(NULL) + 60 };

	assert_int_equal(sem_timedwait(&calls->made, &limit), 0);
}

#endif
