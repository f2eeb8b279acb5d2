/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_TESTS_UNIT_H
#define OP_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "libop/base/error.h"

#define UNIT_TEST(name) static void name(void **state OP_UNUSED)

#define assert_ok(call)                                       \
	do {                                                  \
		struct op_error *unexpected_ = (call);        \
		if (unexpected_) {                            \
			fail_msg("%s", unexpected_->message); \
			abort();                              \
		}                                             \
	} while (0)

/* The call fails, with a message that holds `words`. */
#define assert_fails(call, words)                                              \
	do {                                                                   \
		struct op_error *expected_ = (call);                           \
		if (!expected_ || !strstr(expected_->message, words))          \
			fail_msg("wanted an error with '%s', got '%s'", words, \
				 expected_ ? expected_->message : "success");  \
		op_error_destroy(expected_);                                   \
	} while (0)

#endif
