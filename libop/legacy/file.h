/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One of OProfile's sample files, of header version 0x11 to 0x13, from any machine. */
#ifndef OP_LEGACY_FILE_H
#define OP_LEGACY_FILE_H

#include "libop/base/table.h"
#include "libop/store/model.h"

struct op_legacy_count {
	/* An offset. A call file has the caller's in the upper half, and the callee's below. */
	uint64_t key;
	uint64_t samples;
};

struct op_legacy_file {
	uint32_t version;
	bool big_endian;
	uint32_t header_size;
	uint32_t cpu_type;
	uint32_t event_number;
	uint32_t unit_mask;
	uint32_t count;
	bool is_kernel;
	bool callee_is_kernel;
	double cpu_mhz;
	/* The image's modification time in seconds, or 0. */
	uint64_t mtime;
	bool is_spu;
	uint64_t embedded_offset;
	uint64_t anonymous_start;
	uint64_t callee_anonymous_start;
	/* Of struct op_legacy_count. */
	struct op_table counts;
};

/* `file` starts as zeros, and needs op_legacy_file_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *op_legacy_file_read(const char *path, struct op_legacy_file *file);
void op_legacy_file_deinit(struct op_legacy_file *file);

OP_MUST_CHECK struct op_error *op_legacy_file_add(struct op_legacy_file *file,
						  struct op_legacy_count count);

/* Replaces `path` with the file in this machine's layout. Version 0x11 becomes 0x12. */
OP_MUST_CHECK struct op_error *op_legacy_file_write(const char *path,
						    const struct op_legacy_file *file);

/* Such as "arm/armv7-ca9", or NULL. */
const char *op_legacy_cpu_type(const struct op_legacy_file *file);

struct op_legacy_image {
	enum op_image_kind kind;
	const char *path;
	/* The process and start address of anonymous memory. */
	uint32_t tgid;
	uint64_t start;
	uint64_t end;
};

/* What a file's path says: APP/{dep}/IMAGE[/{cg}/CALLEE]/EVENT.count.mask.tgid.tid.cpu */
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
