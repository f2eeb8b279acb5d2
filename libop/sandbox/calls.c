// SPDX-License-Identifier: GPL-2.0-or-later
/* The system calls that each role is refused, through seccomp. */
#include "libop/sandbox/sandbox.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* Newer than the libseccomp that we may be built with. Their numbers are the same everywhere. */
#define CALL_FCHMODAT2 452
#define CALL_SETXATTRAT 463
#define CALL_REMOVEXATTRAT 466

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

/* The kernel ignores the upper half of an ioctl's request, so the filter must too. */
#define IS_REQUEST(request)                                \
	{                                                  \
		1, SCMP_CMP_MASKED_EQ, UINT32_MAX, request \
	}

static const struct rule {
	/* The first role that is refused the call. The later ones are refused it too. */
	enum op_sandbox_role from;
	int call;
	/* All zeros for a call that is always refused. */
	struct scmp_arg_cmp when;
	/* EPERM if 0. */
	uint16_t error;
} rules[] = {
	{ .call = SCMP_SYS(socket) },
	{ .call = SCMP_SYS(connect) },
/* There the C library goes through socketcall(), whose arguments a filter cannot see. */
#if !defined(__i386__) && !defined(__s390__)
	/* One end of a datagram pair could send to any local address. */
	{ .call = SCMP_SYS(socketpair), { 1, SCMP_CMP_NE, SOCK_STREAM | SOCK_CLOEXEC, 0 } },
#endif
	{ .call = SCMP_SYS(io_uring_setup) },
	{ .call = SCMP_SYS(unshare) },
	{ .call = SCMP_SYS(clone),
	  { CLONE_FLAGS_ARGUMENT, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER } },
	/* A filter cannot see clone3()'s flags. On ENOSYS, the C library falls back to clone(). */
	{ .call = SCMP_SYS(clone3), .error = ENOSYS },
	{ .call = SCMP_SYS(setns) },
	{ .call = SCMP_SYS(mount) },
	{ .call = SCMP_SYS(keyctl) },
	{ .call = SCMP_SYS(add_key) },
	{ .call = SCMP_SYS(userfaultfd) },
	{ .call = SCMP_SYS(ioctl), IS_REQUEST(TIOCSTI) },
	{ .call = SCMP_SYS(ioctl), IS_REQUEST(TIOCLINUX) },

	{ OP_SANDBOX_RECORDER, .call = SCMP_SYS(execve) },
	{ OP_SANDBOX_RECORDER, .call = SCMP_SYS(execveat) },
	{ OP_SANDBOX_RECORDER, .call = SCMP_SYS(bpf) },
	{ OP_SANDBOX_RECORDER, .call = SCMP_SYS(perf_event_open) },

	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(kill) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(tkill) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(tgkill) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(rt_sigqueueinfo) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(rt_tgsigqueueinfo) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(pidfd_send_signal) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(ptrace) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(process_vm_readv) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(process_vm_writev) },
	/*
	 * Without root, the symbolizer has its user's id. Landlock would still let it change the
	 * limits of that user's processes, and the modes and access control lists of their files.
	 */
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(prlimit64), { 0, SCMP_CMP_NE, 0, 0 } },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(chmod) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(fchmod) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(fchmodat) },
	{ OP_SANDBOX_SYMBOLIZER, .call = CALL_FCHMODAT2 },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(setxattr) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(lsetxattr) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(fsetxattr) },
	{ OP_SANDBOX_SYMBOLIZER, .call = CALL_SETXATTRAT },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(removexattr) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(lremovexattr) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(fremovexattr) },
	{ OP_SANDBOX_SYMBOLIZER, .call = CALL_REMOVEXATTRAT },
	/* Landlock refuses these only from Linux 6.2 on. */
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(truncate) },
	{ OP_SANDBOX_SYMBOLIZER, .call = SCMP_SYS(truncate64) },
};

/* A kernel that has seccomp filters rejects the null filter for its bad address. */
static bool can_filter(void)
{
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) < 0 && errno == EFAULT;
}

struct op_error *op_sandbox_limit_calls(enum op_sandbox_role role)
{
	if (!can_filter())
		return NULL;

	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (!filter)
		return op_error_no_memory();

	/* The calls of another ABI, such as i386's on x86-64, have other numbers. */
	int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(EPERM));

	for (const struct rule *rule = rules; !result && rule < rules + OP_COUNT_OF(rules); rule++)
		if (role >= rule->from)
			result = seccomp_rule_add_array(
				filter, SCMP_ACT_ERRNO(rule->error ? rule->error : EPERM),
				rule->call, rule->when.op ? 1 : 0, &rule->when);
	if (!result)
		result = seccomp_load(filter);
	seccomp_release(filter);
	if (result)
		return op_error_from_errno(-result, "cannot limit this process's system calls");
	return NULL;
}

void op_sandbox_leave_network(void)
{
	if (!can_filter())
		unshare(CLONE_NEWNET);
}
