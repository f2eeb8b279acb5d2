# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes and reads the `records` of a perf_event capture: see docs/internals/captures.md."""
import platform
import struct
import sys

(SAMPLE, MAPPING, NAME, FORK, EXIT, SWITCH, CGROUP, FILE, KERNEL_SYMBOL, MODULE_LOADED, START,
 PROGRESS, LOSS, GAP, NOTE, STREAM, ANSWER, CODE) = range(18)
USER, KERNEL = 0, 1
SWITCH_IN, SWITCH_OUT = 0, 1
BEGINS_WAIT, NEEDS_UNWINDING = 1, 16
CHAIN_KERNEL, CHAIN_USER = 2**64 - 128, 2**64 - 512
QUESTION_RESYNC = 1


def field(value):
    if isinstance(value, str):
        return value.encode() + b"\0"
    if isinstance(value, bytes):
        return field(len(value)) + value
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + field(value >> 7)


def numbers(record, count):
    """The first fields of a record, which are its kind, tgid, tid and time."""
    found, value, shift = [], 0, 0
    for byte in record[4:]:
        value, shift = value | (byte & 0x7f) << shift, shift + 7
        if byte < 0x80:
            found.append(value)
            value = shift = 0
        if len(found) == count:
            break
    return found


def split(content):
    """Each record, with its size."""
    offset = 0
    while offset < len(content):
        end = offset + 4 + struct.unpack_from("<I", content, offset)[0]
        yield content[offset:end]
        offset = end


class RecordWriter:
    """Each record comes a microsecond after the last, unless `time_ns` is set."""

    def __init__(self, time_ns=1000):
        self.bytes, self.time_ns = b"", time_ns

    def record(self, kind, pid, *fields):
        self.time_ns += 1000
        body = b"".join(map(field, (kind, pid, pid, self.time_ns, *fields)))
        self.bytes += struct.pack("<I", len(body)) + body
        return self

    def samples(self, count, pid, address, space=USER, weight=1000, event=0, flags=0):
        for _ in range(count):
            self.record(SAMPLE, pid, event, 0, weight, flags, 0, 0, 1, 0, address, space, 0, b"")
        return self

    def kernel_sample(self, pid, chain, registers=None, stack=b""):
        """`registers` are the ELF machine, the PC, and the others by their DWARF numbers."""
        fields = [0]
        if registers:
            machine, pc, values = registers
            fields = [1, machine, 0, 2**64 - 1, pc, *(values.get(each, 0) for each in range(32))]
        return self.record(SAMPLE, pid, 0, 0, 1000, NEEDS_UNWINDING, 0, 0, 1, 1 + len(chain),
                           chain[0], KERNEL, CHAIN_KERNEL, *chain, *fields, stack)

    def exec(self, pid, name):
        return self.record(NAME, pid, name, 1, 0)

    def mapping(self, pid, start, size, path, when=0):
        return self.record(MAPPING, pid, pid, start, start + size, 0, 0, 0, 0, when, path, 0)

    def write_capture(self, folder, mappings, kallsyms=None):
        """`mappings` has a pid, a start and an image for each mapping of a file."""
        folder.mkdir()
        paths = sorted({str(image.path) for _, _, image in mappings})
        cookies = {path: 0x10 + number for number, path in enumerate(paths)}
        (folder / "records").write_bytes(self.bytes)
        (folder / "manifest").write_text(
            f"opscope-capture 1\nword_size {struct.calcsize('P')}\n"
            f"big_endian {int(sys.byteorder == 'big')}\n"
            "wall_start_ns 1700000000000000000\nmonotonic_start_ns 1000\n"
            "perf_event 1000 0 0 0 1 1 1\tCPU_CLOCK\tNanoseconds\tNo unit mask\n")
        if kallsyms:
            (folder / "kernel.0").write_text("part vmlinux 0 0 -\n" + kallsyms)
            with (folder / "manifest").open("a") as manifest:
                manifest.write(f"callgraph_depth 100\narchitecture {platform.machine()}\n")
        (folder / "mappings").write_text("".join(
            f"{pid:x} {start:x} {when:x} {cookies[str(image.path)]:x}\n"
            for when, (pid, start, image) in enumerate(mappings)))
        # A file without a recorded identity is used only where the user names it as a copy.
        (folder / "copies").write_text("".join(
            f"{cookie:x} /.{path}\n" for path, cookie in cookies.items()))
