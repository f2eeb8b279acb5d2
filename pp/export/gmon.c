// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/export/formats.h"

#define FORMAT_VERSION 1
#define SPARE_BYTES 12
#define TAG_HISTOGRAM 0
#define TAG_ARC 1
/* The finest that gprof can tell apart. */
#define BIN_BYTES 2
#define BINS_A_RECORD 512
#define RECORD_BYTES ((uint64_t)BIN_BYTES * BINS_A_RECORD)

/* A bin has `to` 0, and an arc has the callee's address there. */
struct entry {
	uint64_t from;
	uint64_t to;
	uint64_t weight;
};

struct encoder {
	const struct pp_gmon *gmon;
	struct op_buffer *bytes;
	struct op_table bins;
	struct op_table arcs;
	/* By symbol id. */
	struct pp_amount *amounts;
	struct pp_amount total;
};

static void encoder_deinit(struct encoder *encoder)
{
	op_table_deinit(&encoder->bins);
	op_table_deinit(&encoder->arcs);
	free(encoder->amounts);
}

static void put(const struct encoder *encoder, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		size_t place = encoder->gmon->big_endian ? size - 1 - i : i;

		op_buffer_append(encoder->bytes, &(uint8_t){ (uint8_t)(value >> (8 * place)) }, 1);
	}
}

/* gprof has one kind of sample, so weight becomes samples of the mean period. */
static uint64_t as_samples(const struct encoder *encoder, uint64_t weight)
{
	uint64_t period = OP_MAX(encoder->gmon->model->columns.items[0].event->count, 1);

	return weight / period + (weight % period > (period - 1) / 2);
}

static struct op_error *add(struct op_table *table, uint64_t from, uint64_t to, uint64_t weight)
{
	struct entry *entry = op_table_insert(table, &(struct entry){ from, to, 0 }, NULL);

	if (!entry)
		return op_error_no_memory();
	entry->weight += weight;
	return NULL;
}

/* gprof gives a bin that two functions share to the second. */
static uint64_t bin_of(const struct pp_place *place)
{
	const struct pp_symbol *symbol = place->symbol;
	uint64_t bin = place->address - place->address % BIN_BYTES;
	bool shared = symbol->size > BIN_BYTES && bin + BIN_BYTES > symbol->address + symbol->size;

	return shared ? bin - BIN_BYTES : bin;
}

/* gprof knows only the calls within its one image. */
static struct op_error *add_call(struct encoder *encoder, const struct pp_place *caller,
				 const struct pp_symbol *callee, uint64_t weight)
{
	const struct pp_image *image = encoder->gmon->image;

	if (caller->symbol->image != image || callee->image != image || callee->unknown)
		return NULL;
	return add(&encoder->arcs, caller->address, callee->address, weight);
}

static struct op_error *gather(struct encoder *encoder)
{
	const struct pp_gmon *gmon = encoder->gmon;

	op_vector_for_each(sample, &gmon->model->samples) {
		const struct pp_symbol *symbol = sample->place->symbol;

		if (symbol->image == gmon->image) {
			pp_amount_add(&encoder->amounts[symbol->id], sample->amount);
			pp_amount_add(&encoder->total, sample->amount);
		}
		for (uint32_t frame = sample->frame, caller;
		     (caller = pp_frame_caller(gmon->model, frame)); frame = caller)
			OP_TRY(add_call(encoder, pp_frame_place(gmon->model, caller),
					pp_frame_place(gmon->model, frame)->symbol,
					sample->amount.weight));
	}
	op_vector_for_each(arc, gmon->arcs)
		OP_TRY(add_call(encoder, arc->caller, arc->callee->symbol,
				arc->sample.amount.weight));
	op_vector_for_each(sample, &gmon->model->samples) {
		const struct pp_place *place = sample->place;

		if (place->symbol->image == gmon->image &&
		    pp_share(encoder->amounts[place->symbol->id], encoder->total) >=
			    gmon->threshold)
			OP_TRY(add(&encoder->bins, bin_of(place), 0, sample->amount.weight));
	}
	return NULL;
}

/* A bin has 16 bits. gprof adds up records of one range, which carry the rest. */
static void put_histogram(const struct encoder *encoder, uint64_t start, uint64_t *bins)
{
	static const char unit[16] = { 's', 'a', 'm', 'p', 'l', 'e', 's', [15] = '1' };

	for (bool more = true; more;) {
		put(encoder, TAG_HISTOGRAM, 1);
		put(encoder, start, encoder->gmon->word_size);
		put(encoder, start + RECORD_BYTES, encoder->gmon->word_size);
		put(encoder, BINS_A_RECORD, 4);
		put(encoder, 1, 4);
		op_buffer_append(encoder->bytes, unit, sizeof(unit));
		more = false;
		for (size_t i = 0; i < BINS_A_RECORD; i++) {
			uint64_t part = OP_MIN(bins[i], UINT16_MAX);

			put(encoder, part, 2);
			bins[i] -= part;
			more = more || bins[i];
		}
	}
}

/* Sorts the bins in place, so none can be looked up afterwards. */
static struct op_error *put_histograms(struct encoder *encoder)
{
	struct op_table *sorted = &encoder->bins;
	uint64_t bins[BINS_A_RECORD] = { 0 };
	uint64_t weight = 0;

	if (!sorted->count)
		return op_error_create(OP_ERROR_NOT_FOUND, "--threshold leaves no function");
	op_sort(sorted->entries, sorted->count, sizeof(struct entry), op_compare_keys);
	op_table_for_each(struct entry, entry, sorted) {
		uint64_t start = entry->from - entry->from % RECORD_BYTES;
		/* The running sum is rounded, so that many light bins add up to their share. */
		uint64_t samples =
			as_samples(encoder, weight + entry->weight) - as_samples(encoder, weight);

		weight += entry->weight;
		if (samples > UINT32_MAX)
			return op_error_create(OP_ERROR_UNSUPPORTED,
					       "an address has more samples than gprof can count");
		bins[(entry->from - start) / BIN_BYTES] = samples;
		if (entry == op_table_at(sorted, sorted->count - 1) ||
		    entry[1].from - start >= RECORD_BYTES)
			put_histogram(encoder, start, bins);
	}
	return NULL;
}

struct op_error *pp_gmon_encode(const struct pp_gmon *gmon, struct op_buffer *bytes)
{
	OP_SCOPED(encoder_deinit)
	struct encoder encoder = {
		.gmon = gmon,
		.bytes = bytes,
		.bins = OP_TABLE_INIT(struct entry, weight),
		.arcs = OP_TABLE_INIT(struct entry, weight),
		.amounts = calloc(gmon->model->symbols.count, sizeof(struct pp_amount)),
	};

	if (!encoder.amounts)
		return op_error_no_memory();
	OP_TRY(gather(&encoder));
	op_buffer_append_text(bytes, "gmon");
	put(&encoder, FORMAT_VERSION, 4);
	op_buffer_append(bytes, (char[SPARE_BYTES]){ 0 }, SPARE_BYTES);
	OP_TRY(put_histograms(&encoder));
	op_table_for_each(struct entry, arc, &encoder.arcs) {
		uint64_t samples = as_samples(&encoder, arc->weight);

		put(&encoder, TAG_ARC, 1);
		put(&encoder, arc->from, gmon->word_size);
		put(&encoder, arc->to, gmon->word_size);
		put(&encoder, OP_MIN(samples, UINT32_MAX), 4);
	}
	return op_buffer_check(bytes);
}
