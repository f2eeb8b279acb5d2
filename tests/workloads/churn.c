// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * For each number that it reads, it runs that many short processes in turn, and then prints "done".
 * Every twentieth is a new copy of this program, under a new name in the working directory.
 */
#include <fcntl.h>
#include <spawn.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define SELF "/proc/self/exe"

static void copy_self(const char *path)
{
	int from = open(SELF, O_RDONLY), to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0755);

	REQUIRE(from >= 0 && to >= 0 && sendfile(to, from, NULL, 1 << 30) > 0);
	close(from);
	close(to);
}

static void run(const char *path)
{
	pid_t pid;
	int status;

	REQUIRE(posix_spawn(&pid, path, NULL, NULL, (char *[]){ "churn", "child", NULL }, NULL) ==
		0);
	REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
}

int main(int argc, char **argv)
{
	char line[32], copy[32] = "";
	long serial = 0;

	(void)argv;
	if (argc > 1) {
		spin_for(0.1);
		return 0;
	}
	while (fgets(line, sizeof(line), stdin)) {
		for (long left = strtol(line, NULL, 10); left > 0; left--) {
			if (++serial % 20) {
				run(SELF);
				continue;
			}
			/* A thousand copies are there at a time. */
			snprintf(copy, sizeof(copy), "./churn%ld", serial - 20000);
			unlink(copy);
			snprintf(copy, sizeof(copy), "./churn%ld", serial);
			copy_self(copy);
			run(copy);
		}
		puts("done");
		fflush(stdout);
	}
	return 0;
}
