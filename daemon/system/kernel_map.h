/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Where the functions of the kernel and of its modules lie at one moment. A map is made from a
 * listing of the kernel's parts and a file with the text of kallsyms. A capture's snapshot holds
 * the two, one after the other.
 */
#ifndef OP_DAEMON_SYSTEM_KERNEL_MAP_H
#define OP_DAEMON_SYSTEM_KERNEL_MAP_H

#include "libop/base/buffer.h"
#include "libop/elf/identity.h"

#define KERNEL_LABEL "vmlinux"

struct kernel_map;

/* The kernel proper, or a module. A BPF function counts as a module. */
struct kernel_part {
	const char *name;
	bool is_module;
	uint64_t start;
	uint64_t end;
	char identity[OP_IDENTITY_SIZE];
	/* Only in a snapshot of another kernel than the running one. */
	bool lacks_symbols;
};

/* A line of the listing. Parsing cuts the line up, and is false for any other line. */
void kernel_part_format(const struct kernel_part *part, struct op_buffer *listing);
bool kernel_part_parse(char *line, struct kernel_part *part);

/* Empty if the running kernel has no build id. */
void kernel_running_identity(char identity[OP_IDENTITY_SIZE]);

struct kernel_place {
	const struct kernel_part *part;
	/* The function, which is NULL where there is none, and its range as offsets in the part. */
	const char *name;
	uint64_t name_offset;
	uint64_t name_size;
};

/* `snapshot` is a file that kernel_map_snapshot() filled, or -1 for the running kernel. */
OP_MUST_CHECK struct op_error *kernel_map_load(int snapshot, struct kernel_map **map);
void kernel_map_destroy(struct kernel_map *map);
OP_DEFINE_AUTO(struct kernel_map, kernel_map_destroy)

/* Fills an empty buffer with a snapshot of the running kernel. */
OP_MUST_CHECK struct op_error *kernel_map_snapshot(struct op_buffer *text);

/* Changes when a module of the running kernel comes or goes. */
uint64_t kernel_modules_hash(void);

/* Whether a module or a BPF program has come or gone since the running kernel's map was made. */
bool kernel_map_is_stale(const struct kernel_map *map);

const struct kernel_part *kernel_map_core(const struct kernel_map *map);

/* The place's part and name live as long as the map. */
bool kernel_map_find(struct kernel_map *map, uint64_t address, struct kernel_place *place);

/*
 * A caller's address is its return address less one, which lies in the call. Where the kernel has
 * made up a return address that follows no call, this gives that address back.
 */
uint64_t kernel_map_frame_address(struct kernel_map *map, uint64_t address);

/* Whether an interrupt or a fault enters the kernel there. The next frame then made no call. */
bool kernel_map_is_interrupt_entry(struct kernel_map *map, uint64_t address);

/* Whether the address is in the function in which an exec gives up the old program's memory. */
bool kernel_map_is_in_exec(const struct kernel_map *map, uint64_t address);

#endif
