// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/retention.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/statvfs.h>

#include "cli/duration.h"

#define MEBIBYTE (UINT64_C(1) << 20)
#define SMALLEST_SIZE MEBIBYTE
#define LARGEST_SIZE (UINT64_C(1) << 50)
#define LONGEST_AGE (UINT64_C(36500) * 86400)
#define LARGEST_CACHE (1024 * MEBIBYTE)
#define LARGEST_LOG (4 * MEBIBYTE)
#define LARGEST_RESERVE (128 * MEBIBYTE)

/* Largest first. The first of a unit's names is the one that is written. */
struct unit {
	uint64_t factor;
	const char *names[6];
};

static const struct unit size_units[] = {
	{ UINT64_C(1) << 40, { "T", "TB", "TiB" } },
	{ UINT64_C(1) << 30, { "G", "GB", "GiB" } },
	{ UINT64_C(1) << 20, { "M", "MB", "MiB" } },
	{ UINT64_C(1) << 10, { "K", "KB", "KiB" } },
	{ 1, { "", "B" } },
	{ 0 },
};

static const struct unit age_units[] = {
	{ 86400, { "d" } }, { 3600, { "h" } }, { 60, { "min" } }, { 1, { "s" } }, { 0 },
};

static bool is_none(const char *text)
{
	return strcasecmp(text, "none") == 0 || strcmp(text, "0") == 0;
}

/* A decimal number and a unit. Negative for anything else. */
static double parse_amount(const char *text, const struct unit *units)
{
	size_t length = strspn(text, "0123456789.");
	const char *name = text + length + strspn(text + length, " ");
	char *end;

	if (is_none(text))
		return 0;

	double number = strtod(text, &end);

	if (!isdigit((unsigned char)*text) || end != text + length)
		return -1;
	for (const struct unit *unit = units; unit->factor; unit++)
		for (const char *const *known = unit->names; *known; known++)
			if (strcasecmp(name, *known) == 0)
				return number * (double)unit->factor;
	return -1;
}

struct op_error *retention_parse_size(const char *text, uint64_t *bytes)
{
	double amount = parse_amount(text, size_units);

	if (amount != 0 && (amount < (double)SMALLEST_SIZE || amount > (double)LARGEST_SIZE))
		return op_error_create(
			OP_ERROR_INVALID,
			"--max-size takes a size from 1M to 1024T, such as 500M or 2G, or 'none', not '%s'",
			text);
	*bytes = (uint64_t)amount;
	return NULL;
}

struct op_error *retention_parse_age(const char *text, uint64_t *seconds)
{
	double amount = 0;
	const char *rest = is_none(text) ? "" : cli_duration_read(text, true, &amount);

	if (!rest || *rest || (amount != 0 && (amount < 1 || amount > (double)LONGEST_AGE)))
		return op_error_create(
			OP_ERROR_INVALID,
			"--keep takes a time with one of the units " CLI_DURATION_UNITS
			", such as 12h or 30d, or 'none', not '%s'",
			text);
	*seconds = (uint64_t)amount;
	return NULL;
}

static struct retention_text write_amount(uint64_t amount, const struct unit *unit)
{
	struct retention_text written;

	while (amount % unit->factor)
		unit++;
	snprintf(written.text, sizeof(written.text), "%" PRIu64 "%s", amount / unit->factor,
		 unit->names[0]);
	return written;
}

struct retention_text retention_size_text(uint64_t bytes)
{
	return write_amount(bytes, size_units);
}

struct retention_text retention_age_text(uint64_t seconds)
{
	return write_amount(seconds, age_units);
}

uint64_t retention_cache_bytes(struct op_store_limits whole)
{
	return whole.bytes ? OP_MIN(whole.bytes / 4, LARGEST_CACHE) : LARGEST_CACHE;
}

uint64_t retention_log_bytes(struct op_store_limits whole)
{
	if (whole.bytes)
		return OP_MIN(whole.bytes / 64, LARGEST_LOG);
	return whole.seconds ? LARGEST_LOG : 0;
}

struct op_store_limits retention_of_session(struct op_store_limits whole, bool has_cache)
{
	if (whole.bytes)
		whole.bytes -= 2 * retention_log_bytes(whole) +
			       (has_cache ? retention_cache_bytes(whole) : 0);
	return whole;
}

struct disk_room retention_disk_room(int fd)
{
	struct statvfs disk;

	if (fstatvfs(fd, &disk) < 0 || !disk.f_blocks)
		return (struct disk_room){ .free = UINT64_MAX };
	return (struct disk_room){ (uint64_t)disk.f_bavail * disk.f_frsize,
				   OP_MIN((uint64_t)disk.f_blocks * disk.f_frsize / 20,
					  LARGEST_RESERVE) };
}
