// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/perf/build_id.h"

#include "libop/base/text.h"

struct op_perf_build_id op_perf_build_id_from(const uint8_t bytes[OP_PERF_BUILD_ID_SIZE],
					      size_t size)
{
	struct op_perf_build_id id = { .size = (uint8_t)OP_MIN(size, OP_PERF_BUILD_ID_SIZE) };

	/* Linkers make ids of 8, 16 or 20 bytes. */
	if (!size)
		for (id.size = OP_PERF_BUILD_ID_SIZE;
		     id.size && !memcmp(bytes + id.size - 4, "\0\0\0", 4);)
			id.size -= 4;
	memcpy(id.bytes, bytes, id.size);
	return id;
}

void op_perf_build_id_format(const struct op_perf_build_id *id, char text[OP_IDENTITY_SIZE])
{
	if (!op_identity_format(OP_BUILD_ID_PREFIX, id->bytes, id->size, text))
		*text = '\0';
}

bool op_perf_build_id_matches(const char *recorded, const char *identity)
{
	const char *rest = *recorded ? op_text_after(identity, recorded) : NULL;

	return rest &&
	       (!rest[strspn(rest, "0")] ||
		strlen(recorded) == strlen(OP_BUILD_ID_PREFIX) + 2UL * OP_PERF_BUILD_ID_SIZE);
}

void op_perf_own_cache(struct op_buffer *folder)
{
	const char *home = getenv("HOME");

	if (home && *home == '/')
		op_buffer_printf(folder, "%s/.debug", home);
}

char *op_perf_cached_path(const char *cache, const char *identity, const char *name)
{
	const char *hex = op_text_after(identity, OP_BUILD_ID_PREFIX);

	if (!hex || strlen(hex) < 3 || hex[strspn(hex, "0123456789abcdef")])
		return NULL;
	return op_text_format("%s/.build-id/%.2s/%.38s%s%s", cache, hex, hex + 2, *name ? "/" : "",
			      name);
}
