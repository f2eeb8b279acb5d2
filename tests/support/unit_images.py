# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds co-processor images with overlays, laid out as the SPU linker does it.

No SPU compiler is at hand, so the code is another machine's under a changed header.
"""
import functools
import struct
import subprocess
import tempfile
from pathlib import Path

from support import images
from support.harness import run_folder

OUTSIDE = 0x10000000

# Name: compiler, byte order, ELF machine.
KINDS = {"codec.spu": ([f"{images.ARM}-gcc", "-marm", "-mbig-endian"], ">", 23),
         "mixer.dsp": ([f"{images.AARCH64}-gcc"], "<", 164)}

# Function: its source file and its overlay buffer. Overlays are numbered in this order, from 1.
OVERLAYS = {"encode": ("encode.c", 1), "decode": ("decode.c", 1), "bare": ("bare.c", 1),
            "pack": ("pair.c", 2), "unpack": ("pair.c", 2)}
SOURCES = {"_start": "main.c", "filter": "main.c",
           **{name: file for name, (file, _) in OVERLAYS.items()}}

_FUNCTION = """\
{section}int {name}(int n)
{{
    __asm__ volatile(".globl {name}_mark\\n{name}_mark: nop"); /* in {name} */
    return n + 1;
}}
"""
_NOTE = """\
.section .note.spu_name, "", %note
.long 8, {size}, 1
.asciz "SPUNAME"
.asciz "{name}"
.balign 4
"""


def _linker_script():
    numbered = list(enumerate(OVERLAYS.items(), 1))
    return "\n".join([
        "PHDRS {",
        *(f"{name} PT_LOAD FLAGS(0x8000005);" for name in OVERLAYS),
        "text PT_LOAD FLAGS(5); data PT_LOAD FLAGS(6); }",
        "SECTIONS {",
        *(f".{name} {0x1000 * buffer} : AT({0x10000 * number}) {{ *(.{name}) }} :{name}"
          for number, (name, (_, buffer)) in numbered),
        ".text 0x80 : AT(0x80) { *(.text) } :text",
        ".data 0x3000 : AT(0x3000) { _ovly_table = .;",
        *(f"LONG(ADDR(.{name})) LONG(SIZEOF(.{name})) LONG(0) LONG({buffer})"
          for _, (name, (_, buffer)) in numbered),
        "_ovly_table_end = .; _ovly_buf_table = .; LONG(0) LONG(0) } :data",
        "/DISCARD/ : { *(.eh_frame .ARM.exidx* .note.gnu*) } }"])


class UnitImage:
    def __init__(self, name):
        compiler, self.order, machine = KINDS[name]
        self.name = name
        folder = Path(tempfile.mkdtemp(dir=run_folder()))
        folder.chmod(0o755)
        self.path = folder / name
        for function, file in SOURCES.items():
            section = f'__attribute__((section(".{function}"))) ' * (function in OVERLAYS)
            with (folder / file).open("a") as source:
                source.write(_FUNCTION.format(section=section, name=function))
        (folder / "note.s").write_text(_NOTE.format(name=name, size=len(name) + 1))
        (folder / "image.ld").write_text(_linker_script())
        compiler = [*compiler, "-O1", "-fno-pie"]
        subprocess.run([*compiler, "-c", "bare.c"], cwd=folder, check=True)
        subprocess.run([*compiler, "-g", "-nostdlib", "-static", "-o", name, "bare.o", "note.s",
                        *sorted(set(SOURCES.values()) - {"bare.c"}), "-T", "image.ld",
                        "-Wl,--no-check-sections,--build-id=none,-z,max-page-size=16",
                        "-Wl,-z,noexecstack"],
                       cwd=folder, check=True)

        self.symbols = {symbol.name: symbol for symbol in images.symbols(self.path)}
        data = bytearray(self.path.read_bytes())
        struct.pack_into(f"{self.order}H", data, 18, machine)
        for index, function in enumerate(OVERLAYS):
            struct.pack_into(f"{self.order}I", data,
                             self.symbols["_ovly_table"].offset + 16 * index + 8,
                             self.symbols[function].offset)
        self.data = bytes(data)
        self.path.write_bytes(self.data)

    def mark(self, function):
        """An instruction of the function, on the line that says "in FUNCTION"."""
        return self.symbols[f"{function}_mark"]

    def guard(self, function):
        """The address of its buffer's guard word, and the bytes there while it is resident."""
        number = list(OVERLAYS).index(function) + 1
        return (self.symbols["_ovly_buf_table"].address + 4 * (OVERLAYS[function][1] - 1),
                struct.pack(f"{self.order}I", number))


unit_image = functools.cache(UnitImage)


def embed(host, path):
    """Writes a copy of `host` with every kind of image behind it. Returns their offsets."""
    data, offsets = Path(host).read_bytes(), {}
    for name in KINDS:
        data += bytes(-len(data) % 128)
        offsets[name] = len(data)
        data += unit_image(name).data
    Path(path).write_bytes(data + b"more of the host")
    return offsets
