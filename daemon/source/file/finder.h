/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds the files of a recording that was made at another time or elsewhere. A path says nothing of
 * the file that has it here. So a file is used only if it has the recorded build id, is the sampled
 * inode itself, or lies in a sysroot that the user has named.
 */
#ifndef OP_DAEMON_SOURCE_FILE_FINDER_H
#define OP_DAEMON_SOURCE_FILE_FINDER_H

#include "daemon/system/broker.h"
#include "daemon/system/downloader.h"
#include "libop/arch/arch.h"
#include "libop/base/string_pool.h"

/* Where the user says to look. All paths are absolute, and any may be NULL. */
struct search_places {
	const char *root;
	const char *vmlinux;
	const char *kallsyms;
	/* Each has files under their own names, or is a build-id cache. */
	OP_VECTOR(const char *) folders;
};

struct finder {
	/* Its user sets these once the recording has said them. `arch` may stay NULL. */
	const struct op_arch *arch;
	bool is_other_host;
	/* The kernel that runs now is the one that took the samples. */
	bool is_this_boot;
	/* On the wall clock: the recording lay between these. */
	int64_t earliest_ns, latest_ns;

	/* The paths at which something was looked for that has not been found anywhere. */
	struct op_string_pool missing;

	/* The rest is private. */
	const struct search_places *places;
	OP_VECTOR(const char *) caches;
	struct op_buffer own_cache;
	/* Where perf maps may be. */
	OP_VECTOR(struct map_folder {
		const char *path;
		int fd;
	}) map_folders;
	struct op_buffer root_tmp;
	uid_t user, recording_owner;
	struct op_symbolizer symbolizer;
	struct downloader downloader;
};

/* Before split_privilege(). `finder` starts as zeros, and needs a deinit even after a failure. */
OP_MUST_CHECK struct op_error *
finder_init(struct finder *finder, const struct search_places *places, uid_t recording_owner);
void finder_deinit(struct finder *finder);

/*
 * perf reads a path's build id only as it ends. If the file was rebuilt while perf ran, that id is
 * the last build's, and says nothing of this mapping.
 */
bool finder_was_replaced(const struct finder *finder, const struct mapped_file *file);

/* `identity` is empty where the recording has no build id. The error names the remedy. */
OP_MUST_CHECK struct op_error *finder_open_image(struct finder *finder,
						 const struct mapped_file *file,
						 const char *identity, int *fd);

/* The next two give -1 where they find nothing. */
int finder_open_cached_kallsyms(struct finder *finder, const char *identity);
int finder_open_vmlinux(struct finder *finder, const char *identity, const char *release);

/* Fails for a file that is no ELF file, or of another build or machine. */
OP_MUST_CHECK struct op_error *finder_open_named(struct finder *finder, const char *path,
						 const char *identity, int *fd);

/* `*fd` stays as it is if the process has no map. An error means one that is not to be trusted. */
OP_MUST_CHECK struct op_error *finder_open_perf_map(struct finder *finder, uint32_t tgid,
						    bool saw_birth, int *fd);

#endif
