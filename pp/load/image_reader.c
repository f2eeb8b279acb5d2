// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/image_reader.h"

#include <string.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/elf/debuginfod.h"
#include "libop/store/layout.h"
#include "pp/load/details.h"
#include "pp/load/inputs.h"
#include "pp/load/progress.h"
#include "pp/model/text.h"

void pp_image_files_deinit(struct pp_image_files *files)
{
	op_remote_image_deinit(&files->remote);
}

void pp_warn_once(struct op_error *error)
{
	static struct op_string_pool said;
	size_t before = op_string_pool_count(&said);
	uint32_t id;

	if (error && op_succeeds(op_string_pool_add(&said, error->message, &id)) && id < before)
		op_error_destroy(error);
	else
		cli_warn_of(error);
}

/* Opens `fd`, the file at `path`. With -1 and NULL, a copy is sought by the image's identity. */
static struct op_error *open_file(const struct pp_reading *reading, int fd, const char *path,
				  struct op_remote_image *remote)
{
	const struct op_stored_image *stored = reading->image;
	const char *archive = reading->session->archive;
	const char *roots[] = { archive, reading->search->root, NULL };
	struct op_image_source source = {
		.fd = fd,
		.search = { .path = stored->path, .roots = roots + !archive },
		.identity = stored->identity,
		.origin = stored->kind == OP_IMAGE_KERNEL ? OP_ORIGIN_KERNEL :
			  stored->kind == OP_IMAGE_MODULE ? OP_ORIGIN_MODULE :
							    OP_ORIGIN_FILE,
		.embedded_offset = stored->embedded_offset,
		.segments = stored->segments,
		/* OProfile's images have no identity, and their segments span only the samples. */
		.segment_count = stored->kind == OP_IMAGE_FILE && *stored->identity ?
					 stored->segment_count :
					 0,
	};
	OP_AUTO_BUFFER struct op_buffer folder = { 0 };

	if (fd >= 0) {
		const char *inside = op_text_after(path, reading->session->directory);
		bool is_cached = inside && op_text_after(inside, "/" OP_IMAGES_FOLDER "/");

		/* A cached copy's debug links lead on from where the image once was. */
		pp_path_folder(is_cached ? stored->path : path, &folder);
	}
	return op_remote_image_open(remote, &source, path, folder.bytes);
}

static bool was_granted(const struct op_remote_image *remote, const struct stat *status)
{
	op_vector_for_each(file, &remote->granted) {
		if (op_file_is_same(&file->status, status))
			return true;
	}
	return false;
}

static bool open_by_identity(const struct pp_reading *reading, struct pp_image_files *files)
{
	if (!*reading->image->identity ||
	    !op_succeeds(open_file(reading, -1, NULL, &files->remote)))
		return false;

	OP_AUTO_CLOSE int fd = op_open_elf_file(files->remote.path, &files->status);

	/* The path is the symbolizer's word, so a file that we did not open counts as anyone's. */
	if (fd < 0)
		files->status = (struct stat){ 0 };
	files->remote.has_download |= !was_granted(&files->remote, &files->status);
	return true;
}

/* `*is_local` tells whether the image was at one of the paths, and not found by its identity. */
static struct op_error *open_image(const struct pp_reading *reading, struct pp_image_files *files,
				   bool *is_local)
{
	const struct op_stored_image *stored = reading->image;
	OP_SCOPED(pp_list_deinit) struct pp_list paths = { 0 };
	/* Why the first file was not the image, and why the first that exists did not open. */
	OP_AUTO(op_error_destroy) struct op_error *mismatch = NULL;
	OP_AUTO(op_error_destroy) struct op_error *unopened = NULL;

	OP_TRY(pp_locate(reading->search, reading->session, stored, &paths));
	op_vector_for_each(path, &paths.words) {
		OP_AUTO_CLOSE int fd = -1;
		OP_AUTO(op_error_destroy)
		struct op_error *error = op_file_open_regular(AT_FDCWD, *path, &fd);

		if (reading->search->verbose)
			cli_note("looking for %s: %s", stored->path,
				 error ? error->message : *path);
		if (error && error->kind != OP_ERROR_NOT_FOUND)
			unopened = op_error_first(unopened, op_steal(error));
		if (fd < 0 || *is_local)
			continue;
		error = open_file(reading, fd, *path, &files->remote);
		*is_local = !error && fstat(fd, &files->status) == 0;
		if (error && strcmp(*path, stored->path) != 0)
			error = op_error_prefix(error, "%s", *path);
		mismatch = op_error_first(mismatch, op_steal(error));
	}
	if (*is_local || open_by_identity(reading, files))
		return NULL;

	struct op_error *error = op_error_first(op_steal(mismatch), op_steal(unopened));

	if (!error)
		error = op_error_create(OP_ERROR_NOT_FOUND, "cannot find the image %s",
					stored->path);
	return op_error_advise(error, "%s", pp_locate_remedy(stored));
}

static struct op_error *add_to_inputs(const struct op_stored_image *image,
				      const struct pp_image_files *files, bool is_local)
{
	if (is_local)
		OP_TRY(pp_inputs_add(
			(struct pp_input){ files->remote.path, files->status, image }));
	op_vector_for_each(file, &files->remote.granted)
		OP_TRY(pp_inputs_add((struct pp_input){ file->path, file->status, image }));
	if (files->remote.has_download)
		OP_TRY(pp_inputs_add((struct pp_input){ .path = "", .image = image }));
	return NULL;
}

/* The time is all that can be checked of an image without an identity, such as OProfile's. */
static void check_time(const struct op_stored_image *image, const char *path)
{
	struct stat status;

	if (!*image->identity && image->mtime_ns && stat(path, &status) == 0 &&
	    status.st_mtime != image->mtime_ns / OP_NS_PER_SECOND)
		pp_warn_once(op_error_create(
			OP_ERROR_INVALID,
			"%s was changed after it was sampled, so its names and lines may be wrong; name the directory of the sampled file with --root",
			path));
}

struct op_error *pp_read_image(const struct pp_reading *reading, struct pp_image_files *files)
{
	OP_SCOPED(op_symbolizer_deinit) struct op_symbolizer own = op_symbolizer_for_report();
	struct op_remote_image *remote = &files->remote;
	bool is_local = false;

	remote->symbolizer = reading->shared ? reading->shared : &own;
	pp_progress_begin("reading", reading->image->path);

	struct op_error *error = open_image(reading, files, &is_local);
	bool is_open = !error;

	if (is_open && reading->job)
		error = reading->job(remote, reading->state);
	pp_progress_end();
	for (struct op_error *warning; (warning = op_debuginfod_take_warning());)
		cli_warn_of(warning);
	remote->symbolizer = NULL;
	/* A job that has failed may have brought something into the model all the same. */
	if (is_open)
		error = op_error_first(add_to_inputs(reading->image, files, is_local), error);
	if (error)
		return error;
	if (remote->warning && !reading->quiet)
		pp_warn_once(op_error_create(OP_ERROR_INVALID, "%s", remote->warning));
	if (!reading->optional)
		check_time(reading->image, remote->path);
	return NULL;
}

struct op_error *pp_ask_image(const struct pp_model *model, const struct pp_image *image,
			      pp_image_job *job, void *state)
{
	OP_SCOPED(pp_image_files_deinit) struct pp_image_files files = { 0 };
	struct pp_reading reading = { model->search,  image->session,
				      image->stored,  .job = job,
				      .state = state, .quiet = !pp_image_is_notable(model, image) };
	struct op_error *error = pp_read_image(&reading, &files);

	if (!error || error->kind == OP_ERROR_NO_MEMORY)
		return error;
	/* A parser of quiet output wants no remarks on the kernel. */
	if (!pp_image_failure_is_notable(model, image, error) ||
	    (model->quiet && image->stored->kind != OP_IMAGE_FILE))
		op_error_destroy(error);
	else
		pp_warn_once(error);
	return NULL;
}

static struct op_error *add_source_file(struct pp_source_files *files,
					const struct op_source_file *named)
{
	struct op_arena *arena = &files->model->arena;
	struct pp_source_file *file = op_arena_allocate(arena, sizeof(*file));
	OP_AUTO_BUFFER struct op_buffer path = { 0 };

	pp_path_normalize(named->path, &path);
	OP_TRY(file ? op_buffer_check(&path) : op_error_no_memory());
	*file = (struct pp_source_file){
		.path = op_arena_strdup(arena, op_buffer_text(&path)),
		.spelling = op_arena_strdup(arena, named->path),
		.compilation_folder = op_arena_strdup(arena, named->compilation_folder),
		.md5 = named->md5 ? op_arena_copy(arena, named->md5, OP_MD5_SIZE) : NULL,
		.image = files->image,
	};
	if (!file->path || !file->spelling || !file->compilation_folder)
		return op_error_no_memory();
	return op_vector_push(&files->all, file);
}

struct op_error *pp_source_files_position(struct pp_source_files *files, struct op_remote_line line,
					  struct pp_position *position)
{
	while (files->all.count < line.file)
		OP_TRY(add_source_file(files,
				       &files->remote->source_files.items[files->all.count]));
	*position = (struct pp_position){ line.file ? files->all.items[line.file - 1] : NULL,
					  line.line };
	return NULL;
}
