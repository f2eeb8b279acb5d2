/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Any user can craft an object file, so only the symbolizer parses them. It is a confined process
 * that gets each file as a descriptor. This client starts a symbolizer at the first request and
 * again after a crash, and checks every answer, since the symbolizer may have been taken over.
 * The requests here are a recorder's. A report's are in remote_image.h.
 */
#ifndef OP_SYMBOLIZER_CLIENT_H
#define OP_SYMBOLIZER_CLIENT_H

#include <sys/types.h>

#include "libop/elf/identity.h"
#include "libop/store/model.h"
#include "libop/unwind/compact.h"

/* Starts and ends symbolizer processes. A recorder has its broker do that. */
struct op_symbolizer_launcher {
	struct op_error *(*start)(pid_t *pid, int *socket);
	void (*end)(pid_t pid);
};

/* One thread uses it at a time, though not always the same thread. */
struct op_symbolizer {
	const struct op_symbolizer_launcher *launcher;
	/* For one answer, or 0 for the usual. */
	int timeout_seconds;

	/* The rest is private, and starts as zeros. */
	pid_t pid;
	int socket;
	/* The versions of the last files that crashed or stalled a symbolizer, to be refused. */
	uint64_t bad_files[64];
	unsigned int bad_file_count;
};

/* Starts the process unless it runs already. Each request does that. */
OP_MUST_CHECK struct op_error *op_symbolizer_start(struct op_symbolizer *symbolizer);

/* Ends the process. A later request starts another. */
void op_symbolizer_deinit(struct op_symbolizer *symbolizer);

/* An image whose symbol table a symbolizer holds. */
struct op_loaded_image {
	/* The caller sets these three: the file's size, and where in the file the image starts. */
	uint64_t size;
	uint64_t embedded_offset;
	/* Of the sampled file. A build id can be forged, so only one owner's files share symbols.
	 */
	uint32_t owner;
	char identity[OP_IDENTITY_SIZE];
	/* What a co-processor's image calls itself. */
	char name[OP_IMAGE_NAME_SIZE];
	uint32_t names_hash;
	/* The caller frees these. */
	struct op_segment *segments;
	uint32_t segment_count;
	bool has_names;
};

/*
 * Has the file `fd` parsed, and fills in the image. If the image has an identity or a hash of names
 * already, the file must match them. An error that comes with `has_names` is only a warning.
 */
OP_MUST_CHECK struct op_error *op_symbolizer_load(struct op_symbolizer *symbolizer, int fd,
						  const char *path, struct op_loaded_image *image);

typedef struct op_error *op_name_visitor(void *state, const struct op_name *name);

/*
 * Visits the functions that hold the offsets, leaving each name's `image` zero. The error is
 * OP_ERROR_NOT_FOUND when the image has to be loaded again first.
 */
OP_MUST_CHECK struct op_error *op_symbolizer_name(struct op_symbolizer *symbolizer,
						  const struct op_loaded_image *image,
						  const uint64_t *offsets, size_t count,
						  op_name_visitor *visit, void *state);

/* How a function fits the name that was sought. */
enum op_function_fit {
	OP_FUNCTION_FITS,
	/* It has that name, but is an IFUNC, whose code only chooses the implementation. */
	OP_FUNCTION_IS_INDIRECT,
	/* Its name only contains the text. */
	OP_FUNCTION_IS_SIMILAR,
};

struct op_found_function {
	enum op_function_fit fit;
	uint64_t offset;
	uint64_t address;
	/* Demangled. Valid during the visit only. */
	const char *name;
};

typedef struct op_error *op_function_visitor(void *state, const struct op_found_function *function);

/*
 * Visits the functions of the file `fd` that have that name, each address once, and a few similar
 * ones. The name may be mangled, demangled with or without parameters, or a link-time address.
 */
OP_MUST_CHECK struct op_error *op_symbolizer_find_function(struct op_symbolizer *symbolizer, int fd,
							   const char *path, const char *name,
							   unsigned int *elf_machine,
							   op_function_visitor *visit, void *state);

/* Reads only a file's machine and its build id. The identity is empty if the file has none. */
OP_MUST_CHECK struct op_error *op_symbolizer_identify(struct op_symbolizer *symbolizer, int fd,
						      const char *path, uint32_t *elf_machine,
						      char identity[OP_IDENTITY_SIZE]);

/* Appends the symbols of a vmlinux, as /proc/kallsyms would list them without relocation. */
OP_MUST_CHECK struct op_error *op_symbolizer_kallsyms(struct op_symbolizer *symbolizer, int fd,
						      const char *path, struct op_buffer *text);

/* A file to take unwind tables from. `version` tells its content from all others, and is not 0. */
struct op_code_file {
	int fd;
	uint64_t version;
	const char *path;
};

/* The unwind rule at a file offset, and the offsets around that one which share the rule. */
OP_MUST_CHECK struct op_error *op_symbolizer_rule(struct op_symbolizer *symbolizer,
						  const struct op_code_file *file, uint64_t offset,
						  struct op_unwind_stretch *stretch,
						  struct op_unwind_rule *rule);

/* `*table` is the caller's to free, or NULL where that chunk of the file has no compact rows. */
OP_MUST_CHECK struct op_error *op_symbolizer_compact_rows(struct op_symbolizer *symbolizer,
							  const struct op_code_file *file,
							  uint64_t chunk,
							  struct op_compact_table **table);

#endif
