/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the two disassemblers share: libopcodes in this process, and an objdump beside it. */
#ifndef OP_DISASM_DISASSEMBLER_H
#define OP_DISASM_DISASSEMBLER_H

#include "libop/disasm/code.h"
#include "libop/symbols/symbol_table.h"

/* One range of one region, on its way into `listing`. */
struct op_disassembly {
	struct op_image *image;
	const struct op_region *region;
	uint64_t offset;
	uint64_t size;
	const struct op_listing_options *options;
	struct op_listing *listing;
};

OP_MUST_CHECK struct op_error *op_disassembly_add(const struct op_disassembly *job,
						  uint64_t address, const struct op_buffer *text);

/* Appends "ADDRESS <NAME+0xDISTANCE>" if a function or a variable holds the address. */
bool op_disassembly_name_address(const struct op_disassembly *job, uint64_t address,
				 struct op_buffer *text);

/* What ARM or AArch64 code holds at `offset`; 0 on other machines. */
enum op_content op_disassembly_content(const struct op_disassembly *job, uint64_t offset);

/* OP_ERROR_UNSUPPORTED when this libopcodes lacks the machine. */
OP_MUST_CHECK struct op_error *op_disassemble_in_process(const struct op_disassembly *job);
OP_MUST_CHECK struct op_error *op_disassemble_by_objdump(const struct op_disassembly *job);

#endif
