// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/elf.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "image_map.h"
#include "oprofile_abi.h"

#define MAX_SEGMENTS 256
#define MAX_OVERLAYS 256
#define MAX_SYMBOLS (1 << 18)

#define PF_OVERLAY BIT(27)

struct overlay_entry {
	u32 address;
	u32 size;
	u32 offset;
	u32 buffer;
};

enum table_symbol {
	TABLE_START,
	TABLE_END,
	GUARDS,
	TABLE_SYMBOLS,
};

static const char table_symbols[TABLE_SYMBOLS][sizeof("_ovly_table_end")] = {
	[TABLE_START] = "_ovly_table",
	[TABLE_END] = "_ovly_table_end",
	[GUARDS] = "_ovly_buf_table",
};

/* Room for a header or a table entry of either class, as it is in the file. */
struct raw {
	u8 bytes[sizeof(Elf64_Ehdr)];
};

struct parser {
	struct file *file;
	u64 start;
	/* From `start` to the file's end. */
	u64 size;
	bool is_64;
	struct raw header;
	struct op_image_map *map;
	bool has_overlays;
	const char *flaw;
};

static bool refuse(struct parser *parser, const char *flaw)
{
	parser->flaw = flaw;
	return false;
}

static bool is_inside(const struct parser *parser, u64 offset, u64 size)
{
	return offset <= parser->size && size <= parser->size - offset;
}

static bool read_bytes(struct parser *parser, u64 offset, void *bytes, size_t size)
{
	loff_t position = parser->start + offset;

	if (!is_inside(parser, offset, size))
		return refuse(parser, "it reaches past the end of the file");
	if (kernel_read(parser->file, bytes, size, &position) != size)
		return refuse(parser, "it cannot be read");
	cond_resched();
	return true;
}

static u64 number(const struct parser *parser, const void *bytes, size_t size)
{
	u64 value = 0;
	size_t i;

	for (i = 0; i < size; i++)
		value = value << 8 |
			((const u8 *)bytes)[parser->map->big_endian ? i : size - 1 - i];
	return value;
}

#define SIZE_OF(parser, type) ((parser)->is_64 ? sizeof(Elf64_##type) : sizeof(Elf32_##type))
#define FIELD_OF(parser, raw, type, member) \
	number(parser, (raw)->bytes + offsetof(type, member), sizeof_field(type, member))
#define FIELD(parser, raw, type, member)                                 \
	((parser)->is_64 ? FIELD_OF(parser, raw, Elf64_##type, member) : \
			   FIELD_OF(parser, raw, Elf32_##type, member))
#define HEADER(parser, member) FIELD(parser, &(parser)->header, Ehdr, member)

static bool read_entry(struct parser *parser, u64 table, u32 index, size_t size, struct raw *entry)
{
	if (!is_inside(parser, table, 0))
		return refuse(parser, "one of its tables lies past the end of the file");
	return read_bytes(parser, table + (u64)index * size, entry, size);
}

static bool read_header(struct parser *parser)
{
	const u8 *ident = parser->header.bytes;

	if (!read_bytes(parser, 0, &parser->header, EI_NIDENT))
		return false;
	if (memcmp(ident, ELFMAG, SELFMAG) ||
	    (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64) ||
	    (ident[EI_DATA] != ELFDATA2LSB && ident[EI_DATA] != ELFDATA2MSB))
		return refuse(parser, "it is not an ELF image");
	parser->is_64 = ident[EI_CLASS] == ELFCLASS64;
	parser->map->big_endian = ident[EI_DATA] == ELFDATA2MSB;
	if (!read_bytes(parser, 0, &parser->header, SIZE_OF(parser, Ehdr)))
		return false;
	if (HEADER(parser, e_type) != ET_EXEC)
		return refuse(parser, "it is not an executable with fixed addresses");
	if (HEADER(parser, e_phentsize) != SIZE_OF(parser, Phdr))
		return refuse(parser, "its program headers have the wrong size");
	if (HEADER(parser, e_phnum) > MAX_SEGMENTS)
		return refuse(parser, "it has more than " __stringify(MAX_SEGMENTS) " segments");
	return true;
}

static bool put_range(struct parser *parser, u64 address, u64 size, u64 offset, u16 overlay,
		      u16 buffer)
{
	if (!size)
		return true;
	if (!is_inside(parser, offset, size))
		return refuse(parser, "a segment or an overlay reaches past the end of the file");
	if (offset + size > OPROFILE_OUTSIDE_IMAGE)
		return refuse(parser, "it is larger than 256 MiB");
	if (address > U32_MAX - (size - 1))
		return refuse(parser, "its addresses have more than 32 bits");
	parser->map->ranges[parser->map->range_count++] =
		(struct op_image_range){ address, size, offset, overlay, buffer };
	return true;
}

static bool read_segments(struct parser *parser)
{
	struct raw segment;
	unsigned int i;

	for (i = 0; i < HEADER(parser, e_phnum); i++) {
		bool is_overlay;

		if (!read_entry(parser, HEADER(parser, e_phoff), i, SIZE_OF(parser, Phdr),
				&segment))
			return false;
		if (FIELD(parser, &segment, Phdr, p_type) != PT_LOAD)
			continue;
		is_overlay = FIELD(parser, &segment, Phdr, p_flags) & PF_OVERLAY;
		parser->has_overlays |= is_overlay;
		if (!put_range(parser, FIELD(parser, &segment, Phdr, p_vaddr),
			       FIELD(parser, &segment, Phdr, p_filesz),
			       FIELD(parser, &segment, Phdr, p_offset), is_overlay, 0))
			return false;
	}
	return parser->map->range_count || refuse(parser, "it has nothing to load");
}

static bool read_section(struct parser *parser, u32 index, struct raw *section)
{
	if (HEADER(parser, e_shentsize) != SIZE_OF(parser, Shdr) ||
	    index >= HEADER(parser, e_shnum))
		return refuse(parser, "its section headers are damaged");
	return read_entry(parser, HEADER(parser, e_shoff), index, SIZE_OF(parser, Shdr), section);
}

static bool scan_symbols(struct parser *parser, const struct raw *section, u64 *addresses)
{
	u64 count = div_u64(FIELD(parser, section, Shdr, sh_size), SIZE_OF(parser, Sym));
	u64 table = FIELD(parser, section, Shdr, sh_offset);
	u64 names, names_size;
	struct raw entry;
	unsigned int i, j;

	if (count > MAX_SYMBOLS)
		return refuse(parser, "it has too many symbols");
	if (!read_section(parser, FIELD(parser, section, Shdr, sh_link), &entry))
		return false;
	names = FIELD(parser, &entry, Shdr, sh_offset);
	names_size = FIELD(parser, &entry, Shdr, sh_size);
	if (!is_inside(parser, names, names_size))
		return refuse(parser, "its symbols' names lie past the end of the file");
	for (i = 0; i < count; i++) {
		char name[sizeof(table_symbols[0])] = "";
		u64 at;

		if (!read_entry(parser, table, i, SIZE_OF(parser, Sym), &entry))
			return false;
		at = FIELD(parser, &entry, Sym, st_name);
		if (at >= names_size)
			continue;
		if (!read_bytes(parser, names + at, name,
				min_t(u64, sizeof(name), names_size - at)))
			return false;
		for (j = 0; j < TABLE_SYMBOLS; j++)
			if (!strncmp(name, table_symbols[j], sizeof(name)))
				addresses[j] = FIELD(parser, &entry, Sym, st_value);
	}
	return true;
}

static bool find_table_symbols(struct parser *parser, u64 *addresses)
{
	struct raw section;
	unsigned int i;

	for (i = 0; i < HEADER(parser, e_shnum); i++) {
		if (!read_section(parser, i, &section))
			return false;
		if (FIELD(parser, &section, Shdr, sh_type) == SHT_SYMTAB)
			return scan_symbols(parser, &section, addresses);
	}
	return true;
}

static bool find_table(struct parser *parser, u64 address, u64 size, u64 *offset)
{
	const struct op_image_map *map = parser->map;
	const struct op_image_range *range;

	for (range = map->ranges; range < map->ranges + map->range_count; range++) {
		u64 within = address - range->address;

		if (!range->overlay && within < range->size && size <= range->size - within) {
			*offset = range->offset + within;
			return true;
		}
	}
	return refuse(parser, "its overlay table lies in no segment");
}

static bool read_overlay(struct parser *parser, u64 table, unsigned int index)
{
	struct op_image_map *map = parser->map;
	struct raw entry;
	u32 buffer;

	if (!read_entry(parser, table, index, sizeof(struct overlay_entry), &entry))
		return false;
	buffer = FIELD_OF(parser, &entry, struct overlay_entry, buffer);
	if (!buffer || buffer > OP_MAX_OVERLAY_BUFFERS)
		return refuse(parser, "an overlay's buffer number is out of bounds");
	map->buffer_count = max(map->buffer_count, buffer);
	return put_range(parser, FIELD_OF(parser, &entry, struct overlay_entry, address),
			 FIELD_OF(parser, &entry, struct overlay_entry, size),
			 FIELD_OF(parser, &entry, struct overlay_entry, offset), index + 1, buffer);
}

/* Without its symbols, an image loses only the samples in its overlays. */
static bool read_overlays(struct parser *parser)
{
	u64 addresses[TABLE_SYMBOLS] = { U64_MAX, U64_MAX, U64_MAX };
	u64 size, table;
	unsigned int i;

	if (!find_table_symbols(parser, addresses))
		return false;
	for (i = 0; i < TABLE_SYMBOLS; i++)
		if (addresses[i] == U64_MAX)
			return true;
	size = addresses[TABLE_END] - addresses[TABLE_START];
	if (size > MAX_OVERLAYS * sizeof(struct overlay_entry) ||
	    (u32)size % sizeof(struct overlay_entry))
		return refuse(parser, "its overlay table has an impossible size");
	if (addresses[GUARDS] > U32_MAX - OP_MAX_OVERLAY_BUFFERS * sizeof(u32))
		return refuse(parser, "its addresses have more than 32 bits");
	parser->map->guards_address = addresses[GUARDS];
	if (!find_table(parser, addresses[TABLE_START], size, &table))
		return false;
	for (i = 0; i < size / sizeof(struct overlay_entry); i++)
		if (!read_overlay(parser, table, i))
			return false;
	return true;
}

static bool parse(struct parser *parser)
{
	struct inode *inode = file_inode(parser->file);
	u64 file_size = i_size_read(inode);

	if (!S_ISREG(inode->i_mode) || !(parser->file->f_mode & FMODE_READ))
		return refuse(parser, "it is not a regular file that is open for reading");
	if (parser->start >= file_size)
		return refuse(parser, "the file ends before it");
	/* The stream has one word for it. */
	if (parser->start != (unsigned long)parser->start)
		return refuse(parser, "it starts too far into the file");
	parser->size = file_size - parser->start;
	return read_header(parser) && read_segments(parser) &&
	       (!parser->has_overlays || read_overlays(parser));
}

struct op_image_map *op_image_map_build(struct file *file, u64 start, const char **flaw)
{
	struct parser parser = { .file = file, .start = start };
	struct op_image_map *map;

	parser.map = kzalloc(struct_size(map, ranges, MAX_SEGMENTS + MAX_OVERLAYS), GFP_KERNEL);
	if (!parser.map)
		return ERR_PTR(-ENOMEM);
	if (parse(&parser))
		map = kmemdup(parser.map, struct_size(map, ranges, parser.map->range_count),
			      GFP_KERNEL_ACCOUNT);
	else
		map = ERR_PTR(-ENOEXEC);
	kfree(parser.map);
	*flaw = parser.flaw;
	return map ?: ERR_PTR(-ENOMEM);
}

bool op_image_map_find(const struct op_image_map *map, const u32 *guards, u32 pc, u32 *offset)
{
	const struct op_image_range *range;
	bool in_overlay = false;

	for (range = map->ranges; range < map->ranges + map->range_count; range++) {
		if (pc - range->address >= range->size)
			continue;
		if (!range->overlay ||
		    (range->buffer && guards[range->buffer - 1] == range->overlay)) {
			*offset = range->offset + (pc - range->address);
			return true;
		}
		in_overlay = true;
	}
	*offset = OPROFILE_OUTSIDE_IMAGE + min(pc, U32_MAX - OPROFILE_OUTSIDE_IMAGE);
	return !in_overlay;
}
