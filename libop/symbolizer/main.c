// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The symbolizer: the only program that parses object files, which any user can craft. It has no
 * privilege, is given each file as a descriptor, and can be killed at any time.
 */
#include <signal.h>
#include <sys/prctl.h>

#include "libop/base/memory.h"
#include "libop/sandbox/sandbox.h"
#include "libop/symbolizer/server.h"

#define MOST_RECORDING_BYTES (UINT64_C(2) << 30)
#define SPARE_BYTES (256 << 10)

static struct op_error *serve(struct job *job)
{
	switch (job->request.kind) {
	case OP_PROTOCOL_LOAD:
		return serve_load(job);
	case OP_PROTOCOL_NAME:
		return serve_name(job);
	case OP_PROTOCOL_RULE:
	case OP_PROTOCOL_COMPACT_ROWS:
		return serve_unwind_tables(job);
	case OP_PROTOCOL_FIND_FUNCTION:
		return serve_find_function(job);
	case OP_PROTOCOL_IDENTIFY:
		return serve_identify(job);
	case OP_PROTOCOL_KALLSYMS:
		return serve_kallsyms(job);
	default:
#ifdef BUILD_PP
		return serve_report(job);
#else
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "this opscope was built without the report tools");
#endif
	}
}

static void job_deinit(struct job *job)
{
	op_protocol_message_deinit(&job->request);
	op_buffer_deinit(&job->answer);
	op_error_destroy(job->warning);
}

/* The symbolizer ends if the request takes `most_seconds`, unless that is 0. */
static struct op_error *serve_next(unsigned int most_seconds)
{
	OP_SCOPED(job_deinit) struct job job = { .request = OP_PROTOCOL_MESSAGE_INIT };

	await_request();
	OP_TRY(op_protocol_receive(OP_PROTOCOL_SOCKET, true, &job.request));
	alarm(most_seconds);

	OP_AUTO(op_error_destroy) struct op_error *error = serve(&job);

	alarm(0);
	op_close(&job.request.fd);
	return op_protocol_answer(OP_PROTOCOL_SOCKET, error, job.warning, &job.answer, -1);
}

int main(int argc, char **argv)
{
	bool is_for_report = argc > 1 && !strcmp(argv[1], OP_PROTOCOL_FOR_REPORT);
	uint64_t installed = op_memory_installed();
	struct op_error *error = op_sandbox_confine_symbolizer(
		is_for_report ? installed : OP_MIN(installed / 2, MOST_RECORDING_BYTES));

	/*
	 * The client ends a symbolizer that is too slow, unless the client has been killed itself.
	 * A broker starts symbolizers from threads that come and go, so those get an alarm instead.
	 */
	if (is_for_report)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	else
		op_memory_keep_spare(SPARE_BYTES);
	while (!error)
		error = serve_next(is_for_report ? 0 : 2 * OP_PROTOCOL_TIMEOUT_SECONDS);
	/* There is nothing to tidy up, and a sanitizer's search for leaks would be refused. */
	_exit(1);
}
