// SPDX-License-Identifier: GPL-2.0-or-later
/* What a confined process is refused. Each test runs in a child, since there is no way back. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "daemon/commit/session_dir.h"
#include "daemon/system/broker.h"
#include "libop/base/file.h"
#include "libop/sandbox/sandbox.h"
#include "tests/unit/unit.h"

#define LANDLOCK_CREATE_RULESET 444

#define EXPECT(condition)                                   \
	do {                                                \
		if (!(condition))                           \
			_exit(OP_MIN(__LINE__, UINT8_MAX)); \
	} while (0)

static char folder[64];

static bool has_landlock(void)
{
	return syscall(LANDLOCK_CREATE_RULESET, NULL, 0, 1) > 0;
}

static bool can_create(int directory, const char *name)
{
	OP_AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	return fd >= 0;
}

static void expect_no_network(void)
{
	EXPECT(socket(AF_INET, SOCK_STREAM, 0) < 0 && errno == EPERM);
	EXPECT(socket(AF_UNIX, SOCK_STREAM, 0) < 0 && errno == EPERM);
	EXPECT(socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){ 0 }) < 0 && errno == EPERM);
}

/* A failure is the line of its EXPECT. */
static void run_in_child(void (*test)(void))
{
	int status = -1;

	if (geteuid() != 0 || prctl(PR_GET_SECCOMP) < 0) {
		print_message("needs root and seccomp\n");
		skip();
	}
	snprintf(folder, sizeof(folder), "/tmp/opscope-test-XXXXXX");
	assert_non_null(mkdtemp(folder));
	assert_int_equal(chmod(folder, 0777), 0);

	pid_t child = fork();

	if (child == 0) {
		EXPECT(chdir(folder) == 0 &&
		       op_succeeds(op_file_replace(AT_FDCWD, "secret", 0600,
						   "a text of some length", 21)));
		test();
		_exit(0);
	}
	waitpid(child, &status, 0);
	assert_ok(op_file_remove_tree(AT_FDCWD, folder));
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), 0);
}

static void become_recorder(struct session_dir *dir)
{
	*dir = SESSION_DIR_INIT;
	EXPECT(op_succeeds(session_dir_lock(dir, "session")));
	EXPECT(op_succeeds(session_dir_prepare(dir, true, true)));
	EXPECT(op_succeeds(split_privilege(&(struct broker_grants){
		.session_dir = dir->top, .capture = -1, .access = dir->access })));
}

static void recorder_acts(void)
{
	struct session_dir dir;

	become_recorder(&dir);
	expect_no_network();
	EXPECT(can_create(dir.samples, "inside"));
	EXPECT(open("secret", O_RDONLY) < 0);
	EXPECT(execl("/bin/false", "false", NULL) < 0);
	EXPECT(setuid(0) < 0);
	/* The kernel itself would call these flags invalid. */
	EXPECT(syscall(SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0) < 0 && errno == EPERM);
	EXPECT(!has_landlock() || !can_create(AT_FDCWD, "outside"));
	EXPECT(!has_landlock() || symlinkat("/", dir.samples, "link") < 0);
}

static void recorder_asks(void)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct mapped_file secret = { .tid = (uint32_t)getpid() };
	struct session_dir dir;
	struct stat status;
	char path[96];
	int fd = -1;

	snprintf(path, sizeof(path), "%s/secret", folder);
	EXPECT(stat(path, &status) == 0);
	secret.path = path;
	secret.inode = status.st_ino;
	become_recorder(&dir);

	EXPECT(op_succeeds(broker_read_proc(&text, "%d/maps", getppid())) && text.size);
	EXPECT(op_succeeds(broker_image("/bin/sh", &fd)));
	EXPECT(!op_succeeds(broker_read_proc(&text, "%d/environ", getppid())));
	EXPECT(!op_succeeds(broker_read_proc(&text, "%d/root%s", getppid(), path)));
	EXPECT(!op_succeeds(broker_read_proc(&text, "..%s", path)));
	EXPECT(!op_succeeds(broker_image(path, &fd)));
	EXPECT(!op_succeeds(broker_mapped_file(&secret, &fd, &status)));
	EXPECT(!op_succeeds(broker_enable_module(true)));
	EXPECT(!op_succeeds(broker_counter(0, 0, &fd)));
	EXPECT(!op_succeeds(broker_capture_kernel(0, &fd)));
	EXPECT(!op_succeeds(split_ask(&(struct op_buffer){ 0 }, -1, 60, &text, NULL)));
	/* The broker is still there. */
	EXPECT(op_succeeds(broker_read_proc(&text, "%d/stat", getppid())));
}

static void symbolizer_acts(void)
{
	EXPECT(op_succeeds(op_sandbox_confine_symbolizer(UINT64_C(2) << 30)));
	expect_no_network();
	EXPECT(kill(getpid(), 0) < 0 && errno == EPERM);
	EXPECT(fork() < 0);
	EXPECT(!has_landlock() || !can_create(AT_FDCWD, "anything"));
	EXPECT(mmap(NULL, (size_t)2049 << 20, PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED);
}

static void lone_symbolizer_acts(void)
{
	struct rlimit limit;

	EXPECT(op_succeeds(op_privilege_drop()) && can_create(AT_FDCWD, "own"));
	EXPECT(chmod("own", 0600) == 0 && truncate("own", 1) == 0);
	EXPECT(op_succeeds(op_sandbox_confine_symbolizer(UINT64_C(2) << 30)));
	EXPECT(chmod("own", 0666) < 0 && errno == EPERM);
	EXPECT(setxattr("own", "user.a", "b", 1, 0) < 0 && errno == EPERM);
	EXPECT(truncate("own", 0) < 0 && errno == EPERM);
	EXPECT(prlimit(getpid(), RLIMIT_CPU, NULL, &limit) < 0 && errno == EPERM);
	EXPECT(getrlimit(RLIMIT_CPU, &limit) == 0);
}

UNIT_TEST(the_recorder_writes_only_its_session_and_has_no_network)
{
	run_in_child(recorder_acts);
}

UNIT_TEST(the_broker_hands_over_only_what_is_on_its_list)
{
	run_in_child(recorder_asks);
}

UNIT_TEST(the_symbolizer_writes_nothing_and_has_bounded_memory)
{
	run_in_child(symbolizer_acts);
}

UNIT_TEST(a_symbolizer_with_its_users_id_cannot_open_up_their_files)
{
	run_in_child(lone_symbolizer_acts);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_recorder_writes_only_its_session_and_has_no_network),
		cmocka_unit_test(the_broker_hands_over_only_what_is_on_its_list),
		cmocka_unit_test(the_symbolizer_writes_nothing_and_has_bounded_memory),
		cmocka_unit_test(a_symbolizer_with_its_users_id_cannot_open_up_their_files),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
