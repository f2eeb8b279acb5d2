// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/jhash.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "init_code.h"

struct loading_module {
	struct list_head link;
	struct module *module;
	/* Of its first __init function. */
	unsigned long start;
	u32 layout;
};

LIST_HEAD(op_loading_modules);

#ifdef CONFIG_KALLSYMS
/* Until the module has loaded, these are all of its symbols. */
#define for_each_symbol(symbol, table) \
	for (symbol = (table)->symtab; symbol < (table)->symtab + (table)->num_symtab; symbol++)

static bool is_init_function(const Elf_Sym *symbol, const struct module *module)
{
	return ELF_ST_TYPE(symbol->st_info) == STT_FUNC &&
	       within_module_init(kallsyms_symbol_value(symbol), module);
}

/* Without memory, the module's functions only stay unnamed. */
void op_init_code_add(struct module *module)
{
	const struct mod_kallsyms *table = rcu_dereference_raw(module->kallsyms);
	struct loading_module *loading = kmalloc(sizeof(*loading), GFP_KERNEL);
	const Elf_Sym *symbol;

	if (!loading)
		return;
	*loading = (struct loading_module){ .module = module, .start = ULONG_MAX };
	for_each_symbol(symbol, table) {
		const char *name = table->strtab + symbol->st_name;

		if (!is_init_function(symbol, module))
			continue;
		loading->start =
			min_t(unsigned long, loading->start, kallsyms_symbol_value(symbol));
		loading->layout = jhash(name, strlen(name), loading->layout + symbol->st_size);
	}
	list_add(&loading->link, &op_loading_modules);
}

static bool find_in(const struct loading_module *loading, unsigned long address,
		    struct op_init_function *function)
{
	const struct mod_kallsyms *table = rcu_dereference_raw(loading->module->kallsyms);
	const Elf_Sym *symbol;

	for_each_symbol(symbol, table) {
		unsigned long start = kallsyms_symbol_value(symbol);

		if (address - start >= symbol->st_size ||
		    !is_init_function(symbol, loading->module))
			continue;
		function->record = (struct oprofile_init_function){
			.start = start,
			.size = symbol->st_size,
			.offset = start - loading->start,
			.layout = loading->layout,
		};
		function->module_name = loading->module->name;
		function->name = table->strtab + symbol->st_name;
		return true;
	}
	return false;
}

bool op_init_code_find(unsigned long address, struct op_init_function *function)
{
	const struct loading_module *loading;

	list_for_each_entry(loading, &op_loading_modules, link)
		if (within_module_init(address, loading->module))
			return find_in(loading, address, function);
	return false;
}
#else
void op_init_code_add(struct module *module)
{
}

bool op_init_code_find(unsigned long address, struct op_init_function *function)
{
	return false;
}
#endif

void op_init_code_remove(const struct module *module)
{
	struct loading_module *loading, *next;

	list_for_each_entry_safe(loading, next, &op_loading_modules, link) {
		if (module && loading->module != module)
			continue;
		list_del(&loading->link);
		kfree(loading);
	}
}
