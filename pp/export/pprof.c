// SPDX-License-Identifier: GPL-2.0-or-later
/* pprof's profile.proto, gzipped. A location is the innermost place at an address. */
#include <inttypes.h>
#include <stdio.h>

#include "pp/export/formats.h"
#include "pp/view/output.h"

/* Above the addresses of a process, and still exact in a reader that counts in doubles. */
#define FIRST_LOAD_ADDRESS (UINT64_C(1) << 48)
#define LOAD_ALIGNMENT (UINT64_C(1) << 32)

/* The numbers of the fields of Profile. Those of the small messages are their order. */
enum field {
	SAMPLE_TYPE = 1,
	SAMPLE = 2,
	MAPPING = 3,
	LOCATION = 4,
	FUNCTION = 5,
	STRING_TABLE = 6,
	TIME_NANOS = 9,
	DURATION_NANOS = 10,
	PERIOD_TYPE = 11,
	PERIOD = 12,
	DEFAULT_SAMPLE_TYPE = 14,
};

enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	LOCATION_LINE = 4,
};

enum wire_type {
	VARINT = 0,
	DELIMITED = 2,
};

/* One for each segment of an image, or with OP_NONE for what lies in none. */
struct mapping {
	uint32_t image;
	uint32_t segment;
	uint64_t limit;
	bool has_lines;
};

struct encoder {
	const struct pp_model *model;
	struct op_buffer profile;
	struct op_buffer message;
	struct op_buffer part;
	struct op_buffer text;
	struct op_string_pool strings;
	struct op_table mappings;
	const struct pp_image *program;
	/* By id: whether it has been written. */
	bool *places;
	bool *symbols;
};

static void encoder_deinit(struct encoder *encoder)
{
	op_buffer_deinit(&encoder->profile);
	op_buffer_deinit(&encoder->message);
	op_buffer_deinit(&encoder->part);
	op_buffer_deinit(&encoder->text);
	op_string_pool_deinit(&encoder->strings);
	op_table_deinit(&encoder->mappings);
	free(encoder->places);
	free(encoder->symbols);
}

static void put_number(struct op_buffer *message, unsigned int field, uint64_t value)
{
	if (!value)
		return;
	op_buffer_append_varint(message, field << 3 | VARINT);
	op_buffer_append_varint(message, value);
}

/* As the fields 1, 2, 3 and so on. */
#define PUT_NUMBERS(message, ...)                                              \
	do {                                                                   \
		const uint64_t numbers_[] = { __VA_ARGS__ };                   \
		for (unsigned int at_ = 0; at_ < OP_COUNT_OF(numbers_); at_++) \
			put_number(message, at_ + 1, numbers_[at_]);           \
	} while (0)

/* Leaves `content` empty for the next. */
static void move_into(struct op_buffer *message, unsigned int field, struct op_buffer *content)
{
	op_buffer_append_varint(message, field << 3 | DELIMITED);
	op_buffer_append_varint(message, content->size);
	op_buffer_append(message, op_buffer_text(content), content->size);
	message->failed |= content->failed;
	op_buffer_truncate(content, 0);
}

static uint32_t string_of(struct encoder *encoder, const char *text)
{
	uint32_t id = 0;

	encoder->profile.failed |= !op_succeeds(op_string_pool_add(&encoder->strings, text, &id));
	return id;
}

static uint32_t string_of_text(struct encoder *encoder)
{
	encoder->profile.failed |= encoder->text.failed;
	return string_of(encoder, op_buffer_text(&encoder->text));
}

static void put_value_type(struct encoder *encoder, enum field field, const char *type,
			   const char *unit)
{
	put_number(&encoder->message, 1, string_of(encoder, type));
	put_number(&encoder->message, 2, string_of(encoder, unit));
	move_into(&encoder->profile, field, &encoder->message);
}

/* Each event has two values: its samples, and its weight. */
static void put_types(struct encoder *encoder)
{
	const struct pp_model *model = encoder->model;
	OP_AUTO_BUFFER struct op_buffer name = { 0 };

	for (size_t i = 0; i < model->columns.count; i++) {
		const struct pp_event *event = model->columns.items[i].event;
		const char *unit = event->stored->timed ? "nanoseconds" : "count";

		pp_export_event_name(model, i, &name);
		op_buffer_truncate(&encoder->text, 0);
		op_buffer_printf(&encoder->text, "%s_samples", op_buffer_text(&name));
		put_value_type(encoder, SAMPLE_TYPE, i ? op_buffer_text(&encoder->text) : "samples",
			       "count");
		put_value_type(encoder, SAMPLE_TYPE, op_buffer_text(&name), unit);
		encoder->profile.failed |= name.failed || encoder->text.failed;
		if (i)
			continue;
		put_value_type(encoder, PERIOD_TYPE, op_buffer_text(&name), unit);
		put_number(&encoder->profile, PERIOD, event->count);
		put_number(&encoder->profile, DEFAULT_SAMPLE_TYPE,
			   string_of(encoder, op_buffer_text(&name)));
	}
}

static void put_times(struct encoder *encoder)
{
	uint64_t start = UINT64_MAX;
	uint64_t duration = 0;

	op_vector_for_each(session, &encoder->model->sessions.all) {
		/* A `time:` term leaves only its own ranges, with the idle time in them. */
		op_vector_for_each(span, &session->selected) {
			start = OP_MIN(start, (uint64_t)span->start_ns);
			duration += (uint64_t)(span->end_ns - span->start_ns);
		}
		if (session->selected.count)
			continue;
		op_vector_for_each(run, &session->profile->runs) {
			start = OP_MIN(start, (uint64_t)run->wall_start_ns);
			duration += (uint64_t)run->duration_ns;
		}
	}
	put_number(&encoder->profile, TIME_NANOS, start);
	put_number(&encoder->profile, DURATION_NANOS, duration);
}

/*
 * What is added to an image's link-time addresses. pprof gives a function all samples at its
 * addresses, whatever their mapping, and shared objects are all linked at 0. So each image gets a
 * range of its own above the program. Generated code has its addresses in the process already.
 */
static uint64_t load_bias(const struct encoder *encoder, const struct pp_image *image)
{
	const struct op_stored_image *stored = image->stored;
	uint64_t linked_at = stored->segment_count ? stored->segments->address : 0;

	if (image == encoder->program || stored->kind == OP_IMAGE_ANONYMOUS)
		return 0;
	return FIRST_LOAD_ADDRESS + image->id * LOAD_ALIGNMENT -
	       (linked_at & ~(LOAD_ALIGNMENT - 1));
}

static struct mapping *mapping_of(struct encoder *encoder, const struct pp_image *image,
				  uint64_t offset)
{
	struct mapping key = { .image = image->id, .segment = OP_NONE };

	for (uint32_t i = 0; i < image->stored->segment_count; i++) {
		if (offset - image->stored->segments[i].offset < image->stored->segments[i].size)
			key.segment = i;
	}
	return op_table_insert(&encoder->mappings, &key, NULL);
}

/* pprof takes the first mapping for the program, so that is the busiest one's. */
static struct op_error *map_main_program(struct encoder *encoder)
{
	const struct pp_model *model = encoder->model;
	OP_AUTO_FREE uint64_t *samples = calloc(model->images.count, sizeof(*samples));
	const struct pp_image *busiest = model->samples.items->program;

	if (!samples)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples) {
		samples[sample->program->id] += sample->amount.samples;
		if (samples[sample->program->id] > samples[busiest->id])
			busiest = sample->program;
	}

	const struct op_stored_image *stored = busiest->stored;

	encoder->program = busiest;
	return mapping_of(encoder, busiest, stored->segment_count ? stored->segments->offset : 0) ?
		       NULL :
		       op_error_no_memory();
}

static void put_mappings(struct encoder *encoder)
{
	op_table_for_each(struct mapping, mapping, &encoder->mappings) {
		const struct pp_image *mapped = encoder->model->images.items[mapping->image];
		const struct op_stored_image *image = mapped->stored;
		const char *build_id = op_text_after(image->identity, "build-id:");
		struct op_segment segment = { .size = mapping->limit };

		if (mapping->segment != OP_NONE)
			segment = image->segments[mapping->segment];

		uint32_t file = string_of(encoder, image->path);
		uint64_t start = segment.address + load_bias(encoder, mapped);
		/*
		 * pprof -disasm works out a file's base once, from a sample that it picks at random
		 * among all images, and finds nothing if that lies outside the file's mapping. So
		 * the program's has no end.
		 */
		bool is_endless = mapped == encoder->program && image->segment_count == 1 &&
				  mapping->segment != OP_NONE;

		/* It has functions; and files, lines and inlined frames all or none. */
		PUT_NUMBERS(&encoder->message, op_table_index(&encoder->mappings, mapping) + 1,
			    start, is_endless ? UINT64_MAX : start + segment.size,
			    image->embedded_offset + segment.offset, file,
			    string_of(encoder, build_id ? build_id : ""), true, mapping->has_lines,
			    mapping->has_lines, mapping->has_lines);
		move_into(&encoder->profile, MAPPING, &encoder->message);
	}
}

static void put_function(struct encoder *encoder, const struct pp_place *place)
{
	const struct pp_symbol *symbol = place->symbol;
	const struct pp_source_file *file = pp_export_file(place);

	if (encoder->symbols[symbol->id])
		return;
	encoder->symbols[symbol->id] = true;
	pp_export_name(symbol, &encoder->text);

	uint32_t name = string_of_text(encoder);
	uint32_t path = string_of(encoder, file ? file->path : "");

	/* Given two equal names, pprof assumes mangled C++ and cuts what is in brackets. */
	PUT_NUMBERS(&encoder->part, symbol->id + 1, name,
		    symbol->name == symbol->raw_name || symbol->unknown ?
			    0 :
			    string_of(encoder, symbol->raw_name),
		    path, symbol->declaration.line);
	move_into(&encoder->profile, FUNCTION, &encoder->part);
}

/* The frame outside of `frame` and of the functions that it was inlined into. */
static uint32_t next_location(const struct pp_model *model, uint32_t frame)
{
	return pp_frame_caller(model, pp_frame_real(model, frame));
}

static struct op_error *put_location(struct encoder *encoder, uint32_t frame)
{
	const struct pp_model *model = encoder->model;
	const struct pp_place *place = pp_frame_place(model, frame);

	if (encoder->places[place->id])
		return NULL;
	encoder->places[place->id] = true;

	struct mapping *mapping = mapping_of(encoder, place->symbol->image, place->offset);
	uint32_t end = next_location(model, frame);

	if (!mapping)
		return op_error_no_memory();
	mapping->limit = OP_MAX(mapping->limit, place->address + 1);
	mapping->has_lines |= place->position.file != NULL;
	PUT_NUMBERS(&encoder->message, place->id + 1,
		    op_table_index(&encoder->mappings, mapping) + 1,
		    place->address + load_bias(encoder, place->symbol->image));
	for (; frame != end; frame = pp_frame_caller(model, frame)) {
		place = pp_frame_place(model, frame);
		put_function(encoder, place);
		PUT_NUMBERS(&encoder->part, place->symbol->id + 1, place->position.line);
		move_into(&encoder->message, LOCATION_LINE, &encoder->part);
	}
	move_into(&encoder->profile, LOCATION, &encoder->message);
	return NULL;
}

static void put_label(struct encoder *encoder, const char *key, const char *value)
{
	if (!*value)
		return;
	op_buffer_truncate(&encoder->text, 0);
	op_text_append_escaped(&encoder->text, value);
	put_number(&encoder->part, 1, string_of(encoder, key));
	put_number(&encoder->part, 2, string_of_text(encoder));
	move_into(&encoder->message, SAMPLE_LABEL, &encoder->part);
}

/* As a text, since pprof drops a numeric label that is 0. */
static void put_id_label(struct encoder *encoder, const char *key, uint32_t id)
{
	char decimal[sizeof("4294967295")];

	snprintf(decimal, sizeof(decimal), "%" PRIu32, id);
	put_label(encoder, key, id == OP_NONE ? "" : decimal);
}

static struct op_error *put_sample(struct encoder *encoder, const struct pp_sample *sample)
{
	const struct pp_model *model = encoder->model;

	for (uint32_t frame = sample->frame; frame; frame = next_location(model, frame))
		OP_TRY(put_location(encoder, frame));
	for (uint32_t frame = sample->frame; frame; frame = next_location(model, frame))
		op_buffer_append_varint(&encoder->part, pp_frame_place(model, frame)->id + 1);
	move_into(&encoder->message, SAMPLE_LOCATIONS, &encoder->part);
	for (size_t i = 0; i < encoder->model->columns.count; i++) {
		bool own = i == sample->column;

		op_buffer_append_varint(&encoder->part, own ? sample->amount.samples : 0);
		op_buffer_append_varint(&encoder->part, own ? sample->amount.weight : 0);
	}
	move_into(&encoder->message, SAMPLE_VALUES, &encoder->part);
	put_label(encoder, "application", sample->program->long_name);
	put_label(encoder, "comm", sample->context->thread_name);
	put_label(encoder, "cgroup", sample->context->cgroup);
	put_id_label(encoder, "tgid", sample->context->tgid);
	put_id_label(encoder, "tid", sample->context->tid);
	put_id_label(encoder, "cpu", sample->context->cpu);
	move_into(&encoder->profile, SAMPLE, &encoder->message);
	return NULL;
}

/* A protobuf string must be UTF-8. */
static void put_strings(struct encoder *encoder)
{
	for (uint32_t i = 0; i < op_string_pool_count(&encoder->strings); i++) {
		op_text_append_escaped(&encoder->part, op_string_pool_text(&encoder->strings, i));
		move_into(&encoder->profile, STRING_TABLE, &encoder->part);
	}
}

struct op_error *pp_export_pprof(const struct pp_export *export)
{
	const struct pp_model *model = export->model;
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	OP_SCOPED(encoder_deinit)
	struct encoder encoder = { .model = model,
				   .mappings = OP_TABLE_INIT(struct mapping, limit),
				   .places = calloc(model->places.count, sizeof(bool)),
				   .symbols = calloc(model->symbols.count, sizeof(bool)) };

	if (!encoder.places || !encoder.symbols)
		return op_error_no_memory();
	/* The format wants the empty string first. */
	string_of(&encoder, "");
	put_types(&encoder);
	put_times(&encoder);
	OP_TRY(map_main_program(&encoder));
	op_vector_for_each(sample, &model->samples)
		OP_TRY(put_sample(&encoder, sample));
	put_mappings(&encoder);
	put_strings(&encoder);
	OP_TRY(pp_gzip(&encoder.profile, &packed));
	fwrite(packed.bytes, 1, packed.size, stdout);
	return NULL;
}
