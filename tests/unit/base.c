// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/base/string_pool.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"
#include "tests/unit/unit.h"

UNIT_TEST(errors_keep_their_kind_through_context)
{
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_error_advise(
		op_error_prefix(op_error_from_errno(EACCES, "open %d", 1), "step"), "ask");

	assert_int_equal(error->kind, OP_ERROR_PERMISSION);
	assert_string_equal(error->message, "step: open 1: Permission denied; ask");
}

UNIT_TEST(table_agrees_with_an_array)
{
	struct entry {
		uint32_t key;
		uint32_t value;
	};
	OP_SCOPED(op_table_deinit) struct op_table table = OP_TABLE_INIT(struct entry, value);
	uint32_t truth[500] = { 0 };
	unsigned int seed = 7;

	for (uint32_t turn = 1; turn < 100000; turn++) {
		uint32_t key = (uint32_t)rand_r(&seed) % OP_COUNT_OF(truth);
		struct entry *entry = op_table_find(&table, &key);

		assert_int_equal(entry ? entry->value : 0, truth[key]);
		if (entry && rand_r(&seed) % 2) {
			op_table_remove(&table, entry);
			truth[key] = 0;
		} else {
			entry = op_table_insert(&table, &key, NULL);
			entry->value = truth[key] = turn;
		}
	}
}

UNIT_TEST(pool_numbers_distinct_texts)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool pool = { 0 };
	const char *texts[] = { "", "a", "b", "a", "" };
	const uint32_t ids[] = { 0, 1, 2, 1, 0 };

	for (size_t i = 0; i < OP_COUNT_OF(texts); i++) {
		uint32_t id;

		assert_ok(op_string_pool_add(&pool, texts[i], &id));
		assert_int_equal(id, ids[i]);
		assert_string_equal(op_string_pool_text(&pool, id), texts[i]);
	}
}

UNIT_TEST(cursor_reads_both_orders_and_stops_at_the_end)
{
	const unsigned char bytes[] = { 1, 2, 3, 4, 5 };
	struct op_cursor big = op_cursor_over(bytes, sizeof(bytes), true);
	struct op_cursor little = op_cursor_over(bytes, sizeof(bytes), false);

	assert_int_equal(op_cursor_u32(&big), 0x01020304);
	assert_int_equal(op_cursor_u32(&little), 0x04030201);
	assert_int_equal(op_cursor_u16(&big), 0);
	assert_true(big.failed);
	assert_int_equal(big.offset, 4);
	assert_string_equal(op_cursor_string(&little), "");
	assert_true(little.failed);
}

UNIT_TEST(varints_round_trip)
{
	const uint64_t values[] = { 0, 127, 128, 1ULL << 32, UINT64_MAX };
	OP_AUTO_BUFFER struct op_buffer buffer = { 0 };

	for (size_t i = 0; i < OP_COUNT_OF(values); i++)
		op_buffer_append_varint(&buffer, values[i]);
	assert_memory_equal(buffer.bytes, "\x00\x7f\x80\x01", 4);

	struct op_cursor cursor = op_cursor_over(buffer.bytes, buffer.size, false);

	for (size_t i = 0; i < OP_COUNT_OF(values); i++)
		assert_int_equal(op_cursor_varint(&cursor), values[i]);
	assert_false(cursor.failed);
}

UNIT_TEST(escaped_text_keeps_letters_and_shows_controls)
{
	OP_AUTO_BUFFER struct op_buffer shown = { 0 };

	op_text_append_escaped(&shown, "\xc3\xa9 \x1b[2J\n\xff\xc2\x9b\xe2\x82");
	assert_string_equal(shown.bytes, "\xc3\xa9 \\x1b[2J\\x0a\\xff\\xc2\\x9b\\xe2\\x82");
}

UNIT_TEST(lines_end_in_any_way)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	const char *expected[] = { "one", "", "three", "four" };
	struct op_lines lines;

	op_buffer_append_text(&content, "\xef\xbb\xbfone\r\n\nthree\rfour");
	assert_ok(op_lines_init(&lines, &content, "file"));
	for (size_t i = 0; i < OP_COUNT_OF(expected); i++)
		assert_string_equal(op_lines_next(&lines), expected[i]);
	assert_null(op_lines_next(&lines));
	assert_int_equal(lines.number, 4);
}

UNIT_TEST(numbers_are_whole_or_refused)
{
	const char *refused[] = { "", "-1", " 1", "1 ", "1k", "abc", "18446744073709551616" };
	uint64_t value;

	for (size_t i = 0; i < OP_COUNT_OF(refused); i++)
		assert_false(op_text_to_u64(refused[i], 0, &value));
	assert_true(op_text_to_u64("0x10", 0, &value));
	assert_int_equal(value, 16);
}

UNIT_TEST(files_are_bounded_and_regular)
{
	char folder[] = "/tmp/opscope-test-XXXXXX";
	OP_AUTO_BUFFER struct op_buffer content = { 0 };

	assert_non_null(mkdtemp(folder));

	OP_AUTO_CLOSE int directory = open(folder, O_RDONLY | O_CLOEXEC);

	assert_ok(op_file_replace(directory, "file", 0644, "12345", 5));
	assert_ok(op_file_read(directory, "file", 5, &content));
	assert_string_equal(content.bytes, "12345");
	assert_fails(op_file_read(directory, "file", 4, &content), "limit of 4 bytes");
	assert_int_equal(mkfifoat(directory, "fifo", 0644), 0);
	assert_fails(op_file_read(directory, "fifo", 5, &content), "not a regular file");
	assert_ok(op_file_remove_tree(AT_FDCWD, folder));
	assert_int_equal(access(folder, F_OK), -1);
}

UNIT_TEST(short_and_long_texts_are_as_printf_has_them)
{
	OP_AUTO_BUFFER struct op_buffer ours = { 0 };
	char wanted[600];

	for (uint64_t value = UINT64_MAX, width = 1;; value /= 3, width = width % 6 + 1) {
		int spaces = (int)(value % 8) + 252;

		op_buffer_truncate(&ours, 0);
		op_buffer_printf(&ours, "%0*" PRIu64, (int)width, value);
		op_buffer_printf(&ours, "%*s", spaces, "x");
		snprintf(wanted, sizeof(wanted), "%0*" PRIu64 "%*s", (int)width, value, spaces,
			 "x");
		assert_string_equal(op_buffer_text(&ours), wanted);
		if (!value)
			break;
	}
}

UNIT_TEST(escaped_text_finds_any_byte_at_any_place)
{
	OP_AUTO_BUFFER struct op_buffer shown = { 0 };

	for (int byte = 1; byte < 256; byte++) {
		for (size_t place = 0; place < 20; place++) {
			char text[] = "~ ~ a plain name ~ ~";

			text[place] = (char)byte;
			op_buffer_truncate(&shown, 0);
			op_text_append_escaped(&shown, text);
			assert_int_equal(shown.size,
					 strlen(text) + (byte < ' ' || byte > '~' ? 3 : 0));
		}
	}
}

UNIT_TEST(absolute_paths_need_not_exist)
{
	OP_AUTO_FREE char *path = NULL;

	assert_ok(op_file_absolute_path("/proc/./absent//a/../b/", &path));
	assert_string_equal(path, "/proc/absent/b");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(errors_keep_their_kind_through_context),
		cmocka_unit_test(table_agrees_with_an_array),
		cmocka_unit_test(pool_numbers_distinct_texts),
		cmocka_unit_test(cursor_reads_both_orders_and_stops_at_the_end),
		cmocka_unit_test(varints_round_trip),
		cmocka_unit_test(escaped_text_keeps_letters_and_shows_controls),
		cmocka_unit_test(escaped_text_finds_any_byte_at_any_place),
		cmocka_unit_test(short_and_long_texts_are_as_printf_has_them),
		cmocka_unit_test(lines_end_in_any_way),
		cmocka_unit_test(numbers_are_whole_or_refused),
		cmocka_unit_test(files_are_bounded_and_regular),
		cmocka_unit_test(absolute_paths_need_not_exist),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
