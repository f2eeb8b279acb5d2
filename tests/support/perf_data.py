# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes perf.data files in the layouts that the installed perf does not."""
import platform
import struct
from typing import NamedTuple

IP, TID, TIME, READ, CALLCHAIN, ID, CPU, PERIOD, RAW, BRANCHES, REGISTERS, STACK, IDENTIFIER = (
    1 << bit for bit in (0, 1, 2, 4, 5, 6, 7, 8, 10, 11, 12, 13, 16))
USUAL_FIELDS = IP | TID | TIME | ID | PERIOD
KERNEL, USER = 1, 2
CHAIN_KERNEL, CHAIN_USER = 2**64 - 128, 2**64 - 512
FREQUENCY, ON_EXEC, SAMPLE_ID_ALL, COMM_EXEC = 10, 12, 18, 24
GROUP_WITH_IDS = 8 | 4
START_NS = 10**12


class Event(NamedTuple):
    name: str = "cycles"
    type: int = 0
    config: int = 0
    fields: int = USUAL_FIELDS
    period: int = 1000
    flags: tuple = (SAMPLE_ID_ALL, COMM_EXEC)
    read_format: int = 0
    registers: int = 0
    precise: int = 0


def padded(text, multiple=8):
    data = text.encode() + b"\0"
    return data + bytes(-len(data) % multiple)


def raw_build_id(identity):
    return bytes.fromhex(identity.removeprefix("build-id:"))


class PerfWriter:
    """Event N has the id 100 + N. Each record comes a microsecond after the last."""

    def __init__(self, *events, order="<", word=8, attr_size=136, machine=platform.machine(),
                 host="elsewhere", release="1.2.3"):
        self.events = events or (Event(),)
        self.order, self.word, self.attr_size = order, word, attr_size
        self.texts = {3: host, 4: release, 6: machine}
        self.records, self.build_ids, self.time_ns = [], b"", START_NS

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def framed(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def add(self, kind, body=b"", misc=0):
        self.records.append(self.framed(kind, body, misc))
        return self

    def sample_id(self, event, pid, tid, time_ns):
        """`time_ns` is None for the next time, and 0 for a record that perf has made up."""
        self.time_ns += 1000
        parts = ((TID, "II", pid, tid or pid),
                 (TIME, "Q", self.time_ns if time_ns is None else time_ns),
                 (ID, "Q", 100 + event), (CPU, "II", 1, 0))
        return b"".join(self.pack(*part) for field, *part in parts
                        if self.events[event].fields & field)

    def identifier(self, event):
        return self.pack("Q", 100 + event) * bool(self.events[event].fields & IDENTIFIER)

    def sideband(self, kind, body, pid, misc=USER, time_ns=None, event=0):
        trailer = self.sample_id(event, pid, pid, time_ns) + self.identifier(event)
        return self.add(kind, body + trailer, misc)

    def name(self, pid, name, is_exec=True, tid=None, **options):
        return self.sideband(3, self.pack("II", pid, tid or pid) + padded(name), pid,
                             USER | is_exec << 13, **options)

    def fork(self, pid, parent, misc=USER, **options):
        return self.sideband(7, self.pack("IIIIQ", pid, parent, pid, parent, 0), pid, misc,
                             **options)

    def mapping(self, pid, start, path, size=1 << 20, offset=0, misc=USER, inode=None,
                identity=None, **options):
        body = self.pack("IIQQQ", pid, pid, start, size, offset)
        if identity:
            known = raw_build_id(identity)
            body, misc = body + self.pack("B3x20sII", len(known), known, 5, 2), misc | 1 << 14
        elif inode:
            body += self.pack("IIQQII", 8, 1, inode, 0, 5, 2)
        return self.sideband(10 if identity or inode else 1, body + padded(str(path)), pid, misc,
                             **options)

    def kernel_mapping(self, start, size, path="[kernel.kallsyms]_text"):
        return self.mapping(2**32 - 1, start, path, size, start * path.startswith("[kernel"),
                            KERNEL, time_ns=0)

    def build_id(self, path, identity, misc=USER, tells_size=True):
        known = raw_build_id(identity)
        body = self.pack("i20sB3x", -1, known, len(known) * tells_size) + padded(str(path), 64)
        self.build_ids += self.framed(67, body, misc | tells_size << 15)
        return self

    def program(self, pid, binary, start, path=None):
        """An exec of that file, with its build id."""
        path = path or binary.path
        return self.name(pid, "program").mapping(pid, start, path).build_id(path, binary.identity)

    def samples(self, count, pid, address, event=0, period=1000, misc=USER, tid=None,
                time_ns=None, rest=b""):
        """`rest` is the fields behind the period."""
        for _ in range(count):
            body = self.identifier(event) + self.pack("Q", address)
            body += self.sample_id(event, pid, tid, time_ns)
            body += self.pack("Q", period) * bool(self.events[event].fields & PERIOD)
            self.add(9, body + rest, misc)
        return self

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def chain(self, *entries):
        return self.words(len(entries), *entries)

    def stack_copy(self, abi, registers, stack):
        return self.words(abi, *registers, len(stack)) + stack + self.words(len(stack))

    def round(self):
        return self.add(68)

    def compress(self, kind, piece):
        """Makes the records one zstd frame of plain blocks, and cuts that up anywhere."""
        data = b"".join(self.records)
        blocks = [data[at:at + 1000] for at in range(0, len(data), 1000)]
        frame = b"\x28\xb5\x2f\xfd\0\x40" + b"".join(
            (len(block) << 3).to_bytes(3, "little") + block for block in blocks)
        self.records = []
        for at in range(0, len(frame), piece):
            part = frame[at:at + piece]
            self.add(kind, part if kind == 81 else
                     self.words(len(part)) + part + bytes(-len(part) % 8)).round()
        return self

    def attr(self, event):
        def bits(value, at, width=1):
            return value << (at if self.order == "<" else 64 - at - width)

        flags = sum(bits(1, at) for at in event.flags) + bits(event.precise, 15, 2)
        known = self.pack("IIQQQQQ32xQ", event.type, self.attr_size, event.config, event.period,
                          event.fields, event.read_format, flags, event.registers)
        return (known.ljust(136, b"\0") + b"\xff" * self.attr_size)[:self.attr_size]

    def text(self, text):
        return self.pack("I", len(padded(text, 64))) + padded(text, 64)

    def features(self):
        described = self.pack("II", len(self.events), self.attr_size) + b"".join(
            self.attr(event) + self.pack("I", 1) + self.text(event.name) + self.words(100 + number)
            for number, event in enumerate(self.events))
        return {**{bit: self.text(text) for bit, text in self.texts.items()}, 12: described}

    def as_pipe(self):
        head = [self.framed(64, self.attr(event) + self.words(100 + number))
                for number, event in enumerate(self.events)]
        head += [self.framed(80, self.words(bit) + body) for bit, body in self.features().items()]
        return self.words(0x32454c4946524550, 16) + b"".join([*head, self.build_ids, *self.records])

    def as_file(self, is_finished=True):
        features = dict(sorted({2: self.build_ids, **self.features()}.items()))
        ids = self.words(*range(100, 100 + len(self.events)))
        attrs = b"".join(self.attr(event) + self.words(104 + 8 * number, 8)
                         for number, event in enumerate(self.events))
        data, start = b"".join(self.records), 104 + len(ids) + len(attrs)
        table, offset = b"", start + len(data) + 16 * len(features)
        for body in features.values():
            table, offset = table + self.words(offset, len(body)), offset + len(body)
        bits = self.pack("Q" if self.word == 8 else "I", sum(1 << bit for bit in features))
        header = self.words(0x32454c4946524550, 104, self.attr_size + 16, 104 + len(ids),
                            len(attrs), start, len(data) * is_finished, 0, 0)
        header += bits.ljust(32, b"\0")
        return header + ids + attrs + data + (table + b"".join(features.values())) * is_finished
