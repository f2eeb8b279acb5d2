/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The `unit_masks` file: sets of values that narrow what an event counts. */
#ifndef OP_EVENTS_UNIT_MASKS_H
#define OP_EVENTS_UNIT_MASKS_H

#include "libop/base/vector.h"
#include "libop/events/data_file.h"

/* Bits of `extra`. All but PEBS lie where x86's event select register has them. */
#define OP_EXTRA_EDGE (1U << 18)
#define OP_EXTRA_PEBS (1U << 19)
#define OP_EXTRA_ANY (1U << 21)
#define OP_EXTRA_INV (1U << 23)
#define OP_EXTRA_CMASK_SHIFT 24

enum op_mask_type {
	OP_MASK_MANDATORY,
	OP_MASK_EXCLUSIVE,
	OP_MASK_BITMASK
};

struct op_mask {
	uint64_t value;
	uint32_t extra;
	/* NULL when it has none. */
	const char *name;
	const char *description;
	/* It was chosen by its name rather than its value. */
	bool by_name;
};

struct op_mask_set {
	const char *name;
	enum op_mask_type type;
	const struct op_mask *entries;
	size_t count;
	struct op_mask preset;
	/* There is no default, and `preset` means nothing. */
	bool needs_choice;
	struct op_place place;
	bool used;
};

typedef OP_VECTOR(struct op_mask_set *) op_mask_sets;

/* The set "zero" of an event that has no masks. */
extern const struct op_mask_set op_no_masks;

const char *op_mask_type_name(enum op_mask_type type);

/* Takes the path, arena and reviewer from `settings`. A type without the file has no sets. */
OP_MUST_CHECK struct op_error *op_mask_sets_read(const struct op_data_reader *settings,
						 const char *cpu_type, op_mask_sets *sets);

/* The set for an event's `um:` value, which may name several to merge. It cuts `names` up. */
OP_MUST_CHECK struct op_error *op_mask_sets_find(const op_mask_sets *sets, char *names,
						 struct op_arena *arena,
						 const struct op_mask_set **found);

/* The mask that a user wrote: a number, a name, names with `+` between, or "" for the default. */
OP_MUST_CHECK struct op_error *op_mask_set_choose(const struct op_mask_set *set, const char *text,
						  struct op_arena *arena, struct op_mask *mask);

#endif
