# SPDX-License-Identifier: GPL-2.0-or-later
"""A strict reader of the module's stream, which shares no code with the daemon's.

It raises on anything that docs/internals/stream.md does not allow.
"""
import re
import struct
from collections import Counter, namedtuple

from support.harness import SOURCE

_ABI = (SOURCE / "module" / "oprofile_abi.h").read_text()
_CLASSIC = {int(code): (name, int(words))
            for name, code, words in re.findall(r"X\((\w+), (\d+), (\d+)\)", _ABI)}
_EXTENDED = {int(code): name for name, code in re.findall(r"X\((\w+), (\d+), struct", _ABI)}
_CAUSES = {int(number): text for number, text in re.findall(r'X\(\w+, (\d+), "(.*?)"', _ABI)}

KERNEL = "[kernel]"

Cookie = namedtuple("Cookie", "value inode path")
Anonymous = namedtuple("Anonymous", "start end name path", defaults=[""])
# The place is KERNEL, a Cookie or an Anonymous.
# A kernel frame in __init code has its module's and function's names.
Frame = namedtuple("Frame", "place address function", defaults=[None])
Code = namedtuple("Code", "start end offset place")
UnitContext = namedtuple("UnitContext", "tid tgid application image offset")
UnitSample = namedtuple("UnitSample", "unit context offset")

_FIRST_DRIVER_CODE = int(re.search(r"OPROFILE_FIRST_DRIVER_CODE (\d+)", _ABI)[1])
BOOT_COUNTER = int(re.search(r"OPROFILE_BOOT_COUNTER (\d+)", _ABI)[1])
# By ELF's number for the machine: the DWARF number of the stack pointer.
_STACK_POINTERS = {3: 4, 40: 13, 62: 7, 183: 31, 243: 2}


class Stack:
    def __init__(self, machine, registers):
        self.pointer = registers[_STACK_POINTERS[machine]]
        self.code = []
        # Of address and size.
        self.pieces = []

    def size(self):
        return sum(size for _, size in self.pieces)

    def span(self):
        return sum(self.pieces[-1]) - self.pieces[0][0]


class Sample:
    def __init__(self, state, frame, counter, period):
        self.frames = [frame]
        self.counter = counter
        self.period = period
        self.complete = False
        self.stack = None
        self.has_lost_stack = False
        self.cpu = state["cpu"]
        self.time = state["time"]
        self.tid = state["tid"]
        self.tgid = state["tgid"]
        self.name = state["name"]
        self.application = state["application"]
        self.cgroup = state.get("cgroup")

    @property
    def place(self):
        return self.frames[0].place


def _require(condition, what):
    if not condition:
        raise AssertionError(f"malformed stream: {what}")


def _text(data):
    return data.rstrip(b"\0").decode(errors="surrogateescape")


class Stream:
    def __init__(self, data, word_size):
        self.samples = []
        self.losses = Counter()
        self.cookies = {}
        # For each cookie that has ended, the number of samples before that.
        self.ended_cookies = {}
        self.periods = []
        self._periods = {}
        # For each MODULE_LOADED, the number of samples before it.
        self.module_loads = []
        self.unit_samples = []
        self.unit_contexts = []
        self.driver_records = []
        self._unit_counter = None
        self._units = []
        self._image_offsets = {}
        self._state = {}
        self._trace = None
        self._decode(data, word_size)

    def _decode(self, data, size):
        _require(len(data) % size == 0, "part of a word")
        words = memoryview(data).cast("I" if size == 4 else "Q")
        escape = (1 << 8 * size) - 1
        at = 0
        while at < len(words):
            first, code = words[at:at + 2]
            at += 2
            if first != escape:
                self._address(first, code)
            elif code >= _FIRST_DRIVER_CODE:
                start, at = at + 1, at + 1 + words[at]
                self.driver_records.append((code, list(words[start:at])))
            elif code in _EXTENDED:
                start, at = at + 1, at + 1 + words[at]
                _require((at - start) * size % 8 == 0, "an unpadded payload")
                getattr(self, f"_{_EXTENDED[code].lower()}")(data[start * size:at * size])
            else:
                name, length = _CLASSIC[code]
                getattr(self, f"_{name.lower()}")(*words[at:at + length])
                at += length
        _require(at == len(words), "a cut record")

    def _address(self, address, counter):
        place = KERNEL if self._state["kernel"] else self._state["cookie"] or self._state["map"]
        if isinstance(place, Anonymous):
            _require(place.start <= address < place.end, "an address outside its ANON_MAP")
        code, name = self._state.get("init_function", ((), None))
        frame = Frame(place, address, name if place == KERNEL and address in code else None)
        if self._trace:
            _require(counter == 0, "a caller with a counter")
            self._trace[0].frames.append(frame)
            return
        self.samples.append(Sample(self._state, frame, counter, self._periods.get(counter)))
        if self._trace is not None:
            self._trace.append(self.samples[-1])

    def _cookie(self, value):
        return self.cookies[value] if value else None

    def _cpu_switch(self, cpu):
        self._state = {"cpu": cpu}
        self._trace = None

    def _ctx_switch(self, tid, application):
        for forgotten in ("tgid", "name", "cgroup", "map"):
            self._state.pop(forgotten, None)
        self._state.update(tid=tid, application=self._cookie(application))

    def _ctx_tgid(self, tgid):
        self._state["tgid"] = tgid

    def _cookie_switch(self, value):
        self._state["cookie"] = self._cookie(value)

    def _kernel_enter(self):
        self._state["kernel"] = True

    def _kernel_exit(self):
        self._state["kernel"] = False

    def _module_loaded(self):
        self.module_loads.append(len(self.samples))

    def _trace_begin(self):
        self._trace = []

    def _trace_status(self, payload):
        flags, _ = struct.unpack("<II", payload)
        self._trace[0].complete, self._trace[0].has_lost_stack = bool(flags & 1), bool(flags & 2)
        self._trace = None

    def _user_registers(self, payload):
        _, _, machine, count = struct.unpack_from("<QQII", payload)
        _require(self._trace[0].frames[-1].place != KERNEL, "a stack with no user frame")
        self._trace[0].stack = Stack(machine, struct.unpack(f"<{count}Q", payload[24:]))

    def _user_code(self, payload):
        start, end, offset, cookie = struct.unpack_from("<QQQQ", payload)
        place = self._cookie(cookie) or Anonymous(start, end, _text(payload[32:]))
        self._trace[0].stack.code.append(Code(start, end, offset, place))

    def _user_stack(self, payload):
        address, = struct.unpack_from("<Q", payload)
        pieces = self._trace[0].stack.pieces
        _require(not pieces or address >= sum(pieces[-1]), "a stack's pieces out of order")
        pieces.append((address, len(payload) - 8))

    def _cookie_end(self, payload):
        self.ended_cookies[self.cookies.pop(*struct.unpack("<Q", payload))] = len(self.samples)

    def _init_function(self, payload):
        start, size = struct.unpack_from("<QI", payload)
        self._state["init_function"] = range(start, start + size), _text(payload[24:])

    def _time(self, payload):
        self._state["time"], = struct.unpack("<Q", payload)

    def _cookie_def(self, payload):
        value, inode = struct.unpack_from("<QQ", payload)
        _require(value not in self.cookies, "a cookie defined twice")
        self.cookies[value] = Cookie(value, inode, _text(payload[40:]))

    def _anon_map(self, payload):
        self._state["map"] = Anonymous(*struct.unpack_from("<QQ", payload), _text(payload[16:]))

    def _thread_name(self, payload):
        self._state["name"] = _text(payload)

    def _cgroup(self, payload):
        self._state["cgroup"] = _text(payload[8:])

    def _loss(self, payload):
        samples, cause, _ = struct.unpack("<QII", payload)
        self.losses[_CAUSES[cause]] += samples

    def _period(self, payload):
        period, counter, _ = struct.unpack("<QII", payload)
        self.periods.append(period)
        self._periods[counter] = period

    def _unit_form(self, payload):
        self._unit_counter, _ = struct.unpack("<II", payload)

    def _spu_profiling(self, units):
        _require(self._unit_counter is not None, "units in the classic form")
        self._units = [None] * units

    def _unit_image_def(self, payload):
        self._cookie_def(payload[:40] + payload[48:])
        value, offset = struct.unpack_from("<Q32xQ", payload)
        self._image_offsets[value] = offset

    def _spu_ctx_switch(self, unit, tid, tgid, application, image, offset):
        _require(self._image_offsets[image] == offset, "the cookie of another image")
        self._units[unit] = UnitContext(tid, tgid, self._cookie(application), self.cookies[image],
                                        offset)
        self.unit_contexts.append(self._units[unit])

    def _unit_samples(self, payload):
        unit, count = struct.unpack_from("<II", payload)
        _require(self._units[unit], "a unit's sample before its first context")
        self.unit_samples += [UnitSample(unit, self._units[unit], offset)
                              for offset in struct.unpack_from(f"<{count}I", payload, 8)]
