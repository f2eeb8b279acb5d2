// SPDX-License-Identifier: GPL-2.0-or-later
/* Which files a process may read and write, through Landlock. */
#include "libop/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Landlock's interface, which the headers of a kernel before 5.13 lack. */
#ifndef SYS_landlock_create_ruleset
#define SYS_landlock_create_ruleset 444
#define SYS_landlock_add_rule 445
#define SYS_landlock_restrict_self 446
#endif
#define ASK_VERSION 1
#define RULE_PATH_BENEATH 1

enum right {
	WRITE_FILE = 1 << 1,
	READ_FILE = 1 << 2,
	LIST_FOLDER = 1 << 3,
	REMOVE_FOLDER = 1 << 4,
	REMOVE_FILE = 1 << 5,
	MAKE_FOLDER = 1 << 7,
	MAKE_FILE = 1 << 8,
	/* The rights above, and those to execute and to make links, devices, FIFOs and sockets. */
	RIGHTS_OF_VERSION_1 = (1 << 13) - 1,
	/* From version 3. */
	TRUNCATE = 1 << 14,
};

struct ruleset {
	int fd;
	uint64_t handled;
};

/* The ruleset refuses all but the rights in `left_free`. Its `fd` is -1 without Landlock. */
static struct ruleset create_ruleset(uint64_t left_free)
{
	long version = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
	uint64_t handled = (RIGHTS_OF_VERSION_1 | (version >= 3 ? TRUNCATE : 0)) & ~left_free;

	return (struct ruleset){ version < 1 ? -1 :
					       (int)syscall(SYS_landlock_create_ruleset, &handled,
							    sizeof(handled), 0),
				 handled };
}

static int allow(struct ruleset rules, int fd, uint64_t rights)
{
	struct __attribute__((packed)) {
		uint64_t rights;
		int32_t fd;
	} beneath = { rights & rules.handled, fd };

	return (int)syscall(SYS_landlock_add_rule, rules.fd, RULE_PATH_BENEATH, &beneath, 0);
}

/* A path that does not exist needs no rule. */
static void allow_path(struct ruleset rules, const char *path, uint64_t rights)
{
	OP_AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd >= 0)
		allow(rules, fd, rights);
}

static struct op_error *enforce(struct ruleset rules)
{
	if (syscall(SYS_landlock_restrict_self, rules.fd, 0) < 0)
		return op_error_from_errno(errno, "cannot limit this process's access to files");
	return NULL;
}

struct op_error *op_sandbox_confine_to(const char *const *readable, const int *folders,
				       size_t count)
{
	struct ruleset rules = create_ruleset(LIST_FOLDER);
	OP_AUTO_CLOSE int owned = rules.fd;

	if (owned < 0)
		return NULL;
	for (size_t i = 0; readable[i]; i++)
		allow_path(rules, readable[i], READ_FILE);
	allow_path(rules, "/dev/null", READ_FILE | WRITE_FILE);
	for (size_t i = 0; i < count; i++)
		if (folders[i] >= 0 && allow(rules, folders[i],
					     READ_FILE | WRITE_FILE | TRUNCATE | MAKE_FILE |
						     MAKE_FOLDER | REMOVE_FILE | REMOVE_FOLDER) < 0)
			return op_error_from_errno(errno, "cannot keep access to the session");
	return enforce(rules);
}

struct op_error *op_sandbox_forbid_writing(void)
{
	struct ruleset rules = create_ruleset(LIST_FOLDER | READ_FILE);
	OP_AUTO_CLOSE int owned = rules.fd;

	return owned < 0 ? NULL : enforce(rules);
}
