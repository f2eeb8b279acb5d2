/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The symbolizer's side of the requests in protocol.h. */
#ifndef OP_SYMBOLIZER_SERVER_H
#define OP_SYMBOLIZER_SERVER_H

#include "libop/symbolizer/protocol.h"

struct job {
	struct op_protocol_message request;
	struct op_buffer answer;
	/* Or NULL: an error that costs only some detail. */
	struct op_error *warning;
};

typedef struct op_error *job_server(struct job *job);

OP_MUST_CHECK job_server serve_load, serve_name, serve_unwind_tables, serve_find_function,
	serve_identify, serve_kallsyms, serve_report;

/* Waits for the next request, and meanwhile closes idle files, which would keep a mount busy. */
void await_request(void);

#endif
