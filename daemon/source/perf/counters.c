// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/counters.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "daemon/system/broker.h"

void perf_counters_close(struct perf_counters *counters)
{
	if (!counters->by_id.entry_size)
		return;
	op_vector_for_each(ring, &counters->rings)
		perf_ring_unmap(ring);
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		close(counter->fd);
	op_vector_deinit(&counters->rings);
	op_table_deinit(&counters->by_id);
	op_close(&counters->epoll);
	*counters = (struct perf_counters){ 0 };
}

static struct op_error *replace(struct perf_counters *counters, struct perf_counter old)
{
	size_t first = old.event == OP_NONE ? 0 : counters->account_rings;
	const struct perf_ring *ring = &counters->rings.items[first];
	OP_AUTO_CLOSE int fd = -1;
	uint64_t id;

	while (ring->cpu != old.cpu)
		ring++;
	OP_TRY(broker_counter(old.event, old.cpu, &fd));
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return op_error_from_errno(errno, "cannot give it its ring back");

	struct perf_counter *counter = op_table_insert(&counters->by_id, &id, NULL);

	if (!counter)
		return op_error_no_memory();
	*counter = old;
	counter->id = id;
	counter->fd = op_steal_fd(&fd);
	counter->is_placeholder = false;
	counter->reported_lost = 0;
	perf_period_vary(&counter->period, counter->fd);
	ioctl(old.fd, PERF_EVENT_IOC_DISABLE, 0);
	ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
	/* A ring lives as long as the event that it was mapped from. */
	counter = op_table_find(&counters->by_id, &old.id);
	counter->cpu = OP_NONE;
	if (old.fd != ring->fd) {
		close(old.fd);
		op_table_remove(&counters->by_id, counter);
	}
	return NULL;
}

struct op_error *perf_counters_revive(struct perf_counters *counters, uint32_t cpu)
{
	/* Backwards, since only entries that are new or done with move. */
	for (size_t i = counters->by_id.count; i-- > 0;) {
		const struct perf_counter *counter = op_table_at(&counters->by_id, i);

		if (counter->cpu == cpu && counter->thread == OP_NONE)
			OP_TRY(replace(counters, *counter));
	}
	return NULL;
}

static struct op_error *enable(const struct perf_counter *counter, bool on)
{
	if (counter->cpu != OP_NONE && !counter->is_placeholder &&
	    ioctl(counter->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
		return op_error_from_errno(errno, "cannot %s sampling", on ? "start" : "stop");
	return NULL;
}

struct op_error *perf_counters_enable(const struct perf_counters *counters,
				      enum perf_counter_kind kind, bool on)
{
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (counter->kind == kind)
			OP_TRY(enable(counter, on));
	return NULL;
}

struct op_error *perf_counters_await_exec(const struct perf_counters *counters)
{
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (counter->thread == OP_NONE)
			OP_TRY(enable(counter, true));
	return NULL;
}

bool perf_counter_read(const struct perf_counter *counter, struct perf_reading *reading)
{
	*reading = (struct perf_reading){ 0 };
	return read(counter->fd, reading, sizeof(*reading)) > 0;
}

uint64_t perf_counter_take_losses(struct perf_counter *counter)
{
	uint64_t before = counter->reported_lost;
	struct perf_reading reading;

	if (perf_counter_read(counter, &reading))
		counter->reported_lost = OP_MAX(reading.lost, before);
	return counter->reported_lost - before;
}
