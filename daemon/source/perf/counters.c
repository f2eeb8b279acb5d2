// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/counters.h"

#include <errno.h>
#include <sys/ioctl.h>

void perf_counters_close(struct perf_counters *counters)
{
	if (!counters->by_id.entry_size)
		return;
	op_vector_for_each(ring, &counters->rings)
		perf_ring_unmap(ring);
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		close(counter->fd);
	op_vector_deinit(&counters->rings);
	op_vector_deinit(&counters->attrs);
	op_table_deinit(&counters->by_id);
	op_close(&counters->epoll);
	*counters = (struct perf_counters){ 0 };
}

uint32_t perf_counters_find_attr(const struct perf_counters *counters, struct perf_attr_key key)
{
	op_vector_for_each(known, &counters->attrs)
		if (known->key.role == key.role && known->key.event == key.event &&
		    known->key.encoding == key.encoding)
			return (uint32_t)(known - counters->attrs.items);
	return OP_NONE;
}

struct perf_ring *perf_counters_find_ring(const struct perf_counters *counters, enum perf_role role,
					  uint32_t cpu)
{
	op_vector_for_each(ring, &counters->rings)
		if (ring->role == role && ring->cpu == cpu)
			return ring;
	return NULL;
}

struct op_error *perf_counters_replace(struct perf_counters *counters, uint64_t old_id,
				       uint32_t attr, int *fd)
{
	struct perf_counter *counter = op_table_find(&counters->by_id, &old_id);
	const struct perf_counter old = *counter;
	const struct perf_ring *ring = perf_counters_find_ring(counters, old.role, old.cpu);
	uint64_t id;

	if (ioctl(*fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(*fd, PERF_EVENT_IOC_ID, &id) < 0)
		return op_error_from_errno(errno, "cannot give it its ring back");
	counter = op_table_insert(&counters->by_id, &id, NULL);
	if (!counter)
		return op_error_no_memory();
	*counter = old;
	counter->id = id;
	counter->fd = op_steal_fd(fd);
	counter->attr = attr;
	counter->is_placeholder = false;
	counter->reported_lost = 0;
	perf_period_vary(&counter->period, counter->fd);
	ioctl(old.fd, PERF_EVENT_IOC_DISABLE, 0);
	ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);

	/* A ring lives as long as the event that it was mapped from. */
	counter = op_table_find(&counters->by_id, &old_id);
	counter->cpu = OP_NONE;
	if (old.fd != ring->fd) {
		close(old.fd);
		op_table_remove(&counters->by_id, counter);
	}
	return NULL;
}

struct op_error *perf_counters_enable(const struct perf_counters *counters, enum perf_role role,
				      bool on)
{
	op_table_for_each(struct perf_counter, counter, &counters->by_id) {
		if (counter->role != role || counter->cpu == OP_NONE || counter->is_placeholder ||
		    (on && counters->attrs.items[counter->attr].opened.attr.enable_on_exec))
			continue;
		if (ioctl(counter->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
			return op_error_from_errno(errno, "cannot %s sampling",
						   on ? "start" : "stop");
	}
	return NULL;
}

struct op_error *perf_counters_disable_all(const struct perf_counters *counters)
{
	OP_TRY(perf_counters_enable(counters, PERF_SAMPLES, false));
	OP_TRY(perf_counters_enable(counters, PERF_SWITCHES, false));
	return perf_counters_enable(counters, PERF_SIDEBAND, false);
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
