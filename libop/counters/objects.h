/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The objects behind the public interface. All but a configuration are constant once made. */
#ifndef OP_COUNTERS_OBJECTS_H
#define OP_COUNTERS_OBJECTS_H

#include <pthread.h>
#include <stdatomic.h>

#include "libop/base/arena.h"
#include "libop/counters/opscope/counters.h"
#include "libop/events/catalog.h"

struct opscope_monitor {
	atomic_uint references;
	const char *name;
	unsigned int flags;
	/* Set for a kernel monitor. A registered monitor has the fields below instead. */
	const struct op_pmu *pmu;

	struct opscope_monitor_methods methods;
	void *data;
	OP_VECTOR(const char *) counter_names;
	atomic_bool unregistered;
	struct op_arena arena;
};

struct opscope_counter {
	atomic_uint references;
	struct opscope_monitor *monitor;
	const char *name;
	const char *description;
	/* The counter's index among a registered monitor's names. */
	size_t index;
	/* A kernel counter's event spec, without a count. It is parsed at each reservation. */
	const char *spec;
	/* Counts only on its own monitor, even if other kinds of core have the event too. */
	bool confined;
	/* The CPUs that can use the counter. If it is empty, they are the monitor's. */
	struct op_cpu_set cpus;
	/* The spec already parsed, or NULL. */
	const struct op_event *event;
	struct op_arena arena;
};

struct op_config_value {
	const char *key;
	uint64_t value;
};

struct opscope_config {
	atomic_uint references;
	pthread_mutex_t lock;
	OP_VECTOR(struct op_config_value) values;
	struct op_arena keys;
	uint64_t threshold;
	opscope_overflow_fn *callback;
	void *callback_data;
};

OP_DEFINE_AUTO(struct opscope_monitor, opscope_monitor_unref)
OP_DEFINE_AUTO(struct opscope_counter, opscope_counter_unref)
OP_DEFINE_AUTO(struct opscope_config, opscope_config_unref)

static inline void op_unlock_at_exit(pthread_mutex_t **held)
{
	pthread_mutex_unlock(*held);
}

/* Holds a mutex until the end of the scope. */
#define OP_HOLD(mutex)               \
	OP_SCOPED(op_unlock_at_exit) \
	OP_UNUSED pthread_mutex_t *held_ = (pthread_mutex_lock(mutex), mutex)

/* Keeps the message for opscope_last_error(), destroys the error, and returns minus an errno. */
int op_counters_result(struct op_error *error);

/* The kernel's monitor for a PMU. */
OP_MUST_CHECK struct op_error *op_monitor_for_pmu(const struct op_pmu *pmu,
						  struct opscope_monitor **monitor);

/* A counter for a parsed event, which with its catalogue must outlive it. */
OP_MUST_CHECK struct op_error *op_counter_for_event(const struct op_event *event,
						    struct opscope_counter **counter);

/* What counts for a reservation of a kernel counter. Its use is not guarded by any lock. */
struct op_counting *op_reservation_counting(const struct opscope_reservation *reservation);

/* `config` may be NULL, for an empty one. */
OP_MUST_CHECK struct op_error *op_config_copy(const struct opscope_config *config,
					      struct opscope_config **copy);

/* A kernel counter's event with a configuration applied. `*catalog` may be set, to back it. */
OP_MUST_CHECK struct op_error *op_counter_resolve(const struct opscope_counter *counter,
						  const struct opscope_config *config,
						  struct op_catalog **catalog,
						  struct op_event *event);

/* A reservation's hold on a counter, which keeps an exclusive one from overlapping others. */
struct op_claim {
	/* What is counted: two names for one event have the same key. */
	struct {
		const struct opscope_monitor *monitor;
		uint64_t words[1 + OP_CONFIG_WORDS];
	} key;
	const char *counter_name;
	enum opscope_scope scope;
	/* A CPU, a process or a thread. */
	int id;
	/* For a process or a thread, its process. */
	pid_t process;
	unsigned int flags;
	struct op_claim *next;
};

/* Resolves OPSCOPE_SELF, checks that the owner exists, and fills in the scope's members. */
OP_MUST_CHECK struct op_error *op_claim_set_scope(struct op_claim *claim, enum opscope_scope scope,
						  int id);

/* The claim must not move until it is dropped. */
OP_MUST_CHECK struct op_error *op_claim_take(struct op_claim *claim);

/* Does nothing to one that was not taken. */
void op_claim_drop(struct op_claim *claim);

#endif
