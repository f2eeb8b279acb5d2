// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: check_briefs FILE STEP. At every STEP'th offset, and on both sides of each change,
 * compares the brief with the rule that libdw gives. Prints each offset where they disagree, and
 * then how many had a brief, and how many had none though their rule would fit one.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "libop/unwind/compact.h"
#include "libop/unwind/tables.h"

struct check {
	struct op_unwind_tables *tables;
	const struct op_arch *machine;
	uint64_t step, with_brief, left_out;
};

static bool are_alike(struct op_compact_row a, struct op_compact_row b)
{
	a.start = b.start;
	return memcmp(&a, &b, sizeof(a)) == 0;
}

static void compare(struct check *check, uint64_t offset, struct op_compact_row brief)
{
	struct op_unwind_rule rule, expanded;

	if (!op_unwind_tables_try(check->tables, offset, &rule).size)
		rule.kind = OP_RULE_CUT;

	struct op_compact_row truth = op_compact_of_rule(check->machine, &rule);

	check->with_brief += brief.reach != 0;
	check->left_out += !brief.reach && truth.reach;
	if (!brief.reach)
		return;
	op_compact_expand(check->machine, brief, &expanded);
	if (!are_alike(brief, truth) || memcmp(&rule.cfa, &expanded.cfa, sizeof(rule.cfa)) != 0 ||
	    memcmp(&rule.return_address, &expanded.return_address, sizeof(rule.cfa)) != 0 ||
	    (expanded.saved_count && memcmp(rule.saved, expanded.saved, sizeof(*rule.saved)) != 0))
		printf("wrong at %" PRIx64 "\n", offset);
}

static struct op_error *check_chunk(struct check *check, uint64_t chunk)
{
	OP_AUTO_BUFFER struct op_buffer bytes = { 0 };

	op_unwind_tables_append_briefs(check->tables, chunk, &bytes);

	const struct op_compact_table *table = (const void *)bytes.bytes;
	struct op_compact_row last = { 0 }, brief = { 0 };

	if (table && !op_compact_table_is_sound(table, bytes.size))
		return op_error_create(OP_ERROR_INVALID, "chunk %" PRIu64 " is unsound", chunk);
	for (uint64_t at = chunk * OP_COMPACT_CHUNK; at < (chunk + 1) * OP_COMPACT_CHUNK; at++) {
		if (table)
			brief = op_compact_find(table, at);
		if (last.reach && !are_alike(brief, last))
			compare(check, at - 1, last);
		if (at % check->step == 0 || !are_alike(brief, last))
			compare(check, at, brief);
		last = brief;
	}
	return NULL;
}

static struct op_error *check_file(const char *path, uint64_t step)
{
	OP_AUTO(op_unwind_tables_destroy) struct op_unwind_tables *tables = NULL;
	OP_AUTO_CLOSE int fd = -1;
	struct stat status = { 0 };

	OP_TRY(op_file_open_regular(AT_FDCWD, path, &fd));
	OP_TRY(op_unwind_tables_open(fd, path, &tables));
	fstat(fd, &status);

	struct check check = { tables, op_unwind_tables_machine(tables), .step = step };

	for (uint64_t chunk = 0; chunk * OP_COMPACT_CHUNK < (uint64_t)status.st_size; chunk++)
		OP_TRY(check_chunk(&check, chunk));
	printf("%" PRIu64 " %" PRIu64 "\n", check.with_brief, check.left_out);
	return NULL;
}

int main(int argc, char **argv)
{
	return argc == 3 ? cli_finish(check_file(argv[1], strtoull(argv[2], NULL, 10)), 1) : 2;
}
