// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: unwind_rules FILE [stretches]. For each offset on its input, prints where the return
 * address is. Or else a hash of the rule, and the start and size of the stretch that has it too.
 */
#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "libop/base/table.h"
#include "libop/unwind/tables.h"

static struct op_error *print_rules(const char *path, bool with_stretches)
{
	OP_AUTO(op_unwind_tables_destroy) struct op_unwind_tables *tables = NULL;
	OP_AUTO_CLOSE int fd = -1;
	struct op_unwind_rule rule;
	char line[32];

	OP_TRY(op_file_open_regular(AT_FDCWD, path, &fd));
	OP_TRY(op_unwind_tables_open(fd, path, &tables));
	while (fgets(line, sizeof(line), stdin)) {
		struct op_unwind_stretch stretch =
			op_unwind_tables_find(tables, strtoull(line, NULL, 16), &rule);
		struct op_unwind_value link = rule.return_address;

		if (link.base == OP_UNWIND_CFA)
			link = op_unwind_word_at(rule.cfa.base, rule.cfa.offset + link.offset);
		if (with_stretches)
			printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
			       op_hash_bytes(&rule, op_unwind_rule_size(rule.saved_count)),
			       stretch.start, stretch.size);
		else if (rule.kind != OP_RULE_STEP)
			puts(rule.kind == OP_RULE_ROOT ? "root" : "none");
		else
			printf("r%u%+" PRId32 " %sr%u%+" PRId32 "\n", rule.cfa.base,
			       rule.cfa.offset, link.loads ? "*" : "", link.base, link.offset);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	return argc > 1 ? cli_finish(print_rules(argv[1], argc > 2), 1) : 2;
}
