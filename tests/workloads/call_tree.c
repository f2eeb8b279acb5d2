// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: call_tree MILLISECONDS PART...
 *
 * Spends that much CPU time in each part. tests/support/stacks.py lists the stacks that can occur.
 * Build it with -fno-optimize-sibling-calls, so that every call leaves a frame.
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define OWN_FRAME __attribute__((noinline, used))
#else
#define OWN_FRAME __attribute__((noipa, used))
#endif

/* For CPU time, in rounds that are long enough to hide the looking at the clock. */
#define FOR_A_WHILE                                                         \
	for (double end_ = seconds(CLOCK_THREAD_CPUTIME_ID) + part_seconds; \
	     seconds(CLOCK_THREAD_CPUTIME_ID) < end_;)

static volatile unsigned long sink;
static double part_seconds;

static inline __attribute__((always_inline)) double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

OWN_FRAME static void spin(void)
{
	for (int i = 0; i < 200000; i++)
		sink += (unsigned long)i;
}

// NOLINTNEXTLINE(misc-no-recursion): depth is what it is for.
OWN_FRAME static void descend(int levels, size_t bytes, void (*bottom)(void))
{
	char *room = alloca(bytes);

	/* The kernel's copy ends at a page that was never touched. */
	for (size_t i = 0; i < bytes; i += 1024)
		((volatile char *)room)[i] = 0;
	if (levels)
		descend(levels - 1, bytes, bottom);
	else
		bottom();
	sink++;
}

/* The two reach descend() at the same depth, and only the leaf tells which it was. */
OWN_FRAME static void left_leaf(void)
{
	spin();
	sink += 1;
}

OWN_FRAME static void right_leaf(void)
{
	spin();
	sink += 2;
}

OWN_FRAME static void left(size_t bytes)
{
	descend(20, bytes, left_leaf);
}

OWN_FRAME static void right(size_t bytes)
{
	descend(20, bytes, right_leaf);
}

OWN_FRAME static void twins(void)
{
	FOR_A_WHILE
	{
		left(16);
		right(16);
	}
}

OWN_FRAME static void huge_twins(void)
{
	FOR_A_WHILE
	{
		left(4096);
		right(4096);
	}
}

// NOLINTNEXTLINE(misc-no-recursion): depth is what it is for.
OWN_FRAME static void barely_touch(int levels)
{
	volatile char room[70 << 10];

	room[0] = 0;
	if (levels)
		barely_touch(levels - 1);
	else
		spin();
	sink += (unsigned long)room[0];
}

OWN_FRAME static void *sparse_main(void *argument)
{
	FOR_A_WHILE
	barely_touch(4);
	return argument;
}

OWN_FRAME static void sparse(void)
{
	sparse_main(NULL);
}

OWN_FRAME static void sparse_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, sparse_main, NULL) == 0)
		pthread_join(thread, NULL);
}

#ifdef __x86_64__
/* Keeps its caller's frame pointer below the stack pointer, while it uses the register itself. */
void red_leaf(void);
__asm__(".text; .type red_leaf, @function; red_leaf: .cfi_startproc\n"
	"mov %rbp, -16(%rsp); .cfi_offset rbp, -24\n"
	"mov $200000, %ebp; 1: dec %ebp; jnz 1b\n"
	"mov -16(%rsp), %rbp; .cfi_restore rbp\n"
	"ret; .cfi_endproc; .size red_leaf, . - red_leaf");
#else
#define red_leaf spin
#endif

/* With alloca(), its frame is found by the frame pointer. */
OWN_FRAME static void red_zone(void)
{
	volatile char *room = alloca(16 + sink % 2);

	FOR_A_WHILE
	red_leaf();
	*room = 0;
}

// NOLINTNEXTLINE(misc-no-recursion): depth is what it is for.
OWN_FRAME static void recurse(int levels)
{
	if (levels)
		recurse(levels - 1);
	else
		spin();
	sink++;
}

OWN_FRAME static void deep(void)
{
	FOR_A_WHILE
	recurse(1500);
}

OWN_FRAME static unsigned long tiny_leaf(unsigned long value)
{
	return value + 1;
}

/* Mostly prologue and epilogue, since it keeps values across calls. */
OWN_FRAME static unsigned long tiny(unsigned long a, unsigned long b, unsigned long c)
{
	return tiny_leaf(a) * b + tiny_leaf(b) * c + a;
}

OWN_FRAME static void edges(void)
{
	FOR_A_WHILE
	for (unsigned long i = 0; i < 50000; i++)
		sink = tiny(i, sink, 3);
}

OWN_FRAME static void stubs(void)
{
	const char *volatile text = "";

	FOR_A_WHILE
	for (int i = 0; i < 50000; i++)
		sink += strlen(text);
}

OWN_FRAME static void vdso(void)
{
	FOR_A_WHILE
	for (int i = 0; i < 2000; i++)
		seconds(CLOCK_MONOTONIC);
}

OWN_FRAME static void system_calls(void)
{
	FOR_A_WHILE
	for (int i = 0; i < 500; i++)
		sink += (unsigned long)getppid();
}

OWN_FRAME static int compare(const void *one, const void *other)
{
	spin();
	return *(const int *)one - *(const int *)other;
}

OWN_FRAME static void callback(void)
{
	FOR_A_WHILE
	qsort((int[]){ 3, 1, 2, 0 }, 4, sizeof(int), compare);
}

OWN_FRAME static void handler(int number)
{
	spin();
	sink += (unsigned long)number;
}

OWN_FRAME static void signals(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	FOR_A_WHILE
	raise(SIGUSR1);
}

OWN_FRAME static void other_handler(int number)
{
	spin();
	sink -= (unsigned long)number;
}

OWN_FRAME static void other_stack(void)
{
	static char room[1 << 17];

	sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof(room) }, NULL);
	sigaction(SIGUSR2,
		  &(struct sigaction){ .sa_handler = other_handler, .sa_flags = SA_ONSTACK }, NULL);
	FOR_A_WHILE
	raise(SIGUSR2);
}

OWN_FRAME __attribute__((noreturn)) static void never_returns(void)
{
	FOR_A_WHILE
	spin();
	_exit(0);
}

/* The call is its last instruction, so the return address is not in it. */
OWN_FRAME static void ends_in_call(void)
{
	never_returns();
}

OWN_FRAME static void vforked(void)
{
	// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	if (vfork() == 0)
		ends_in_call();
	// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	wait(NULL);
}

/* A thread that lives for less than a period may never be sampled, so some live longer. */
OWN_FRAME static void *thread_main(void *argument)
{
	static unsigned int started;
	double end = started++ % 64 ? 0 : part_seconds / 5;

	do
		spin();
	while (seconds(CLOCK_THREAD_CPUTIME_ID) < end);
	return argument;
}

OWN_FRAME static void threads(void)
{
	for (double end = seconds(CLOCK_PROCESS_CPUTIME_ID) + part_seconds;
	     seconds(CLOCK_PROCESS_CPUTIME_ID) < end;) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, thread_main, NULL) == 0)
			pthread_join(thread, NULL);
	}
}

OWN_FRAME static void called_back(void)
{
	FOR_A_WHILE
	spin();
}

/* Code in no file, which keeps a frame pointer and calls its argument. */
OWN_FRAME static void generated(void)
{
#ifdef __aarch64__
	static const unsigned int code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd,
					     0xd65f03c0 };
#elif defined(__riscv)
	static const unsigned short code[] = { 0x1141, 0xe406, 0xe022, 0x0800, 0x9502,
					       0x60a2, 0x6402, 0x0141, 0x8082 };
#else
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#endif
	char *memory = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void (*function)(void (*)(void));

	memcpy(memory, code, sizeof(code));
	__builtin___clear_cache(memory, memory + sizeof(code));
	memcpy(&function, &memory, sizeof(function));
	function(called_back);
}

OWN_FRAME __attribute__((constructor)) static void before_main(void)
{
	for (int i = 0; i < 30; i++)
		spin();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} parts[] = {
#define PART(name) { #name, name }
		PART(twins),	 PART(huge_twins),  PART(deep),		 PART(edges),
		PART(stubs),	 PART(vdso),	    PART(callback),	 PART(system_calls),
		PART(signals),	 PART(other_stack), PART(vforked),	 PART(threads),
		PART(generated), PART(sparse),	    PART(sparse_thread), PART(red_zone),
	};

	part_seconds = argc > 1 ? strtod(argv[1], NULL) / 1000 : 0;
	for (int i = 2; i < argc; i++)
		for (size_t n = 0; n < sizeof(parts) / sizeof(*parts); n++)
			if (strcmp(argv[i], parts[n].name) == 0)
				parts[n].run();
	return 0;
}
