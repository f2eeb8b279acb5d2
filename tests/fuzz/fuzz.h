/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A target gives one input to one parser. The parser may refuse it; what it accepts must keep the
 * promises of its header. Anything else aborts. seeds.py shows the form of each target's input.
 */
#ifndef OP_TESTS_FUZZ_H
#define OP_TESTS_FUZZ_H

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/* True when the parser accepted the input and found something in it. */
typedef bool fuzz_target(struct op_cursor input);

#define FUZZ_TARGETS(X)     \
	X(stream)           \
	X(perf_records)     \
	X(captured_records) \
	X(perf_data)        \
	X(event_files)      \
	X(specs)            \
	X(daemonrc)         \
	X(perf_map)         \
	X(jitdump)          \
	X(eh_frame)         \
	X(exidx)            \
	X(old_samples)      \
	X(stored_blobs)

#define FUZZ_DECLARE(name) fuzz_target fuzz_##name;
FUZZ_TARGETS(FUZZ_DECLARE)

/* Exits if there is none of that name. */
fuzz_target *fuzz_find_target(const char *name);

__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *what);

#define FUZZ_ASSERT(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

#define FUZZ_MUST(call)                                                      \
	do {                                                                 \
		struct op_error *unexpected_ = (call);                       \
		if (unexpected_)                                             \
			fuzz_fail(__FILE__, __LINE__, unexpected_->message); \
	} while (0)

/* Whether there is no error. No small input is a reason to run out of memory. */
bool fuzz_accepts(struct op_error *error);

/* The next part: up to a form feed, or behind its length in two bytes, or all that is left. */
struct op_cursor fuzz_take_page(struct op_cursor *input);
struct op_cursor fuzz_take_sized(struct op_cursor *input);
struct op_cursor fuzz_take_up_to(struct op_cursor *input, size_t size);

/* Replaces the buffer's content with the rest of the input. */
void fuzz_copy(struct op_cursor input, struct op_buffer *buffer);

/* The working directory is a scratch folder. This writes the rest of the input to a file in it. */
void fuzz_write(const char *path, struct op_cursor input);
void fuzz_write_text(const char *path, const char *text);

#endif
