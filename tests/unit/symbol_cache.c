// SPDX-License-Identifier: GPL-2.0-or-later
/* Which images' symbols the recorder's symbolizer keeps. */
#include <fcntl.h>

#include "libop/symbolizer/server.h"
#include "tests/unit/unit.h"

static uint64_t installed;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's name for a wrapper.
uint64_t __wrap_op_memory_installed(void);

uint64_t __wrap_op_memory_installed(void)
{
	return installed;
}
// NOLINTEND(bugprone-reserved-identifier)

static struct op_error *serve(job_server *server, const struct op_buffer *request, int fd,
			      struct op_buffer *answer)
{
	struct job job = { .request = {
				   .fields = op_cursor_over(request->bytes, request->size, false),
				   .fd = fd } };
	struct op_error *error = server(&job);

	op_error_destroy(job.warning);
	op_buffer_deinit(answer);
	*answer = job.answer;
	return error;
}

/* Gives a request for none of the image's names. */
static struct op_buffer load(const char *path)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	OP_AUTO_BUFFER struct op_buffer request = { 0 };
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	struct op_buffer naming = { 0 };

	op_buffer_append_varint(&request, 0);
	op_buffer_append_varint(&request, getuid());
	op_buffer_append_string(&request, path);
	assert_ok(serve(serve_load, &request, fd, &answer));

	struct op_cursor fields = op_cursor_over(answer.bytes, answer.size, false);

	assert_true(op_cursor_varint(&fields));
	op_buffer_append_string(&naming, op_cursor_string(&fields));
	op_buffer_append_varint(&naming, (uint64_t)lseek(fd, 0, SEEK_END));
	op_buffer_append_varint(&naming, op_cursor_varint(&fields));
	op_buffer_append_varint(&naming, 0);
	op_buffer_append_varint(&naming, getuid());
	return naming;
}

static bool is_kept(const struct op_buffer *naming)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };

	return op_succeeds(serve(serve_name, naming, -1, &answer));
}

UNIT_TEST(symbols_give_way_to_those_of_a_new_image_when_memory_is_short)
{
	installed = UINT64_C(1) << 30;

	OP_AUTO_BUFFER struct op_buffer first = load("/proc/self/exe");
	OP_AUTO_BUFFER struct op_buffer second = load("/bin/sh");

	assert_true(is_kept(&first) && is_kept(&second));
	installed = 1024;

	OP_AUTO_BUFFER struct op_buffer third = load("/bin/cat");

	assert_false(is_kept(&first));
	assert_true(is_kept(&third));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symbols_give_way_to_those_of_a_new_image_when_memory_is_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
