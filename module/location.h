/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where an address lies, in each of the forms that it takes on its way to the stream. */
#ifndef OP_LOCATION_H
#define OP_LOCATION_H

#include <linux/mm.h>

#include "cookie.h"
#include "oprofile_abi.h"

enum op_place {
	OP_PLACE_KERNEL,
	/* A user address that has not been looked up. */
	OP_PLACE_USER,
	OP_PLACE_ANONYMOUS,
	OP_PLACE_FILE,
	/* What the sync step makes of OP_PLACE_FILE. */
	OP_PLACE_COOKIE,
	OP_PLACE_LOST,
};

struct op_anonymous {
	unsigned long start;
	unsigned long end;
	const char *name;
};

struct op_location {
	/* In a file, the offset. */
	unsigned long address;
	enum op_place place;
	union {
		struct op_anonymous anonymous;
		struct op_file_version file;
		struct op_cookie *cookie;
		enum oprofile_loss_cause cause;
	};
};

static inline void op_lose(struct op_location *location, enum oprofile_loss_cause cause)
{
	location->place = OP_PLACE_LOST;
	location->cause = cause;
}

/* Shared anonymous memory has a private inode, and a device is nothing to open. */
static inline bool op_maps_regular_file(const struct vm_area_struct *vma)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	return inode && S_ISREG(inode->i_mode) && !IS_PRIVATE(inode);
}

/* Places an address that lies in that mapping, and takes a reference to its file. Never waits. */
static __always_inline void op_locate(struct op_location *location, struct vm_area_struct *vma)
{
	if (!op_maps_regular_file(vma)) {
		location->place = OP_PLACE_ANONYMOUS;
		location->anonymous = (struct op_anonymous){
			.start = vma->vm_start,
			.end = vma->vm_end,
			.name = vma->vm_ops && vma->vm_ops->name ? vma->vm_ops->name(vma) : NULL,
		};
		return;
	}
	location->address += (vma->vm_pgoff << PAGE_SHIFT) - vma->vm_start;
	if (location->address == OPROFILE_ESCAPE) {
		op_lose(location, OPROFILE_LOST_INVALID_ADDRESS);
		return;
	}
	location->place = OP_PLACE_FILE;
	location->file = op_file_version_of(get_file(vma->vm_file));
}

#endif
