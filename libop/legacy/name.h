/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a sample file's path says: APP/{dep}/IMAGE[/{cg}/CALLEE]/EVENT.count.mask.tgid.tid.cpu */
#ifndef OP_LEGACY_NAME_H
#define OP_LEGACY_NAME_H

#include "libop/store/model.h"

struct op_legacy_image {
	enum op_image_kind kind;
	const char *path;
	/* The process and start address of anonymous memory. */
	uint32_t tgid;
	uint64_t start;
	uint64_t end;
};

struct op_legacy_name {
	struct op_legacy_image application;
	struct op_legacy_image image;
	/* Its path is NULL unless the file holds calls. */
	struct op_legacy_image callee;
	const char *event;
	uint64_t count;
	uint64_t unit_mask;
	/* OP_NONE unless separated. */
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
};

/* `path` starts at its first brace. It is cut up, and `name` points into it. */
bool op_legacy_name_parse(char *path, struct op_legacy_name *name);

#endif
