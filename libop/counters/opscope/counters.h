/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Reserve performance counters and read them. See opscope-counters(3).
 *
 * A monitor is a source of counters: a PMU, the kernel's software events, or one that the program
 * registers. A reservation is one counter, counting for the system, a process or a thread.
 *
 * A function that returns int gives 0, or a negative errno and a message in opscope_last_error().
 * Results come last and are set only on success; an object among them carries a reference that the
 * caller must drop. Each `unref` accepts NULL. Any object may be used from several threads at once.
 * A thread must hold a reference to whatever it passes in, except to a callback's own reservation.
 * Reservations do not survive fork().
 */
#ifndef OPSCOPE_COUNTERS_H
#define OPSCOPE_COUNTERS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct opscope_monitor;
struct opscope_counter;
struct opscope_config;
struct opscope_reservation;

/* Why this thread's last call failed. It lasts until the thread's next failure. */
const char *opscope_last_error(void);

/* Monitors */

/* It can count for one process or thread, across context switches. */
#define OPSCOPE_MONITOR_FOLLOWS_TASKS 0x1U
/* It reports overflows, so a threshold may be set. */
#define OPSCOPE_MONITOR_INTERRUPTS 0x2U

/* The list ends in NULL. Freeing it drops its references. */
int opscope_monitor_list(struct opscope_monitor ***monitors);
void opscope_monitor_list_free(struct opscope_monitor **monitors);

int opscope_monitor_find(const char *name, struct opscope_monitor **monitor);
struct opscope_monitor *opscope_monitor_ref(struct opscope_monitor *monitor);
void opscope_monitor_unref(struct opscope_monitor *monitor);

const char *opscope_monitor_name(const struct opscope_monitor *monitor);
unsigned int opscope_monitor_flags(const struct opscope_monitor *monitor);

/* 1 if it can be used from that CPU, otherwise 0. */
int opscope_monitor_usable_on(const struct opscope_monitor *monitor, int cpu);

/* Counters */

/* The list ends in NULL. Freeing it drops its references. */
int opscope_counter_list(struct opscope_monitor *monitor, struct opscope_counter ***counters);
void opscope_counter_list_free(struct opscope_counter **counters);

/*
 * Finds a counter of one monitor. With a NULL monitor, `name` is anything that `ocount -e` takes,
 * or a counter of a registered monitor.
 */
int opscope_counter_find(struct opscope_monitor *monitor, const char *name,
			 struct opscope_counter **counter);
struct opscope_counter *opscope_counter_ref(struct opscope_counter *counter);
void opscope_counter_unref(struct opscope_counter *counter);

/* These live as long as the counter. */
const char *opscope_counter_name(const struct opscope_counter *counter);
const char *opscope_counter_description(const struct opscope_counter *counter);
struct opscope_monitor *opscope_counter_monitor(const struct opscope_counter *counter);

/* 1 if it can be used from that CPU, otherwise 0. */
int opscope_counter_usable_on(const struct opscope_counter *counter, int cpu);

/* Configurations. A reservation takes a copy, so later changes do not reach it. */

int opscope_config_create(struct opscope_config **config);
struct opscope_config *opscope_config_ref(struct opscope_config *config);
void opscope_config_unref(struct opscope_config *config);

/*
 * The kernel's monitors take "kernel" and "user" (0 or 1), "mask", and the fields of a PMU's
 * format in sysfs. A key that the monitor does not know fails the reservation.
 */
int opscope_config_set(struct opscope_config *config, const char *key, uint64_t value);
int opscope_config_get(const struct opscope_config *config, const char *key, uint64_t *value);

/*
 * Called once for every `threshold` events counted, with the number of this call, from 1. It runs
 * on a thread of the library's, or within opscope_reservation_stop(), and never twice at once for
 * one reservation. It may call any function here.
 */
typedef void opscope_overflow_fn(struct opscope_reservation *reservation, uint64_t overflow,
				 void *data);

/* A threshold of 0 removes it. */
int opscope_config_set_threshold(struct opscope_config *config, uint64_t threshold,
				 opscope_overflow_fn *callback, void *data);

/* Reservations */

enum opscope_scope {
	/* Every task. The id is a CPU, or OPSCOPE_ALL_CPUS. */
	OPSCOPE_SCOPE_SYSTEM,
	/* All of a process's threads, present and future. The id is a pid, or OPSCOPE_SELF. */
	OPSCOPE_SCOPE_PROCESS,
	/* The id is a thread id, or OPSCOPE_SELF. */
	OPSCOPE_SCOPE_THREAD,
};

#define OPSCOPE_ALL_CPUS (-1)
#define OPSCOPE_SELF 0

/* No other reservation of this counter may overlap this one, and it is never multiplexed. */
#define OPSCOPE_RESERVE_EXCLUSIVE 0x1U
/* Also count the processes and threads that the owner starts from now on. */
#define OPSCOPE_RESERVE_CHILDREN 0x2U
/* Start when the owner next executes a program. */
#define OPSCOPE_RESERVE_START_ON_EXEC 0x4U

struct opscope_reading {
	/*
	 * The count, scaled up for the time that the counter was lent to others. Time on cores that
	 * lack the event is not made up for.
	 */
	uint64_t value;
	/* What was really counted since the reservation was made. Setting it changes only `value`.
	 */
	uint64_t raw;
	/* For how long it was started and its owner ran, and for how much of that it counted. */
	uint64_t enabled_ns;
	uint64_t running_ns;
};

/* It starts stopped, at 0. `config` may be NULL. A conflict gives -EBUSY and names the holder. */
int opscope_reserve(struct opscope_counter *counter, const struct opscope_config *config,
		    enum opscope_scope scope, int id, unsigned int flags,
		    struct opscope_reservation **reserved);
struct opscope_reservation *opscope_reservation_ref(struct opscope_reservation *reservation);

/* Dropping the last reference frees the counter. No callback starts after that. */
void opscope_reservation_unref(struct opscope_reservation *reservation);

int opscope_reservation_start(struct opscope_reservation *reservation);

/* When it returns, the callback has run for every threshold that was passed. */
int opscope_reservation_stop(struct opscope_reservation *reservation);

int opscope_reservation_read(struct opscope_reservation *reservation,
			     struct opscope_reading *reading);
int opscope_reservation_set(struct opscope_reservation *reservation, uint64_t value);

/* Monitors of the program's own */

struct opscope_request {
	/* The counter's place among the names that were registered. */
	size_t counter;
	/* Never NULL. It lasts as long as the reservation. */
	const struct opscope_config *config;
	/* Or 0. */
	uint64_t threshold;
	enum opscope_scope scope;
	/* Never OPSCOPE_SELF. */
	int id;
	unsigned int flags;
	/* Only for opscope_reservation_notify(), until `release` returns. */
	struct opscope_reservation *reservation;
};

/*
 * Each method gets the `data` that was registered, and those that return int give 0 or a negative
 * errno. The calls for one reservation never overlap; those for different ones may.
 */
struct opscope_monitor_methods {
	/* sizeof(struct opscope_monitor_methods), so that methods can be added. */
	size_t size;
	int (*reserve)(void *data, const struct opscope_request *request, void **state);
	void (*release)(void *data, void *state);
	int (*start)(void *data, void *state);
	int (*stop)(void *data, void *state);
	/* Fills in `raw`, which counts up from 0. With the two times too, the library scales it. */
	int (*read)(void *data, void *state, struct opscope_reading *reading);
	/* May be NULL, for all CPUs. */
	int (*usable_on)(void *data, int cpu);
	/* May be NULL. Called when the monitor's last reference has gone. */
	void (*destroy)(void *data);
};

/* `counters` ends in NULL. The names and the methods are copied. */
int opscope_monitor_register(const char *name, const char *const *counters, unsigned int flags,
			     const struct opscope_monitor_methods *methods, void *data,
			     struct opscope_monitor **monitor);

/* It can no longer be found or reserved. Existing reservations, and references, stay good. */
int opscope_monitor_unregister(struct opscope_monitor *monitor);

/* A monitor's way to say that a threshold may have been passed. Safe in a signal handler. */
void opscope_reservation_notify(struct opscope_reservation *reservation);

#ifdef __cplusplus
}
#endif

#endif
