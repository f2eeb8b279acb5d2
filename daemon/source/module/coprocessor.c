// SPDX-License-Identifier: GPL-2.0-or-later
/* The co-processor whose driver has registered with the module, if there is one. */
#include "daemon/source/module/module.h"

#include "daemon/system/oprofilefs.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "module/oprofile_abi.h"

#define FOLDER OPROFILEFS "/coprocessor"

struct op_error *coprocessor_offer_event(struct op_catalog *catalog, const char **name)
{
	OP_AUTO_BUFFER struct op_buffer event = { 0 };
	OP_AUTO_BUFFER struct op_buffer driver = { 0 };
	int64_t units = 0;

	*name = NULL;
	if (!oprofilefs_is_loaded() || !op_succeeds(oprofilefs_init(false)) ||
	    !op_succeeds(op_file_read_number(AT_FDCWD, FOLDER "/units", &units)) || !units)
		return NULL;
	OP_TRY(op_file_read_value(AT_FDCWD, FOLDER "/event", &event));
	OP_TRY(op_file_read_value(AT_FDCWD, FOLDER "/name", &driver));

	OP_AUTO_FREE char *description = op_text_format("On the %d units of the co-processor %s",
							(int)units, op_buffer_text(&driver));

	if (!description)
		return op_error_no_memory();
	return op_catalog_add_device_event(catalog, op_buffer_text(&event), description, name);
}

struct op_error *coprocessor_take_event(struct source *source, const char *name,
					struct op_event *event)
{
	op_event_list *requested = &source->requested;
	size_t kept = 0;

	*event = (struct op_event){ 0 };
	OP_TRY(oprofilefs_write(0, "coprocessor/enabled"));
	if (name && !source->options->events.count)
		return op_catalog_parse(source->catalog, name, 0, event);
	op_vector_for_each(each, requested) {
		if (each->name != name)
			requested->items[kept++] = *each;
		else if (event->name)
			return op_error_create(OP_ERROR_INVALID,
					       "a co-processor samples one event, so name %s once",
					       name);
		else
			*event = *each;
	}
	requested->count = kept;
	if (event->name && !(event->kernel && event->user))
		return op_error_create(
			OP_ERROR_INVALID,
			"a co-processor has no kernel and user mode; give %s only a count", name);
	return NULL;
}

struct op_error *coprocessor_set_up(struct source *source, struct op_event event,
				    struct stream_form *form)
{
	int64_t usual;

	if (!event.name)
		return NULL;
	OP_TRY(op_file_read_number(AT_FDCWD, FOLDER "/default_count", &usual));
	if (!event.count)
		event.count = (uint64_t)usual;
	OP_TRY(oprofilefs_write(event.count, "coprocessor/count"));
	OP_TRY(oprofilefs_write(!source->requested.count, "coprocessor/alone"));
	OP_TRY(oprofilefs_write(1, "coprocessor/enabled"));
	form->counters[OPROFILE_UNIT_COUNTER] =
		(struct stream_counter){ true, (uint32_t)source->requested.count, event.count };
	return op_vector_push(&source->requested, event);
}

struct op_error *coprocessor_check_start(struct source *source)
{
	int64_t left_out;

	OP_TRY(op_file_read_number(AT_FDCWD, FOLDER "/cpus_left_out", &left_out));
	if (!left_out || source->requested.count == 1)
		return NULL;
	return record_put_note(
		source->sink,
		"the co-processor's driver keeps the CPUs from being sampled; to sample them, name only their events with --event");
}
