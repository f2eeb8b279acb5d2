// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/sources.h"

#include <errno.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/dwarf/image.h"

#define MOST_SOURCE_BYTES ((size_t)256 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define MOST_WARNINGS 3

void pp_sources_deinit(struct pp_sources *sources)
{
	op_buffer_deinit(&sources->first_missing);
	op_vector_for_each(entry, &sources->all) {
		struct pp_source *source = *entry;

		free(source->found);
		op_buffer_deinit(&source->content);
		op_vector_deinit(&source->lines);
		op_vector_deinit(&source->mentions);
		free(source);
	}
	op_vector_deinit(&sources->all);
	op_vector_for_each(builders, &sources->builders)
		pp_builders_deinit(builders);
	op_vector_deinit(&sources->builders);
	op_string_pool_deinit(&sources->paths);
	pp_list_deinit(&sources->search_dirs);
	pp_list_deinit(&sources->base_dirs);
	pp_list_deinit(&sources->include_files);
	pp_list_deinit(&sources->exclude_files);
}

static const struct pp_source_mention *mention_by(const struct pp_source *source,
						  const struct pp_image *image)
{
	op_vector_for_each(mention, &source->mentions) {
		if (mention->file->image == image)
			return mention;
	}
	return NULL;
}

bool pp_source_is_open_to(const struct pp_source *source, const struct pp_image *image)
{
	const struct pp_source_mention *mention = mention_by(source, image);

	return mention && mention->permitted;
}

struct op_error *pp_sources_get(struct pp_sources *sources, const struct pp_source_file *file,
				struct pp_source **source)
{
	uint32_t id;

	OP_TRY(op_string_pool_add(&sources->paths, file->path, &id));
	if (id == sources->all.count) {
		OP_AUTO_FREE struct pp_source *fresh = calloc(1, sizeof(*fresh));

		OP_TRY(fresh ? op_vector_push(&sources->all, fresh) : op_error_no_memory());
		*op_steal(fresh) = (struct pp_source){ .id = id, .file = file };
	}
	*source = sources->all.items[id];
	if (mention_by(*source, file->image))
		return NULL;
	return op_vector_push(&(*source)->mentions, (struct pp_source_mention){ .file = file });
}

static bool names_file(const struct pp_list *patterns, const char *path)
{
	return pp_list_matches(patterns, path) ||
	       pp_list_matches(patterns, op_file_base_name(path));
}

bool pp_sources_want(const struct pp_sources *sources, const struct pp_source_file *file)
{
	return !names_file(&sources->exclude_files, file->path) &&
	       (!sources->include_files.words.count ||
		names_file(&sources->include_files, file->path));
}

static struct op_error *add_below(struct pp_list *places, const char *folder, const char *path)
{
	OP_AUTO_FREE char *joined = op_text_format("%s/%s", folder, path + strspn(path, "/"));

	if (!joined)
		return op_error_no_memory();
	return pp_list_has(places, joined) ? NULL : pp_list_add(places, joined);
}

static struct op_error *add_rebased(const struct pp_sources *sources, const char *path,
				    struct pp_list *places)
{
	op_vector_for_each(base, &sources->base_dirs.words) {
		OP_AUTO_BUFFER struct op_buffer prefix = { 0 };

		pp_path_normalize(*base, &prefix);

		const char *rest = op_text_after(path, op_buffer_text(&prefix));

		if (!rest || (*rest != '/' && !op_text_ends_with(op_buffer_text(&prefix), "/")))
			continue;
		op_vector_for_each(folder, &sources->search_dirs.words)
			OP_TRY(add_below(places, *folder, rest));
	}
	return NULL;
}

/* Below each folder: the whole path, then with ever less of its beginning. */
static struct op_error *add_tails(const struct pp_list *folders, const char *path,
				  struct pp_list *places)
{
	for (const char *tail = path; tail; tail = strchr(tail + 1, '/')) {
		op_vector_for_each(folder, &folders->words)
			OP_TRY(add_below(places, *folder, tail));
		if (!*tail)
			break;
	}
	return NULL;
}

static struct op_error *list_places(const struct pp_sources *sources,
				    const struct pp_source_file *file, struct pp_list *places)
{
	const char *archive = file->image->session->archive;
	OP_SCOPED(pp_list_deinit) struct pp_list nearby = { 0 };
	OP_AUTO_BUFFER struct op_buffer folder = { 0 };

	OP_TRY(add_rebased(sources, file->path, places));
	if (archive) {
		/* An archive keeps a path that starts with ".." inside itself. */
		op_buffer_append_text(&folder, "/");
		op_buffer_append_text(&folder, file->path);

		OP_AUTO_BUFFER struct op_buffer inside = { 0 };

		pp_path_normalize(op_buffer_text(&folder), &inside);
		OP_TRY(add_below(places, archive, op_buffer_text(&inside)));
		op_buffer_truncate(&folder, 0);
	}
	if (sources->search->root)
		OP_TRY(add_below(places, sources->search->root, file->path));
	OP_TRY(pp_list_add(places, file->spelling));
	OP_TRY(pp_list_add(places, file->path));
	pp_path_folder(file->image->stored->path, &folder);
	/* A prefix map leaves relative paths, which count from where the build ran. */
	if (file->path[0] != '/')
		OP_TRY(add_below(places, op_buffer_text(&folder), file->path));
	OP_TRY(add_tails(&sources->search_dirs, file->path, places));
	OP_TRY(pp_list_add(&nearby, "."));
	/* With a checksum to tell by, a namesake beside the image is worth a look too. */
	if (file->md5)
		OP_TRY(pp_list_add(&nearby, op_buffer_text(&folder)));
	return add_tails(&nearby, file->path, places);
}

static struct op_error *find_builders(struct pp_sources *sources, const struct pp_image *image,
				      struct pp_builders **found)
{
	op_vector_for_each(builders, &sources->builders) {
		*found = builders;
		if (builders->image == image)
			return NULL;
	}
	OP_TRY(op_vector_push(&sources->builders, (struct pp_builders){ 0 }));
	*found = &sources->builders.items[sources->builders.count - 1];
	return pp_builders_init(*found, image);
}

/* The user has offered all that really lies below --search-dirs. */
static struct op_error *check_permission(struct pp_sources *sources, const struct pp_image *image,
					 const char *path, const struct stat *status)
{
	static const struct pp_user root = { .id = 0 };
	struct pp_builders *builders;

	op_vector_for_each(folder, &sources->search_dirs.words) {
		if (pp_user_may(&root, R_OK, *folder, path, status))
			return NULL;
	}
	OP_TRY(find_builders(sources, image, &builders));
	return pp_builders_check(builders, sources->search->root, path, status);
}

static struct op_error *read_place(struct pp_sources *sources, const struct pp_image *image,
				   const char *path, struct stat *status, struct op_buffer *content)
{
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(op_file_open_regular(AT_FDCWD, path, &fd));
	if (fstat(fd, status) < 0)
		return op_error_from_errno(errno, "cannot read %s", path);
	OP_TRY(check_permission(sources, image, path, status));
	/* Such as those of /proc, where reading can wait or have effects. */
	if (!status->st_size)
		return op_error_create(OP_ERROR_INVALID, "%s is empty", path);
	return op_file_read_fd(fd, path, MOST_SOURCE_BYTES, content);
}

static bool has_checksum(const struct pp_source_file *file, const struct op_buffer *content)
{
	struct op_source_file named = { file->spelling, file->compilation_folder, file->md5 };

	return op_source_file_matches(&named, op_buffer_text(content), content->size);
}

/* Takes the first file that does not fail the checksum, since another has other lines. */
static struct op_error *choose_place(struct pp_sources *sources, const struct pp_source_file *file,
				     struct pp_source *source, struct op_error **failure)
{
	OP_SCOPED(pp_list_deinit) struct pp_list places = { 0 };

	OP_TRY(list_places(sources, file, &places));
	op_vector_for_each(place, &places.words) {
		OP_AUTO_BUFFER struct op_buffer content = { 0 };
		struct stat status;
		OP_AUTO(op_error_destroy)
		struct op_error *error =
			read_place(sources, file->image, *place, &status, &content);

		if (sources->search->verbose)
			cli_note("looking for %s: %s", source->file->path,
				 error ? error->message : *place);
		if (error) {
			if (!*failure && error->kind != OP_ERROR_NOT_FOUND &&
			    error->number != ENOTDIR)
				*failure = op_steal(error);
			continue;
		}

		if (!has_checksum(file, &content)) {
			source->changed = true;
			op_error_destroy(*failure);
			*failure = op_error_create(
				OP_ERROR_INVALID,
				"%s is not what %s was built from: its checksum differs", *place,
				file->image->stored->path);
			continue;
		}
		source->found = strdup(*place);
		source->status = status;
		source->content = content;
		content = (struct op_buffer){ 0 };
		return source->found ? NULL : op_error_no_memory();
	}
	return NULL;
}

static struct op_error *split_lines(struct pp_source *source)
{
	const char *next = source->content.bytes;
	const char *end = next + source->content.size;

	if (op_text_after(next, BYTE_ORDER_MARK))
		next += strlen(BYTE_ORDER_MARK);
	while (next < end) {
		struct pp_source_line line = { next, 0 };

		while (next < end && *next != '\n' && *next != '\r')
			next++;
		line.size = (size_t)(next - line.text);
		OP_TRY(op_vector_push(&source->lines, line));
		if (next < end)
			next += next[0] == '\r' && next[1] == '\n' ? 2 : 1;
	}
	return NULL;
}

/* A library's hundred headers must not bury the report. */
static bool may_warn(struct pp_sources *sources)
{
	return sources->search->verbose || ++sources->warnings <= MOST_WARNINGS;
}

static bool warn_if_changed(struct pp_sources *sources, const struct pp_source *source,
			    const struct pp_source_file *file)
{
	const struct op_stored_image *image = file->image->stored;
	/* OProfile's files have whole seconds only. */
	int64_t slack_ns = image->mtime_ns % OP_NS_PER_SECOND ? 0 : OP_NS_PER_SECOND - 1;

	if (file->md5 || image->mtime_ns <= 0 ||
	    op_timespec_ns(source->status.st_mtim) <= slack_ns ||
	    op_timespec_ns(source->status.st_mtim) - slack_ns <= image->mtime_ns)
		return false;
	if (may_warn(sources))
		cli_warn("%s is newer than %s, so samples may stand on the wrong lines",
			 source->found, image->path);
	return true;
}

static struct op_error *try_mention(struct pp_sources *sources, struct pp_source *source,
				    struct pp_source_mention *mention, struct op_error **failure)
{
	const struct pp_source_file *file = mention->file;

	if (source->found) {
		mention->permitted = op_succeeds(
			check_permission(sources, file->image, source->found, &source->status));
		return NULL;
	}
	OP_TRY(choose_place(sources, file, source, failure));
	if (!source->found)
		return NULL;
	mention->permitted = true;
	source->changed = warn_if_changed(sources, source, file);
	OP_TRY(pp_inputs_add((struct pp_input){ .path = source->found, .status = source->status }));
	return split_lines(source);
}

struct op_error *pp_source_read(struct pp_sources *sources, struct pp_source *source)
{
	OP_AUTO(op_error_destroy) struct op_error *failure = NULL;

	if (source->sought)
		return NULL;
	source->sought = true;
	op_vector_for_each(mention, &source->mentions)
		OP_TRY(try_mention(sources, source, mention, &failure));
	if (source->found)
		return NULL;
	/* The page leaves missing sources to one note, which would not give these reasons. */
	if (failure &&
	    (source->changed || (failure->kind == OP_ERROR_PERMISSION && !failure->number))) {
		if (may_warn(sources))
			cli_warn(
				"a source is left out: %s; %s with --search-dirs", failure->message,
				source->changed ? "name the revision that was built" :
						  "if it is meant to be shown, name its directory");
	} else if (!sources->quiet && !sources->missing++) {
		op_buffer_printf(&sources->first_missing, "%s%s%s%s", source->file->path,
				 failure ? " (" : "", failure ? failure->message : "",
				 failure ? ")" : "");
	}
	return NULL;
}

void pp_sources_sum_up(struct pp_sources *sources)
{
	const char *first = op_buffer_text(&sources->first_missing);

	if (sources->warnings > MOST_WARNINGS)
		cli_note("warnings on %zu more sources are left out; --verbose=bfd shows all",
			 sources->warnings - MOST_WARNINGS);
	if (sources->missing == 1)
		cli_warn("cannot find the source %s; name its directory with --search-dirs", first);
	else if (sources->missing)
		cli_warn(
			"cannot find the source %s and %zu more; name their directories with --search-dirs",
			first, sources->missing - 1);
}
