// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/file.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "context.h"
#include "event_buffer.h"
#include "stats.h"

static struct op_file_version hold(struct file *file)
{
	return op_file_version_of(file ? get_file(file) : NULL);
}

struct oprofile_context *oprofile_context_create(const struct oprofile_context_info *info)
{
	struct oprofile_context *context = kzalloc(sizeof(*context), GFP_KERNEL_ACCOUNT);
	struct op_image_map *map = ERR_PTR(-ENOENT);
	const char *flaw = "there is no file";

	if (!context)
		return ERR_PTR(-ENOMEM);
	kref_init(&context->references);
	context->tid = info->tid;
	context->tgid = info->tgid;
	context->application = hold(info->application);
	context->image = hold(info->image);
	context->offset = info->offset;

	if (info->image)
		map = op_image_map_build(info->image, info->offset, &flaw);
	if (map == ERR_PTR(-ENOMEM)) {
		oprofile_context_put(context);
		return ERR_CAST(map);
	}
	if (IS_ERR(map)) {
		pr_warn_ratelimited("the image at %#llx in %pD cannot be profiled: %s\n",
				    info->offset, info->image, flaw);
		return context;
	}
	context->map = map;
	atomic_long_inc(&op_unit_stats.maps_built);
	return context;
}
EXPORT_SYMBOL_GPL(oprofile_context_create);

static void release(struct kref *references)
{
	struct oprofile_context *context =
		container_of(references, struct oprofile_context, references);

	if (context->map)
		atomic_long_inc(&op_unit_stats.maps_freed);
	kfree(context->map);
	if (context->application.file)
		fput(context->application.file);
	if (context->image.file)
		fput(context->image.file);
	kfree(context);
}

void oprofile_context_put(struct oprofile_context *context)
{
	if (!IS_ERR_OR_NULL(context))
		kref_put(&context->references, release);
}
EXPORT_SYMBOL_GPL(oprofile_context_put);

/* The cookie table takes over a reference. */
static const struct op_file_version *lend(const struct op_file_version *version)
{
	if (version->file)
		get_file(version->file);
	return version;
}

static bool write_switch(const struct oprofile_context *context, unsigned int unit,
			 struct op_cookie *application, struct op_cookie *image)
{
	if (!op_cookie_define(application) || !op_cookie_define(image))
		return false;
	op_event_buffer_add_code(OPROFILE_SPU_CTX_SWITCH);
	op_event_buffer_add(unit);
	op_event_buffer_add(context->tid);
	op_event_buffer_add(context->tgid);
	op_event_buffer_add(op_cookie_value(application));
	op_event_buffer_add(op_cookie_value(image));
	op_event_buffer_add(context->offset);
	return op_event_buffer_commit();
}

int op_context_announce(const struct oprofile_context *context, unsigned int unit)
{
	struct op_cookie *application = op_cookie_get(lend(&context->application));
	struct op_cookie *image = op_cookie_get_unit_image(lend(&context->image), context->offset);
	int cause = 0;

	if (!image)
		cause = OPROFILE_LOST_NO_MEMORY;
	else if (!write_switch(context, unit, application, image))
		cause = OPROFILE_LOST_EVENT_BUFFER_FULL;
	op_cookie_put(image);
	op_cookie_put(application);
	return cause;
}
