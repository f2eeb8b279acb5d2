// SPDX-License-Identifier: GPL-2.0-or-later
/* Usage: kernel_work zero|vdso|bpf. Spends 400 ms in that part of what the kernel provides. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

#define CANNOT_HERE 77
#define BPF_STEPS 2000

static void read_zeros(void)
{
	static char block[1 << 20];
	int zero = open("/dev/zero", O_RDONLY);

	for (double end = used_ms() + 400; used_ms() < end;)
		REQUIRE(read(zero, block, sizeof(block)) > 0);
}

static void read_clock(void)
{
	struct timespec now;

	for (double end = used_ms() + 400; used_ms() < end;)
		for (int turn = 0; turn < 20000; turn++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

/* The program is gone when this returns, and the next may take its address. */
static void run_bpf(const char *name, double milliseconds)
{
	static struct bpf_insn code[BPF_STEPS];
	static char packet[64];
	union bpf_attr request;

	code[0] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 };
	for (int i = 1; i < BPF_STEPS - 1; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 77 };
	code[BPF_STEPS - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	memset(&request, 0, sizeof(request));
	request.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	request.insns = (uintptr_t)code;
	request.insn_cnt = BPF_STEPS;
	request.license = (uintptr_t) "GPL";
	snprintf(request.prog_name, sizeof(request.prog_name), "%s", name);

	int program = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));

	if (program < 0)
		exit(CANNOT_HERE);
	memset(&request, 0, sizeof(request));
	request.test.prog_fd = (uint32_t)program;
	request.test.data_in = (uintptr_t)packet;
	request.test.data_size_in = sizeof(packet);
	request.test.repeat = 1000;
	for (double end = used_ms() + milliseconds; used_ms() < end;)
		REQUIRE(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &request, sizeof(request)) == 0);
	close(program);
}

int main(int argc, char **argv)
{
	REQUIRE(argc > 1);
	if (strcmp(argv[1], "zero") == 0) {
		read_zeros();
	} else if (strcmp(argv[1], "vdso") == 0) {
		read_clock();
	} else {
		run_bpf("first", 300);
		run_bpf("second", 100);
	}
	return 0;
}
