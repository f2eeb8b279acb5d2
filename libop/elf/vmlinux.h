/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where distributions and 'make install' leave a kernel with its symbols. */
#ifndef OP_ELF_VMLINUX_H
#define OP_ELF_VMLINUX_H

#include "libop/base/text.h"

#define OP_VMLINUX_PLACES 4

/* `root` may be empty. The caller frees the path. */
static inline char *op_vmlinux_place(size_t index, const char *root, const char *release)
{
	static const char *const places[OP_VMLINUX_PLACES][2] = {
		{ "/usr/lib/debug/boot/vmlinux-", "" },
		{ "/usr/lib/debug/lib/modules/", "/vmlinux" },
		{ "/boot/vmlinux-", "" },
		{ "/lib/modules/", "/build/vmlinux" },
	};

	return op_text_format("%s%s%s%s", root, places[index][0], release, places[index][1]);
}

#endif
