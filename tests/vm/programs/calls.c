// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A known call tree: main calls outer, which calls middle, which calls leaf, burns time itself, and
 * then calls enter_kernel.
 */
#include <sys/syscall.h>

#include "support.h"

#define FRAME __attribute__((noinline))
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")

static char zeros[1 << 18];

FRAME static void leaf(void)
{
	BURN(100000);
}

/* The system call is made right here, since the C library has no frame pointers. */
FRAME static void enter_kernel(long file)
{
#if defined(__x86_64__)
	long result = SYS_read;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(file), "S"(zeros), "d"(sizeof(zeros))
			 : "rcx", "r11", "memory");
#else
#if defined(__arm__)
#define ARGUMENT(n) __asm__("r" #n)
	register long number __asm__("r7") = SYS_read;
#elif defined(__aarch64__)
#define ARGUMENT(n) __asm__("x" #n)
	register long number __asm__("x8") = SYS_read;
#elif defined(__riscv)
#define ARGUMENT(n) __asm__("a" #n)
	register long number __asm__("a7") = SYS_read;
#else
#define ARGUMENT(n) ARGUMENT_##n
#define ARGUMENT_0 __asm__("r3")
#define ARGUMENT_1 __asm__("r4")
#define ARGUMENT_2 __asm__("r5")
	register long number __asm__("r0") = SYS_read;
#endif
	register long first ARGUMENT(0) = file;
	register void *second ARGUMENT(1) = zeros;
	register long third ARGUMENT(2) = sizeof(zeros);

#if defined(__powerpc64__)
	__asm__ volatile("sc"
			 : "+r"(first), "+r"(second), "+r"(third), "+r"(number)
			 :
			 : "r6", "r7", "r8", "r9", "r10", "r11", "r12", "cr0", "ctr", "xer",
			   "memory");
#elif defined(__riscv)
	__asm__ volatile("ecall" : "+r"(first) : "r"(second), "r"(third), "r"(number) : "memory");
#else
	__asm__ volatile("svc 0" : "+r"(first) : "r"(second), "r"(third), "r"(number) : "memory");
#endif
#endif
}

FRAME static void middle(int file)
{
	leaf();
	BURN(100000);
	enter_kernel(file);
	STAY();
}

FRAME static void outer(int file)
{
	middle(file);
	STAY();
}

int main(void)
{
	int file = open("/dev/zero", O_RDONLY);
	struct budget budget = budget_of(1000);

	CHECK(file >= 0);
	while (budget_allows_step(&budget))
		outer(file);
	return 0;
}
