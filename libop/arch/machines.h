/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The rows of the table of architectures. Only libop/arch/ includes this header. */
#ifndef OP_ARCH_MACHINES_H
#define OP_ARCH_MACHINES_H

#include <elf.h>

#include "libop/arch/arch.h"

extern const struct op_arch op_arch_x86_64, op_arch_i386;
extern const struct op_arch op_arch_aarch64;
extern const struct op_arch op_arch_arm;
extern const struct op_arch op_arch_ppc64, op_arch_ppc;

#endif
