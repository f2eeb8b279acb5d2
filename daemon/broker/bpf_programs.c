// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/broker/bpf_programs.h"

#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>

#include "libop/base/error.h"

/* The verifier's limit on the functions of one program. */
#define MOST_FUNCTIONS 256

/* The kernel wants every byte that a command does not use to be zero. */
static union bpf_attr blank_request(void)
{
	union bpf_attr request;

	memset(&request, 0, sizeof(request));
	return request;
}

static int ask_kernel(enum bpf_cmd command, union bpf_attr *request)
{
	return (int)syscall(SYS_bpf, command, request, sizeof(*request));
}

static void visit_program(uint32_t id, bpf_function_visitor *visit, void *state)
{
	uint64_t addresses[MOST_FUNCTIONS] = { 0 };
	uint32_t sizes[MOST_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MOST_FUNCTIONS,
				      .nr_jited_func_lens = MOST_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)addresses,
				      .jited_func_lens = (uintptr_t)sizes };
	union bpf_attr request = blank_request();

	request.prog_id = id;

	OP_AUTO_CLOSE int program = ask_kernel(BPF_PROG_GET_FD_BY_ID, &request);

	request = blank_request();
	request.info.bpf_fd = (uint32_t)program;
	request.info.info_len = sizeof(info);
	request.info.info = (uintptr_t)&info;
	if (program < 0 || ask_kernel(BPF_OBJ_GET_INFO_BY_FD, &request) < 0)
		return;
	for (uint32_t i = 0; i < OP_MIN(info.nr_jited_ksyms, MOST_FUNCTIONS); i++)
		if (addresses[i] && sizes[i])
			visit(state, addresses[i], sizes[i]);
}

uint64_t bpf_programs_list(bpf_function_visitor *visit, void *state)
{
	union bpf_attr request = blank_request();
	uint64_t hash = 0;

	while (ask_kernel(BPF_PROG_GET_NEXT_ID, &request) == 0) {
		request.start_id = request.next_id;
		hash = hash * 1000003 + request.next_id;
		if (visit)
			visit_program(request.next_id, visit, state);
	}
	return hash;
}
