// SPDX-License-Identifier: GPL-2.0-or-later
/* Checks the documented behaviour of oprofilefs, freshly mounted with the timer back end. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "module/oprofile_abi.h"
#include "support.h"

#define FAILS(call, error) CHECK((call) < 0 && errno == (error))
#define SET(file, text) CHECK(write_text(file, text) == (ssize_t)strlen(text))
#define NOBODY 65534

static char data[1 << 20];

static bool holds(const char *path, const char *text)
{
	int file = open(path, O_RDONLY);
	ssize_t size = read(file, data, sizeof(data));

	close(file);
	return size == (ssize_t)strlen(text) && !memcmp(data, text, strlen(text));
}

static bool has_mode(const char *path, mode_t mode)
{
	struct stat status;

	return stat(path, &status) == 0 && (status.st_mode & ALLPERMS) == mode;
}

static void check_defaults(void)
{
	struct statfs filesystem;

	CHECK(statfs(".", &filesystem) == 0 && filesystem.f_type == OPROFILEFS_MAGIC);
	CHECK(holds("cpu_type", "timer") && holds("backend", "timer\n"));
	CHECK(holds("pointer_size", sizeof(long) == 8 ? "8\n" : "4\n"));
	CHECK(holds("buffer_size", "131072\n") && holds("buffer_watershed", "32768\n"));
	CHECK(holds("cpu_buffer_size", "8192\n") && holds("enable", "0\n"));
	CHECK(has_mode("stats/cpu1", 0755) && has_mode("stats/cpu1/sample_received", 0444));
	CHECK(has_mode("buffer_size", 0644) && has_mode("dump", 0200));
	FAILS(access("0", F_OK), ENOENT);
	FAILS(write_text("cpu_type", "x"), EINVAL);
}

static void check_numbers(void)
{
	static const char *const refused[] = {
		"many",
		"12x",
		"-1",
		"1 2",
		"\n",
		"2047",
		"67108865",
		"99999999999999999999999",
		"00000000000000000000000000000000000000000000010000",
	};
	int file = open("buffer_size", O_WRONLY);

	SET("buffer_size", "0x1000\n");
	CHECK(holds("buffer_size", "4096\n"));
	SET("buffer_size", " 020000\r\n");
	for (size_t i = 0; i < sizeof(refused) / sizeof(*refused); i++)
		FAILS(write_text("buffer_size", refused[i]), EINVAL);
	FAILS(pwrite(file, "4096", 4, 1), EINVAL);
	SET("buffer_size", "");
	CHECK(holds("buffer_size", "8192\n"));
	FAILS(write_text("cpu_buffer_size", "15"), EINVAL);
	FAILS(write_text("backtrace_depth", "1025"), EINVAL);
	FAILS(write_text("timer_period", "9999"), EINVAL);
	FAILS(write_text("enable", "yes"), EINVAL);
	close(file);
}

static void check_unprivileged(void)
{
	int status;

	if (!fork()) {
		CHECK(setuid(NOBODY) == 0);
		FAILS(open("buffer", O_RDONLY), EPERM);
		FAILS(open("dump", O_WRONLY), EACCES);
		FAILS(open("enable", O_WRONLY), EACCES);
		_exit(0);
	}
	CHECK(wait(&status) > 0 && status == 0);
}

static void check_opening(void)
{
	__u64 unknown_cookie = 12345;
	int buffer;

	FAILS(write_text("enable", "1"), EINVAL);
	SET("enable", "0");
	SET("dump", "1");
	SET("buffer_watershed", "8192");
	FAILS(open("buffer", O_RDONLY), EINVAL);
	SET("buffer_watershed", "4096");

	buffer = open("buffer", O_RDONLY | O_NONBLOCK);
	CHECK(buffer >= 0);
	FAILS(open("buffer", O_RDONLY), EBUSY);
	FAILS(lseek(buffer, 0, SEEK_SET), ESPIPE);
	FAILS(read(buffer, data, sizeof(data)), EAGAIN);
	FAILS(ioctl(buffer, OPROFILE_IOC_OPEN_COOKIE, &unknown_cookie), ENOENT);
	FAILS(ioctl(buffer, OPROFILE_IOC_OPEN_COOKIE + 1, &unknown_cookie), ENOTTY);
	FAILS(syscall(SYS_delete_module, "oprofile", O_NONBLOCK), EWOULDBLOCK);
	close(buffer);
}

static void interrupt(int signal)
{
	(void)signal;
}

static void check_waiting(void)
{
	const struct sigaction action = { .sa_handler = interrupt };
	struct pollfd buffer = { .fd = open("buffer", O_RDONLY), .events = POLLIN };

	CHECK(poll(&buffer, 1, 0) == 0);
	sigaction(SIGALRM, &action, NULL);
	ualarm(50000, 50000);
	FAILS(read(buffer.fd, data, sizeof(data)), EINTR);
	ualarm(0, 0);
	SET("dump", "anything");
	CHECK(poll(&buffer, 1, 0) == 1 && read(buffer.fd, data, sizeof(data)) == 0);
	CHECK(poll(&buffer, 1, 0) == 0);

	SET("enable", "1");
	CHECK(read(buffer.fd, data, sizeof(data)) >= (ssize_t)((8192 - 4096) * sizeof(long)));
	close(buffer.fd);
	CHECK(holds("enable", "0\n"));
}

static long samples_received(void)
{
	char digits[24] = "";
	int file = open("stats/cpu0/sample_received", O_RDONLY);

	CHECK(read(file, digits, sizeof(digits) - 1) > 0);
	close(file);
	return strtol(digits, NULL, 10);
}

static void check_reading_in_pieces(void)
{
	char digits[24] = "";
	int file = open("stats/cpu0/sample_received", O_RDONLY);
	long before = samples_received();
	long after, value;

	CHECK(read(file, digits, 1) == 1);
	after = samples_received();
	while (samples_received() < after + 3)
		continue;
	CHECK(read(file, digits + 1, sizeof(digits) - 2) > 0);
	value = strtol(digits, NULL, 10);
	CHECK(before <= value && value <= after);
	close(file);
}

static void check_sampling(void)
{
	/* A sample is counted before it is stored, and the host may hold us up for seconds. */
	const long enough = 30;
	int buffer = open("buffer", O_RDONLY | O_NONBLOCK);

	SET("enable", "1");
	SET("enable", "7");
	CHECK(holds("enable", "1\n"));
	FAILS(write_text("backtrace_depth", "1"), EBUSY);
	FAILS(write_text("timer_period", "1000000"), EBUSY);
	while (samples_received() < enough)
		continue;
	check_reading_in_pieces();
	SET("dump", "1");
	FAILS(read(buffer, data, sizeof(long)), EINVAL);
	CHECK(read(buffer, data, 4097) > 0);
	SET("enable", "0");
	SET("enable", "0");

	SET("timer_period", "1000000000");
	SET("enable", "1");
	CHECK(samples_received() < enough);
	close(buffer);
}

int main(void)
{
	CHECK(chdir(OPROFILEFS) == 0);
	check_defaults();
	check_numbers();
	check_unprivileged();
	check_opening();
	check_waiting();
	check_sampling();

	CHECK(chdir("/") == 0 && umount(OPROFILEFS) == 0);
	CHECK(mount("nodev", OPROFILEFS, "oprofilefs", 0, NULL) == 0 && chdir(OPROFILEFS) == 0);
	check_defaults();
	puts("all as documented");
	return 0;
}
