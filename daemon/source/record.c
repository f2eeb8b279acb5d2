// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * An encoded record is its size in 4 little-endian bytes, and then its fields as varints and texts.
 * One list of the fields serves both directions, so the two cannot drift apart.
 */
#include "daemon/source/record.h"

#include <endian.h>

#include "libop/base/text.h"

/* More than fit in a record of perf_event. */
#define LONGEST_CHAIN 8192

struct op_error *record_put_note(struct record_sink sink, const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };
	OP_AUTO_BUFFER struct op_buffer escaped = { 0 };
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(&line, format, arguments);
	va_end(arguments);
	op_text_append_escaped(&escaped, op_buffer_text(&line));
	return record_put(sink, &(struct record){ RECORD_NOTE, .note = op_buffer_text(&escaped) });
}

struct op_error *record_put_loss(struct record_sink sink, int64_t time_ns, uint32_t event,
				 const char *cause, uint64_t samples)
{
	struct record record = { RECORD_LOSS,
				 { .time_ns = time_ns },
				 .loss = { event, cause, samples } };

	return samples ? record_put(sink, &record) : NULL;
}

/* It writes to `output` if there is one, and otherwise reads. */
struct codec {
	struct op_buffer *output;
	struct op_cursor input;
	struct record_reader *reader;
};

static uint64_t number(struct codec *codec, uint64_t value, uint64_t most)
{
	if (codec->output) {
		op_buffer_append_varint(codec->output, value);
		return value;
	}
	value = op_cursor_varint(&codec->input);
	codec->input.failed |= value > most;
	return value > most ? 0 : value;
}

#define UP_TO(field, most) ((field) = (__typeof__(field))number(codec, (uint64_t)(field), most))
#define NUMBER(field) UP_TO(field, UINT64_MAX)
#define TIME(field) UP_TO(field, LATEST_TIME_NS)

static void text(struct codec *codec, const char **field)
{
	if (codec->output)
		op_buffer_append_string(codec->output, *field ? *field : "");
	else
		*field = op_cursor_string(&codec->input);
}

static void bytes(struct codec *codec, const void **field, size_t *size)
{
	UP_TO(*size, SIZE_MAX);
	if (!codec->output)
		*field = op_cursor_take(&codec->input, *size);
	else if (*size)
		op_buffer_append(codec->output, *field, *size);
}

static void code_frame(struct codec *codec, struct record_frame *frame)
{
	NUMBER(frame->address);
	UP_TO(frame->space, FRAME_SPACES - 1);
	if (frame->space == FRAME_FILE || frame->space == FRAME_MODULE_INIT)
		NUMBER(frame->file);
	if (frame->space == FRAME_ANONYMOUS || frame->space == FRAME_MODULE_INIT)
		text(codec, &frame->label);
}

static void code_registers(struct codec *codec, struct record_registers *registers)
{
	NUMBER(registers->elf_machine);
	NUMBER(registers->unknown);
	NUMBER(registers->address_bits);
	NUMBER(registers->pc);
	for (size_t i = 0; i < OP_COUNT_OF(registers->values); i++)
		NUMBER(registers->values[i]);
}

static void write_arrays(struct codec *codec, const struct record_sample *sample)
{
	for (size_t i = 0; i < sample->depth; i++)
		code_frame(codec, (struct record_frame[]){ sample->frames[i] });
	for (size_t i = 0; i < sample->chain_length; i++)
		number(codec, sample->chain[i], UINT64_MAX);
	number(codec, sample->registers != NULL, 1);
	if (sample->registers)
		code_registers(codec, (struct record_registers[]){ *sample->registers });
}

static void read_arrays(struct codec *codec, struct record_sample *sample)
{
	struct record_reader *reader = codec->reader;

	if (!sample->depth || !op_succeeds(op_vector_reserve(&reader->frames, sample->depth)) ||
	    !op_succeeds(op_vector_reserve(&reader->chain, sample->chain_length))) {
		codec->input.failed = true;
		return;
	}
	sample->frames = memset(reader->frames.items, 0, sample->depth * sizeof(*sample->frames));
	for (size_t i = 0; i < sample->depth; i++)
		code_frame(codec, &reader->frames.items[i]);
	sample->chain = reader->chain.items;
	for (size_t i = 0; i < sample->chain_length; i++)
		reader->chain.items[i] = op_cursor_varint(&codec->input);
	if (number(codec, 0, 1)) {
		code_registers(codec, &reader->registers);
		sample->registers = &reader->registers;
	}
}

/* What only the module's samples have: where the stack's bytes lay, and the code that they name. */
static void code_stack_layout(struct codec *codec, struct record_sample *sample)
{
	struct record_reader *reader = codec->reader;

	UP_TO(sample->piece_count, MOST_STACK_PIECES);
	UP_TO(sample->code_count, MOST_CODE_RANGES);
	if (reader) {
		if (!op_succeeds(op_vector_reserve(&reader->pieces, sample->piece_count)) ||
		    !op_succeeds(op_vector_reserve(&reader->code, sample->code_count))) {
			codec->input.failed = true;
			return;
		}
		sample->pieces = reader->pieces.items;
		sample->code = reader->code.items;
	}
	for (size_t i = 0, left = sample->stack_size; i < sample->piece_count; i++) {
		struct op_stack_piece piece =
			reader ? (struct op_stack_piece){ 0 } : sample->pieces[i];

		NUMBER(piece.address);
		left -= UP_TO(piece.size, left);
		if (reader)
			reader->pieces.items[i] = piece;
	}
	for (size_t i = 0; i < sample->code_count; i++) {
		struct record_code_range code =
			reader ? (struct record_code_range){ 0 } : sample->code[i];

		NUMBER(code.start);
		NUMBER(code.end);
		code_frame(codec, &code.first);
		if (reader)
			reader->code.items[i] = code;
	}
}

static void code_sample(struct codec *codec, struct record_sample *sample)
{
	NUMBER(sample->event);
	NUMBER(sample->cpu);
	NUMBER(sample->weight);
	NUMBER(sample->flags);
	UP_TO(sample->root, OP_STACK_ROOTS - 1);
	NUMBER(sample->cgroup_id);
	UP_TO(sample->depth, MAX_STACK_DEPTH);
	UP_TO(sample->chain_length, LONGEST_CHAIN);
	if (codec->output)
		write_arrays(codec, sample);
	else
		read_arrays(codec, sample);
	bytes(codec, &sample->stack, &sample->stack_size);
	if (!(sample->flags & SAMPLE_DESCRIBES_TASK))
		return;
	NUMBER(sample->application);
	text(codec, &sample->thread_name);
	text(codec, &sample->cgroup);
	code_stack_layout(codec, sample);
}

static void code_mapping(struct codec *codec, struct record *record)
{
	struct mapped_file *file = &record->mapping.file;

	NUMBER(file->tid);
	NUMBER(file->start);
	NUMBER(file->end);
	NUMBER(file->offset);
	NUMBER(file->device);
	NUMBER(file->inode);
	NUMBER(file->generation);
	NUMBER(file->mapped_ns);
	text(codec, &file->path);
	NUMBER(record->mapping.is_program);
}

static void code_file(struct codec *codec, struct record_file *file)
{
	NUMBER(file->number);
	NUMBER(file->cookie);
	NUMBER(file->is_for_unit);
	NUMBER(file->embedded_offset);
	text(codec, &file->path);
	NUMBER(file->inode);
	NUMBER(file->changed_ns);
}

static void code_code(struct codec *codec, struct record_code *code)
{
	TIME(code->birth_ns);
	NUMBER(code->start);
	NUMBER(code->size);
	TIME(code->earliest_ns);
	TIME(code->latest_ns);
	text(codec, &code->name);
	NUMBER(code->is_from_jitdump);
}

static void code_record(struct codec *codec, struct record *record)
{
	NUMBER(record->kind);
	NUMBER(record->id.tgid);
	NUMBER(record->id.tid);
	TIME(record->id.time_ns);
	switch (record->kind) {
	case RECORD_SAMPLE:
		code_sample(codec, &record->sample);
		break;
	case RECORD_MAPPING:
		code_mapping(codec, record);
		break;
	case RECORD_NAME:
		text(codec, &record->name.text);
		NUMBER(record->name.is_exec);
		NUMBER(record->name.is_kernel_thread);
		break;
	case RECORD_FORK:
		NUMBER(record->parent.tgid);
		NUMBER(record->parent.tid);
		record->parent.time_ns = record->id.time_ns;
		break;
	case RECORD_SWITCH:
		UP_TO(record->switch_kind, SWITCH_PREEMPTED);
		break;
	case RECORD_CGROUP:
		NUMBER(record->cgroup.id);
		text(codec, &record->cgroup.path);
		break;
	case RECORD_FILE:
	case RECORD_FILE_END:
		code_file(codec, &record->file);
		break;
	case RECORD_KERNEL_SYMBOL:
		NUMBER(record->kernel_symbol.start);
		NUMBER(record->kernel_symbol.size);
		text(codec, &record->kernel_symbol.name);
		break;
	case RECORD_PROGRESS:
		NUMBER(record->flush);
		break;
	case RECORD_LOSS:
		NUMBER(record->loss.event);
		text(codec, &record->loss.cause);
		NUMBER(record->loss.samples);
		break;
	case RECORD_GAP:
		TIME(record->gap.end_ns);
		NUMBER(record->gap.has_lost_sideband);
		break;
	case RECORD_NOTE:
		text(codec, &record->note);
		break;
	case RECORD_ANSWER:
		UP_TO(record->answer.question, QUESTIONS - 1);
		TIME(record->answer.read_ns);
		bytes(codec, &record->answer.items, &record->answer.size);
		break;
	case RECORD_CODE:
		code_code(codec, &record->code);
		break;
	default:
		break;
	}
}

void record_encode(const struct record *record, struct op_buffer *output)
{
	struct record copy = *record;
	size_t start = output->size;
	uint32_t size = 0;

	op_buffer_append(output, &size, sizeof(size));
	code_record(&(struct codec){ .output = output }, &copy);
	size = htole32((uint32_t)(output->size - start - sizeof(size)));
	if (!output->failed)
		memcpy(output->bytes + start, &size, sizeof(size));
}

void record_reader_deinit(struct record_reader *reader)
{
	op_vector_deinit(&reader->frames);
	op_vector_deinit(&reader->chain);
	op_vector_deinit(&reader->pieces);
	op_vector_deinit(&reader->code);
}

bool record_read(struct record_reader *reader, struct record *record)
{
	struct op_cursor ahead = reader->bytes;
	uint32_t size = op_cursor_u32(&ahead);
	const void *fields = op_cursor_take(&ahead, size);
	struct codec codec = { .input = op_cursor_over(fields, size, false), .reader = reader };

	if (!fields)
		return false;
	memset(record, 0, sizeof(*record));
	code_record(&codec, record);
	if (codec.input.failed)
		reader->bytes.failed = true;
	else
		reader->bytes = ahead;
	return !codec.input.failed;
}
