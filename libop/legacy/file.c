// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/legacy/file.h"

#include "libop/base/cursor.h"
#include "libop/base/file.h"

#define MAGIC "DAE\n"
#define OLDEST_VERSION 0x11
#define SPU_VERSION 0x12
#define RENUMBERING_VERSION 0x13
#define NEWEST_VERSION 0x13
#define DESCRIPTOR_SIZE 32
#define NODE_SIZE 16
#define BUCKET_SIZE 4
#define FEWEST_NODES 128
#define MOST_BYTES ((size_t)1 << 30)

/* The offsets of the header fields that differ between layouts. 0 means no such field. */
static const struct layout {
	uint32_t version;
	uint32_t size;
	uint32_t speed;
	uint32_t mtime;
	uint32_t mtime_size;
	uint32_t callee_is_kernel;
	uint32_t embedded_offset;
	uint32_t anonymous_start;
} layouts[] = {
	/* First with 64-bit fields aligned to eight bytes, then as on i386. */
	{ 0x11, 88, 32, 40, 8, 48, 56, 64 }, { 0x11, 76, 28, 36, 4, 40, 48, 56 },
	{ 0x12, 88, 32, 40, 8, 48, 56, 64 }, { 0x12, 80, 28, 36, 8, 44, 52, 60 },
	{ 0x13, 72, 32, 40, 8, 48, 0, 56 },  { 0x13, 64, 28, 36, 8, 44, 0, 48 },
};

/* Version 0x11 from a 32-bit machine that aligns, which has the size of a 64-bit machine's. */
static const struct layout short_time_layout = { 0x11, 88, 32, 40, 4, 44, 56, 64 };

void op_legacy_file_deinit(struct op_legacy_file *file)
{
	op_table_deinit(&file->counts);
}

static uint64_t number_at(struct op_cursor cursor, uint64_t offset, size_t size)
{
	op_cursor_seek(&cursor, offset);
	return op_cursor_uint(&cursor, size);
}

/* Tells the layouts apart: a long time has its upper half zero, and a flag follows a short one. */
static bool has_short_time(struct op_cursor cursor)
{
	return number_at(cursor, 40, 8) > UINT32_MAX;
}

static const struct layout *find_layout(struct op_cursor cursor, uint32_t version)
{
	for (const struct layout *layout = layouts; layout < layouts + OP_COUNT_OF(layouts);
	     layout++) {
		uint64_t nodes = number_at(cursor, layout->size, 4);

		if (layout->version != version || !nodes ||
		    cursor.size !=
			    layout->size + DESCRIPTOR_SIZE + nodes * (NODE_SIZE + BUCKET_SIZE))
			continue;
		return layout == layouts && has_short_time(cursor) ? &short_time_layout : layout;
	}
	return NULL;
}

static void read_header(struct op_cursor cursor, const struct layout *layout,
			struct op_legacy_file *file)
{
	uint64_t speed = number_at(cursor, layout->speed, 8);

	file->header_size = layout->size;
	op_cursor_seek(&cursor, 8);
	file->cpu_type = op_cursor_u32(&cursor);
	file->event_number = op_cursor_u32(&cursor);
	file->unit_mask = op_cursor_u32(&cursor);
	file->count = op_cursor_u32(&cursor);
	file->is_kernel = op_cursor_u32(&cursor);
	memcpy(&file->cpu_mhz, &speed, sizeof(speed));
	file->mtime = number_at(cursor, layout->mtime, layout->mtime_size);
	file->callee_is_kernel = number_at(cursor, layout->callee_is_kernel, 4);
	file->is_spu =
		layout->embedded_offset && number_at(cursor, layout->callee_is_kernel + 4, 4);
	file->embedded_offset = file->is_spu ? number_at(cursor, layout->embedded_offset, 8) : 0;
	file->anonymous_start = number_at(cursor, layout->anonymous_start, 8);
	file->callee_anonymous_start = number_at(cursor, layout->anonymous_start + 8, 8);
}

struct op_error *op_legacy_file_add(struct op_legacy_file *file, struct op_legacy_count count)
{
	struct op_legacy_count *sum = op_table_insert(&file->counts, &count, NULL);

	if (!sum)
		return op_error_no_memory();
	sum->samples += count.samples;
	return NULL;
}

static struct op_error *read_nodes(struct op_cursor cursor, const char *path,
				   struct op_legacy_file *file)
{
	op_cursor_seek(&cursor, file->header_size);

	uint32_t room = op_cursor_u32(&cursor);
	uint32_t used = op_cursor_u32(&cursor);

	if (used > room)
		return op_error_create(OP_ERROR_INVALID, "%s claims more entries than it has",
				       path);
	/* Node 0 stands for "none". */
	op_cursor_seek(&cursor, file->header_size + DESCRIPTOR_SIZE + NODE_SIZE);
	for (uint32_t i = 1; i < used; i++) {
		struct op_legacy_count count = { .key = op_cursor_u64(&cursor) };

		count.samples = op_cursor_u32(&cursor);
		op_cursor_take(&cursor, 4);
		if (count.samples)
			OP_TRY(op_legacy_file_add(file, count));
	}
	return NULL;
}

struct op_error *op_legacy_file_read(const char *path, struct op_legacy_file *file)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };

	file->counts = OP_TABLE_INIT(struct op_legacy_count, samples);
	OP_TRY(op_file_read(AT_FDCWD, path, MOST_BYTES, &content));
	if (content.size < 8 || memcmp(content.bytes, MAGIC, strlen(MAGIC)) != 0)
		return op_error_create(OP_ERROR_INVALID, "%s is no OProfile sample file", path);
	file->big_endian = !content.bytes[4];

	struct op_cursor cursor = op_cursor_over(content.bytes, content.size, file->big_endian);

	file->version = (uint32_t)number_at(cursor, 4, 4);
	if (file->version < OLDEST_VERSION || file->version > NEWEST_VERSION)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"%s has header version %#x, and only 0x11 to 0x13 (OProfile 0.9.4 and later) can be read",
			path, file->version);

	const struct layout *layout = find_layout(cursor, file->version);

	if (!layout)
		return op_error_create(OP_ERROR_INVALID,
				       "%s is cut or damaged: its size fits no layout", path);
	read_header(cursor, layout, file);
	return read_nodes(cursor, path, file);
}

static void put32(char *bytes, size_t offset, uint32_t value)
{
	memcpy(bytes + offset, &value, sizeof(value));
}

static void put64(char *bytes, size_t offset, uint64_t value)
{
	memcpy(bytes + offset, &value, sizeof(value));
}

static const struct layout *native_layout(uint32_t version)
{
	struct probe {
		uint32_t before;
		uint64_t wide;
	};

	return &layouts[2 * (OP_MAX(version, SPU_VERSION) - OLDEST_VERSION) +
			(offsetof(struct probe, wide) == 4)];
}

static void write_header(char *bytes, const struct layout *layout,
			 const struct op_legacy_file *file)
{
	const uint32_t words[] = { layout->version, file->cpu_type, file->event_number,
				   file->unit_mask, file->count,    file->is_kernel };

	memcpy(bytes, MAGIC, sizeof(MAGIC) - 1);
	memcpy(bytes + sizeof(MAGIC) - 1, words, sizeof(words));
	memcpy(bytes + layout->speed, &file->cpu_mhz, sizeof(file->cpu_mhz));
	put64(bytes, layout->mtime, file->mtime);
	put32(bytes, layout->callee_is_kernel, file->callee_is_kernel);
	if (layout->embedded_offset) {
		put32(bytes, layout->callee_is_kernel + 4, file->is_spu);
		put64(bytes, layout->embedded_offset, file->embedded_offset);
	}
	put64(bytes, layout->anonymous_start, file->anonymous_start);
	put64(bytes, layout->anonymous_start + 8, file->callee_anonymous_start);
}

/* The buckets stay empty: readers walk the nodes, and add up those of one key. */
struct op_error *op_legacy_file_write(const char *path, const struct op_legacy_file *file)
{
	const struct layout *layout = native_layout(file->version);
	uint64_t used = 1;
	uint64_t room = FEWEST_NODES;

	op_table_for_each(struct op_legacy_count, count, &file->counts)
		used += (count->samples + UINT32_MAX - 1) / UINT32_MAX;
	while (room < used)
		room *= 2;

	uint64_t size = layout->size + DESCRIPTOR_SIZE + room * (NODE_SIZE + BUCKET_SIZE);
	OP_AUTO_FREE char *bytes = size <= MOST_BYTES ? calloc(1, (size_t)size) : NULL;
	size_t node = layout->size + DESCRIPTOR_SIZE;

	if (!bytes)
		return op_error_no_memory();
	write_header(bytes, layout, file);
	put32(bytes, layout->size, (uint32_t)room);
	put32(bytes, layout->size + 4, (uint32_t)used);
	op_table_for_each(struct op_legacy_count, count, &file->counts) {
		for (uint64_t left = count->samples; left; left -= OP_MIN(left, UINT32_MAX)) {
			node += NODE_SIZE;
			put64(bytes, node, count->key);
			put32(bytes, node + 8, (uint32_t)OP_MIN(left, UINT32_MAX));
		}
	}
	return op_file_replace(AT_FDCWD, path, 0644, bytes, (size_t)size);
}

/* The CPU types, by the numbers that sample files have for them. */
/* clang-format off */
static const char *const first_types[] = {
	[0] = "i386/ppro", "i386/pii", "i386/piii", "i386/athlon",
	[4] = "timer", "rtc", "i386/p4", "ia64/ia64",
	[8] = "ia64/itanium", "ia64/itanium2", "x86-64/hammer", "i386/p4-ht",
	[12] = "alpha/ev4", "alpha/ev5", "alpha/pca56", "alpha/ev6",
	[16] = "alpha/ev67", "i386/p6_mobile", "arm/xscale1", "arm/xscale2",
	[20] = "ppc64/power4", "ppc64/power5", "ppc64/power5+", "ppc64/970",
	[24] = "mips/20K", "mips/24K", "mips/25K", "mips/34K",
	[28] = "mips/5K", "mips/r10000", "mips/r12000", "mips/rm7000",
	[32] = "mips/rm9000", "mips/sb1", "mips/vr5432", "mips/vr5500",
	[36] = "ppc/e500", "ppc/e500v2", "i386/core", "ppc/7450",
	[40] = "i386/core_2", "ppc64/power6", "ppc64/970MP", "ppc64/cell-be",
	[44] = "x86-64/family10", "ppc64/pa6t", "arm/mpcore", "arm/armv6",
	[48] = "ppc64/power5++", "ppc/e300", "avr32", "arm/armv7",
	[52] = "i386/arch_perfmon", "x86-64/family11h", "ppc64/power7", "ppc64/ibm-compat-v1",
	[56] = "i386/core_i7", "i386/atom", "mips/loongson2", "i386/nehalem",
	[60] = "arm/armv7-ca9", "mips/74K", "mips/1004K", "x86-64/family12h",
	[64] = "x86-64/family14h", "x86-64/family15h", "i386/westmere", "arm/armv7-scorpion",
	[68] = "arm/armv7-scorpionmp", "i386/sandybridge", "tile/tile64", "tile/tilepro",
	[72] = "tile/tilegx", "s390/z10", "s390/z196", "i386/ivybridge",
	[76] = "arm/armv7-ca5", "arm/armv7-ca7", "arm/armv7-ca15", "i386/haswell",
	[80] = "s390/zEC12", "x86-64/generic", "ppc64/architected_events_v1", "ppc64/power8",
};
/* clang-format on */

/* OProfile later dropped these CPU types, and renumbered the rest without gaps. */
static const uint32_t dropped[] = { 5, 7, 8, 9, 12, 13, 14, 15, 43, 45, 50, 55 };

static const char *const later_types[] = {
	"ppc/e500mc",	   "ppc/e6500",	     "i386/silvermont",	    "arm/armv7-krait",
	"arm/armv8-xgene", "i386/broadwell", "arm/armv8-ca57",	    "arm/armv8-ca53",
	"i386/skylake",	   "i386/goldmont",  "i386/goldmontplus",   "s390/z13",
	"arm/armv7-ca17",  "ppc64/power9",   "i386/knightslanding", "arm/armv8-thunderx2"
};

const char *op_legacy_cpu_type(const struct op_legacy_file *file)
{
	uint64_t number = file->cpu_type;
	bool renumbered = file->version >= RENUMBERING_VERSION;

	for (size_t i = 0; renumbered && i < OP_COUNT_OF(dropped); i++)
		number += dropped[i] <= number;
	if (number < OP_COUNT_OF(first_types))
		return first_types[number];
	number -= OP_COUNT_OF(first_types);
	return renumbered && number < OP_COUNT_OF(later_types) ? later_types[number] : NULL;
}
