// SPDX-License-Identifier: GPL-2.0-or-later
/* Disassembles in this process, for the machines that libopcodes was built for. */
#include <dis-asm.h>
#include <inttypes.h>

#include "libop/disasm/disassembler.h"

static const struct op_bfd_target *find_target(const struct op_elf *elf)
{
	for (size_t i = 0; i < OP_COUNT_OF(elf->arch->bfd_targets); i++) {
		const struct op_bfd_target *target = &elf->arch->bfd_targets[i];

		if (target->word == op_elf_word_size(elf) &&
		    target->big_endian == op_elf_big_endian(elf))
			return target;
	}
	return NULL;
}

OP_PRINTF(2, 3) static int print(void *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(text, format, arguments);
	va_end(arguments);
	return 0;
}

#ifdef HAVE_STYLED_DISASSEMBLY
OP_PRINTF(3, 4)
static int print_styled(void *text, enum disassembler_style style OP_UNUSED, const char *format,
			...)
{
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(text, format, arguments);
	va_end(arguments);
	return 0;
}
#endif

static void print_address(bfd_vma address, struct disassemble_info *info)
{
	if (!op_disassembly_name_address(info->application_data, address, info->stream))
		op_buffer_printf(info->stream, "0x%" PRIx64, (uint64_t)address);
}

static void prepare(struct disassemble_info *info, const struct op_disassembly *job,
		    const bfd_arch_info_type *machine, struct op_buffer *text)
{
#ifdef HAVE_STYLED_DISASSEMBLY
	init_disassemble_info(info, text, print, print_styled);
#else
	init_disassemble_info(info, text, print);
#endif
	info->application_data = (void *)job;
	info->print_address_func = print_address;
	info->arch = machine->arch;
	info->mach = machine->mach;
	info->endian = info->endian_code =
		op_elf_big_endian(job->image->elf) ? BFD_ENDIAN_BIG : BFD_ENDIAN_LITTLE;
	info->buffer = (bfd_byte *)job->region->bytes;
	info->buffer_vma = (bfd_vma)job->region->place.address;
	info->buffer_length = (size_t)job->region->place.size;
	disassemble_init_for_target(info);
}

/* Returns how many bytes it took. */
static int print_data(const struct op_disassembly *job, uint64_t offset, struct op_buffer *text)
{
	uint64_t left = job->offset + job->size - offset;
	int size = offset % 2 || left < 2 ? 1 : offset % 4 || left < 4 ? 2 : 4;
	struct op_cursor data = op_cursor_over(op_image_code(job->image, offset, (uint64_t)size),
					       (size_t)size, op_elf_big_endian(job->image->elf));

	op_buffer_truncate(text, 0);
	op_buffer_printf(text, "%s\t0x%0*" PRIx64,
			 size == 4 ? ".word" :
			 size == 2 ? ".short" :
				     ".byte",
			 2 * size, op_cursor_uint(&data, (size_t)size));
	return size;
}

struct op_error *op_disassemble_in_process(const struct op_disassembly *job)
{
	const struct op_bfd_target *target = find_target(job->image->elf);
	const bfd_arch_info_type *machine = target ? bfd_scan_arch(target->architecture) : NULL;
	disassembler_ftype decode =
		machine ? disassembler(machine->arch, target->big_endian, machine->mach, NULL) :
			  NULL;

	if (!decode)
		return op_error_create(OP_ERROR_UNSUPPORTED, "libopcodes lacks this machine");

	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	OP_SCOPED(disassemble_free_target) struct disassemble_info info;

	prepare(&info, job, machine, &text);
	job->listing->format = target->format;
	for (uint64_t offset = job->offset; offset - job->offset < job->size;) {
		uint64_t address = op_region_address(job->region, offset);
		enum op_content content = op_disassembly_content(job, offset);

		if (job->image->elf->arch->has_thumb)
			info.disassembler_options =
				content == OP_CONTENT_THUMB ? "force-thumb" : "no-force-thumb";
		op_buffer_truncate(&text, 0);

		int size = content == OP_CONTENT_DATA ? 0 : decode((bfd_vma)address, &info);

		offset += (uint64_t)(size > 0 ? size : print_data(job, offset, &text));
		OP_TRY(op_disassembly_add(job, address, &text));
	}
	return NULL;
}
