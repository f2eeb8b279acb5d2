/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libiberty exports these, but installs no header for them. configure checks that they link. */
#ifndef OP_ELF_DIGEST_H
#define OP_ELF_DIGEST_H

#include <stddef.h>

#define OP_SHA1_SIZE 20

void *sha1_buffer(const char *bytes, size_t size, void *digest);
void *md5_buffer(const char *bytes, size_t size, void *digest);

#endif
