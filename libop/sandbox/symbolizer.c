// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/sandbox/sandbox.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "libop/base/file.h"
#include "libop/sandbox/accounts.h"

#define FIRST_TO_BE_KILLED "1000"

/* The data that this process has already. Under a sanitizer that is terabytes. */
static uint64_t data_size(void)
{
	OP_AUTO_BUFFER struct op_buffer status = { 0 };

	op_error_destroy(op_file_read(AT_FDCWD, "/proc/self/status", 65536, &status));

	const char *line = strstr(op_buffer_text(&status), "\nVmData:");

	return line ? strtoull(line + strlen("\nVmData:"), NULL, 10) << 10 : 0;
}

static void lower_limit(int resource, uint64_t most)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max = (rlim_t)OP_MIN(limit.rlim_max, most);
	setrlimit(resource, &limit);
}

/* Mapped images do not count as data. Unpacked ones are memory files, so RLIMIT_FSIZE applies. */
static void bound_memory(uint64_t most)
{
	OP_AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	op_error_destroy(op_file_write_fd(score, "the score", FIRST_TO_BE_KILLED,
					  strlen(FIRST_TO_BE_KILLED)));
	lower_limit(RLIMIT_DATA, data_size() + most);
	lower_limit(RLIMIT_FSIZE, most);
	lower_limit(RLIMIT_CORE, 0);
	lower_limit(RLIMIT_MEMLOCK, 0);
	lower_limit(RLIMIT_RTPRIO, 0);
}

struct op_error *op_sandbox_confine_symbolizer(uint64_t most_bytes)
{
	/* The client may have inherited descriptors that are not closed on exec. */
	closefrom(STDERR_FILENO + 1);
	signal(SIGALRM, SIG_DFL);
	bound_memory(most_bytes);
	op_sandbox_leave_network();
	OP_TRY(op_privilege_become(geteuid() == 0 ? op_accounts_symbolizer() :
						    (struct op_account){ 0 }));
	lower_limit(RLIMIT_NPROC, 0);
	OP_TRY(op_sandbox_forbid_writing());
	return op_sandbox_limit_calls(OP_SANDBOX_SYMBOLIZER);
}
