// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/spec.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "cli/options.h"
#include "libop/base/file.h"
#include "libop/perf/file.h"

#define MOST_LISTED 20
#define DECIMAL_SIZE 24

enum kind {
	PLACE,
	IMAGE,
	EXACT,
	NUMBER,
	PATTERN
};

static const struct {
	const char *prefix;
	enum kind kind;
	const char *plural;
	/* The recorder's setting without which there is nothing to match. */
	const char *separation;
} tags[PP_TAGS] = {
	[PP_TAG_ARCHIVE] = { "archive:", PLACE, NULL, NULL },
	[PP_TAG_SESSION] = { "session:", PATTERN, "sessions", NULL },
	[PP_TAG_SESSION_EXCLUDE] = { "session-exclude:", PATTERN, "sessions", NULL },
	[PP_TAG_HOST] = { "host:", PATTERN, "hosts", NULL },
	[PP_TAG_LABEL] = { "label:", PATTERN, "labels", NULL },
	[PP_TAG_TIME] = { "time:", PLACE, NULL, NULL },
	[PP_TAG_IMAGE] = { "image:", IMAGE, "applications", NULL },
	[PP_TAG_LIB_IMAGE] = { "lib-image:", IMAGE, "images", NULL },
	[PP_TAG_IMAGE_EXCLUDE] = { "image-exclude:", IMAGE, "images", NULL },
	[PP_TAG_PATH] = { "", IMAGE, "images", NULL },
	[PP_TAG_EVENT] = { "event:", EXACT, "events", NULL },
	[PP_TAG_COUNT] = { "count:", NUMBER, "counts", NULL },
	[PP_TAG_UNIT_MASK] = { "unit-mask:", NUMBER, "unit masks", NULL },
	[PP_TAG_TGID] = { "tgid:", NUMBER, "processes", "thread" },
	[PP_TAG_TID] = { "tid:", NUMBER, "threads", "thread" },
	[PP_TAG_CPU] = { "cpu:", NUMBER, "CPUs", "cpu" },
	[PP_TAG_COMM] = { "comm:", PATTERN, "thread names", NULL },
	[PP_TAG_CGROUP] = { "cgroup:", PATTERN, "cgroups", NULL },
};

static void spec_deinit(struct pp_spec *spec)
{
	for (size_t tag = 0; tag < PP_TAGS; tag++) {
		op_vector_deinit(&spec->terms[tag].values);
		op_string_pool_deinit(&spec->terms[tag].offered);
	}
	op_arena_deinit(&spec->texts);
}

void pp_specs_deinit(struct pp_specs *specs)
{
	spec_deinit(&specs->current);
	spec_deinit(&specs->old);
}

static enum pp_tag tag_of(const char *word)
{
	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++) {
		if (tag != PP_TAG_PATH && op_text_after(word, tags[tag].prefix))
			return tag;
	}
	return op_perf_is_recording(word) ? PP_TAG_SESSION : PP_TAG_PATH;
}

static struct op_error *add_value(struct pp_spec *spec, enum pp_tag tag, const char *text)
{
	struct pp_value value = { .text = op_arena_strdup(&spec->texts, text) };
	OP_AUTO_FREE char *absolute = NULL;
	char decimal[DECIMAL_SIZE] = "";
	uint64_t number;

	if (tags[tag].kind == IMAGE) {
		OP_TRY(op_file_absolute_path(text, &absolute));
		value.exists = access(text, F_OK) == 0;
	} else if (tag == PP_TAG_LABEL && !strchr(text, '=')) {
		return op_error_create(OP_ERROR_INVALID, "label: takes KEY=VALUE, not '%s'", text);
	} else if (tag == PP_TAG_TIME) {
		OP_TRY(pp_time_range_parse(text, &value.time));
	} else if (tags[tag].kind == NUMBER && strcmp(text, "all") != 0) {
		OP_TRY(cli_parse_number(tags[tag].prefix, text, 0, UINT64_MAX, &number));
		snprintf(decimal, sizeof(decimal), "%" PRIu64, number);
	}
	value.absolute = op_arena_strdup(&spec->texts, absolute ? absolute : "");
	value.decimal = op_arena_strdup(&spec->texts, decimal);
	if (!value.text || !value.absolute || !value.decimal)
		return op_error_no_memory();
	return op_vector_push(&spec->terms[tag].values, value);
}

static bool is_pipe(const char *word)
{
	struct stat status;

	return !strcmp(word, "-") || (stat(word, &status) == 0 && S_ISFIFO(status.st_mode));
}

static struct op_error *add_word(struct pp_spec *spec, const char *word)
{
	OP_SCOPED(pp_list_deinit) struct pp_list values = { 0 };
	enum pp_tag tag = tag_of(word);
	const char *rest = op_text_after(word, tags[tag].prefix);

	rest = rest ? rest : word;

	bool one_path = tag == PP_TAG_ARCHIVE || (tag == PP_TAG_PATH && access(word, F_OK) == 0) ||
			(tag == PP_TAG_SESSION && op_perf_is_recording(rest));

	if (tag == PP_TAG_PATH && !one_path && op_perf_is_named_like_recording(word))
		return op_error_from_errno(errno, "cannot open %s", word);
	if (tag == PP_TAG_PATH && is_pipe(word))
		return op_error_create(
			OP_ERROR_INVALID,
			"a report cannot read a pipe; feed perf's output to 'opimport -o DIR -'");
	OP_TRY(one_path && *rest ? pp_list_add(&values, rest) : pp_list_split(&values, rest));
	if (!values.words.count)
		return op_error_create(OP_ERROR_INVALID, "the term '%s' needs a value", word);
	op_vector_for_each(value, &values.words)
		OP_TRY(add_value(spec, tag, *value));
	return NULL;
}

struct span {
	const char *const *words;
	size_t count;
};

/* A side's own term replaces the common one of the same tag, and a label that of the same key. */
static bool is_replaced(const char *common, struct span own)
{
	enum pp_tag tag = tag_of(common);

	for (size_t i = 0; i < own.count; i++) {
		if (tag_of(own.words[i]) == tag &&
		    (tag != PP_TAG_LABEL ||
		     !strncmp(own.words[i], common, strcspn(common, "=") + 1)))
			return true;
	}
	return false;
}

static struct op_error *fill(struct pp_spec *spec, struct span common, struct span own)
{
	for (size_t i = 0; i < own.count; i++)
		OP_TRY(add_word(spec, own.words[i]));
	for (size_t i = 0; i < common.count; i++) {
		if (!is_replaced(common.words[i], own))
			OP_TRY(add_word(spec, common.words[i]));
	}
	if (spec->terms[PP_TAG_ARCHIVE].values.count > 1)
		return op_error_create(OP_ERROR_INVALID, "archive: can be given only once");
	return NULL;
}

static struct span take_terms(const char *const **next)
{
	struct span span = { *next, 0 };

	for (; **next; ++*next, span.count++) {
		if (!strcmp(**next, "{") || !strcmp(**next, "}") || !strcmp(**next, "{}"))
			break;
	}
	return span;
}

static bool take_word(const char *const **next, const char *word)
{
	if (!**next || strcmp(**next, word) != 0)
		return false;
	++*next;
	return true;
}

static bool take_group(const char *const **next, struct span *span)
{
	if (take_word(next, "{}"))
		return true;
	if (!take_word(next, "{"))
		return false;
	*span = take_terms(next);
	return take_word(next, "}");
}

struct op_error *pp_specs_parse(struct pp_specs *specs, const char *const *words)
{
	struct span common = take_terms(&words);
	struct span old = { 0 };
	struct span current = { 0 };

	specs->differential = *words != NULL;
	if (specs->differential) {
		if (!take_group(&words, &old) || !take_group(&words, &current) || *words ||
		    !old.count)
			return op_error_create(
				OP_ERROR_INVALID,
				"a differential is written 'COMMON { OLD } { NEW }', with each brace a word of its own and OLD not empty");
		OP_TRY(fill(&specs->old, common, old));
	}
	return fill(&specs->current, common, current);
}

static bool image_matches(const struct pp_value *value, const char *path)
{
	if (pp_pattern_matches(value->text, path) || pp_pattern_matches(value->absolute, path))
		return true;
	/* A name that is no file here can only be meant as the last part of a path. */
	return !value->exists && pp_pattern_matches(value->text, op_file_base_name(path));
}

static bool value_matches(enum kind kind, const struct pp_value *value, const char *fact)
{
	if (kind == IMAGE)
		return image_matches(value, fact);
	if (kind == PATTERN)
		return pp_pattern_matches(value->text, fact);
	if (!strcmp(value->text, "all"))
		return true;
	return !strcmp(kind == NUMBER ? value->decimal : value->text, fact);
}

/* An empty fact is one that was not recorded. */
struct op_error *pp_spec_offer(struct pp_spec *spec, enum pp_tag tag, const char *fact, bool *found)
{
	struct pp_term *term = &spec->terms[tag];
	uint32_t id;

	if (term->values.count && *fact)
		OP_TRY(op_string_pool_add(&term->offered, fact, &id));
	op_vector_for_each(value, &term->values) {
		if (value_matches(tags[tag].kind, value, fact))
			value->matched = found[tag] = true;
	}
	return NULL;
}

/* Only a co-processor's image has a name of its own. */
static bool has_own_name(const struct op_stored_image *image)
{
	return image->name && *image->name;
}

static struct op_error *offer_image(struct pp_spec *spec, enum pp_tag own_tag,
				    const struct op_stored_image *image, bool *found)
{
	const enum pp_tag asking[] = { own_tag, PP_TAG_IMAGE_EXCLUDE, PP_TAG_PATH };

	for (size_t i = 0; i < OP_COUNT_OF(asking); i++) {
		OP_TRY(pp_spec_offer(spec, asking[i], image->path, found));
		if (has_own_name(image))
			OP_TRY(pp_spec_offer(spec, asking[i], image->name, found));
	}
	return NULL;
}

static bool term_names(const struct pp_term *term, const struct op_stored_image *image)
{
	op_vector_for_each(value, &term->values) {
		if (image_matches(value, image->path) ||
		    (has_own_name(image) && image_matches(value, image->name)))
			return true;
	}
	return false;
}

bool pp_spec_names_program(const struct pp_spec *spec, const struct op_stored_image *program)
{
	return term_names(&spec->terms[PP_TAG_IMAGE], program) ||
	       term_names(&spec->terms[PP_TAG_PATH], program);
}

bool pp_spec_chooses_samples(const struct pp_spec *spec)
{
	for (enum pp_tag tag = PP_TAG_IMAGE; tag < PP_TAGS; tag++) {
		if (spec->terms[tag].values.count)
			return true;
	}
	return false;
}

bool pp_spec_chooses_tasks(const struct pp_spec *spec)
{
	return spec->terms[PP_TAG_TGID].values.count || spec->terms[PP_TAG_TID].values.count ||
	       spec->terms[PP_TAG_CPU].values.count;
}

static struct op_error *offer_number(struct pp_spec *spec, enum pp_tag tag, uint64_t fact,
				     bool *found)
{
	char decimal[DECIMAL_SIZE] = "";

	if (!tags[tag].separation || fact != OP_NONE)
		snprintf(decimal, sizeof(decimal), "%" PRIu64, fact);
	return pp_spec_offer(spec, tag, decimal, found);
}

struct op_error *pp_spec_match(struct pp_spec *spec, const struct pp_facts *facts, bool *matches)
{
	struct op_task task = op_context_task(facts->context);
	bool found[PP_TAGS] = { false };

	OP_TRY(offer_image(spec, PP_TAG_IMAGE, facts->application, found));
	OP_TRY(offer_image(spec, PP_TAG_LIB_IMAGE, facts->image, found));
	if (facts->program && facts->program != facts->application)
		OP_TRY(offer_image(spec, PP_TAG_IMAGE, facts->program, found));
	OP_TRY(pp_spec_offer(spec, PP_TAG_EVENT, facts->event->name, found));
	OP_TRY(offer_number(spec, PP_TAG_COUNT, facts->count, found));
	OP_TRY(offer_number(spec, PP_TAG_UNIT_MASK, facts->event->unit_mask, found));
	OP_TRY(offer_number(spec, PP_TAG_TGID, task.tgid, found));
	OP_TRY(offer_number(spec, PP_TAG_TID, task.tid, found));
	OP_TRY(offer_number(spec, PP_TAG_CPU, task.cpu, found));
	OP_TRY(pp_spec_offer(spec, PP_TAG_COMM, facts->context->thread_name, found));
	OP_TRY(pp_spec_offer(spec, PP_TAG_CGROUP, facts->context->cgroup, found));

	*matches = true;
	for (enum pp_tag tag = PP_TAG_IMAGE; tag < PP_TAGS; tag++) {
		if (spec->terms[tag].values.count && found[tag] == (tag == PP_TAG_IMAGE_EXCLUDE))
			*matches = false;
	}
	return NULL;
}

void pp_spec_forget_matches(struct pp_spec *spec)
{
	for (size_t tag = 0; tag < PP_TAGS; tag++) {
		op_vector_for_each(value, &spec->terms[tag].values)
			value->matched = false;
	}
}

static struct op_error *describe_offer(const struct pp_term *term, enum pp_tag tag,
				       struct op_buffer *text)
{
	OP_SCOPED(pp_list_deinit) struct pp_list offered = { 0 };

	for (uint32_t i = 0; i < op_string_pool_count(&term->offered); i++)
		OP_TRY(pp_list_add(&offered, op_string_pool_text(&term->offered, i)));
	pp_list_sort(&offered);
	if (offered.words.count) {
		op_buffer_printf(text, "the %s with samples are ", tags[tag].plural);
		pp_list_join(&offered, ", ", MOST_LISTED, text);
	} else if (tags[tag].separation) {
		op_buffer_printf(
			text,
			"%s were not kept apart, so record with 'operf --separate-%s' or 'opcontrol --separate=%s'",
			tags[tag].plural, tags[tag].separation, tags[tag].separation);
	} else {
		op_buffer_printf(text, "no %s were recorded", tags[tag].plural);
	}
	return op_buffer_check(text);
}

struct op_error *pp_spec_check_term(const struct pp_spec *spec, enum pp_tag tag)
{
	const struct pp_term *term = &spec->terms[tag];
	OP_SCOPED(pp_list_deinit) struct pp_list idle = { 0 };
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	op_vector_for_each(value, &term->values) {
		if (!value->matched)
			OP_TRY(pp_list_add(&idle, value->text));
	}
	if (!idle.words.count)
		return NULL;
	op_buffer_printf(&text, "'%s", tags[tag].prefix);
	pp_list_join(&idle, ",", SIZE_MAX, &text);
	op_buffer_append_text(&text, "' matches nothing");
	if (tag == PP_TAG_PATH && strchr(idle.words.items[0], ':'))
		op_buffer_append_text(&text, " (it has no known tag, so it was taken as a path)");
	op_buffer_append_text(&text, "; ");
	OP_TRY(describe_offer(term, tag, &text));
	if (idle.words.count == term->values.count && tag != PP_TAG_IMAGE_EXCLUDE)
		return op_error_create(OP_ERROR_NOT_FOUND, "%s", text.bytes);
	cli_warn("%s", text.bytes);
	return NULL;
}

struct op_error *pp_spec_check(const struct pp_spec *spec)
{
	for (enum pp_tag tag = PP_TAG_IMAGE; tag < PP_TAGS; tag++)
		OP_TRY(pp_spec_check_term(spec, tag));
	return NULL;
}
