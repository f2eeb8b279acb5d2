// SPDX-License-Identifier: LGPL-2.1-or-later
/* The terms between the slashes of `PMU/field=value,event/`, put into bits as sysfs describes. */
#include <inttypes.h>
#include <locale.h>
#include <math.h>

#include "libop/events/internal.h"

/* The hypervisor replies in one 4 KiB buffer, which starts with a 32-byte header. */
#define HV_GPCI_DATA_BYTES (4096 - 32)
#define HV_GPCI_MAX_LENGTH 8

struct term {
	const char *field;
	/* "?" while the user has yet to fill it in. */
	const char *value;
};

typedef OP_VECTOR(struct term) term_list;

struct encoder {
	struct op_catalog *catalog;
	struct op_event *event;
	const struct op_pmu *pmu;
	term_list *terms;
	struct op_encoding encoding;
};

/* Where a field's bits go, lowest first. */
struct field {
	size_t word;
	uint64_t bits;
};

bool op_pmu_read_event(const struct op_catalog *catalog, const struct op_pmu *pmu, const char *name,
		       struct op_buffer *terms)
{
	static const char *const attributes[] = { ".scale", ".unit", ".per-pkg", ".snapshot" };

	for (size_t i = 0; i < OP_COUNT_OF(attributes); i++)
		if (op_text_ends_with(name, attributes[i]))
			return false;
	return !strchr(name, '/') && op_pmu_read(catalog, pmu, terms, "events/%s", name);
}

static bool find_config_word(const char *name, size_t *word)
{
	static const char *const words[OP_CONFIG_WORDS] = { "config", "config1", "config2",
							    "config3" };

	for (*word = 0; *word < OP_CONFIG_WORDS; ++*word)
		if (strcmp(name, words[*word]) == 0)
			return true;
	return false;
}

/* Parses a format such as "config1:0-7,32-35". */
static bool parse_format(char *text, struct field *field)
{
	struct op_cpu_set bits;

	if (!find_config_word(strsep(&text, ":"), &field->word) || !text ||
	    !op_succeeds(op_cpu_set_parse(text, &bits)))
		return false;
	field->bits = bits.words[0];
	return field->bits && op_cpu_set_next(&bits, 63) < 0;
}

static struct op_error *unknown_field(const struct encoder *encoder, const char *name)
{
	OP_SCOPED(op_vector_deinit) op_names fields = { 0 };
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	OP_TRY(op_pmu_list(encoder->catalog, encoder->pmu, "format", &fields));
	op_vector_for_each(field, &fields)
		op_buffer_printf(&text, "%s, ", *field);
	return op_error_create(
		OP_ERROR_INVALID,
		"the PMU %s has no event or field '%s'; its fields are %sconfig, and 'ophelp --search=%s/' lists its events",
		encoder->pmu->name, name, op_buffer_text(&text), encoder->pmu->name);
}

static struct op_error *find_field(const struct encoder *encoder, const char *name,
				   struct field *field)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	if (op_pmu_read(encoder->catalog, encoder->pmu, &text, "format/%s", name)) {
		if (text.size && parse_format(text.bytes, field))
			return NULL;
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "cannot understand the format of the field '%s' in sysfs",
				       name);
	}
	field->bits = UINT64_MAX;
	return find_config_word(name, &field->word) ? NULL : unknown_field(encoder, name);
}

static struct op_error *apply_term(struct encoder *encoder, const struct term *term)
{
	struct field field = { 0 };
	uint64_t value;

	OP_TRY(find_field(encoder, term->field, &field));
	if (strcmp(term->value, "?") == 0)
		return op_error_create(OP_ERROR_INVALID,
				       "the field '%s' is yours to fill in; add %s=NUMBER",
				       term->field, term->field);
	if (!op_text_to_u64(term->value, op_data_is_hex(term->value) ? 16 : 10, &value))
		return op_error_create(OP_ERROR_INVALID,
				       "the field '%s' takes a number of up to 64 bits, not '%s'",
				       term->field, term->value);

	uint64_t *word = &encoder->encoding.config[field.word];
	int width = __builtin_popcountll(field.bits);

	if (width < 64 && value >> width)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s is too wide for the field '%s', whose %d bits hold up to %#" PRIx64,
			term->value, term->field, width, (UINT64_C(1) << width) - 1);
	*word &= ~field.bits;
	for (uint64_t bits = field.bits; bits; bits &= bits - 1, value >>= 1)
		if (value & 1)
			*word |= bits & -bits;
	return NULL;
}

static struct term *find_term(const struct encoder *encoder, const char *field)
{
	op_vector_for_each(term, encoder->terms)
		if (strcmp(term->field, field) == 0)
			return term;
	return NULL;
}

static struct term split_term(char *text)
{
	const char *field = op_text_trim(strsep(&text, "="));

	return (struct term){ field, text ? op_text_trim(text) : "1" };
}

/* Sysfs writes its numbers with a point, whatever the caller's locale does. */
static struct op_error *read_scale_and_unit(struct encoder *encoder, const char *event)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	if (op_pmu_read(encoder->catalog, encoder->pmu, &text, "events/%s.scale", event)) {
		locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);

		if (!plain)
			return op_error_no_memory();
		encoder->event->scale = strtod_l(op_buffer_text(&text), NULL, plain);
		freelocale(plain);
		if (!isfinite(encoder->event->scale) || encoder->event->scale <= 0)
			return op_error_create(OP_ERROR_INVALID, "its scale in sysfs is '%s'",
					       op_buffer_text(&text));
	}
	if (op_pmu_read(encoder->catalog, encoder->pmu, &text, "events/%s.unit", event))
		return op_catalog_format(encoder->catalog, &encoder->event->unit, "%s",
					 op_buffer_text(&text));
	return NULL;
}

/* The user's own terms override the listed event's, wherever they were written. */
static struct op_error *add_listed_event(struct encoder *encoder, const char *event,
					 const char *listed)
{
	char *rest = op_arena_strdup(&encoder->catalog->arena, listed);

	if (!rest)
		return op_error_no_memory();
	for (char *text; (text = strsep(&rest, ","));) {
		struct term term = split_term(text);

		if (*term.field && strcmp(term.field, "period") != 0 &&
		    !find_term(encoder, term.field))
			OP_TRY(op_vector_push(encoder->terms, term));
	}
	return read_scale_and_unit(encoder, event);
}

static struct op_error *gather_terms(struct encoder *encoder, char *rest)
{
	OP_AUTO_BUFFER struct op_buffer listed = { 0 };
	const char *event = NULL;

	for (char *text; (text = strsep(&rest, ","));) {
		bool bare = !strchr(text, '=');
		struct term term = split_term(text);

		if (bare && !*term.field)
			continue;
		if (bare &&
		    op_pmu_read_event(encoder->catalog, encoder->pmu, term.field, &listed)) {
			if (event)
				return op_error_create(
					OP_ERROR_INVALID,
					"%s and %s are two events; give each its own spec", event,
					term.field);
			event = term.field;
		} else if (find_term(encoder, term.field)) {
			return op_error_create(OP_ERROR_INVALID, "the field '%s' is given twice",
					       term.field);
		} else {
			OP_TRY(op_vector_push(encoder->terms, term));
		}
	}
	if (!event)
		return NULL;
	op_pmu_read_event(encoder->catalog, encoder->pmu, event, &listed);
	return add_listed_event(encoder, event, op_buffer_text(&listed));
}

/* The kernel answers these mistakes with a bare EINVAL. */
static struct op_error *check_hv_gpci(const struct op_encoding *encoding)
{
	uint64_t length = encoding->config[1] >> 24 & 0xff;
	uint64_t offset = encoding->config[1] >> 32;

	if (!length || length > HV_GPCI_MAX_LENGTH)
		return op_error_create(OP_ERROR_INVALID,
				       "length must be from 1 to %d bytes, not %" PRIu64,
				       HV_GPCI_MAX_LENGTH, length);
	if (offset + length > HV_GPCI_DATA_BYTES)
		return op_error_create(
			OP_ERROR_INVALID,
			"offset %" PRIu64 " and length %" PRIu64
			" reach past the %d bytes of data in the hypervisor's 4 KiB reply",
			offset, length, HV_GPCI_DATA_BYTES);
	return NULL;
}

struct op_error *op_pmu_encode(const struct op_lookup *lookup, const struct op_pmu *pmu,
			       const char *text)
{
	OP_SCOPED(op_vector_deinit) term_list terms = { 0 };
	OP_AUTO_FREE char *copy = strdup(text);
	struct encoder encoder = {
		lookup->catalog, lookup->event, pmu, &terms, { pmu, pmu->type, { 0 } }
	};

	lookup->event->scale = 1;
	lookup->event->unit = "";
	OP_TRY(copy ? gather_terms(&encoder, copy) : op_error_no_memory());
	/* Backwards, so that the user's fields go on top of a listed event's whole config. */
	for (size_t i = terms.count; i-- > 0;)
		OP_TRY(apply_term(&encoder, &terms.items[i]));
	if (strcmp(pmu->name, "hv_gpci") == 0)
		OP_TRY(check_hv_gpci(&encoder.encoding));
	return op_lookup_add_encoding(lookup, encoder.encoding);
}
