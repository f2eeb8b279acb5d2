// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/sandbox/sandbox.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "libop/base/cursor.h"

#if defined(__x86_64__) && !defined(__ILP32__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__i386__)
#define OWN_ARCHITECTURE AUDIT_ARCH_I386
#elif defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#elif defined(__arm__) && defined(__ARMEL__)
#define OWN_ARCHITECTURE AUDIT_ARCH_ARM
#elif defined(__powerpc64__)
#define OWN_ARCHITECTURE (OP_HOST_BIG_ENDIAN ? AUDIT_ARCH_PPC64 : AUDIT_ARCH_PPC64LE)
#elif defined(__powerpc__)
#define OWN_ARCHITECTURE AUDIT_ARCH_PPC
#elif defined(__s390x__)
#define OWN_ARCHITECTURE AUDIT_ARCH_S390X
#elif defined(__riscv) && __riscv_xlen == 64
#define OWN_ARCHITECTURE AUDIT_ARCH_RISCV64
#else
#define OWN_ARCHITECTURE 0
#endif

/* x86-64 has a second table of calls from here, and ARM its few private ones below. */
#define FIRST_FOREIGN_CALL 0x40000000

/* Newer than the headers that we may be built with. Their numbers are the same everywhere. */
#define CALL_CLONE3 435
#define CALL_FCHMODAT2 452
#define CALL_SETXATTRAT 463
#define CALL_REMOVEXATTRAT 466

#ifdef __s390x__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

static const struct rule {
	enum op_sandbox_role from;
	long call;
	enum {
		ALWAYS,
		IF_EQUAL,
		UNLESS_EQUAL,
		IF_ANY_BIT
	} when;
	unsigned int argument;
	uint32_t value;
	/* EPERM if 0. */
	uint32_t error;
} rules[] = {
	{ .call = SYS_socket },
	{ .call = SYS_connect },
	/* One end of a datagram pair could send to any local address. */
	{ .call = SYS_socketpair, UNLESS_EQUAL, 1, SOCK_STREAM | SOCK_CLOEXEC },
#ifdef SYS_socketcall
	{ .call = SYS_socketcall, IF_EQUAL, 0, SYS_SOCKET },
	{ .call = SYS_socketcall, IF_EQUAL, 0, SYS_CONNECT },
#endif
#ifdef SYS_io_uring_setup
	{ .call = SYS_io_uring_setup },
#endif
	{ .call = SYS_unshare },
	{ .call = SYS_clone, IF_ANY_BIT, CLONE_FLAGS_ARGUMENT, CLONE_NEWUSER },
	/* A filter cannot see its flags. On this error, the C library falls back to clone(). */
	{ .call = CALL_CLONE3, .error = ENOSYS },
	{ .call = SYS_setns },
	{ .call = SYS_mount },
	{ .call = SYS_keyctl },
	{ .call = SYS_add_key },
	{ .call = SYS_userfaultfd },
	{ .call = SYS_ioctl, IF_EQUAL, 1, TIOCSTI },
	{ .call = SYS_ioctl, IF_EQUAL, 1, TIOCLINUX },
	{ OP_SANDBOX_RECORDER, .call = SYS_execve },
	{ OP_SANDBOX_RECORDER, .call = SYS_execveat },
	{ OP_SANDBOX_RECORDER, .call = SYS_bpf },
	{ OP_SANDBOX_RECORDER, .call = SYS_perf_event_open },
	{ OP_SANDBOX_READER, .call = SYS_kill },
	{ OP_SANDBOX_READER, .call = SYS_tkill },
	{ OP_SANDBOX_READER, .call = SYS_tgkill },
	{ OP_SANDBOX_READER, .call = SYS_rt_sigqueueinfo },
	{ OP_SANDBOX_READER, .call = SYS_rt_tgsigqueueinfo },
#ifdef SYS_pidfd_send_signal
	{ OP_SANDBOX_READER, .call = SYS_pidfd_send_signal },
#endif
	{ OP_SANDBOX_READER, .call = SYS_ptrace },
	{ OP_SANDBOX_READER, .call = SYS_process_vm_readv },
	{ OP_SANDBOX_READER, .call = SYS_process_vm_writev },
	/*
	 * Without root, the reader has its user's id. Landlock would still let it change that
	 * user's limits, and the modes and lists that guard their files.
	 */
	{ OP_SANDBOX_READER, .call = SYS_prlimit64, UNLESS_EQUAL, 0, 0 },
#ifdef SYS_chmod
	{ OP_SANDBOX_READER, .call = SYS_chmod },
#endif
	{ OP_SANDBOX_READER, .call = SYS_fchmod },
	{ OP_SANDBOX_READER, .call = SYS_fchmodat },
	{ OP_SANDBOX_READER, .call = CALL_FCHMODAT2 },
	{ OP_SANDBOX_READER, .call = SYS_setxattr },
	{ OP_SANDBOX_READER, .call = SYS_lsetxattr },
	{ OP_SANDBOX_READER, .call = SYS_fsetxattr },
	{ OP_SANDBOX_READER, .call = CALL_SETXATTRAT },
	{ OP_SANDBOX_READER, .call = SYS_removexattr },
	{ OP_SANDBOX_READER, .call = SYS_lremovexattr },
	{ OP_SANDBOX_READER, .call = SYS_fremovexattr },
	{ OP_SANDBOX_READER, .call = CALL_REMOVEXATTRAT },
	/* Landlock refuses these only from Linux 6.2 on. */
	{ OP_SANDBOX_READER, .call = SYS_truncate },
#ifdef SYS_truncate64
	{ OP_SANDBOX_READER, .call = SYS_truncate64 },
#endif
};

#define LOAD(offset) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset))
#define SKIP(test, value, if_so, if_not) \
	((struct sock_filter)BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_so, if_not))
#define RETURN(verdict) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict))
#define REFUSE(error) RETURN(SECCOMP_RET_ERRNO | (error))
#define LOAD_CALL LOAD(offsetof(struct seccomp_data, nr))
#define LONGEST_RULE 5
#define FRAME_LENGTH 7

/* The call's number is loaded before and after. */
static struct sock_filter *compile(const struct rule *rule, struct sock_filter *next)
{
	uint32_t low_half = (uint32_t)offsetof(struct seccomp_data, args) + 8 * rule->argument +
			    (OP_HOST_BIG_ENDIAN ? 4 : 0);
	struct sock_filter refusal = REFUSE(rule->error ? rule->error : EPERM);

	*next++ = SKIP(BPF_JEQ, (uint32_t)rule->call, 0, rule->when == ALWAYS ? 1 : 4);
	if (rule->when == ALWAYS) {
		*next++ = refusal;
		return next;
	}
	*next++ = LOAD(low_half);
	*next++ = SKIP(rule->when == IF_ANY_BIT ? BPF_JSET : BPF_JEQ, rule->value,
		       rule->when == UNLESS_EQUAL, rule->when != UNLESS_EQUAL);
	*next++ = refusal;
	*next++ = LOAD_CALL;
	return next;
}

/* A kernel that has filters says that this one's address is bad. */
static bool can_filter(void)
{
	return OWN_ARCHITECTURE != 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) < 0 &&
	       errno == EFAULT;
}

struct op_error *op_sandbox_limit_calls(enum op_sandbox_role role)
{
	struct sock_filter code[FRAME_LENGTH + LONGEST_RULE * OP_COUNT_OF(rules)], *next = code;

	if (!can_filter())
		return NULL;
	*next++ = LOAD(offsetof(struct seccomp_data, arch));
	*next++ = SKIP(BPF_JEQ, OWN_ARCHITECTURE, 1, 0);
	*next++ = REFUSE(EPERM);
	*next++ = LOAD_CALL;
	*next++ = SKIP(BPF_JGE, FIRST_FOREIGN_CALL, 0, 1);
	*next++ = REFUSE(EPERM);
	for (const struct rule *rule = rules; rule < rules + OP_COUNT_OF(rules); rule++)
		if (role >= rule->from)
			next = compile(rule, next);
	*next++ = RETURN(SECCOMP_RET_ALLOW);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ (unsigned short)(next - code), code }) < 0)
		return op_error_from_errno(errno, "cannot limit this process's system calls");
	return NULL;
}

void op_sandbox_leave_network(void)
{
	if (!can_filter())
		unshare(CLONE_NEWNET);
}
