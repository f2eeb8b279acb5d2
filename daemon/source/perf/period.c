// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/period.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* The rate is never near the one asked for: workloads have round periods, as people's rates do. */
#define LEAST_DEVIATION 0.04
#define MOST_DEVIATION 0.12
/* A change starts the period again, so a counter that seldom fires must be left alone for long. */
#define SAMPLES_BETWEEN_CHANGES 64
#define SHORTEST_STRETCH_NS (50 * OP_NS_PER_MS)
/* Whoever gives a smaller count means exactly every so many events. */
#define SMALLEST_VARIED_COUNT 10000
/* AMD's IBS takes only multiples of this. */
#define PERIOD_STEP 16
/* The most samples a second that a count of cycles may give, and a CPU's speed if it is unknown. */
#define MOST_FLAT_HZ 50000
#define MOST_HZ_WITH_STACKS 10000
#define ASSUMED_CPU_KHZ 1000000
/* How often other events come is not known. This is OProfile's rule for their least count. */
#define CALL_GRAPH_FACTOR 15

bool perf_period_can_vary(const struct op_event *event)
{
	if (event->nanoseconds)
		return true;
	return event->kind == OP_EVENT_HARDWARE && event->encoding_count &&
	       event->encodings->type != PERF_TYPE_SOFTWARE &&
	       (!event->count || event->count >= SMALLEST_VARIED_COUNT);
}

void perf_period_init(struct perf_period *period, const struct op_event *event, uint32_t frequency)
{
	*period = (struct perf_period){ 0 };
	if (!perf_period_can_vary(event))
		return;
	period->is_clock = event->nanoseconds;
	/* The kernel turns a clock's rate into this period when it opens it. */
	if (period->is_clock && !event->count)
		period->nominal = (uint64_t)OP_NS_PER_SECOND / frequency;
	else
		period->nominal = event->count ? event->count : frequency;
	period->is_rate = !period->is_clock && !event->count;
	period->current = period->nominal;
}

bool perf_period_is_due(const struct perf_period *period, int64_t now_ns)
{
	return period->samples >= SAMPLES_BETWEEN_CHANGES &&
	       now_ns - period->changed_ns >= SHORTEST_STRETCH_NS;
}

int64_t perf_period_highest_rate(void)
{
	static int64_t hz;

	if (!hz)
		op_error_destroy(op_file_read_number(
			AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", &hz));
	return hz > 0 ? hz : INT64_MAX;
}

static uint64_t least_count(const struct source *source, const struct op_event *event)
{
	bool has_stacks = source_callgraph(source->options);
	uint64_t khz = source->run.cpu_khz ? source->run.cpu_khz : ASSUMED_CPU_KHZ;
	int64_t hz =
		OP_MIN(has_stacks ? MOST_HZ_WITH_STACKS : MOST_FLAT_HZ, perf_period_highest_rate());
	struct op_event cycles;

	if (!event->native.known || event->minimum == 1)
		return 0;
	if (op_succeeds(op_catalog_parse(source->catalog, op_catalog_cycles_name(source->catalog),
					 0, &cycles)) &&
	    cycles.native.number == event->native.number)
		return khz * 1000 / (uint64_t)hz;
	return has_stacks ? event->minimum * CALL_GRAPH_FACTOR : 0;
}

void perf_period_stretch(const struct source *source, struct op_event *event)
{
	uint64_t least = event->count ? least_count(source, event) : 0;

	if (event->count >= least)
		return;
	cli_note("%s is sampled with a count of %" PRIu64 ", since %" PRIu64 " could swamp a CPU",
		 event->name, least, event->count);
	event->count = least;
}

static bool has_room_above(const struct perf_period *period)
{
	double hz = period->is_rate ? (double)period->nominal :
				      (double)OP_NS_PER_SECOND / (double)period->nominal;

	return (!period->is_rate && !period->is_clock) ||
	       hz * (1 + MOST_DEVIATION) <= (double)perf_period_highest_rate();
}

void perf_period_vary(struct perf_period *period, int fd)
{
	if (!period->nominal)
		return;

	/* Faster and slower take turns, so that a short recording has the rate asked for too. */
	period->is_faster = period->changed_ns ? !period->is_faster : drand48() < 0.5;

	double deviation = LEAST_DEVIATION + drand48() * (MOST_DEVIATION - LEAST_DEVIATION);
	double pace = period->is_faster && has_room_above(period) ? 1 + deviation : 1 - deviation;
	uint64_t next = period->is_rate ? (uint64_t)((double)period->nominal * pace + 0.5) :
					  (uint64_t)((double)period->nominal / pace) / PERIOD_STEP *
						  PERIOD_STEP;

	period->changed_ns = op_clock_ns(CLOCK_MONOTONIC);
	period->samples = 0;
	period->previous = period->current;
	if (ioctl(fd, PERF_EVENT_IOC_PERIOD, &next) == 0)
		period->current = next;
	else
		period->last_weight = 0;
}

uint64_t perf_period_weigh(struct perf_period *period, uint64_t reported, int64_t time_ns,
			   bool is_own)
{
	bool is_current = time_ns >= period->changed_ns;
	uint64_t weight = reported;

	if (!period->nominal)
		return reported;
	/* A clock goes on reporting the period that it was opened or inherited with. */
	if (period->is_clock && reported == period->nominal)
		weight = is_current ? period->current : period->previous;
	if (!is_own || !is_current)
		return weight;

	/* The change threw away the period that had begun, of which half had passed on average. */
	uint64_t thrown_away = period->samples++ ? 0 : period->last_weight / 2;

	period->last_weight = weight;
	return weight + thrown_away;
}
