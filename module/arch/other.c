// SPDX-License-Identifier: GPL-2.0-or-later
/* Any other architecture has the timer back end, and only the kernel's side of a backtrace. */
#include "arch.h"

const struct op_arch op_arch;
