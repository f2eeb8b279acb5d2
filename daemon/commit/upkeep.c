// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/upkeep.h"

#include "cli/message.h"
#include "libop/base/clock.h"

/* A short --keep drops something every second, which must not fill the log. */
#define TELLING_PAUSE_NS (600 * OP_NS_PER_SECOND)

void upkeep_flush(struct upkeep *upkeep)
{
	for (size_t i = 0; i < OP_COUNT_OF(upkeep->untold); i++) {
		OP_AUTO_BUFFER struct op_buffer text = { 0 };

		if (!upkeep->untold[i].option)
			continue;
		op_dropped_describe(&upkeep->untold[i], &text);
		cli_note("%s", op_buffer_text(&text));
		upkeep->untold[i] = (struct op_dropped){ 0 };
		upkeep->told_ns = op_clock_ns(CLOCK_MONOTONIC);
	}
}

bool upkeep_run(struct upkeep *upkeep, struct op_store *store, const struct settings *settings)
{
	struct op_trim trim;
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_store_trim(
		store, retention_of_session(settings->limits, !settings->no_image_cache), &trim);

	if (error && !upkeep->is_failing)
		cli_warn("%s", error->message);
	upkeep->is_failing = error;
	for (size_t i = 0; i < OP_COUNT_OF(upkeep->untold); i++)
		op_dropped_add(&upkeep->untold[i], &trim.dropped[i]);
	if (!upkeep->told_ns || op_clock_ns(CLOCK_MONOTONIC) - upkeep->told_ns >= TELLING_PAUSE_NS)
		upkeep_flush(upkeep);
	return trim.renumbered;
}
