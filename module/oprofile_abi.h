/* SPDX-License-Identifier: GPL-2.0-or-later WITH Linux-syscall-note */
/*
 * What oprofile.ko and its reader agree on: the event stream and the cookie ioctl.
 *
 * The stream is a run of words, each the kernel's long in the kernel's byte order. The all-ones
 * word is the escape. A record has one of three forms:
 *
 *	address counter			a sample
 *	ESCAPE code word...		a classic record, whose length the code implies
 *	ESCAPE code length word...	an extended record (code 32 and up) of `length` words
 *
 * An extended payload is one of the structures below, then any text, then zeros up to a multiple
 * of eight bytes, so it is the same on 32-bit and 64-bit kernels. A reader skips codes that it
 * does not know. A structure never changes: new facts get a new code.
 */
#ifndef OPROFILE_ABI_H
#define OPROFILE_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define OPROFILEFS_MAGIC 0x6f70726f

#define OPROFILE_ESCAPE (~0UL)
#define OPROFILE_NO_COOKIE 0UL
#define OPROFILE_INVALID_COOKIE (~0UL)

/* clang-format off */

/* X(name, code, payload words) */
#define OPROFILE_CLASSIC_RECORDS(X)							\
	X(CTX_SWITCH, 1, 2)	/* tid, application cookie; CTX_TGID follows at once */	\
	X(CPU_SWITCH, 2, 1)	/* cpu */						\
	X(COOKIE_SWITCH, 3, 1)	/* the file that user addresses are offsets in */	\
	X(KERNEL_ENTER, 4, 0)								\
	X(KERNEL_EXIT, 5, 0)								\
	X(MODULE_LOADED, 6, 0)								\
	X(CTX_TGID, 7, 1)	/* tgid */						\
	X(TRACE_BEGIN, 8, 0)	/* a sample follows, then its callers */		\
	X(TRACE_END, 9, 0)								\
	X(XEN_ENTER, 10, 0)								\
	X(SPU_PROFILING, 11, 1)	/* number of units */					\
	X(SPU_CTX_SWITCH, 12, 6) /* unit, tid, tgid, application, image, offset */	\
	X(IBS_FETCH, 13, 7)								\
	X(IBS_OP, 14, 13)

/* X(name, code, payload structure) */
#define OPROFILE_EXTENDED_RECORDS(X)				\
	X(TIME, 32, struct oprofile_time)			\
	X(COOKIE_DEF, 33, struct oprofile_cookie_def)		\
	X(ANON_MAP, 34, struct oprofile_anon_map)		\
	X(THREAD_NAME, 35, struct oprofile_thread_name)		\
	X(CGROUP, 36, struct oprofile_cgroup)			\
	X(LOSS, 37, struct oprofile_loss)			\
	X(PERIOD, 38, struct oprofile_period)			\
	X(TRACE_STATUS, 39, struct oprofile_trace_status)	\
	X(UNIT_FORM, 40, struct oprofile_unit_form)		\
	X(UNIT_SAMPLES, 41, struct oprofile_unit_samples)	\
	X(UNIT_IMAGE_DEF, 42, struct oprofile_unit_image_def)	\
	X(USER_REGISTERS, 43, struct oprofile_user_registers)	\
	X(USER_CODE, 44, struct oprofile_user_code)		\
	X(USER_STACK, 45, struct oprofile_user_stack)		\
	X(COOKIE_END, 46, struct oprofile_cookie_end)		\
	X(INIT_FUNCTION, 47, struct oprofile_init_function)

/* X(name, number, the name that a session stores) */
#define OPROFILE_LOSS_CAUSES(X)				\
	X(CPU_BUFFER_FULL, 1, "cpu-buffer-full")	\
	X(EVENT_BUFFER_FULL, 2, "event-buffer-full")	\
	X(NO_ADDRESS_SPACE, 3, "no-address-space")	\
	X(NO_MAPPING, 4, "no-mapping")			\
	X(INVALID_ADDRESS, 5, "invalid-address")	\
	X(NO_MEMORY, 6, "no-memory")			\
	X(MAPPING_CHANGED, 7, "mapping-changed")	\
	X(OVERLAY_CHANGED, 8, "overlay-changed")	\
	X(OVERLAY_UNKNOWN, 9, "overlay-unknown")	\
	X(BAD_IMAGE, 10, "bad-image")			\
	X(BAD_UNIT, 11, "bad-unit")			\
	X(EMPTY_UNIT, 12, "empty-unit")

/* clang-format on */

#define OPROFILE_FIRST_EXTENDED_CODE 32
/* Codes from here on are left to co-processor drivers. */
#define OPROFILE_FIRST_DRIVER_CODE 1024
#define OPROFILE_MAX_PAYLOAD_BYTES 8192

#define OPROFILE_DEFINE_CODE(name, code, payload) OPROFILE_##name = (code),
enum oprofile_code {
	OPROFILE_CLASSIC_RECORDS(OPROFILE_DEFINE_CODE)
	OPROFILE_EXTENDED_RECORDS(OPROFILE_DEFINE_CODE)
};

#define OPROFILE_DEFINE_WORDS(name, code, words) OPROFILE_##name##_WORDS = (words),
enum {
	OPROFILE_CLASSIC_RECORDS(OPROFILE_DEFINE_WORDS)
};

#define OPROFILE_DEFINE_CAUSE(name, number, text) OPROFILE_LOST_##name = (number),
enum oprofile_loss_cause {
	OPROFILE_LOSS_CAUSES(OPROFILE_DEFINE_CAUSE)
};

/* When the following samples were taken, on CLOCK_MONOTONIC. */
struct oprofile_time {
	__u64 nanoseconds;
};

/*
 * Precedes a cookie's first use. A cookie stands for one version of one file and is never reused.
 * The file's path follows, as a label only: OPROFILE_IOC_OPEN_COOKIE gives the file itself.
 */
struct oprofile_cookie_def {
	__u64 cookie;
	__u64 inode;
	__s64 ctime_seconds;
	__u32 ctime_nanoseconds;
	__u32 generation;
	__u32 device_major;
	__u32 device_minor;
};

/*
 * The current task's mapping that the following OPROFILE_NO_COOKIE addresses lie in. The kernel's
 * name for it follows, such as "[vdso]"; plain anonymous memory has none.
 */
struct oprofile_anon_map {
	__u64 start;
	__u64 end;
};

/* The current task's name, padded with zeros. It holds until the next CTX_SWITCH. */
struct oprofile_thread_name {
	char name[16];
};

/* The current task's cgroup in the unified hierarchy; its path follows. It holds likewise. */
struct oprofile_cgroup {
	__u64 id;
};

#define OPROFILE_ANY_COUNTER 0xffffffffU

/* Samples that were received and are not in the stream, since the last such record. */
struct oprofile_loss {
	__u64 samples;
	__u32 cause;
	__u32 counter; /* or OPROFILE_ANY_COUNTER */
};

/* The events that each following sample of this counter stands for, in place of its `count`. */
struct oprofile_period {
	__u64 period;
	__u32 counter;
	__u32 reserved;
};

/* The counter of the samples that were taken before the first reader came. */
#define OPROFILE_BOOT_COUNTER 16

#define OPROFILE_TRACE_COMPLETE 1U
/* There was no room for the copy of the user stack. */
#define OPROFILE_TRACE_STACK_LOST 2U

/* Follows the last caller of a backtrace. Without it, a backtrace counts as cut. */
struct oprofile_trace_status {
	__u32 flags;
	__u32 reserved;
};

#define OPROFILE_MAX_REGISTERS 32

/* The sampled task's user side. `count` 64-bit registers follow, in the order of DWARF's numbers.
 */
struct oprofile_user_registers {
	__u64 pc;
	/* The other bits of a return address are a signature, or mark Thumb code. */
	__u64 address_bits;
	__u32 elf_machine;
	__u32 count;
};

/*
 * A mapping of code that the registers or the stack point into. Without a cookie it is anonymous
 * memory, and the kernel's name for it follows.
 */
struct oprofile_user_code {
	__u64 start;
	__u64 end;
	/* In the file, of `start`. */
	__u64 offset;
	__u64 cookie;
};

/* The bytes at that address follow. A stack's records rise, and leave out pages that are missing.
 */
struct oprofile_user_stack {
	__u64 address;
};

/* The reader should close the file. No later record has this cookie. */
struct oprofile_cookie_end {
	__u64 cookie;
};

/*
 * A function in a module's __init code, for the rest of the batch or until the next such record.
 * The module's name follows, then a space, then the function's.
 */
struct oprofile_init_function {
	__u64 start;
	__u32 size;
	/* From the module's first such function. */
	__u32 offset;
	/* Differs between builds whose __init functions differ in name or size. */
	__u32 layout;
	__u32 reserved;
};

#define OPROFILE_MAX_UNITS 1024
/* The counter that the module credits a co-processor's samples to. No CPU counter has it. */
#define OPROFILE_UNIT_COUNTER 32
/* A unit's PC that is not in its image is given as this plus the PC. */
#define OPROFILE_OUTSIDE_IMAGE 0x10000000U

/*
 * Precedes SPU_PROFILING, and says that the units' samples come in UNIT_SAMPLES records, between
 * the CPUs'. Without it, each sample after SPU_PROFILING is one word: unit << 32 | offset.
 */
struct oprofile_unit_form {
	__u32 counter;
	__u32 reserved;
};

/* `count` 32-bit offsets follow, in the image of the unit's last SPU_CTX_SWITCH. */
struct oprofile_unit_samples {
	__u32 unit;
	__u32 count;
};

/*
 * COOKIE_DEF for the image that starts at `offset` in a file. It has a cookie of its own, so that
 * the reader can open the file once for each image in it. The file's path follows.
 */
struct oprofile_unit_image_def {
	struct oprofile_cookie_def file;
	__u64 offset;
};

#define OPROFILE_CHECK_SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type)
#define OPROFILE_CHECK_OFFSET(type, field, offset) \
	_Static_assert(__builtin_offsetof(struct type, field) == (offset), #type "." #field)

OPROFILE_CHECK_SIZE(oprofile_time, 8);
OPROFILE_CHECK_SIZE(oprofile_cookie_def, 40);
OPROFILE_CHECK_OFFSET(oprofile_cookie_def, inode, 8);
OPROFILE_CHECK_OFFSET(oprofile_cookie_def, ctime_seconds, 16);
OPROFILE_CHECK_OFFSET(oprofile_cookie_def, ctime_nanoseconds, 24);
OPROFILE_CHECK_OFFSET(oprofile_cookie_def, generation, 28);
OPROFILE_CHECK_OFFSET(oprofile_cookie_def, device_major, 32);
OPROFILE_CHECK_OFFSET(oprofile_cookie_def, device_minor, 36);
OPROFILE_CHECK_SIZE(oprofile_anon_map, 16);
OPROFILE_CHECK_OFFSET(oprofile_anon_map, end, 8);
OPROFILE_CHECK_SIZE(oprofile_thread_name, 16);
OPROFILE_CHECK_SIZE(oprofile_cgroup, 8);
OPROFILE_CHECK_SIZE(oprofile_loss, 16);
OPROFILE_CHECK_OFFSET(oprofile_loss, cause, 8);
OPROFILE_CHECK_OFFSET(oprofile_loss, counter, 12);
OPROFILE_CHECK_SIZE(oprofile_period, 16);
OPROFILE_CHECK_OFFSET(oprofile_period, counter, 8);
OPROFILE_CHECK_SIZE(oprofile_trace_status, 8);
OPROFILE_CHECK_SIZE(oprofile_unit_form, 8);
OPROFILE_CHECK_SIZE(oprofile_unit_samples, 8);
OPROFILE_CHECK_OFFSET(oprofile_unit_samples, count, 4);
OPROFILE_CHECK_SIZE(oprofile_unit_image_def, 48);
OPROFILE_CHECK_OFFSET(oprofile_unit_image_def, offset, 40);
OPROFILE_CHECK_SIZE(oprofile_user_registers, 24);
OPROFILE_CHECK_SIZE(oprofile_user_code, 32);
OPROFILE_CHECK_SIZE(oprofile_user_stack, 8);
OPROFILE_CHECK_SIZE(oprofile_cookie_end, 8);
OPROFILE_CHECK_SIZE(oprofile_init_function, 24);

/*
 * On the open `buffer` file. The argument points to a cookie. Returns a read-only, close-on-exec
 * descriptor of that very file. A second call gives ENOENT. The module lets go of the file then, or
 * while stacks are copied, at its COOKIE_END.
 */
#define OPROFILE_IOC_OPEN_COOKIE _IOW('o', 0xc0, __u64)

#endif
