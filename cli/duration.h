/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lengths of time, as every option and term takes them and as messages give them. */
#ifndef OP_CLI_DURATION_H
#define OP_CLI_DURATION_H

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/clock.h"

#define CLI_DURATION_UNITS "s, min, h, d and w"

/*
 * Reads a decimal number and its unit, such as "1.5h", and returns what follows, or NULL. A number
 * without a unit is seconds, unless it `needs_unit`.
 */
const char *cli_duration_read(const char *text, bool needs_unit, double *seconds);

/* Rounded for reading, such as "0.42 s", "12 s" or "3.5 min". */
struct op_time_text cli_duration_text(int64_t ns);

#endif
