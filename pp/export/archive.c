// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/export/formats.h"

#include <errno.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "cli/message.h"
#include "cli/output_file.h"
#include "libop/base/file.h"
#include "libop/store/layout.h"
#include "libop/store/profile.h"
#include "pp/analyze/report.h"
#include "pp/load/image_reader.h"
#include "pp/load/progress.h"
#include "pp/load/session.h"
#include "pp/view/output.h"

#define SAMPLES_PATH OP_SYSTEM_SESSION_DIR "/" OP_SAMPLES_FOLDER
#define BUILD_ID_PATH "/usr/lib/debug/.build-id"
#define COPY_STEP ((size_t)64 << 20)

/* A file as it was when it was read. */
struct original {
	const char *path;
	const struct stat *status;
};

/* An image, and the files that were found for it. */
struct found_image {
	const struct pp_image *image;
	struct pp_reading reading;
	struct pp_image_files files;
};

struct writer {
	const struct pp_archive *archive;
	int tree;
	OP_VECTOR(struct found_image) images;
	/* Files that were not found, and have too few samples for a warning each. */
	size_t minor_missing;
};

static void writer_deinit(struct writer *writer)
{
	op_vector_for_each(image, &writer->images)
		pp_image_files_deinit(&image->files);
	op_vector_deinit(&writer->images);
	op_close(&writer->tree);
}

static void list_file(const char *path)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	op_text_append_escaped(&text, path);
	puts(op_buffer_text(&text));
}

/* The copy keeps the time, by which stale sources are told. */
static struct op_error *copy_bytes(int from, const struct stat *status,
				   const struct cli_output_place *place)
{
	OP_SCOPED(cli_output_file_deinit) struct cli_output_file copy = CLI_OUTPUT_FILE_INIT;
	mode_t mode = (status->st_mode & 0755) | S_IRUSR | S_IWUSR;
	ssize_t sent = 1;

	OP_TRY(cli_output_file_open_at(&copy, place->folder, place->name,
				       mode & pp_inputs_output_permissions()));
	while (sent > 0)
		sent = TEMP_FAILURE_RETRY(sendfile(copy.fd, from, NULL, COPY_STEP));
	if (sent < 0 ||
	    futimens(copy.fd, (struct timespec[]){ status->st_atim, status->st_mtim }) < 0)
		return op_error_from_errno(errno, "cannot write it");
	return cli_output_file_commit(&copy);
}

/* Never replaces a file: another one at `inside` is OP_ERROR_BUSY. */
static struct op_error *copy_in(const struct writer *writer, struct original original,
				const char *inside)
{
	OP_SCOPED(cli_output_place_deinit) struct cli_output_place place = CLI_OUTPUT_PLACE_INIT;
	OP_AUTO_CLOSE int from = -1;
	struct stat status;
	struct stat present;

	OP_TRY(op_file_open_regular(AT_FDCWD, original.path, &from));
	if (fstat(from, &status) < 0)
		return op_error_from_errno(errno, "cannot read it");
	/* Its owner could have put a link to any file in its place. */
	if (!op_file_is_same(&status, original.status) || status.st_uid != original.status->st_uid)
		return op_error_create(OP_ERROR_INVALID, "it was replaced meanwhile; try again");
	OP_TRY(pp_output_tree_enter(writer->tree, inside, &place));
	if (fstatat(place.folder, place.name, &present, AT_SYMLINK_NOFOLLOW) < 0)
		return copy_bytes(from, &status, &place);
	if (present.st_size == status.st_size && present.st_mtime == status.st_mtime &&
	    present.st_mtim.tv_nsec == status.st_mtim.tv_nsec)
		return NULL;
	return op_error_create(OP_ERROR_BUSY, "the archive has another file at %s", inside);
}

static struct op_error *add_file(const struct writer *writer, struct original original,
				 const char *inside)
{
	if (!writer->archive->directory) {
		list_file(original.path);
		return NULL;
	}
	pp_progress_begin("copying", original.path);

	struct op_error *error = copy_in(writer, original, inside);

	pp_progress_end();
	return error ? op_error_prefix(error, "cannot archive %s", original.path) : NULL;
}

static struct op_error *warn_if_busy(struct op_error *error)
{
	if (!error || error->kind != OP_ERROR_BUSY)
		return error;
	cli_warn_of(op_error_advise(error, "use a new directory to keep both"));
	return NULL;
}

/* Under its path. A second build of that path, or an image without one, goes by its identity. */
static struct op_error *add_image_file(const struct writer *writer,
				       const struct op_stored_image *image,
				       struct original original)
{
	OP_AUTO_FREE char *inside = NULL;

	if (image->path[0] == '/') {
		struct op_error *error = add_file(writer, original, image->path);

		if (!error || error->kind != OP_ERROR_BUSY || !*image->identity)
			return warn_if_busy(error);
		op_error_destroy(error);
	}
	if (*image->identity && image->path[0] == '/')
		OP_TRY(op_layout_cached_user_image(OP_SYSTEM_SESSION_DIR, image->identity,
						   image->path, &inside));
	else if (*image->identity)
		OP_TRY(op_layout_cached_image(OP_SYSTEM_SESSION_DIR, image->identity, &inside));
	else
		inside =
			op_text_format(PP_ARCHIVED_MODULES "/%s", op_file_base_name(original.path));
	OP_TRY(inside ? NULL : op_error_no_memory());

	struct op_error *error = add_file(writer, original, inside);

	/* One identity is one content, whatever the time of its copy. */
	if (error && error->kind == OP_ERROR_BUSY && *image->identity) {
		op_error_destroy(error);
		return NULL;
	}
	return warn_if_busy(error);
}

/* Where the archive must have a file that was asked for as `name` for it to be found again. */
static void place_debug_file(const struct pp_reading *reading, const char *path, const char *name,
			     struct op_buffer *inside)
{
	const char *roots[] = { reading->session->archive, reading->search->root };

	if (strcmp(path, name) != 0) {
		pp_path_folder(reading->image->path, inside);
		op_buffer_printf(inside, "/%s", name);
		return;
	}
	for (size_t i = 0; i < OP_COUNT_OF(roots); i++) {
		const char *rest = roots[i] ? op_text_after(path, roots[i]) : NULL;

		if (rest && *rest == '/')
			name = rest;
	}
	op_buffer_append_text(inside, name);
}

/* A second build's debug file of the same name goes by its build id. */
static struct op_error *add_debug_file(const struct writer *writer,
				       const struct pp_reading *reading, struct original original,
				       const char *name)
{
	const char *build = op_text_after(reading->image->identity, "build-id:");
	OP_AUTO_BUFFER struct op_buffer inside = { 0 };

	place_debug_file(reading, original.path, name, &inside);
	OP_TRY(op_buffer_check(&inside));

	struct op_error *error = add_file(writer, original, inside.bytes);

	if (error && error->kind == OP_ERROR_BUSY && build && strlen(build) > 2) {
		op_error_destroy(error);
		op_buffer_truncate(&inside, 0);
		op_buffer_printf(&inside, BUILD_ID_PATH "/%.2s/%s.debug", build, build + 2);
		error = add_file(writer, original, op_buffer_text(&inside));
	}
	return warn_if_busy(error);
}

static struct op_error *touch_debug_files(struct op_remote_image *image, void *state OP_UNUSED)
{
	return op_remote_image_find_debug_info(image, true, &(bool){ false });
}

static struct op_error *find_image(struct writer *writer, const struct pp_image *image)
{
	struct found_image found = { .image = image,
				     .reading = { .search = writer->archive->model->search,
						  .session = image->session,
						  .image = image->stored,
						  .job = touch_debug_files } };

	OP_TRY(op_vector_reserve(&writer->images, writer->images.count + 1));

	struct op_error *error = pp_read_image(&found.reading, &found.files);

	if (!error)
		return op_vector_push(&writer->images, found);
	pp_image_files_deinit(&found.files);
	if (pp_image_failure_is_notable(writer->archive->model, image, error)) {
		pp_warn_once(error);
		return NULL;
	}
	writer->minor_missing += image->stored->kind == OP_IMAGE_FILE;
	op_error_destroy(error);
	return NULL;
}

static struct op_error *add_image(const struct writer *writer, const struct found_image *image)
{
	const struct pp_image_files *files = &image->files;
	OP_SCOPED(pp_builders_deinit) struct pp_builders builders = { 0 };

	/* A download that was not kept has no file, and its server still has it. */
	if (S_ISREG(files->status.st_mode))
		OP_TRY(add_image_file(writer, image->reading.image,
				      (struct original){ files->remote.path, &files->status }));
	OP_TRY(pp_builders_init(&builders, image->image));
	op_vector_for_each(file, &files->remote.granted) {
		struct original original = { file->path, &file->status };
		/* An image can name any ELF file as its debug file, such as root's core dump. */
		struct op_error *error = pp_builders_check(&builders, image->reading.search->root,
							   original.path, original.status);

		if (error)
			cli_warn_of(op_error_prefix(error, "a debug file is left out"));
		else
			OP_TRY(add_debug_file(writer, &image->reading, original, file->name));
	}
	return NULL;
}

static struct op_error *note_source(struct pp_sources *sources, struct pp_position position)
{
	struct pp_source *source;

	return position.file ? pp_sources_get(sources, position.file, &source) : NULL;
}

static struct op_error *find_sources(const struct writer *writer)
{
	struct pp_sources *sources = writer->archive->sources;
	OP_AUTO(pp_report_destroy) struct pp_report *report = NULL;

	OP_TRY(pp_report_create(writer->archive->model, PP_BY_ADDRESS, false, &report));
	OP_TRY(pp_lines_resolve(report));
	op_vector_for_each(row, &report->rows.all) {
		OP_TRY(note_source(sources, (*row)->symbol->position));
		op_vector_for_each(address, &(*row)->below[PP_PARTS].all)
			OP_TRY(note_source(sources, (*address)->place->position));
	}
	op_vector_for_each(source, &sources->all)
		OP_TRY(pp_source_read(sources, *source));
	pp_sources_sum_up(sources);
	return NULL;
}

/* An archive may be brought up to date, but one profile never takes the place of another. */
static struct op_error *require_room(const struct pp_session *session, const char *folder)
{
	OP_AUTO(op_profile_destroy) struct op_profile *present = NULL;
	OP_AUTO_FREE char *resolved = NULL;

	OP_TRY(op_file_absolute_path(folder, &resolved));
	if (!strcmp(resolved, session->folder))
		return op_error_create(OP_ERROR_INVALID,
				       "%s would be archived onto itself; choose another directory",
				       folder);

	OP_AUTO(op_error_destroy)
	struct op_error *error = op_profile_load_runs(folder, folder, &present, NULL);

	if (error ? error->kind == OP_ERROR_NOT_FOUND :
		    !strcmp(present->uuid, session->profile->uuid))
		return NULL;
	return op_error_create(OP_ERROR_BUSY,
			       "%s holds a session already; remove it, or choose another directory",
			       folder);
}

struct selection {
	const struct pp_archive *archive;
	const struct pp_session *session;
};

static struct op_error *save_session(const void *state, const char *folder,
				     const char *name OP_UNUSED)
{
	const struct pp_archive *archive = ((const struct selection *)state)->archive;
	const struct pp_session *session = ((const struct selection *)state)->session;
	const struct op_profile *profile = session->profile;
	OP_SCOPED(pp_selector_deinit) struct pp_selector selector = { 0 };
	OP_AUTO_FREE bool *kept = calloc(profile->counts.count + 1, sizeof(*kept));
	bool whole = !session->legacy && !archive->spec->terms[PP_TAG_TIME].values.count;

	if (!kept)
		return op_error_no_memory();
	OP_TRY(pp_selector_init(&selector, profile, archive->filter, archive->spec));
	for (size_t i = 0; i < profile->counts.count; i++) {
		OP_TRY(pp_selector_test(&selector, &profile->counts.items[i], &kept[i]));
		whole = whole && kept[i];
	}
	return whole ? op_store_snapshot(session->folder, profile->uuid, folder) :
		       op_store_save(profile, kept, folder);
}

static struct op_error *add_session(const struct writer *writer, const struct pp_session *session)
{
	const char *directory = writer->archive->directory;
	OP_AUTO_BUFFER struct op_buffer inside = { 0 };
	OP_AUTO_BUFFER struct op_buffer folder = { 0 };
	OP_SCOPED(cli_output_place_deinit) struct cli_output_place place = CLI_OUTPUT_PLACE_INIT;

	if (!directory) {
		list_file(session->folder);
		return NULL;
	}
	op_buffer_printf(&inside, SAMPLES_PATH "/%s/" OP_DATABASE_FILE,
			 op_file_base_name(session->folder));
	op_buffer_printf(&folder, "%s" SAMPLES_PATH "/%s", directory,
			 op_file_base_name(session->folder));
	OP_TRY(op_buffer_check(&inside));
	OP_TRY(op_buffer_check(&folder));
	OP_TRY(pp_output_tree_enter(writer->tree, inside.bytes, &place));
	OP_TRY(require_room(session, folder.bytes));
	return pp_output_tree_make(&place, folder.bytes, save_session,
				   &(struct selection){ writer->archive, session });
}

struct op_error *pp_archive_write(const struct pp_archive *archive)
{
	OP_SCOPED(writer_deinit) struct writer writer = { archive, .tree = -1 };

	/* All is found before anything is written, since one private file makes the archive so. */
	op_vector_for_each(image, &archive->model->images) {
		if (pp_image_has_file((*image)->stored))
			OP_TRY(find_image(&writer, *image));
	}
	if (writer.minor_missing)
		cli_note("the archive lacks %zu image%s with few samples; --verbose=bfd names them",
			 writer.minor_missing, writer.minor_missing == 1 ? "" : "s");
	if (archive->copies_sources)
		OP_TRY(find_sources(&writer));
	if (archive->directory)
		OP_TRY(pp_output_tree_open(archive->directory, &writer.tree));
	op_vector_for_each(session, &archive->model->sessions.all)
		OP_TRY(add_session(&writer, session));
	op_vector_for_each(image, &writer.images)
		OP_TRY(add_image(&writer, image));
	op_vector_for_each(source, &archive->sources->all) {
		struct original original = { (*source)->found, &(*source)->status };

		if (original.path)
			OP_TRY(warn_if_busy(add_file(&writer, original, (*source)->file->path)));
	}
	return NULL;
}
