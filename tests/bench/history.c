// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: history FOLDER SECONDS SAMPLES_A_SECOND. Writes a session that ends now, through the
 * store's writer as the recorder does, and leaves its run unfinished. Each sample has a stack of 30
 * random calls among 64 functions, so nearly every stack is new.
 */
#include <stdio.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/store/writer.h"

#define FUNCTIONS 64
#define FUNCTION_SIZE 0x40
#define DEPTH 30
#define PERIOD 100000

struct history {
	struct op_store *store;
	uint32_t event, context;
	uint32_t frames[FUNCTIONS];
	unsigned int seed;
};

static struct op_error *intern_program(struct history *history)
{
	struct op_stored_image program = { .path = "/opt/trees", .tgid = OP_NONE };
	struct op_context context = { 0, "trees", "/", OP_NONE, OP_NONE, .cpu = OP_NONE };

	OP_TRY(op_store_image(history->store, &program, &context.application));
	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		char text[16];
		struct op_name name = { context.application, (uint64_t)i * FUNCTION_SIZE,
					FUNCTION_SIZE, text };

		snprintf(text, sizeof(text), "f%u", i);
		OP_TRY(op_store_name(history->store, &name));
		OP_TRY(op_store_frame(history->store,
				      (struct op_frame){ name.image, name.offset + 8 },
				      &history->frames[i], NULL));
	}
	return op_store_context(history->store, &context, &history->context);
}

static struct op_error *add_sample(struct history *history)
{
	struct op_count count = { history->event, history->context, OP_STACK_COMPLETE, 1, PERIOD };

	for (int depth = 0; depth <= DEPTH; depth++) {
		uint32_t function = depth ? (uint32_t)rand_r(&history->seed) / 256 % FUNCTIONS : 0;

		OP_TRY(op_store_stack(history->store,
				      (struct op_stack){ count.stack, history->frames[function] },
				      &count.stack));
	}
	return op_store_count(history->store, &count);
}

static struct op_error *write_history(const char *folder, int64_t seconds, long samples)
{
	OP_AUTO(op_store_close) struct op_store *store = NULL;
	struct op_stored_event event = { "CPU_CLOCK", .count = PERIOD, .user = true,
					 .timed = true };
	struct op_run run = { .host = "history",
			      .source = "perf",
			      .word_size = 8,
			      .cpu_count = 1,
			      .callgraph_depth = DEPTH + 1 };

	run.wall_start_ns = (time(NULL) - seconds) * OP_NS_PER_SECOND;
	OP_TRY(op_store_open(folder, &store));

	struct history history = { store, .seed = 1 };
	struct op_trim trim = { .renumbered = true };

	OP_TRY(op_store_begin_run(store, &run, &event, 1, &history.event));
	for (int64_t second = 0; second < seconds; second++) {
		if (trim.renumbered)
			OP_TRY(intern_program(&history));
		for (long i = 0; i < samples; i++)
			OP_TRY(add_sample(&history));
		OP_TRY(op_store_commit(store, second * OP_NS_PER_SECOND,
				       (second + 1) * OP_NS_PER_SECOND));
		OP_TRY(op_store_trim(store, (struct op_store_limits){ 0 }, &trim));
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	return cli_finish(
		write_history(argv[1], strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10)), 1);
}
