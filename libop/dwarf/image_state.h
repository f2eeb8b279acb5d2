/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The inside of struct op_image. Each part is read when it is first needed. */
#ifndef OP_DWARF_IMAGE_STATE_H
#define OP_DWARF_IMAGE_STATE_H

#include "libop/dwarf/image.h"
#include "libop/elf/debug_file.h"
#include "libop/elf/layout.h"

struct op_image {
	struct op_elf *elf;
	struct op_layout layout;
	struct op_debug_search search;
	struct op_warning warning;

	/* Each stays NULL if the one attempt at it fails. */
	struct op_elf *debug;
	struct op_symbols *symbols;
	struct op_units *units;
	bool tried_debug;
	bool tried_symbols;
	bool tried_units;

	/* A descriptor that objdump can open again by name, or -1; and the objdump that worked. */
	int objdump_input;
	const char *objdump;
};

/* The separate debug file, or NULL. */
struct op_elf *op_image_debug_file(struct op_image *image);

#endif
