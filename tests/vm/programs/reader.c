// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: reader [-s] [-w] [-n BYTES] STREAM COMMAND...
 *
 * Samples while the command runs, and saves the raw stream. For each cookie it prints the value,
 * and the inode and size of the file that the module opened. With -s it stalls until the command
 * has ended. With -w it sleeps until the module wakes it, as perf record does. With -n it reads at
 * most that much at a time.
 */
#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "module/oprofile_abi.h"
#include "support.h"

#define DEFINE_LENGTH(name, code, words) [code] = (words),
static const unsigned char payload_words[] = { OPROFILE_CLASSIC_RECORDS(DEFINE_LENGTH) };

/* The daemon's. */
#define READ_INTERVAL_MS 100

static unsigned long words[1 << 17];
static size_t read_size = sizeof(words);

static void open_cookie(int buffer, const void *payload)
{
	struct oprofile_cookie_def definition;
	struct stat status;
	int file;

	memcpy(&definition, payload, sizeof(definition));
	file = ioctl(buffer, OPROFILE_IOC_OPEN_COOKIE, &definition.cookie);
	CHECK(file >= 0 && fstat(file, &status) == 0);
	CHECK(fcntl(file, F_GETFD) == FD_CLOEXEC && (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY);
	CHECK(ioctl(buffer, OPROFILE_IOC_OPEN_COOKIE, &definition.cookie) < 0 && errno == ENOENT);
	printf("cookie %llu %llu %lld\n", (unsigned long long)definition.cookie,
	       (unsigned long long)status.st_ino, (long long)status.st_size);
	close(file);
}

static size_t record_length(const unsigned long *record)
{
	if (record[0] != OPROFILE_ESCAPE)
		return 2;
	if (record[1] >= OPROFILE_FIRST_EXTENDED_CODE)
		return 3 + record[2];
	CHECK(record[1] < sizeof(payload_words));
	return 2 + payload_words[record[1]];
}

static void read_all(int buffer, int stream)
{
	ssize_t size;

	while ((size = read(buffer, words, read_size)) > 0) {
		size_t count = (size_t)size / sizeof(*words);
		size_t i;

		for (i = 0; i < count; i += record_length(&words[i]))
			if (words[i] == OPROFILE_ESCAPE &&
			    (words[i + 1] == OPROFILE_COOKIE_DEF ||
			     words[i + 1] == OPROFILE_UNIT_IMAGE_DEF))
				open_cookie(buffer, &words[i + 3]);
		CHECK(i * sizeof(*words) == (size_t)size);
		CHECK(write(stream, words, (size_t)size) == size);
	}
	CHECK(size == 0 || errno == EAGAIN);
}

int main(int argc, char **argv)
{
	struct pollfd waits[] = { { .events = POLLIN }, { .events = POLLIN } };
	struct pollfd *buffer = &waits[0], *command = &waits[1];
	int option, stream, status;
	int interval_ms = READ_INTERVAL_MS;
	bool stalls = false;
	pid_t child;

	while ((option = getopt(argc, argv, "+swn:")) != -1) {
		CHECK(option != '?');
		if (option == 's')
			stalls = true;
		else if (option == 'w')
			interval_ms = -1;
		else
			read_size = strtoul(optarg, NULL, 0);
	}
	CHECK(argc - optind >= 2 && read_size <= sizeof(words));
	stream = open(argv[optind], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	buffer->fd = open(OPROFILEFS "buffer", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	CHECK(stream >= 0 && buffer->fd >= 0);

	CHECK(write_text(OPROFILEFS "enable", "1") == 1);
	errno = posix_spawnp(&child, argv[optind + 1], NULL, NULL, &argv[optind + 1], environ);
	CHECK(!errno);
	command->fd = (int)syscall(SYS_pidfd_open, child, 0);
	CHECK(command->fd >= 0);
	while (!waitpid(child, &status, stalls ? 0 : WNOHANG)) {
		poll(waits, 2, interval_ms);
		read_all(buffer->fd, stream);
	}
	CHECK(write_text(OPROFILEFS "enable", "0") == 1);
	read_all(buffer->fd, stream);
	return status != 0;
}
