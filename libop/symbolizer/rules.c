// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbolizer/rules.h"

#include <poll.h>

#include "libop/base/clock.h"
#include "libop/symbolizer/protocol.h"
#include "libop/unwind/tables.h"

#define MOST_OPEN 64
#define IDLE_MS 1000

struct open_file {
	uint64_t key;
	struct op_unwind_tables *tables;
	int64_t used_ns;
};

static struct open_file files[MOST_OPEN];

static struct op_error *find_file(uint64_t key, int fd, const char *path, struct open_file **result)
{
	struct open_file *coldest = files;

	for (struct open_file *file = files; file < files + MOST_OPEN; file++) {
		if (file->tables && file->key == key) {
			*result = file;
			return NULL;
		}
		if (file->used_ns < coldest->used_ns)
			coldest = file;
	}
	op_unwind_tables_destroy(coldest->tables);
	*coldest = (struct open_file){ .key = key };
	OP_TRY(op_unwind_tables_open(fd, path, &coldest->tables));
	*result = coldest;
	return NULL;
}

static void append_rule(struct op_unwind_tables *tables, uint64_t offset, struct op_buffer *answer)
{
	struct op_unwind_rule rule;
	struct op_unwind_stretch stretch = op_unwind_tables_find(tables, offset, &rule);

	op_buffer_append_varint(answer, stretch.start);
	op_buffer_append_varint(answer, stretch.size);
	op_buffer_append(answer, &rule, op_unwind_rule_size(rule.saved_count));
}

void rules_answer(struct op_cursor *request, bool briefs, int fd, struct op_buffer *answer)
{
	uint64_t key = op_cursor_varint(request);
	struct open_file *file = NULL;
	OP_AUTO(op_error_destroy)
	struct op_error *error = find_file(key, fd, op_cursor_string(request), &file);

	op_buffer_append_string(answer, error ? error->message : "");
	if (error)
		return;
	if (briefs)
		op_unwind_tables_append_compact(file->tables, op_cursor_varint(request), answer);
	else
		append_rule(file->tables, op_cursor_varint(request), answer);
	file->used_ns = op_clock_ns(CLOCK_MONOTONIC);
}

/* Whether any is left. */
static bool close_idle_files(void)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	bool any = false;

	for (struct open_file *file = files; file < files + MOST_OPEN; file++) {
		if (now_ns - file->used_ns >= IDLE_MS * OP_NS_PER_MS)
			op_unwind_tables_destroy(op_steal(file->tables));
		any |= file->tables != NULL;
	}
	return any;
}

void rules_await_request(void)
{
	while (close_idle_files() &&
	       poll(&(struct pollfd){ READER_SOCKET, POLLIN, 0 }, 1, IDLE_MS) == 0)
		;
}
