/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the running kernel's compiled BPF programs lie. kallsyms has their names, but no sizes. */
#ifndef OP_DAEMON_BROKER_BPF_PROGRAMS_H
#define OP_DAEMON_BROKER_BPF_PROGRAMS_H

#include <stdint.h>

typedef void bpf_function_visitor(void *state, uint64_t address, uint32_t size);

/* Returns a hash of which programs are loaded. `visit` may be NULL. Only root sees any. */
uint64_t bpf_programs_list(bpf_function_visitor *visit, void *state);

#endif
