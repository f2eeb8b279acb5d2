// SPDX-License-Identifier: GPL-2.0-or-later
/* Disassembles by running an objdump that knows the image's machine. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/disasm/disassembler.h"

#define INPUT_PATH "/proc/self/fd/0"
#define MAX_INSTRUCTION_SIZE 16
#define HEX_DIGITS "0123456789abcdef"

typedef OP_VECTOR(const char *) words;

/* objdump opens its input by name, which takes a copy when the file is not ours to open. */
static struct op_error *prepare_input(struct op_image *image)
{
	const struct op_elf *elf = image->elf;
	struct op_descriptor_link link = op_file_link_of(elf->fd);

	if (image->objdump_input >= 0 ||
	    (!elf->start &&
	     op_succeeds(op_file_open_regular(AT_FDCWD, link.path, &image->objdump_input))))
		return NULL;
	return op_memory_file_create(elf->bytes, elf->size, elf->path, &image->objdump_input);
}

/* objdump names an address after the nearest symbol, which in stripped code is the wrong one. */
static void rename_target(const struct op_disassembly *job, const char *line,
			  struct op_buffer *text)
{
	const char *name = strstr(line, " <");
	const char *end = strrchr(line, '>');
	const char *number = name;

	while (number && number > line && isxdigit((unsigned char)number[-1]))
		number--;
	if (number == name || !end || end < name) {
		op_buffer_append_text(text, line);
		return;
	}
	op_buffer_append(text, line, (size_t)(number - line));
	if (!op_disassembly_name_address(job, strtoull(number, NULL, 16), text)) {
		bool exact = !strstr(name, "+0x") && !strstr(name, "-0x");

		op_buffer_printf(text, "%s%.*s", exact ? "" : "0x",
				 (int)((exact ? end + 1 : name) - number), number);
	}
	op_buffer_append_text(text, end + 1);
}

static struct op_error *parse_line(const struct op_disassembly *job, const char *line)
{
	struct op_listing *listing = job->listing;
	const char *format = op_text_after(line, INPUT_PATH ":     file format ");
	const char *number = line + strspn(line, " ");
	size_t digits = strspn(number, HEX_DIGITS);
	const char *instruction = op_text_after(number + digits, ":\t");

	if (format) {
		return op_arena_keep(&listing->texts, format, &listing->format);
	}
	if (!digits || !instruction)
		return NULL;

	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	uint64_t address = strtoull(number, NULL, 16);
	size_t count = listing->instructions.count;

	if (op_region_offset(job->region, address) - job->offset >= job->size ||
	    (count && address <= listing->instructions.items[count - 1].address))
		return NULL;
	rename_target(job, instruction, &text);
	return op_disassembly_add(job, address, &text);
}

static struct op_error *parse_output(const struct op_disassembly *job, const char *program,
				     struct op_buffer *output, int status)
{
	const char *complaint = NULL;
	bool foreign = false;
	char *rest = output->bytes;

	job->listing->instructions.count = 0;
	for (char *line; (line = strsep(&rest, "\n"));) {
		if (!op_text_after(line, program)) {
			OP_TRY(parse_line(job, line));
			continue;
		}
		foreign |= strstr(line, "can't disassemble for architecture") ||
			   strstr(line, "file format not recognized");
		complaint = complaint ? complaint : line;
	}
	if (!status && job->listing->format && job->listing->instructions.count)
		return NULL;
	return op_error_create(
		foreign ? OP_ERROR_UNSUPPORTED : OP_ERROR_INVALID, "cannot disassemble %s: %s",
		job->image->elf->path,
		complaint ? complaint :
		status	  ? "objdump failed" :
			    "objdump printed no lines of the form ADDRESS: INSTRUCTION");
}

static struct op_error *try_program(const struct op_disassembly *job, const char *program)
{
	OP_SCOPED(op_vector_deinit) words command = { 0 };
	OP_AUTO_BUFFER struct op_buffer output = { 0 };
	uint64_t address = op_region_address(job->region, job->offset);
	char start[40], stop[40];
	const char *const fixed[] = { program, "-d", "--no-show-raw-insn", "-z",      start,
				      stop,    "-j", job->region->name,	   INPUT_PATH };
	struct op_section section;
	int status = 0;

	snprintf(start, sizeof(start), "--start-address=0x%" PRIx64, address);
	/* The last instruction may reach past the range. */
	snprintf(stop, sizeof(stop), "--stop-address=0x%" PRIx64,
		 address + job->size + MAX_INSTRUCTION_SIZE);
	for (size_t i = 0; i < OP_COUNT_OF(fixed); i++)
		OP_TRY(op_vector_push(&command, fixed[i]));
	if (!op_elf_find_section(job->image->elf, ".symtab", &section) &&
	    op_disassembly_content(job, job->offset) == OP_CONTENT_THUMB)
		OP_TRY(op_vector_push(&command, "-Mforce-thumb"));
	for (const char *const *word = job->options->objdump_words; word && *word; word++)
		OP_TRY(op_vector_push(&command, *word));
	OP_TRY(op_vector_push(&command, NULL));
	OP_TRY(job->options->run_objdump(command.items, job->image->objdump_input, &output,
					 &status));
	OP_TRY(parse_output(job, program, &output, status));
	job->image->objdump = program;
	return NULL;
}

struct op_error *op_disassemble_by_objdump(const struct op_disassembly *job)
{
	const struct op_elf *elf = job->image->elf;
	const struct op_cross_objdump *cross = elf->arch->objdumps;
	const char *package = cross[0].package;
	/* The plain objdump comes last: it knows foreign machines only from binutils-multiarch. */
	const char *const programs[] = { cross[0].program, cross[1].program, "objdump" };

	OP_TRY(prepare_input(job->image));
	if (job->image->objdump)
		return try_program(job, job->image->objdump);
	for (size_t i = 0; i < OP_COUNT_OF(programs); i++) {
		if (!programs[i])
			continue;

		struct op_error *error = try_program(job, programs[i]);

		if (!error || error->kind != OP_ERROR_UNSUPPORTED)
			return error;
		op_error_destroy(error);
	}
	if (package)
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "no objdump here can disassemble %s; on Debian, install "
				       "binutils-multiarch or %s",
				       elf->path, package);
	return op_error_create(OP_ERROR_UNSUPPORTED,
			       "no objdump here can disassemble %s, which is for ELF machine %u; "
			       "put one that can on PATH",
			       elf->path, elf->header.e_machine);
}
