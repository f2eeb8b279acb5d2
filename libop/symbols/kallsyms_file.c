// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/kallsyms_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/elf/sorted.h"

#define PIECE_SIZE 2048
#define MOST_RESIDENT (512 << 10)

static const char *after_line(const char *within, const char *end)
{
	const char *newline = memchr(within, '\n', (size_t)(end - within));

	return newline ? newline + 1 : end;
}

/* The first symbol of the text whose address is not that of the one before. */
static struct kallsyms_mark find_mark(const struct kallsyms_file *file, struct kallsyms_text text)
{
	struct kallsyms_line first, line;

	if (kallsyms_next(&text, &first))
		for (const char *start = text.start; kallsyms_next(&text, &line);
		     start = text.start)
			if (line.symbol.address != first.symbol.address)
				return (struct kallsyms_mark){
					line.symbol.address,
					(size_t)(start - (const char *)file->mapping)
				};
	return (struct kallsyms_mark){ UINT64_MAX,
				       (size_t)(text.end - (const char *)file->mapping) };
}

static struct op_error *survey(struct kallsyms_file *file)
{
	const char *bytes = file->mapping, *end = bytes + file->size;
	struct kallsyms_text core = { after_line(bytes, end), end };
	struct kallsyms_mark mark = { 0, (size_t)(core.start - bytes) };
	size_t released = 0;

	file->modules = kallsyms_split(&core);
	while (bytes + mark.offset < core.end) {
		const char *start = bytes + mark.offset;
		const char *far = start + OP_MIN(PIECE_SIZE, core.end - start - 1);

		OP_TRY(op_vector_push(&file->marks, mark));
		mark = find_mark(file,
				 (struct kallsyms_text){ after_line(far, core.end), core.end });

		struct kallsyms_text piece = { start, bytes + mark.offset };

		if (!file->text_start)
			file->text_start = kallsyms_address_of(piece, "_stext");
		if (!file->text_end)
			file->text_end = kallsyms_address_of(piece, "_etext");
		if (mark.offset - released > MOST_RESIDENT) {
			madvise(file->mapping, file->size, MADV_DONTNEED);
			released = mark.offset;
		}
	}
	madvise(file->mapping, file->size, MADV_DONTNEED);
	return op_vector_push(&file->marks, (struct kallsyms_mark){ UINT64_MAX, mark.offset });
}

struct op_error *kallsyms_file_open(int fd, struct kallsyms_file **result)
{
	OP_AUTO(kallsyms_file_destroy) struct kallsyms_file *file = calloc(1, sizeof(*file));
	struct stat status = { 0 };

	if (!file)
		return op_error_no_memory();
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	fstat(file->fd, &status);
	file->size = (size_t)status.st_size;
	file->mapping = mmap(NULL, file->size, PROT_READ, MAP_SHARED, file->fd, 0);
	if (file->mapping == MAP_FAILED)
		return op_error_from_errno(errno, "cannot map the kernel's symbols");
	OP_TRY(survey(file));
	*result = op_steal(file);
	return NULL;
}

void kallsyms_file_destroy(struct kallsyms_file *file)
{
	if (!file)
		return;
	if (file->mapping != MAP_FAILED)
		munmap(file->mapping, file->size);
	op_close(&file->fd);
	op_vector_deinit(&file->marks);
	op_buffer_deinit(&file->piece);
	free(file);
}

bool kallsyms_file_find(struct kallsyms_file *file, uint64_t address, struct kallsyms_line *line,
			uint64_t *next)
{
	size_t above = op_vector_count_up_to(&file->marks, address);

	if (!above || above == file->marks.count)
		return false;

	const struct kallsyms_mark *mark = &file->marks.items[above - 1];
	size_t size = mark[1].offset - mark->offset;

	op_buffer_truncate(&file->piece, 0);

	char *piece = op_buffer_extend(&file->piece, size);

	if (!piece || pread(file->fd, piece, size, (off_t)mark->offset) != (ssize_t)size ||
	    !kallsyms_find((struct kallsyms_text){ piece, piece + size }, address, line, next))
		return false;
	*next = OP_MIN(*next, mark[1].address);
	return true;
}
