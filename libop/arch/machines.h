/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The rows of the table of architectures, and their helpers. Private to libop/arch/. */
#ifndef OP_ARCH_MACHINES_H
#define OP_ARCH_MACHINES_H

#include <elf.h>

#include "libop/arch/arch.h"

extern const struct op_arch op_arch_x86_64, op_arch_i386;
extern const struct op_arch op_arch_aarch64;
extern const struct op_arch op_arch_arm;
extern const struct op_arch op_arch_ppc64, op_arch_ppc;
extern const struct op_arch op_arch_riscv;
extern const struct op_arch op_arch_s390, op_arch_spu;

/* Whether the bytes of a string literal lie at `distance` from the site. */
#define CODE_IS(site, distance, literal) op_code_is(site, distance, literal, sizeof(literal) - 1)

static inline bool op_code_is(struct op_code_site site, int64_t distance, const char *bytes,
			      size_t size)
{
	const uint8_t *code = op_code_near(site, distance, size);

	return code && memcmp(code, bytes, size) == 0;
}

/* Steps over the next `size` bytes if they are `value`. */
static inline bool op_code_accept(struct op_cursor *code, size_t size, uint64_t value)
{
	struct op_cursor ahead = *code;

	if (op_cursor_uint(&ahead, size) != value || ahead.failed)
		return false;
	*code = ahead;
	return true;
}

/* AArch64 shares these with 32-bit ARM. */
bool op_arm_is_mapping_symbol(const char *name);

bool op_riscv_trace_to_return(struct op_code_site site,
			      struct op_traced_value registers[OP_TRACED_REGISTERS]);

#endif
