/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What every source yields, and all that the pipeline consumes. Records come in the order of their
 * times. The module's come one CPU after another, which is enough, since each of its samples
 * describes itself. Whatever a record points to lasts only for the call that hands it over.
 *
 * A capture stores the numbers of the enums here, so add to each at its end.
 */
#ifndef OP_DAEMON_SOURCE_RECORD_H
#define OP_DAEMON_SOURCE_RECORD_H

#include "daemon/broker/requests.h"
#include "libop/base/vector.h"
#include "libop/store/model.h"
#include "libop/unwind/walk.h"

#define MAX_STACK_DEPTH 4096
#define MOST_CODE_RANGES 256
#define MOST_STACK_PIECES 512
/* 146 years. No record is later, so sums and differences of times cannot overflow. */
#define LATEST_TIME_NS (INT64_C(1) << 62)

/* Which thread a record is about, and its time on CLOCK_MONOTONIC. */
struct sample_id {
	uint32_t tgid;
	uint32_t tid;
	int64_t time_ns;
};

/* What a frame's address means. */
enum frame_space {
	/* An address in the process, which its mappings explain. */
	FRAME_USER,
	FRAME_KERNEL,
	FRAME_HYPERVISOR,
	FRAME_GUEST,
	/* No address: it stands for work that was measured, but that no sample could meet. */
	FRAME_UNSAMPLED,

	/* The module looks up the mapping itself, and so gives one of these for user space. */
	/* An offset in the RECORD_FILE with the number `file`. */
	FRAME_FILE,
	/* An address in memory that has no file. `label` is the kernel's name for it, or empty. */
	FRAME_ANONYMOUS,
	/* An offset in the vdso of 32-bit programs, or of 64-bit ones. */
	FRAME_VDSO_32,
	FRAME_VDSO_64,
	/*
	 * The offset of a function in a kernel module's __init code. `label` is the module's name,
	 * a space and the function's. `file` tells the module's builds apart.
	 */
	FRAME_MODULE_INIT,
	FRAME_SPACES
};

struct record_frame {
	/* A caller's address lies inside its call instruction. */
	uint64_t address;
	enum frame_space space;
	uint32_t file;
	const char *label;
};

/* A mapping of code that a stack from the module refers to. */
struct record_code_range {
	uint64_t start;
	uint64_t end;
	/* What `start` would be as a frame. */
	struct record_frame first;
};

/* In place of a file's number: the task has no program, or its program is not known. */
#define RECORD_NO_FILE (UINT32_MAX - 1)
#define RECORD_UNKNOWN_FILE UINT32_MAX

/* A thread's user side, as it was interrupted. */
struct record_registers {
	/* Such as EM_ARM. */
	uint32_t elf_machine;
	/* A bit for each of `values` that could not be had. */
	uint32_t unknown;
	/* The other bits of a return address are a signature, or mark Thumb code. */
	uint64_t address_bits;
	uint64_t pc;
	/* By DWARF number. */
	uint64_t values[32];
};

enum sample_flag {
	/* The thread is leaving its CPU. The sample weighs the time until it runs again. */
	SAMPLE_BEGINS_WAIT = 1,
	/* The thread was found blocked. `weight` is for how long no record has shown it running. */
	SAMPLE_FOUND_BLOCKED = 2,
	/* `cpu` is a co-processor's unit. */
	SAMPLE_ON_UNIT = 4,
	/* `application`, `thread_name` and `cgroup` are set, and no sideband records come. */
	SAMPLE_DESCRIBES_TASK = 8,
	/*
	 * The chain and the stack give the callers. `frames` has only the sampled address, and from
	 * the module also the kernel's callers.
	 */
	SAMPLE_NEEDS_UNWINDING = 16,
	/* The kernel did not stop its chain for want of room. */
	SAMPLE_CHAIN_IS_WHOLE = 32,
	/* As on POWER, each part of the chain has the link register, which may be no caller. */
	SAMPLE_CHAIN_HAS_LINK_REGISTER = 64,
	/* It was taken at a function's entry, and counts for the caller if that is found. */
	SAMPLE_IS_CALL = 128,
};

struct record_sample {
	/* Its place in the source's list of events. */
	uint32_t event;
	uint32_t cpu;
	/* The events, or nanoseconds, that the sample stands for. */
	uint64_t weight;
	uint32_t flags;
	/* OP_STACK_FLAT, OP_STACK_COMPLETE or OP_STACK_CUT. */
	uint32_t root;
	/* Innermost first; at least one. */
	const struct record_frame *frames;
	size_t depth;

	/* The kernel's walk of frame pointers, with a PERF_CONTEXT_ marker before each side. */
	const uint64_t *chain;
	size_t chain_length;
	/* Or NULL. */
	const struct record_registers *registers;
	/* The bytes of the pieces, or without pieces those from the user stack pointer up. */
	const void *stack;
	size_t stack_size;
	const struct op_stack_piece *pieces;
	size_t piece_count;
	/* With SAMPLE_DESCRIBES_TASK, in place of the process's mappings. In order. */
	const struct record_code_range *code;
	size_t code_count;

	/* The id of a RECORD_CGROUP, or 0. */
	uint64_t cgroup_id;
	/* The number of a RECORD_FILE. */
	uint32_t application;
	const char *thread_name;
	const char *cgroup;
};

/* A file that the module's samples refer to. */
struct record_file {
	uint32_t number;
	uint64_t cookie;
	/* A co-processor's image, which starts at that offset in the file. */
	bool is_for_unit;
	uint64_t embedded_offset;
	/* The path is empty where the stream has not defined the cookie. */
	const char *path;
	uint64_t inode;
	int64_t changed_ns;
};

/* What the pipeline can ask a host about the thread in a sample id, and what the answer holds. */
enum question {
	/* A RECORD_MAPPING for each mapping of code, and a RECORD_NAME for each thread. */
	QUESTION_PROCESS,
	/*
	 * The same, for a process whose records may have been lost. Unless it is 0, a thread's time
	 * is one by which that thread had started.
	 */
	QUESTION_RESYNC,
	/* Only the mappings. */
	QUESTION_MAPPINGS,
	/* The thread's RECORD_NAME. */
	QUESTION_THREAD,
	/* A RECORD_FORK for each of the process's ancestors, the parent first. */
	QUESTION_ANCESTORS,
	/* A RECORD_CGROUP for each cgroup of the machine. */
	QUESTION_CGROUPS,
	/* If the thread is blocked, a RECORD_SAMPLE with SAMPLE_FOUND_BLOCKED. */
	QUESTION_BLOCKED,
	/* A RECORD_EXIT, only if the thread has surely gone. */
	QUESTION_GONE,
	/* No record, but the process's user as a varint, unless it has gone. */
	QUESTION_USER,
	QUESTIONS
};

struct record_answer {
	enum question question;
	/* When the host looked. */
	int64_t read_ns;
	/* Encoded records. There are none if the thread has gone, or the host cannot tell. */
	const void *items;
	size_t size;
};

/* Code that a runtime has generated in the process. */
struct record_code {
	/* With the tgid, this tells which process is meant. */
	int64_t birth_ns;
	uint64_t start;
	uint64_t size;
	/* The code took effect between these two times. */
	int64_t earliest_ns;
	int64_t latest_ns;
	/* Empty where code has moved away. */
	const char *name;
	bool is_from_jitdump;
};

enum record_kind {
	RECORD_SAMPLE,

	/* The sideband records of one process. */
	RECORD_MAPPING,
	RECORD_NAME,
	RECORD_FORK,
	RECORD_EXIT,
	RECORD_SWITCH,

	/* Those of the whole machine. */
	RECORD_CGROUP,
	RECORD_FILE,
	/* The kernel has generated a function, such as a BPF program, or has freed one. */
	RECORD_KERNEL_SYMBOL,
	/* The kernel has loaded a module. */
	RECORD_MODULE_LOADED,

	/* Those about the recording itself. */
	/* Sampling starts, perhaps after a pause in which no process was followed. */
	RECORD_START,
	/* All records up to this time have come. */
	RECORD_PROGRESS,
	/* Samples were lost. */
	RECORD_LOSS,
	/* Other records were lost from this time on, so what is known may be out of date. */
	RECORD_GAP,
	/* A line for the user on what the recording cannot see. */
	RECORD_NOTE,
	/* The module's bytes as they were read, for a capture. */
	RECORD_STREAM,

	/* What the pipeline has found out itself. As records, they are in a capture too. */
	RECORD_ANSWER,
	RECORD_CODE,

	/* No later sample refers to the RECORD_FILE with this `file.number`. */
	RECORD_FILE_END,
};

struct record {
	enum record_kind kind;
	/* For a fork, the child. */
	struct sample_id id;
	union {
		struct record_sample sample;
		struct {
			/* Its path may also be the kernel's name for anonymous memory. */
			struct mapped_file file;
			/* Of a process that was running. Else it is an exec's first file. */
			bool is_program;
		} mapping;
		struct {
			const char *text;
			bool is_exec;
			/* Only in an answer. */
			bool is_kernel_thread;
		} name;
		struct sample_id parent;
		enum {
			SWITCH_IN,
			SWITCH_OUT,
			SWITCH_PREEMPTED
		} switch_kind;
		struct {
			uint64_t id;
			const char *path;
		} cgroup;
		struct record_file file;
		struct {
			uint64_t start;
			uint32_t size;
			/* Empty when the function is freed. */
			const char *name;
		} kernel_symbol;
		/* Of RECORD_PROGRESS: unless 0, all that came before is to be committed now. */
		uint64_t flush;
		struct op_loss loss;
		struct {
			/* Records are whole again from this time on. */
			int64_t end_ns;
			/* Otherwise only switches are missing. */
			bool has_lost_sideband;
		} gap;
		const char *note;
		struct {
			const void *bytes;
			size_t size;
		} stream;
		struct record_answer answer;
		struct record_code code;
	};
};

/* A replayed recording's own flush, which counts the open waits and commits nothing. */
#define CAPTURED_FLUSH UINT64_MAX

/* Where records go. */
struct record_sink {
	struct op_error *(*take)(void *state, const struct record *record);
	void *state;
};

OP_MUST_CHECK static inline struct op_error *record_put(struct record_sink sink,
							const struct record *record)
{
	return sink.take(sink.state, record);
}

/* Puts a RECORD_NOTE. Control characters, which a path or a name can bring, are escaped. */
OP_MUST_CHECK OP_PRINTF(2, 3) struct op_error *record_put_note(struct record_sink sink,
							       const char *format, ...);

/* Puts a RECORD_LOSS, unless `samples` is 0. `event` may be OP_NONE. */
OP_MUST_CHECK struct op_error *record_put_loss(struct record_sink sink, int64_t time_ns,
					       uint32_t event, const char *cause, uint64_t samples);

/* Appends the record in the form of a capture, which docs/internals/captures.md describes. */
void record_encode(const struct record *record, struct op_buffer *output);

/* Decodes untrusted bytes. All zeros, but for `bytes`, is a valid start. */
struct record_reader {
	struct op_cursor bytes;
	/* The last record's arrays. */
	OP_VECTOR(struct record_frame) frames;
	OP_VECTOR(uint64_t) chain;
	OP_VECTOR(struct op_stack_piece) pieces;
	OP_VECTOR(struct record_code_range) code;
	struct record_registers registers;
};

void record_reader_deinit(struct record_reader *reader);

/*
 * The record lasts until the next call, and as long as the bytes. False at the end of the bytes,
 * and for a record that is cut off. A damaged one also sets `bytes.failed`.
 */
bool record_read(struct record_reader *reader, struct record *record);

#endif
