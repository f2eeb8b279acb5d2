// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Puts the readers of images on a pipe. Usage: image_query [OPTION]... FILE. Each line of input is
 * a request, and gets one line of JSON. Numbers in requests are hex.
 *
 *   identity | address OFFSET | symbol OFFSET | frames OFFSET | code OFFSET SIZE | debug | warning
 *   demangle STYLE NAME | matches OFFSET
 */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/file.h"
#include "libop/base/privilege.h"
#include "libop/base/text.h"
#include "libop/disasm/code.h"
#include "libop/elf/debuginfod.h"
#include "libop/elf/elf_file.h"

#define MAX_WORDS 8

struct query {
	struct op_image_source source;
	struct op_image *image;
	/* With -r, the recorder's table and its warning. */
	struct op_symbols *recorded;
	struct op_warning warning;
	const char *roots[MAX_WORDS + 1];
	const char *words[MAX_WORDS + 1];
	bool as_recorder;
	bool drop_privilege;
};

/* Bytes come out as Latin-1. */
static void print_text(const char *text)
{
	putchar('"');
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
			printf("\\u%04x", *at);
		else
			putchar(*at);
	}
	putchar('"');
}

static void print_field(const char *name, const char *text)
{
	printf("\"%s\":", name);
	print_text(text);
}

static void print_error(struct op_error *error)
{
	if (error) {
		printf("{");
		print_field("error", error->message);
		printf("}");
	} else {
		printf("null");
	}
	op_error_destroy(error);
}

static void print_symbol(struct op_symbols *symbols, uint64_t offset)
{
	struct op_symbol symbol;

	if (!symbols || !op_symbols_find(symbols, offset, &symbol)) {
		printf("null");
		return;
	}
	printf("{\"offset\":%" PRIu64 ",\"size\":%" PRIu64 ",", symbol.offset, symbol.size);
	print_field("name", symbol.name);
	printf("}");
}

static void print_frames(struct op_image *image, uint64_t offset)
{
	struct op_source_frame frames[OP_MAX_INLINE_DEPTH];
	size_t count = op_image_find_frames(image, offset, frames);

	printf("[");
	for (size_t i = 0; i < count; i++) {
		const struct op_source_line *at = &frames[i].position;

		printf("%s{\"line\":%u,\"column\":%u,\"discriminator\":%u,\"declared_line\":%u,",
		       i ? "," : "", at->line, at->column, at->discriminator,
		       frames[i].declaration.line);
		print_field("function", frames[i].function);
		print_field("file", (printf(","), at->file->path));
		print_field("declared_file", (printf(","), frames[i].declaration.file->path));
		printf("}");
	}
	printf("]");
}

static void print_code(struct query *query, uint64_t offset, uint64_t size)
{
	OP_SCOPED(op_listing_deinit) struct op_listing listing = { 0 };
	struct op_listing_options options = { OP_DEMANGLE_NORMAL, query->words, op_objdump_run };
	struct op_error *error =
		op_image_disassemble(query->image, offset, size, &options, &listing);

	if (error) {
		print_error(error);
		return;
	}
	printf("{\"lines\":[");
	op_vector_for_each(instruction, &listing.instructions) {
		printf("%s[%" PRIu64 ",", instruction == listing.instructions.items ? "" : ",",
		       instruction->address);
		print_text(instruction->text);
		printf("]");
	}
	print_field("format", (printf("],"), listing.format));
	print_field("section", (printf(","), listing.section));
	printf("}");
}

static void print_match(struct op_image *image, uint64_t offset)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	struct op_source_line line;

	if (op_image_find_line(image, offset, &line) && line.file->md5 &&
	    op_succeeds(op_file_read(AT_FDCWD, line.file->path, 1 << 20, &content)))
		printf(op_source_file_matches(line.file, content.bytes, content.size) ? "true" :
											"false");
	else
		printf("null");
}

static void print_identity(const struct op_image_source *source)
{
	struct op_identity identity;
	struct op_error *error = op_identity_read(source->fd, source->search.path, 0, &identity);

	if (error)
		print_error(error);
	else
		print_text(identity.text);
}

static void answer(struct query *query, char *request)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	const char *verb = strsep(&request, " ");
	uint64_t number = request ? strtoull(request, &request, 16) : 0;
	struct op_image *image = query->image;

	if (!strcmp(verb, "identity")) {
		print_identity(&query->source);
	} else if (!strcmp(verb, "demangle") && request) {
		op_demangle(&text, request + 1, (enum op_demangling)number);
		print_text(op_buffer_text(&text));
	} else if (!strcmp(verb, "symbol")) {
		print_symbol(image ? op_image_symbols(image) : query->recorded, number);
	} else if (!strcmp(verb, "warning")) {
		print_error(image ? op_steal(image->warning.first) :
				    op_steal(query->warning.first));
	} else if (!strcmp(verb, "address") &&
		   op_segments_address(image->layout.segments.items, image->layout.segments.count,
				       number, &number)) {
		printf("%" PRIu64, number);
	} else if (!strcmp(verb, "frames")) {
		print_frames(image, number);
	} else if (!strcmp(verb, "matches")) {
		print_match(image, number);
	} else if (!strcmp(verb, "code") && request) {
		print_code(query, number, strtoull(request, NULL, 16));
	} else if (!strcmp(verb, "debug") && op_image_debug_file(image)) {
		print_text(image->debug->path);
	} else {
		printf("null");
	}
	printf("\n");
}

static bool parse_options(struct query *query, int argc, char **argv)
{
	size_t root_count = 0, word_count = 0;

	for (int option; (option = getopt(argc, argv, "rukmi:e:R:w:")) != -1;) {
		query->as_recorder |= option == 'r';
		query->drop_privilege |= option == 'u';
		if (option == 'k' || option == 'm')
			query->source.origin = option == 'k' ? OP_ORIGIN_KERNEL : OP_ORIGIN_MODULE;
		if (option == 'i')
			query->source.identity = optarg;
		if (option == 'e')
			query->source.embedded_offset = strtoull(optarg, NULL, 0);
		if (option == 'R' && root_count < MAX_WORDS)
			query->roots[root_count++] = optarg;
		if (option == 'w' && word_count < MAX_WORDS)
			query->words[word_count++] = optarg;
	}
	query->source.search.path = argv[optind];
	return optind == argc - 1;
}

static struct op_error *open_image(struct query *query)
{
	struct op_image_source *source = &query->source;
	OP_AUTO_FREE char *parent = op_text_format(
		"%.*s.", (int)(op_file_base_name(source->search.path) - source->search.path),
		source->search.path);

	source->search.folder = parent ? open(parent, O_PATH | O_CLOEXEC) : -1;
	source->search.roots = query->roots;
	source->search.download = op_debuginfod_download;
	if (!op_succeeds(op_file_open_regular(AT_FDCWD, source->search.path, &source->fd)))
		OP_TRY(op_debug_file_find_copy(&source->search, source->identity, &source->fd));
	if (query->drop_privilege)
		OP_TRY(op_privilege_drop());
	if (query->as_recorder)
		return op_symbols_load(source->fd, source->search.path, source->embedded_offset,
				       &query->warning, &query->recorded);
	return op_image_open(source, &query->image);
}

int main(int argc, char **argv)
{
	struct query query = { .source.identity = "" };
	OP_AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	if (!parse_options(&query, argc, argv))
		return 2;

	struct op_error *error = open_image(&query);

	if (error) {
		print_error(error);
		return 1;
	}
	while (getline(&line, &capacity, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		answer(&query, line);
	}
	op_image_destroy(query.image);
	op_symbols_destroy(query.recorded);
	op_error_destroy(query.warning.first);
	return 0;
}
