/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A module's __init functions and their symbols are freed as soon as it has loaded, before the
 * reader could look at kallsyms. So the stream names them. All of this is under the sync lock.
 */
#ifndef OP_INIT_CODE_H
#define OP_INIT_CODE_H

#include <linux/list.h>

#include "oprofile_abi.h"

struct module;

struct op_init_function {
	struct oprofile_init_function record;
	const char *module_name;
	const char *name;
};

/* Empty unless a module is loading. */
extern struct list_head op_loading_modules;

/* No earlier sample may be left in a CPU buffer, since it would be of other code. */
void op_init_code_add(struct module *module);
/* Before the code is freed. NULL means every module. */
void op_init_code_remove(const struct module *module);

bool op_init_code_find(unsigned long address, struct op_init_function *function);

#endif
