// SPDX-License-Identifier: GPL-2.0-or-later
#include <sys/mman.h>

#include "daemon/system/kernel_map.h"
#include "libop/base/file.h"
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

UNIT_TEST(a_name_is_found_across_the_borders_of_pieces)
{
	enum {
		START = 0x1000,
		MOST = 0x4000
	};
	OP_AUTO(kernel_map_destroy) struct kernel_map *map = NULL;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	/* By address: of the numbers in its names the lowest, which is preferred. Or 0. */
	static int best[MOST];
	unsigned int seed = 2, last = START + 1;

	op_buffer_append_text(&text, "part vmlinux 0 0 -\n");
	for (int i = 0; i < 1000; i++)
		op_buffer_printf(&text, "part module%d %x 10 -\n", i, 0x10000 + 16 * i);
	op_buffer_append_text(&text, "1000 T _stext\n");
	/* Runs of aliases, and of lines that are no symbols, are longer than a piece. */
	for (int i = 0; i < 6000; i++) {
		bool is_symbol = i % 1000 <= 700 && rand_r(&seed) % 4;
		int number = 100000 + rand_r(&seed) % 900000;

		last += i % 1000 < 300 ? 0 : (unsigned int)rand_r(&seed) % 3;
		op_buffer_printf(&text, "%x t %s%d\n", last, is_symbol ? "f" : "$x", number);
		if (is_symbol && (!best[last] || number < best[last]))
			best[last] = number;
	}
	op_buffer_printf(&text, "%x T _etext\n", ++last);
	for (int i = 1000; i--;)
		op_buffer_printf(&text, "%x t only\t[module%d]\n", 0x10000 + 16 * i, i);
	assert_ok(load(text.bytes, text.size, &map));

	struct kernel_place place;

	for (uint64_t address = START + 1, start = address, end; address < last; address++) {
		start = best[address] ? address : start;
		for (end = address + 1; end < last && !best[end];)
			end++;
		assert_true(kernel_map_find(map, address, &place));
		assert_int_equal(strtol(place.name + 1, NULL, 10), best[start]);
		assert_int_equal(START + place.name_offset, start);
		assert_int_equal(place.name_size, end - start);
	}
	for (uint64_t i = 0; i < 1000; i++) {
		assert_true(kernel_map_find(map, 0x10000 + 16 * i + 15, &place));
		assert_int_equal(strtol(place.part->name + strlen("module"), NULL, 10), i);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_address_has_its_function_or_none),
		cmocka_unit_test(arms_return_from_a_system_call_follows_no_call),
		cmocka_unit_test(a_snapshot_may_be_cut_anywhere),
		cmocka_unit_test(a_name_is_found_across_the_borders_of_pieces),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
