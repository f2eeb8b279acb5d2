/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Walks a chain of frame pointers, for any of the machines below, on any host. It compiles both in
 * the module and in libop, and touches memory only through the caller's function, so it never
 * faults, allocates or waits.
 *
 * Fill in a struct op_frame_walk, then call op_frame_walk_next() while it returns OP_FRAME_CALLER.
 */
#ifndef OP_FRAME_WALK_H
#define OP_FRAME_WALK_H

#include <linux/types.h>
#ifndef __KERNEL__
#include <stdbool.h>
#include <stddef.h>
#endif

enum op_frame_machine {
	OP_FRAME_X86_64,
	OP_FRAME_I386,
	OP_FRAME_AARCH64,
	OP_FRAME_PPC64,
	OP_FRAME_ARM,
	OP_FRAME_NDS32,
	OP_FRAME_RISCV64,
};

struct op_frame_registers {
	/* On ARM, bit 0 is set in Thumb code. */
	__u64 pc;
	/* After a step, a lower bound only: frames do not record the stack pointer. */
	__u64 sp;
	/* On ppc64, the stack pointer again. */
	__u64 fp;
	/* The link register: nds32's lp. Only an interrupted frame has one. */
	__u64 lr;
	/* Only nds32 has this. */
	__u64 gp;
};

struct op_frame_walk {
	enum op_frame_machine machine;
	struct op_frame_registers registers;
	/* Whether the registers are those of interrupted code, not those at a call. */
	bool interrupted;
	unsigned int frames_left;
	/* The bits of a return address that hold AArch64's signature. The kernel decides which. */
	__u64 signature_bits;
	/*
	 * Reads an unsigned value of 2, 4 or 8 bytes, or returns false. Apart from the stack, it is
	 * asked for code near return addresses; without that, a leaf with no frame loses its
	 * caller.
	 */
	bool (*read)(void *context, __u64 address, unsigned int size, __u64 *value);
	void *context;
};

enum op_frame_step {
	/* The registers are now the caller's. */
	OP_FRAME_CALLER,
	/* The frame is marked as the outermost one. */
	OP_FRAME_ROOT,
	/* The chain is broken or unreadable, or frames_left ran out. */
	OP_FRAME_CUT,
};

/* Changes the walk only if it returns OP_FRAME_CALLER. */
enum op_frame_step op_frame_walk_next(struct op_frame_walk *walk);

/* How the link register of interrupted code stands to the return address that its frame gives. */
enum op_frame_link {
	/* It points back into the function, equals the saved address, or cannot be judged. */
	OP_LINK_IS_STALE,
	/* It is the caller of a function without a frame, so the saved address is that caller's. */
	OP_LINK_PRECEDES_SAVED,
	/* It is the caller of a leaf with a frame, which has saved no address. */
	OP_LINK_REPLACES_SAVED,
};

/* Reads only code, and of the registers only `pc` and `lr`. */
enum op_frame_link op_frame_walk_judge_link(const struct op_frame_walk *walk, __u64 saved);

/* The current frame's return address, without the Thumb bit. */
__u64 op_frame_walk_address(const struct op_frame_walk *walk);

#endif
