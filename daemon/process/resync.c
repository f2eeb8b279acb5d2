// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/resync.h"

#include <string.h>

#include "libop/base/text.h"

#define SPARE_MAPPINGS 16384
#define COST_OF_READING_MAPS 32
/* Beside each mapping of code, the kernel prints about three of data. */
#define COST_OF_EACH_MAPPING 4

struct resync_belief resync_take_belief(struct process *process)
{
	if (!process)
		return (struct resync_belief){ 0 };

	struct resync_belief belief = { process->space, process->reuses_addresses,
					process->parent_tgid };

	process->space = (struct address_space){ 0 };
	image_assign(&process->application, NULL);
	image_assign(&process->scanned_application, NULL);
	address_space_deinit(&process->scanned_space);
	process->is_resyncing = false;
	return belief;
}

void resync_belief_deinit(struct resync_belief *belief)
{
	address_space_deinit(&belief->space);
}

/* Whether both have the same bytes at each address that they share. */
static bool files_agree(const struct mapped_file *one, const struct mapped_file *other)
{
	if (!one->inode || !other->inode)
		return one->inode == other->inode;
	if (one->offset - one->start != other->offset - other->start)
		return false;
	if (one->device == other->device)
		return one->inode == other->inode;
	/* On overlayfs, a record can give the file underneath and /proc the one on top. */
	return strcmp(basename(one->path), basename(other->path)) == 0;
}

static struct mapped_file file_of(const struct mapping *mapping)
{
	return (struct mapped_file){ .start = mapping->start,
				     .end = mapping->end,
				     .offset = mapping->offset,
				     .device = mapping->device,
				     .inode = mapping->inode,
				     .path = mapping->image->path };
}

static bool agrees(const struct mapping *mapping, const struct mapped_file *file)
{
	struct mapped_file known = file_of(mapping);

	/* Generated code has its address for an offset, even where it is in a memfd. */
	if (mapping->image->kind != OP_IMAGE_FILE || op_text_after(known.path, "/memfd:"))
		known.offset = file->offset - file->start + known.start;
	return files_agree(&known, file);
}

/* Where files come and go at one address, a later look can find the same file there by chance. */
static bool can_confirm(const struct process *process, const struct mapping *scanned)
{
	return !process->reuses_addresses || !scanned->inode ||
	       scanned->image == process->scanned_application;
}

/* Maps those parts of the file's range in which /proc has shown that same file. */
static struct op_error *map_confirmed(struct process *process, const struct mapped_file *file)
{
	const struct address_space *scanned = &process->scanned_space;

	for (size_t i = address_space_first_ending_above(scanned, file->start);
	     i < scanned->mappings.count && scanned->mappings.items[i].start < file->end; i++) {
		struct mapping part = scanned->mappings.items[i];
		uint64_t start = OP_MAX(part.start, file->start);

		if (!agrees(&part, file) || !can_confirm(process, &part))
			continue;
		part.offset += start - part.start;
		part.start = start;
		part.end = OP_MIN(part.end, file->end);
		OP_TRY(address_space_map(&process->space, part));
		if (part.image == process->scanned_application)
			image_assign(&process->application, part.image);
	}
	return NULL;
}

struct op_error *resync_begin(struct process *process, const struct resync_belief *belief)
{
	process->parent_tgid = belief->parent_tgid;
	process->reuses_addresses = belief->reuses_addresses;
	/* A kernel thread has nothing to confirm. */
	if (process->application && process->application->kind == OP_IMAGE_KERNEL)
		return NULL;
	process->is_resyncing = true;
	process->scanned_space = process->space;
	process->space = (struct address_space){ 0 };
	process->scanned_application = op_steal(process->application);
	op_vector_for_each(believed, &belief->space.mappings) {
		struct mapped_file file = file_of(believed);

		OP_TRY(map_confirmed(process, &file));
	}
	return NULL;
}

struct op_error *resync_map(struct process *process, const struct mapped_file *file)
{
	OP_TRY(address_space_map(&process->space,
				 (struct mapping){ .start = file->start, .end = file->end }));
	return map_confirmed(process, file);
}

void resync_advance(struct process *process, int64_t time_ns)
{
	if (!process->is_resyncing || time_ns < process->scanned_ns)
		return;
	process->is_resyncing = false;
	address_space_deinit(&process->space);
	process->space = process->scanned_space;
	process->scanned_space = (struct address_space){ 0 };
	image_assign(&process->application, process->scanned_application);
}

bool resync_is_as_recorded(const struct process *process, const struct mapped_file *file)
{
	/* The kernel's own pages, such as [vsyscall], can be there without a record. */
	if (*file->path == '[')
		return true;
	for (uint64_t address = file->start; address < file->end;) {
		const struct mapping *known = address_space_find(&process->space, address);

		if (!known)
			return false;
		/* A program that wants huge pages moves a copy of its text over the original. */
		if (!agrees(known, file) && known->image != process->application)
			return false;
		address = known->end;
	}
	return true;
}

bool resync_record_explains(const struct record *record, const struct mapped_file *shown)
{
	const struct mapped_file *file = &record->mapping.file;

	if (record->kind != RECORD_MAPPING)
		return record->kind == RECORD_NAME && record->name.is_exec;
	/* An overlap alone is not enough: other code may have been moved over the record's. */
	return file->start < shown->end && file->end > shown->start && files_agree(file, shown);
}

bool resync_is_overgrown(const struct process *process)
{
	return process->space.mappings.count >= 2 * process->scanned_mappings + SPARE_MAPPINGS;
}

int64_t resync_comparison_cost(const struct process *process)
{
	return COST_OF_READING_MAPS + process->threads +
	       COST_OF_EACH_MAPPING * (int64_t)process->space.mappings.count;
}
