// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * Reservations. The number of callbacks that are due always comes from the count itself, so an
 * overflow interrupt is only a hint to look, and none is lost or doubled.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "libop/counters/counting.h"
#include "libop/counters/objects.h"
#include "libop/counters/perf.h"

#define ALL_FLAGS \
	(OPSCOPE_RESERVE_EXCLUSIVE | OPSCOPE_RESERVE_CHILDREN | OPSCOPE_RESERVE_START_ON_EXEC)
#define POLL_INTERVAL_MS 10

struct opscope_reservation {
	atomic_uint references;
	struct opscope_counter *counter;
	struct opscope_config *config;
	struct op_claim claim;

	/* Guards the calls into the monitor, and `offset`. It is never held in a callback. */
	pthread_mutex_t lock;
	/* For one of the kernel's counters; a registered monitor has `state` instead. */
	struct op_counting *counting;
	void *state;
	bool has_state;
	uint64_t offset;
	atomic_bool started;

	/* Held while callbacks run. It is recursive, as a callback may stop the reservation. */
	pthread_mutex_t delivery_lock;
	bool delivering;
	uint64_t delivered;

	int wake_fd;
	pthread_t watcher;
	bool has_watcher;
	/* The last reference has gone. If it went on the watcher's thread, that thread frees it. */
	atomic_bool released;
	bool freed_by_watcher;
};

static void destroy(struct opscope_reservation *reservation)
{
	const struct opscope_monitor *monitor = reservation->counter->monitor;

	op_counting_destroy(reservation->counting);
	if (reservation->has_state && reservation->started)
		monitor->methods.stop(monitor->data, reservation->state);
	if (reservation->has_state)
		monitor->methods.release(monitor->data, reservation->state);
	op_claim_drop(&reservation->claim);
	op_close(&reservation->wake_fd);
	pthread_mutex_destroy(&reservation->lock);
	pthread_mutex_destroy(&reservation->delivery_lock);
	opscope_config_unref(reservation->config);
	opscope_counter_unref(reservation->counter);
	free(reservation);
}

static struct op_error *method_result(const struct opscope_reservation *reservation,
				      const char *verb, int result)
{
	if (result >= 0)
		return NULL;
	return op_error_from_errno(-result, "the monitor %s cannot %s %s",
				   reservation->counter->monitor->name, verb,
				   reservation->counter->name);
}

/* The caller holds the lock. */
static struct op_error *read_counter(struct opscope_reservation *reservation,
				     struct opscope_reading *reading)
{
	const struct opscope_monitor *monitor = reservation->counter->monitor;

	*reading = (struct opscope_reading){ 0 };
	if (reservation->counting)
		return op_counting_read(reservation->counting, reading);
	OP_TRY(method_result(reservation, "read",
			     monitor->methods.read(monitor->data, reservation->state, reading)));
	reading->value = op_reading_scale(reading);
	return NULL;
}

static uint64_t callbacks_due(struct opscope_reservation *reservation)
{
	OP_HOLD(&reservation->lock);
	struct opscope_reading reading;

	if (!op_succeeds(read_counter(reservation, &reading)))
		return 0;
	return reading.raw / reservation->config->threshold;
}

static void deliver(struct opscope_reservation *reservation)
{
	OP_HOLD(&reservation->delivery_lock);
	const struct opscope_config *config = reservation->config;

	if (!config->threshold || reservation->delivering)
		return;
	reservation->delivering = true;
	for (uint64_t due = callbacks_due(reservation);
	     reservation->delivered < due && !reservation->released;)
		config->callback(reservation, ++reservation->delivered, config->callback_data);
	reservation->delivering = false;
}

static void *watch(void *argument)
{
	struct opscope_reservation *reservation = argument;
	struct op_counting *counting = reservation->counting;
	struct pollfd fds[] = {
		{ .fd = reservation->wake_fd, .events = POLLIN },
		{ .fd = counting ? op_counting_overflow_fd(counting) : -1, .events = POLLIN },
	};
	bool must_poll = counting && fds[1].fd < 0;
	eventfd_t ignored;

	while (!reservation->released) {
		poll(fds, OP_COUNT_OF(fds),
		     must_poll && reservation->started ? POLL_INTERVAL_MS : -1);
		eventfd_read(reservation->wake_fd, &ignored);
		/* The thread that was counted has ended. */
		if (fds[1].revents & ~POLLIN)
			fds[1].fd = -1;
		deliver(reservation);
	}
	if (reservation->freed_by_watcher) {
		pthread_detach(pthread_self());
		destroy(reservation);
	}
	return NULL;
}

/* The program's signals are not for this thread. */
static struct op_error *start_watcher(struct opscope_reservation *reservation)
{
	OP_HOLD(&reservation->delivery_lock);
	sigset_t all, previous;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);

	int number = pthread_create(&reservation->watcher, NULL, watch, reservation);

	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	reservation->has_watcher = !number;
	return number ? op_error_from_errno(number, "cannot start a thread for the callback") :
			NULL;
}

void opscope_reservation_notify(struct opscope_reservation *reservation)
{
	int saved = errno;

	if (reservation->wake_fd >= 0)
		eventfd_write(reservation->wake_fd, 1);
	errno = saved;
}

static struct op_error *check_abilities(const struct opscope_counter *counter,
					const struct opscope_request *request)
{
	const struct opscope_monitor *monitor = counter->monitor;
	bool of_system = request->scope == OPSCOPE_SCOPE_SYSTEM;

	if (monitor->unregistered)
		return op_error_from_errno(ENODEV, "the monitor %s has been unregistered",
					   monitor->name);
	if ((request->flags & ~ALL_FLAGS) ||
	    (of_system && (request->flags & ~OPSCOPE_RESERVE_EXCLUSIVE)))
		return op_error_create(OP_ERROR_INVALID, "the flags %#x do not fit this scope",
				       request->flags);
	if (!of_system && !(monitor->flags & OPSCOPE_MONITOR_FOLLOWS_TASKS))
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the monitor %s cannot follow context switches, so %s can only be counted system-wide",
			monitor->name, counter->name);
	if (request->threshold && !(monitor->flags & OPSCOPE_MONITOR_INTERRUPTS))
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the monitor %s has no overflow interrupt, so it can only count and takes no threshold",
			monitor->name);
	if (of_system && request->id != OPSCOPE_ALL_CPUS && !monitor->pmu &&
	    !opscope_monitor_usable_on(monitor, request->id))
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "the monitor %s cannot be used from CPU %d", monitor->name,
				       request->id);
	return NULL;
}

static struct op_error *reserve_from_kernel(struct opscope_reservation *reservation,
					    const struct opscope_request *request)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	uint64_t *key = reservation->claim.key.words;
	struct op_event event;

	OP_TRY(op_counter_resolve(reservation->counter, reservation->config, &catalog, &event));
	key[0] = event.encodings[0].type;
	memcpy(key + 1, event.encodings[0].config, sizeof(event.encodings[0].config));
	OP_TRY(op_claim_take(&reservation->claim));

	struct op_error *error = op_counting_create(&event, request, &reservation->counting);

	if (error && error->kind == OP_ERROR_PERMISSION && request->scope != OPSCOPE_SCOPE_SYSTEM &&
	    op_perf_paranoid() == 2 && op_perf_drop_kernel_if_denied(&event))
		return op_error_advise(
			error, "setting \"kernel\" to 0 in the configuration needs neither");
	return error;
}

static struct op_error *reserve_from_program(struct opscope_reservation *reservation,
					     const struct opscope_request *request)
{
	const struct opscope_monitor *monitor = reservation->counter->monitor;

	reservation->claim.key.monitor = monitor;
	reservation->claim.key.words[0] = request->counter;
	OP_TRY(op_claim_take(&reservation->claim));
	OP_TRY(method_result(
		reservation, "reserve",
		monitor->methods.reserve(monitor->data, request, &reservation->state)));
	reservation->has_state = true;
	return NULL;
}

static struct op_error *set_up(struct opscope_reservation *reservation,
			       const struct opscope_config *config, enum opscope_scope scope,
			       int id)
{
	const struct opscope_counter *counter = reservation->counter;

	OP_TRY(op_config_copy(config, &reservation->config));
	OP_TRY(op_claim_set_scope(&reservation->claim, scope, id));

	struct opscope_request request = { .counter = counter->index,
					   .config = reservation->config,
					   .threshold = reservation->config->threshold,
					   .scope = scope,
					   .id = reservation->claim.id,
					   .flags = reservation->claim.flags,
					   .reservation = reservation };

	OP_TRY(check_abilities(counter, &request));
	if (request.threshold) {
		reservation->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		if (reservation->wake_fd < 0)
			return op_error_from_errno(errno, "cannot reserve %s", counter->name);
	}
	OP_TRY(counter->monitor->pmu ? reserve_from_kernel(reservation, &request) :
				       reserve_from_program(reservation, &request));
	reservation->started = request.flags & OPSCOPE_RESERVE_START_ON_EXEC;
	return request.threshold ? start_watcher(reservation) : NULL;
}

int opscope_reserve(struct opscope_counter *counter, const struct opscope_config *config,
		    enum opscope_scope scope, int id, unsigned int flags,
		    struct opscope_reservation **reserved)
{
	struct opscope_reservation *reservation = malloc(sizeof(*reservation));

	if (!reservation)
		return op_counters_result(op_error_no_memory());
	*reservation = (struct opscope_reservation){
		.references = 1,
		.counter = opscope_counter_ref(counter),
		.claim = { .counter_name = counter->name, .flags = flags },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.delivery_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
		.wake_fd = -1,
	};

	struct op_error *error = set_up(reservation, config, scope, id);

	if (error)
		destroy(reservation);
	else
		*reserved = reservation;
	return op_counters_result(error);
}

struct opscope_reservation *opscope_reservation_ref(struct opscope_reservation *reservation)
{
	reservation->references++;
	return reservation;
}

/*
 * A callback holds no reference of its own. It is safe because the last holder waits for the
 * watcher, and `released` lets only one holder do so, should a running callback ref and unref.
 */
void opscope_reservation_unref(struct opscope_reservation *reservation)
{
	if (!reservation || --reservation->references ||
	    atomic_exchange(&reservation->released, true))
		return;
	if (reservation->has_watcher && pthread_equal(reservation->watcher, pthread_self())) {
		reservation->freed_by_watcher = true;
		return;
	}
	if (reservation->has_watcher) {
		opscope_reservation_notify(reservation);
		pthread_join(reservation->watcher, NULL);
	}
	destroy(reservation);
}

static struct op_error *enable(struct opscope_reservation *reservation, bool on)
{
	OP_HOLD(&reservation->lock);
	const struct opscope_monitor *monitor = reservation->counter->monitor;

	if (reservation->counting)
		OP_TRY(op_counting_enable(reservation->counting, on));
	else if (on != reservation->started)
		OP_TRY(method_result(reservation, on ? "start" : "stop",
				     (on ? monitor->methods.start : monitor->methods.stop)(
					     monitor->data, reservation->state)));
	reservation->started = on;
	return NULL;
}

int opscope_reservation_start(struct opscope_reservation *reservation)
{
	int result = op_counters_result(enable(reservation, true));

	opscope_reservation_notify(reservation);
	return result;
}

int opscope_reservation_stop(struct opscope_reservation *reservation)
{
	struct op_error *error = enable(reservation, false);

	deliver(reservation);
	return op_counters_result(error);
}

int opscope_reservation_read(struct opscope_reservation *reservation,
			     struct opscope_reading *reading)
{
	OP_HOLD(&reservation->lock);
	struct opscope_reading now;
	int result = op_counters_result(read_counter(reservation, &now));

	if (result)
		return result;
	now.value += reservation->offset;
	*reading = now;
	return 0;
}

struct op_counting *op_reservation_counting(const struct opscope_reservation *reservation)
{
	return reservation->counting;
}

int opscope_reservation_set(struct opscope_reservation *reservation, uint64_t value)
{
	OP_HOLD(&reservation->lock);
	struct opscope_reading now;
	int result = op_counters_result(read_counter(reservation, &now));

	if (!result)
		reservation->offset = value - now.value;
	return result;
}
