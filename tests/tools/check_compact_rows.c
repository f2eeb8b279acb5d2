// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: check_compact_rows FILE STEP. At every STEP'th offset, and on both sides of each change,
 * compares the compact row with the rule that libdw gives. Prints each offset where they disagree,
 * and then how many had a compact row, and how many had none though their rule would fit one.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "libop/unwind/sources.h"

struct check {
	struct op_unwind_tables *tables;
	const struct op_arch *arch;
	uint64_t step, with_row, left_out;
};

static bool are_alike(struct op_compact_row a, struct op_compact_row b)
{
	a.start = b.start;
	return memcmp(&a, &b, sizeof(a)) == 0;
}

static bool is_below_cfa(struct op_unwind_value value)
{
	return op_unwind_is_slot(value) && value.offset < 0;
}

/* Leaves only the frame pointer among the rule's saved registers, as a compact row does. */
static void drop_other_registers(const struct op_arch *arch, struct op_unwind_rule *rule)
{
	size_t count = rule->saved_count;

	rule->saved_count = 0;
	for (size_t i = 0; i < count; i++)
		if (rule->saved[i].number == arch->fp)
			rule->saved[rule->saved_count++] = rule->saved[i];
}

static struct op_compact_row row_of_rule(const struct op_arch *arch,
					 const struct op_unwind_rule *rule)
{
	struct op_unwind_value link = rule->return_address;
	bool keeps_link = link.base == arch->link && !link.loads && !link.offset;

	if (rule->kind != OP_RULE_STEP || rule->flags || rule->cfa.loads ||
	    !(keeps_link || is_below_cfa(link)) ||
	    (rule->saved_count && !is_below_cfa(rule->saved[0].value)))
		return (struct op_compact_row){ 0 };
	return op_compact_make(arch, rule->cfa.base, rule->cfa.offset, link.offset,
			       rule->saved_count ? rule->saved[0].value.offset : 0);
}

static void compare(struct check *check, uint64_t offset, struct op_compact_row row)
{
	struct op_unwind_rule rule, expanded;

	op_unwind_tables_find(check->tables, offset, &rule);
	drop_other_registers(check->arch, &rule);

	struct op_compact_row truth = row_of_rule(check->arch, &rule);

	check->with_row += row.cfa_offset != 0;
	check->left_out += !row.cfa_offset && truth.cfa_offset;
	if (!row.cfa_offset)
		return;
	op_compact_expand(check->arch, row, &expanded);
	if (!are_alike(row, truth) || memcmp(&rule.cfa, &expanded.cfa, sizeof(rule.cfa)) != 0 ||
	    memcmp(&rule.return_address, &expanded.return_address, sizeof(rule.cfa)) != 0 ||
	    (expanded.saved_count && memcmp(rule.saved, expanded.saved, sizeof(*rule.saved)) != 0))
		printf("wrong at %" PRIx64 "\n", offset);
}

static struct op_error *check_chunk(struct check *check, uint64_t chunk)
{
	OP_AUTO_BUFFER struct op_buffer bytes = { 0 };

	op_unwind_tables_append_compact(check->tables, chunk, &bytes);

	const struct op_compact_table *table = (const void *)bytes.bytes;
	struct op_compact_row last = { 0 }, row = { 0 };

	if (table && !op_compact_table_is_sound(table, bytes.size))
		return op_error_create(OP_ERROR_INVALID, "chunk %" PRIu64 " is unsound", chunk);
	for (uint64_t at = chunk * OP_COMPACT_CHUNK; at < (chunk + 1) * OP_COMPACT_CHUNK; at++) {
		if (table)
			row = op_compact_find(table, at);
		if (last.cfa_offset && !are_alike(row, last))
			compare(check, at - 1, last);
		if (at % check->step == 0 || !are_alike(row, last))
			compare(check, at, row);
		last = row;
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

	struct check check = { tables, tables->arch, .step = step };

	for (uint64_t chunk = 0; chunk * OP_COMPACT_CHUNK < (uint64_t)status.st_size; chunk++)
		OP_TRY(check_chunk(&check, chunk));
	printf("%" PRIu64 " %" PRIu64 "\n", check.with_row, check.left_out);
	return NULL;
}

int main(int argc, char **argv)
{
	return argc == 3 ? cli_finish(check_file(argv[1], strtoull(argv[2], NULL, 10)), 1) : 2;
}
