// SPDX-License-Identifier: GPL-2.0-or-later
#include "tests/fuzz/fuzz.h"

#include <libgen.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

static char *scratch;

static void remove_scratch(void)
{
	op_error_destroy(op_file_remove_tree(AT_FDCWD, scratch));
	free(scratch);
}

static void make_scratch(void)
{
	const char *parent = getenv("TMPDIR");

	scratch = op_text_format("%s/opscope-fuzz-XXXXXX", parent ? parent : "/tmp");
	FUZZ_ASSERT(scratch && mkdtemp(scratch) && chdir(scratch) == 0);
	atexit(remove_scratch);
	setenv("OPROFILE_EVENTS_DIR", scratch, 1);
	setenv("OPSCOPE_MACHINE_ROOT", scratch, 1);
}

#define ENTRY(name) { #name, fuzz_##name },

fuzz_target *fuzz_find_target(const char *name)
{
	static const struct {
		const char *name;
		fuzz_target *run;
	} targets[] = { FUZZ_TARGETS(ENTRY) };

	for (size_t i = 0; name && i < OP_COUNT_OF(targets); i++) {
		if (strcmp(name, targets[i].name) == 0) {
			make_scratch();
			return targets[i].run;
		}
	}
	fputs("name one of the targets:", stderr);
	for (size_t i = 0; i < OP_COUNT_OF(targets); i++)
		fprintf(stderr, " %s", targets[i].name);
	fputs("\n", stderr);
	exit(2);
}

/* To stdout, since stderr is closed against the parsers' warnings while fuzzing. */
void fuzz_fail(const char *file, int line, const char *what)
{
	printf("%s:%d: %s\n", file, line, what);
	fflush(stdout);
	abort();
}

bool fuzz_accepts(struct op_error *error)
{
	FUZZ_ASSERT(!error || (error->kind != OP_ERROR_NO_MEMORY && *error->message));
	return op_succeeds(error);
}

struct op_cursor fuzz_take_up_to(struct op_cursor *input, size_t size)
{
	size = OP_MIN(size, op_cursor_left(input));
	return op_cursor_over(size ? op_cursor_take(input, size) : "", size, input->big_endian);
}

struct op_cursor fuzz_take_sized(struct op_cursor *input)
{
	return fuzz_take_up_to(input, op_cursor_u16(input));
}

struct op_cursor fuzz_take_page(struct op_cursor *input)
{
	struct op_cursor ahead = *input;
	size_t size = 0;

	while (op_cursor_left(&ahead) && op_cursor_u8(&ahead) != '\f')
		size++;

	struct op_cursor page = fuzz_take_up_to(input, size);

	*input = ahead;
	return page;
}

void fuzz_copy(struct op_cursor input, struct op_buffer *buffer)
{
	struct op_cursor rest = fuzz_take_up_to(&input, SIZE_MAX);

	op_buffer_truncate(buffer, 0);
	op_buffer_append(buffer, rest.bytes, rest.size);
	FUZZ_MUST(op_buffer_check(buffer));
}

void fuzz_write(const char *path, struct op_cursor input)
{
	struct op_cursor rest = fuzz_take_up_to(&input, SIZE_MAX);
	OP_AUTO_FREE char *copy = strdup(path);

	FUZZ_ASSERT(copy);
	if (access(path, F_OK) < 0)
		FUZZ_MUST(op_file_make_directories(dirname(copy), 0700));

	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	FUZZ_MUST(op_file_write_fd(fd, path, rest.bytes, rest.size));
}

void fuzz_write_text(const char *path, const char *text)
{
	fuzz_write(path, op_cursor_over(text, strlen(text), false));
}
