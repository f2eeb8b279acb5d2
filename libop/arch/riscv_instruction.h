/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a 64-bit RISC-V instruction does to the integer registers and to the flow of control. */
#ifndef OP_ARCH_RISCV_INSTRUCTION_H
#define OP_ARCH_RISCV_INSTRUCTION_H

#include "libop/arch/arch.h"

enum op_riscv_register {
	OP_RISCV_ZERO = 0,
	OP_RISCV_RA = 1,
	OP_RISCV_SP = 2,
	OP_RISCV_T0 = 5,
	OP_RISCV_T1 = 6,
	OP_RISCV_S0 = 8,
	OP_RISCV_A0 = 10,
	OP_RISCV_T3 = 28,
};

/* s0 to s11. */
#define OP_RISCV_PRESERVED 0x0ffc0300U

enum op_riscv_operation {
	/* Writes something to rd, which is the zero register if it writes no integer register. */
	OP_RISCV_OTHER,
	/* rd = rs1 + rs2 + immediate. The zero register stands in for a missing operand. */
	OP_RISCV_ADD,
	OP_RISCV_AUIPC,
	/* Of eight bytes, at rs1 + immediate. */
	OP_RISCV_LOAD,
	OP_RISCV_STORE,
	OP_RISCV_BRANCH,
	OP_RISCV_JAL,
	OP_RISCV_JALR,
	/* A breakpoint, or an encoding that is illegal or unknown. */
	OP_RISCV_TRAP,
};

/* A compressed instruction is given as the one that it stands for. */
struct op_riscv_instruction {
	enum op_riscv_operation operation;
	uint8_t rd, rs1, rs2;
	int32_t immediate;
	uint8_t size;
};

/* Of a compressed instruction, the upper half of `bits` is ignored. */
struct op_riscv_instruction op_riscv_decode(uint32_t bits);

#endif
