// SPDX-License-Identifier: GPL-2.0-or-later
/* Serves a recorder that looks for the files of a recording which was made elsewhere. */
#include <inttypes.h>

#include "libop/elf/elf_file.h"
#include "libop/symbolizer/server.h"
#include "libop/symbols/symbol_table.h"

struct op_error *serve_identify(struct job *job)
{
	OP_AUTO(op_elf_destroy) struct op_elf *elf = NULL;
	char identity[OP_IDENTITY_SIZE];

	OP_TRY(op_elf_open(job->request.fd, op_cursor_string(&job->request.fields), 0, &elf));
	op_buffer_append_varint(&job->answer, elf->header.e_machine);
	op_buffer_append_string(&job->answer, op_elf_build_id(elf, identity) ? identity : "");
	return NULL;
}

static struct op_error *append_symbol(void *text, const struct op_raw_symbol *symbol)
{
	/* The marks of the kernel's sections, such as _edata, are no objects. */
	if (*symbol->name && !symbol->object && !strpbrk(symbol->name, " \t\r\n"))
		op_buffer_printf(text, "%" PRIx64 " %c %s\n", symbol->address,
				 (symbol->in_code ? "Tt" : "Dd")[symbol->local], symbol->name);
	return NULL;
}

struct op_error *serve_kallsyms(struct job *job)
{
	OP_AUTO(op_elf_destroy) struct op_elf *elf = NULL;

	OP_TRY(op_elf_open(job->request.fd, op_cursor_string(&job->request.fields), 0, &elf));
	OP_TRY(op_symbol_reader_run(elf, append_symbol, &job->answer));
	op_buffer_append_string(&job->answer, "");
	return NULL;
}
