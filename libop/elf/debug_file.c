// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/debug_file.h"

#include <limits.h>
#include <stdio.h>
#include <zlib.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/elf/elf_file.h"

#define DEBUG_FOLDER "/usr/lib/debug"

struct hunt {
	const struct op_debug_search *search;
	/* The wanted build id. For an image without one it is empty, and `checksum` decides. */
	const char *identity;
	uint32_t checksum;
	bool has_checksum;
	struct op_elf *found;
	/* Why a candidate was rejected. It is reported only if no other candidate fits. */
	struct op_warning rejection;
};

static bool is_wanted_build(const struct hunt *hunt, const struct op_elf *candidate)
{
	char identity[OP_IDENTITY_SIZE];

	if (*hunt->identity && op_elf_build_id(candidate, identity))
		return !strcmp(identity, hunt->identity);
	return hunt->has_checksum &&
	       crc32_z(0, candidate->bytes, candidate->size) == hunt->checksum;
}

static void consider(struct hunt *hunt, struct op_elf *candidate)
{
	if (is_wanted_build(hunt, candidate)) {
		hunt->found = candidate;
		return;
	}
	op_warning_check(&hunt->rejection,
			 op_error_create(OP_ERROR_INVALID,
					 "%s is ignored: it is for another build of %s; "
					 "install the matching debug file",
					 candidate->path, hunt->search->path));
	op_elf_destroy(candidate);
}

static void try_file(struct hunt *hunt, int folder, const char *name, const char *label)
{
	OP_AUTO_CLOSE int fd = -1;
	struct op_elf *candidate = NULL;
	struct op_error *(*open_file)(int, const char *, int *) =
		hunt->search->open_file ? hunt->search->open_file : op_file_open_regular;

	if (!hunt->found && op_succeeds(open_file(folder, name, &fd)) &&
	    op_warning_check(&hunt->rejection, op_elf_open(fd, label, 0, &candidate)))
		consider(hunt, candidate);
}

OP_PRINTF(2, 3) static void try_path(struct hunt *hunt, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	if (length > 0 && length < PATH_MAX)
		try_file(hunt, AT_FDCWD, path, path);
}

/* Each sysroot in turn, then "" for this machine, then NULL. */
static const char *next_root(const struct hunt *hunt, size_t *index)
{
	const char *const *roots = hunt->search->roots;

	if (*index == SIZE_MAX)
		return NULL;
	if (roots && roots[*index])
		return roots[(*index)++];
	*index = SIZE_MAX;
	return "";
}

/* The length of the path's folder, with its last slash. */
static int folder_length(const char *path)
{
	return (int)(op_file_base_name(path) - path);
}

static void try_build_id(struct hunt *hunt)
{
	const char *hex = op_text_after(hunt->identity, OP_BUILD_ID_PREFIX);
	const char *root;

	if (!hex || strlen(hex) < 2 || hex[strspn(hex, "0123456789abcdef")])
		return;
	for (size_t i = 0; (root = next_root(hunt, &i));)
		try_path(hunt, "%s" DEBUG_FOLDER "/.build-id/%.2s/%s.debug", root, hex, hex + 2);
}

/* The descriptor reaches a folder whose parents this process may not enter. */
static void try_beside_image(struct hunt *hunt, const char *subfolder, const char *name)
{
	const char *path = hunt->search->path;
	OP_AUTO_FREE char *label =
		op_text_format("%.*s%s%s", folder_length(path), path, subfolder, name);

	if (label && hunt->search->folder >= 0)
		try_file(hunt, hunt->search->folder, label + folder_length(path), label);
}

static void try_debug_link(struct hunt *hunt, const char *name)
{
	const char *path = hunt->search->path;
	int length = folder_length(path);
	/* A link may bear the image's own name, and mean a file in one of the other folders. */
	bool own_name = !strcmp(name, path + length);
	const char *root;

	if (!own_name)
		try_beside_image(hunt, "", name);
	try_beside_image(hunt, ".debug/", name);
	for (size_t i = 0; (root = next_root(hunt, &i));) {
		if (!own_name)
			try_path(hunt, "%s%.*s%s", root, length, path, name);
		try_path(hunt, "%s%.*s.debug/%s", root, length, path, name);
		try_path(hunt, "%s" DEBUG_FOLDER "%.*s%s", root, length, path, name);
	}
}

static struct op_error *download(const struct hunt *hunt, const char *build_id, struct op_elf **elf)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(hunt->search->download(build_id, false, &fd, &path));
	return op_elf_open(fd, path.size ? path.bytes : "the file from debuginfod", 0, elf);
}

static struct op_elf *finish(struct hunt *hunt)
{
	const char *hex = op_text_after(hunt->identity, OP_BUILD_ID_PREFIX);
	struct op_elf *served = NULL;

	if (!hunt->found && hex && hunt->search->download) {
		OP_AUTO(op_error_destroy)
		struct op_error *error = download(hunt, hex, &served);

		if (!error)
			consider(hunt, served);
		else if (error->kind != OP_ERROR_NOT_FOUND)
			op_warning_check(&hunt->rejection, op_error_prefix(op_steal(error), "%s",
									   hunt->search->path));
	}
	if (hunt->found || !hunt->search->warning)
		op_error_destroy(hunt->rejection.first);
	else
		op_warning_check(hunt->search->warning, hunt->rejection.first);
	return hunt->found;
}

struct op_elf *op_debug_file_find(const struct op_debug_search *search, const struct op_elf *image)
{
	char identity[OP_IDENTITY_SIZE] = "";
	struct hunt hunt = { .search = search, .identity = identity };
	struct op_section section;

	op_elf_build_id(image, identity);
	/* perf's build-id cache has it under this name. Elsewhere, such a file can be anything. */
	try_beside_image(&hunt, "", "debug");
	op_error_destroy(hunt.rejection.first);
	hunt.rejection = (struct op_warning){ 0 };
	try_build_id(&hunt);
	if (op_elf_find_section(image, ".gnu_debuglink", &section)) {
		struct op_cursor link = op_elf_content(image, &section);
		const char *name = op_file_base_name(op_cursor_string(&link));

		op_cursor_take(&link, -link.offset & 3);
		hunt.checksum = op_cursor_u32(&link);
		hunt.has_checksum = !link.failed;
		if (!link.failed)
			try_debug_link(&hunt, name);
	}
	return finish(&hunt);
}

struct op_elf *op_debug_file_find_shared(const struct op_debug_search *search,
					 const struct op_elf *owner, const char *link,
					 const char *identity)
{
	struct hunt hunt = { .search = search, .identity = identity };
	const char *root;

	try_build_id(&hunt);
	if (*link == '/') {
		for (size_t i = 0; (root = next_root(&hunt, &i));)
			try_path(&hunt, "%s%s", root, link);
	} else {
		/* An entry in .build-id is often a link, and the name is relative to its target. */
		OP_AUTO_FREE char *real = realpath(owner->path, NULL);
		const char *path = real ? real : owner->path;

		try_path(&hunt, "%.*s%s", folder_length(path), path, link);
		try_beside_image(&hunt, "", link);
	}
	return finish(&hunt);
}

struct op_error *op_debug_file_find_copy(const struct op_debug_search *search, const char *identity,
					 int *fd)
{
	const char *hex = op_text_after(identity, OP_BUILD_ID_PREFIX);
	struct hunt hunt = { .search = search, .identity = identity };
	OP_AUTO_BUFFER struct op_buffer path = { 0 };

	if (hex && search->download && op_succeeds(search->download(hex, true, fd, &path)))
		return NULL;
	try_build_id(&hunt);

	OP_AUTO(op_elf_destroy) struct op_elf *found = finish(&hunt);

	if (!found)
		return op_error_create(OP_ERROR_NOT_FOUND, "no copy of %s (%s) was found",
				       search->path, identity);
	*fd = op_steal_fd(&found->fd);
	return NULL;
}
