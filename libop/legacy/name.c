// SPDX-License-Identifier: GPL-2.0-or-later
/* Parses the path of a sample file. */
#include "libop/base/text.h"
#include "libop/legacy/file.h"

/* Ends `text` at the separator, and returns what follows it, or NULL. */
static char *cut_at(char *text, const char *separator)
{
	char *found = strstr(text, separator);

	if (!found)
		return NULL;
	*found = '\0';
	return found + strlen(separator);
}

/* Cuts off the last dot-separated field, and parses it as a number. */
static bool cut_number(char *text, int base, uint64_t *number)
{
	char *dot = strrchr(text, '.');

	if (!dot)
		return false;
	*dot = '\0';
	*number = OP_NONE;
	return !strcmp(dot + 1, "all") || op_text_to_u64(dot + 1, base, number);
}

static bool cut_id(char *text, uint32_t *id)
{
	uint64_t number;

	if (!cut_number(text, 10, &number) || number > OP_NONE)
		return false;
	*id = (uint32_t)number;
	return true;
}

/* {anon:LABEL}/TGID.0xSTART.0xEND */
static bool parse_memory(char *text, struct op_legacy_image *image)
{
	char *range = cut_at(text, "}/");
	uint64_t tgid;

	image->kind = OP_IMAGE_ANONYMOUS;
	image->path = strchr(text, ':') ? strchr(text, ':') + 1 : "anon";
	if (!range || !cut_number(range, 0, &image->end) || !cut_number(range, 0, &image->start) ||
	    !op_text_to_u64(range, 10, &tgid) || image->end < image->start)
		return false;
	image->tgid = (uint32_t)tgid;
	return true;
}

static bool parse_image(char *text, struct op_legacy_image *image)
{
	const char *file = op_text_after(text, "{root}");
	const char *module = op_text_after(text, "{kern}/");

	if (op_text_after(text, "{anon"))
		return parse_memory(text, image);
	if (!module && !(file && *file == '/'))
		return false;
	image->kind = module ? OP_IMAGE_MODULE : OP_IMAGE_FILE;
	image->path = module ? module : file;
	if (module && !strcmp(module, "no-vmlinux"))
		image->path = "/no-vmlinux";
	/* The kallsyms of the recording's boot are gone. */
	if (!strcmp(image->path, "/no-vmlinux") || !strcmp(image->path, "/proc/kallsyms"))
		image->kind = OP_IMAGE_UNKNOWN;
	return true;
}

bool op_legacy_name_parse(char *path, struct op_legacy_name *name)
{
	char *event = strrchr(path, '/');

	*name = (struct op_legacy_name){ 0 };
	if (!event)
		return false;
	*event++ = '\0';
	name->event = event;

	char *image = cut_at(path, "/{dep}/");
	char *callee = image ? cut_at(image, "/{cg}/") : NULL;

	return image && cut_id(event, &name->cpu) && cut_id(event, &name->tid) &&
	       cut_id(event, &name->tgid) && cut_number(event, 10, &name->unit_mask) &&
	       cut_number(event, 10, &name->count) && *event &&
	       parse_image(path, &name->application) && parse_image(image, &name->image) &&
	       (!callee || parse_image(callee, &name->callee));
}
