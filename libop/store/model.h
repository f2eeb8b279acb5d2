/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a session holds, for its writer and its readers. docs/internals/store.md gives the format on
 * disk. Runs, events, images, contexts, functions, frames and stacks are each numbered from 0, and
 * refer to one another by those numbers. An image, context, frame or stack can be there twice. No
 * text is NULL; an unknown one is empty.
 */
#ifndef OP_STORE_MODEL_H
#define OP_STORE_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/vector.h"
#include "libop/elf/segments.h"

/* A number that is absent, or was not separated. */
#define OP_NONE UINT32_MAX

enum op_separation {
	/* LIB and KERNEL only choose the default view: the application is always stored. */
	OP_SEPARATE_LIB = 1,
	OP_SEPARATE_KERNEL = 2,
	OP_SEPARATE_THREAD = 4,
	OP_SEPARATE_CPU = 8,
};

/* The back end of a "replay" that has converted a file of perf's. */
#define OP_PERF_DATA_BACKEND "perf.data"

/* One stretch of sampling, from a start to a stop. */
struct op_run {
	const char *host;
	const char *boot_id;
	const char *kernel_release;
	/* As `uname -m` prints it. */
	const char *architecture;
	/* Such as "arm/armv7-ca15", and "ARM Cortex-A15". */
	const char *cpu_type;
	const char *cpu_name;
	/* "module", "perf" or "replay", and the module's back end. */
	const char *source;
	const char *backend;
	/*
	 * What was profiled: a command line, "pid N", "--cgroup=PATH", "--user=NAME", or empty for
	 * the whole system.
	 */
	const char *target;
	/* The kernel image that the user named. */
	const char *vmlinux;
	/* Lines that say what the run could not see, such as the kernel's time. */
	const char *notes;
	uint32_t word_size;
	bool big_endian;
	uint32_t cpu_count;
	uint32_t cpu_khz;
	uint32_t separation;
	uint32_t callgraph_depth;
	int64_t wall_start_ns;
	int64_t monotonic_start_ns;
	/* Up to the last commit. */
	int64_t duration_ns;
	/* False while it records, and if it was cut short. */
	bool finished;
};

/* The run may have sampled any program: it is of the whole system, a cgroup or a user. */
static inline bool op_run_is_of_many_programs(const struct op_run *run)
{
	return !run->target[0] || (run->target[0] == '-' && run->target[1] == '-');
}

struct op_stored_event {
	const char *name;
	const char *description;
	const char *mask_description;
	uint64_t unit_mask;
	/* The period, or 0 when a frequency was asked for. Reports then print the mean period. */
	uint64_t count;
	uint32_t frequency;
	uint32_t precise;
	bool kernel;
	bool user;
	/* The weight is nanoseconds, not events. */
	bool timed;
};

/* What an offset means is noted for each kind. Sessions store these numbers: add at the end. */
enum op_image_kind {
	OP_IMAGE_FILE,	     /* file offset */
	OP_IMAGE_KERNEL,     /* distance from _stext */
	OP_IMAGE_MODULE,     /* distance from the module's start; the path is its name */
	OP_IMAGE_VDSO,	     /* file offset */
	OP_IMAGE_ANONYMOUS,  /* address in process `tgid`; the path is "anon", "[heap]", ... */
	OP_IMAGE_HYPERVISOR, /* always 0 */
	OP_IMAGE_UNKNOWN,    /* always 0; the path says what is known, such as "/no-vmlinux" */
	OP_IMAGE_RUNTIME, /* a function and a line; the path names a language, such as "[python]" */
};

/* The path of the unknown image that holds work which was measured but could not be sampled. */
#define OP_UNSAMPLED_PATH "[unsampled]"

struct op_stored_image {
	enum op_image_kind kind;
	/* "build-id:HEX" or "sha1:HEX", or empty when the file could not be read. */
	const char *identity;
	/* Only a label: the file there may be another by now. */
	const char *path;
	uint64_t size;
	int64_t mtime_ns;
	/* Where in the file an embedded image starts. Offsets count from there. */
	uint64_t embedded_offset;
	/* What a co-processor's image calls itself. */
	const char *name;
	uint32_t tgid;
	/*
	 * Tells apart the code that one address of an anonymous image held over time, or files that
	 * have one identity and different symbol tables.
	 */
	uint32_t generation;
	/* Turn offsets into link-time addresses. Without any, an offset is its own address. */
	const struct op_segment *segments;
	uint32_t segment_count;
};

/* Who ran, and where. Each is OP_NONE if it is unknown. */
struct op_task {
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
};

struct op_context {
	/* The program's image; the kernel's for a kernel thread. */
	uint32_t application;
	const char *thread_name;
	const char *cgroup;
	/* OP_NONE unless separated. */
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
	/* The ids that were not separated too, which make no columns. See op_context_task(). */
	bool has_task;
	struct op_task task;
};

/* The ids that are known, separated or not. Only OP_DETAIL_TASKS loads the latter. */
static inline struct op_task op_context_task(const struct op_context *context)
{
	return context->has_task ? context->task :
				   (struct op_task){ context->tgid, context->tid, context->cpu };
}

/* A caller's offset lies inside its call instruction: it is the return address less one. */
struct op_frame {
	uint32_t image;
	uint64_t offset;
};

/* A function of a language runtime, which has a source and no address. */
struct op_function {
	/* An OP_IMAGE_RUNTIME. */
	uint32_t image;
	/* Where its definition starts, or 0. */
	uint32_t line;
	const char *name;
	const char *file;
};

/* The offset of a runtime's frame has the function's number above the line. */
static inline uint64_t op_runtime_offset(uint32_t function, uint32_t line)
{
	return (uint64_t)function << 32 | line;
}

static inline uint32_t op_runtime_function(uint64_t offset)
{
	return (uint32_t)(offset >> 32);
}

static inline uint32_t op_runtime_line(uint64_t offset)
{
	return (uint32_t)offset;
}

/* Stacks form a tree. These three have no frame and no parent, and every other hangs below one. */
enum {
	OP_STACK_FLAT,	   /* no callers were asked for */
	OP_STACK_COMPLETE, /* the outermost frame is the thread's entry point */
	OP_STACK_CUT,	   /* there may be more callers */
	OP_STACK_ROOTS,
};

/* The stack `parent` with one more frame, the innermost. A parent has the lower number. */
struct op_stack {
	uint32_t parent;
	uint32_t frame;
};

/* A function's range of offsets. Ranges can nest; the one that starts last names an offset. */
struct op_name {
	uint32_t image;
	uint64_t offset;
	uint64_t size;
	/* Not demangled. */
	const char *text;
};

struct op_count {
	uint32_t event;
	uint32_t context;
	uint32_t stack;
	uint64_t samples;
	/* The events, or nanoseconds, that those samples stand for. Shares follow this. */
	uint64_t weight;
};

/* In memory, a call arc of OProfile's is a count without samples, on a stack of two frames. */
static inline bool op_count_is_arc(const struct op_count *count)
{
	return !count->samples;
}

typedef OP_VECTOR(struct op_count) op_count_list;

struct op_loss {
	/* Or OP_NONE. */
	uint32_t event;
	/* A short name, which op_loss_explain() knows. */
	const char *cause;
	uint64_t samples;
};

/* The oldest part of a session, which was dropped to keep within a limit. */
struct op_dropped {
	/* "--keep" or "--max-size". */
	const char *option;
	uint64_t samples;
	uint64_t lost;
	/* On the wall clock. */
	int64_t start_ns;
	int64_t end_ns;
};

#endif
