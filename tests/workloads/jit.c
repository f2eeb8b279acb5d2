// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: jit map|new-map|late-map|jitdump|silent|exec [memfd]. A runtime in small: it runs
 * generated code called "first" for 300 ms, and then other code at the same address, "second", for
 * 100 ms. With a jitdump, "first" moves there half way. A late map is written at exit and has only
 * "first". A new map replaces the file for "second". `exec` runs `silent` in place of "second". It
 * prints its pid, and waits for a line.
 */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define CODE_SIZE 256
#define MEMORY_SIZE 8192

static FILE *map, *dump;

/* It refers to nothing outside itself, so that a copy of it runs. */
__attribute__((noinline, aligned(CODE_SIZE))) static void model(void)
{
	for (volatile int turn = 0; turn < 20000; turn++)
		continue;
}

static void run_at(char *code, double milliseconds)
{
	memcpy(code, (const void *)model, CODE_SIZE);
	__builtin___clear_cache(code, code + CODE_SIZE);
	for (double end = used_ms() + milliseconds; used_ms() < end;)
		((void (*)(void))code)();
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void open_map(void)
{
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	if (map)
		unlink(path);
	REQUIRE((map = fopen(path, "a")));
}

static void open_dump(void)
{
	const uint32_t header[] = { 0x4a695444, 1, 40, 0, 0, (uint32_t)getpid(), 0, 0, 0, 0 };
	char path[64];

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	REQUIRE((dump = fopen(path, "w+")));
	fwrite(header, sizeof(header), 1, dump);
	REQUIRE(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED);
}

static void begin_record(uint32_t type, size_t size, const char *code)
{
	const struct {
		uint32_t type, size;
		uint64_t time;
		uint32_t pid, tid;
		uint64_t address;
	} head = { type, (uint32_t)(32 + size), now_ns(), 1, 1, (uintptr_t)code };

	fwrite(&head, sizeof(head), 1, dump);
}

static void announce(const char *code, uint64_t index, const char *name)
{
	const uint64_t fields[] = { (uintptr_t)code, CODE_SIZE, index };

	if (map)
		fprintf(map, "%lx %x %s\n", (unsigned long)code, CODE_SIZE, name);
	if (dump) {
		begin_record(0, sizeof(fields) + strlen(name) + 1 + CODE_SIZE, code);
		fwrite(fields, sizeof(fields), 1, dump);
		fwrite(name, strlen(name) + 1, 1, dump);
		fwrite(code, CODE_SIZE, 1, dump);
	}
	fflush(NULL);
}

static void announce_move(const char *from, const char *to, uint64_t index)
{
	const uint64_t fields[] = { (uintptr_t)from, (uintptr_t)to, CODE_SIZE, index };

	begin_record(1, sizeof(fields), to);
	fwrite(fields, sizeof(fields), 1, dump);
	fflush(dump);
}

int main(int argc, char **argv)
{
	int memory = argc > 2 ? memfd_create("code", 0) : -1;

	REQUIRE(argc > 1 && (memory < 0 || ftruncate(memory, MEMORY_SIZE) == 0));

	// NOLINTNEXTLINE(performance-no-int-to-ptr): the same address before and after an exec.
	char *code = mmap((void *)0x70000000, MEMORY_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  memory < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, memory, 0);

	REQUIRE(code != MAP_FAILED);
	printf("%d\n", getpid());
	fflush(stdout);
	getchar();
	if (strcmp(argv[1], "map") == 0 || strcmp(argv[1], "new-map") == 0 ||
	    strcmp(argv[1], "exec") == 0)
		open_map();
	if (strcmp(argv[1], "jitdump") == 0)
		open_dump();

	char *before = dump ? code + MEMORY_SIZE / 2 : code;

	announce(before, 1, "first");
	run_at(before, 150);
	if (dump)
		announce_move(before, code, 1);
	run_at(code, 150);
	if (strcmp(argv[1], "late-map") == 0) {
		open_map();
		announce(code, 1, "first");
		return 0;
	}
	if (strcmp(argv[1], "exec") == 0)
		execl(argv[0], argv[0], "silent", NULL);
	if (strcmp(argv[1], "new-map") == 0)
		open_map();
	announce(code, 2, "second");
	run_at(code, 100);
	return 0;
}
