/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Why a sample can be lost. The module's causes are named in its ABI header. */
#ifndef OP_STORE_LOSS_H
#define OP_STORE_LOSS_H

#define OP_LOSS_RING_FULL "ring-full"
#define OP_LOSS_PERF_RING_FULL "perf-ring-full"
#define OP_LOSS_DAMAGED "damaged"
#define OP_LOSS_SKIPPED "skipped"
#define OP_LOSS_HARDWARE "hardware"
#define OP_LOSS_NO_CONTEXT "no-context"
#define OP_LOSS_UNKNOWN_COUNTER "unknown-counter"
#define OP_LOSS_UNSUPPORTED_RECORD "unsupported-record"
#define OP_LOSS_DISK "disk"
#define OP_LOSS_STALLED "stalled"
#define OP_LOSS_OTHER "other"
/* Left out at the user's wish, so no reason for a warning. */
#define OP_LOSS_FILTERED "filtered"

/* The cause in words, with its remedy where there is one. Never NULL. */
const char *op_loss_explain(const char *cause);

#endif
