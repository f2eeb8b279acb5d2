/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An image that a report has open in a symbolizer: the functions of libop/dwarf and libop/disasm,
 * asked in batches. Only an image says which debug files it has, and the symbolizer may have no
 * right to them. So while the report waits for an answer, it opens ELF files for the symbolizer.
 * Downloads and objdump, which the sandbox forbids, run in a child of the report without privilege.
 */
#ifndef OP_SYMBOLIZER_REMOTE_IMAGE_H
#define OP_SYMBOLIZER_REMOTE_IMAGE_H

#include <sys/stat.h>

#include "libop/disasm/code.h"
#include "libop/dwarf/image.h"
#include "libop/symbolizer/client.h"

/* A symbolizer that this process starts itself, with the limits that suit a report. */
struct op_symbolizer op_symbolizer_for_report(void);

/* A file that was opened for the symbolizer. */
struct op_granted_file {
	const char *path;
	/* As it was asked for: the same as `path`, or relative to the image's folder. */
	const char *name;
	struct stat status;
};

/* The caller sets `symbolizer` and leaves the rest zero. Texts live as long as this does. */
struct op_remote_image {
	struct op_symbolizer *symbolizer;
	/* The file that is the image. */
	const char *path;
	OP_VECTOR(struct op_granted_file) granted;
	bool has_download;
	/* The first error that cost only some detail, or NULL. */
	const char *warning;
	/* Those that the source lines have named so far. */
	OP_VECTOR(struct op_source_file) source_files;

	/* Private. */
	const char *label, *folder;
	struct op_arena texts;
	struct op_buffer answer;
};

void op_remote_image_deinit(struct op_remote_image *image);

/*
 * Opens `source->fd`, which is the file at `path`, in place of the symbolizer's last image. Debug
 * links lead on from `folder`. With an `fd` of -1, an installed or served copy is sought by its
 * identity. Of the source's search, only the path and the roots are used.
 */
OP_MUST_CHECK struct op_error *op_remote_image_open(struct op_remote_image *image,
						    const struct op_image_source *source,
						    const char *path, const char *folder);

/* Seeks the debug file. `with_dwarf` also seeks the files that its DWARF refers to. */
OP_MUST_CHECK struct op_error *op_remote_image_find_debug_info(struct op_remote_image *image,
							       bool with_dwarf, bool *is_found);

/* `index` counts the offsets. The symbol's name is empty where no function holds the offset. */
typedef struct op_error *op_remote_symbol_visitor(void *state, size_t index, uint64_t address,
						  const struct op_symbol *symbol);

OP_MUST_CHECK struct op_error *op_remote_image_find_symbols(struct op_remote_image *image,
							    const uint64_t *offsets, size_t count,
							    op_remote_symbol_visitor *visit,
							    void *state);

struct op_frame_query {
	uint64_t offset;
	enum {
		/* One frame with only a position: the instruction's own. */
		OP_FRAMES_INNERMOST,
		/* Likewise, but the position in the real function where the code is inlined. */
		OP_FRAMES_OUTERMOST,
		OP_FRAMES_ALL,
	} detail;
};

struct op_remote_line {
	/* One more than an index into `source_files`, or 0 if there is no such line. */
	uint32_t file;
	uint32_t line;
};

struct op_remote_frame {
	/* Valid during the visit only. */
	const char *function;
	struct op_remote_line declaration;
	struct op_remote_line position;
	uint32_t discriminator;
};

/* `index` counts the queries. The real function comes first. `depth` is 0 without DWARF. */
typedef struct op_error *op_remote_frames_visitor(void *state, size_t index,
						  const struct op_remote_frame *frames,
						  size_t depth);

OP_MUST_CHECK struct op_error *
op_remote_image_find_frames(struct op_remote_image *image, const struct op_frame_query *queries,
			    size_t count, op_remote_frames_visitor *visit, void *state);

/* `*bytes` is NULL if the image lacks any of them, and is valid until the next request. */
OP_MUST_CHECK struct op_error *op_remote_image_code(struct op_remote_image *image, uint64_t offset,
						    uint64_t size, const void **bytes);

/*
 * As op_image_disassemble(). The listing's texts are valid until the next request, and the caller
 * frees only its vector of instructions.
 */
OP_MUST_CHECK struct op_error *op_remote_image_disassemble(struct op_remote_image *image,
							   uint64_t offset, uint64_t size,
							   const struct op_listing_options *options,
							   struct op_listing *listing);

/* Opens a regular ELF file, or gives -1. */
int op_open_elf_file(const char *path, struct stat *status);

#endif
