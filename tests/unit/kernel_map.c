// SPDX-License-Identifier: GPL-2.0-or-later
#include <sys/mman.h>

#include "daemon/system/kernel_map.h"
#include "libop/base/file.h"
#include "libop/symbols/kallsyms_file.h"
#include "tests/unit/unit.h"

static const char snapshot[] = "part vmlinux 0 0 -\n"
			       "part disk a000 100 -\n"
			       "part [bpf] b000 20 -\n"
			       "part disk2 c000 100 -\n"
			       "0000 A per_cpu\n"
			       "1000 T _text\n"
			       "1000 t start\n"
			       "1000 T _stext\n"
			       "1100 T read\n"
			       "1100 T __read\n"
			       "1100 t read_local\n"
			       "1180 t $d\n"
			       "1190 t .Llabel\n"
			       "1200 R table\n"
			       "1300 W last\n"
			       "1400 T _etext\n"
			       "2000 T start_up\n"
			       "c000 t other\t[disk2]\n"
			       "a080 t second\t[disk]\n"
			       "a0c0 d data\t[disk]\n"
			       "a010 t first\t[disk]\n"
			       "d000 t orphan\t[gone]\n"
			       "b000 t bpf_prog_1\t[bpf]";

static struct op_error *load(const char *text, size_t size, struct kernel_map **map)
{
	OP_AUTO_CLOSE int fd = memfd_create("snapshot", MFD_CLOEXEC);

	OP_TRY(op_file_write_fd(fd, "the snapshot", text, size));
	lseek(fd, 0, SEEK_SET);
	return kernel_map_load(fd, map);
}

UNIT_TEST(each_address_has_its_function_or_none)
{
	static const struct {
		uint64_t start, end;
		const char *part, *name;
	} truth[] = {
		{ 0x1000, 0x1100, "vmlinux", "start" },
		{ 0x1100, 0x1200, "vmlinux", "read" },
		{ 0x1200, 0x1300, "vmlinux", NULL },
		{ 0x1300, 0x1400, "vmlinux", "last" },
		{ 0xa010, 0xa080, "disk", "first" },
		{ 0xa080, 0xa0c0, "disk", "second" },
		{ 0xb000, 0xb020, "bpf_prog_1", "bpf_prog_1" },
		{ 0xc000, 0xc100, "disk2", "other" },
	};
	OP_AUTO(kernel_map_destroy) struct kernel_map *map = NULL;
	struct kernel_place place;

	assert_ok(load(snapshot, strlen(snapshot), &map));
	for (uint64_t address = 0, row = 0; address < 0xe000; address++) {
		row += row + 1 < OP_COUNT_OF(truth) && address >= truth[row].end;

		bool is_known = address >= truth[row].start && address < truth[row].end;

		assert_int_equal(kernel_map_find(map, address, &place), is_known);
		if (!is_known)
			continue;
		assert_string_equal(place.part->name, truth[row].part);
		assert_string_equal(place.name ? place.name : "",
				    truth[row].name ? truth[row].name : "");
		assert_int_equal(place.part->start + place.name_offset, truth[row].start);
		assert_int_equal(place.name_size, truth[row].end - truth[row].start);
	}
}

UNIT_TEST(arms_return_from_a_system_call_follows_no_call)
{
	static const char arm[] = "part vmlinux 0 0 -\n"
				  "c0300000 T _stext\n"
				  "c0300058 T __entry_text_start\n"
				  "c0300060 t __ret_fast_syscall\n"
				  "c0300060 t ret_fast_syscall\n"
				  "c0300100 T ends_in_a_call\n"
				  "c0300200 T next\n"
				  "c0300300 T _etext\n";
	OP_AUTO(kernel_map_destroy) struct kernel_map *map = NULL;

	assert_ok(load(arm, strlen(arm), &map));
	for (uint64_t address = 0xc0300000; address < 0xc0300300; address++)
		assert_int_equal(kernel_map_frame_address(map, address),
				 address + (address == 0xc030005f));
}

UNIT_TEST(a_snapshot_may_be_cut_anywhere)
{
	size_t needed = (size_t)(strstr(snapshot, "2000 T") - snapshot);

	for (size_t size = 0; size < sizeof(snapshot); size++) {
		OP_AUTO(kernel_map_destroy) struct kernel_map *map = NULL;
		struct kernel_place place;

		assert_int_equal(op_succeeds(load(snapshot, size, &map)), size >= needed);
		if (!map)
			continue;
		kernel_map_find(map, 0xb000, &place);
		assert_true(kernel_map_find(map, 0x13ff, &place));
		assert_string_equal(place.name, "last");
	}
}

UNIT_TEST(a_file_read_in_pieces_gives_what_its_whole_text_gives)
{
	OP_AUTO(kallsyms_file_destroy) struct kallsyms_file *file = NULL;
	OP_AUTO_CLOSE int fd = memfd_create("kallsyms", MFD_CLOEXEC);
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	unsigned int seed = 2, last = 0x1000;

	op_buffer_append_text(&text, "\n1000 T _stext\n");
	/* Runs of aliases, and of lines that are no symbols, are longer than a piece. */
	for (int i = 0; i < 6000; i++) {
		last += i % 1000 < 300 ? 0 : (unsigned int)rand_r(&seed) % 3;
		op_buffer_printf(&text, "%x %c %s%d\n", last, "tTr"[rand_r(&seed) % 3],
				 i % 1000 > 700 || rand_r(&seed) % 4 == 0 ? "$x" : "f",
				 rand_r(&seed));
	}
	op_buffer_printf(&text, "%x T _etext\n", ++last);

	size_t own_size = text.size;

	op_buffer_append_text(&text, "9000 t other\t[disk]\n");
	assert_ok(op_file_write_fd(fd, "kallsyms", text.bytes, text.size));
	assert_ok(kallsyms_file_open(fd, &file));
	assert_int_equal(file->text_start, 0x1000);
	assert_int_equal(file->text_end, last);
	assert_int_equal(file->modules.end - file->modules.start, text.size - own_size);
	assert_in_range(file->marks.count, 10, SIZE_MAX);
	for (uint64_t address = 0x1000; address <= last; address++) {
		struct kallsyms_line line, truth;
		uint64_t next, true_next;

		assert_true(kallsyms_find(
			(struct kallsyms_text){ text.bytes + 1, text.bytes + own_size }, address,
			&truth, &true_next));
		assert_true(kallsyms_file_find(file, address, &line, &next));
		assert_string_equal(line.symbol.name, truth.symbol.name);
		assert_int_equal(next, true_next);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_address_has_its_function_or_none),
		cmocka_unit_test(arms_return_from_a_system_call_follows_no_call),
		cmocka_unit_test(a_snapshot_may_be_cut_anywhere),
		cmocka_unit_test(a_file_read_in_pieces_gives_what_its_whole_text_gives),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
