# SPDX-License-Identifier: GPL-2.0-or-later
"""Sessions with exact counts, in our store and in OProfile's files, over real little programs."""
import base64
import fcntl
import functools
import gzip
import json
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

from .harness import CommandTest, run_folder

NONE = 0xffffffff
FILE, KERNEL, MODULE, VDSO, ANONYMOUS, HYPERVISOR, UNKNOWN, RUNTIME = range(8)
LIB, WITH_KERNEL, THREAD, CPU = 1, 2, 4, 8
FLAT, COMPLETE, CUT = range(3)

SOURCES = {
    "demo.c": """\
#include "twist.h"
int mix(int);
volatile int sink;
int spin(int n)
{
\tint s = 0;
\twhile (n--) s += mix(n);
\treturn s;
}
int idle(int n) { return n + sink; }
int turn(int n)
{
\treturn twist(n) + 1;
}
int main(void) { sink = spin(1000) + idle(1) + turn(2); return 0; }
""",
    "twist.h": """\
static inline __attribute__((always_inline)) int twist(int n)
{
\treturn n * n ^ 5;
}
""",
    "mix.c": "int mix(int x) { return x * 31 + 7; }\n",
}


def output_of(*words, **options):
    return subprocess.run([str(word) for word in words], check=True, capture_output=True,
                          text=True, **options).stdout


class Image:
    """Code with made-up names: `symbols` maps each to its address and size."""

    def __init__(self, path, symbols=None, kind=FILE, identity="", segments=(), tgid=0):
        self.path, self.symbols, self.kind = str(path), symbols or {}, kind
        self.identity, self.segments, self.tgid = identity, segments, tgid
        self.mtime_ns = self.generation = 0

    def offset(self, address):
        for offset, size, start in self.segments:
            if start <= address < start + size:
                return address - start + offset
        return address

    def address(self, symbol):
        return self.symbols[symbol][0]

    def at(self, symbol, distance=0):
        """A frame: the image, and a link-time address."""
        return self, self.address(symbol) + distance


class Binary(Image):
    """An ELF file, as binutils see it."""

    def __init__(self, path):
        headers = output_of("readelf", "-Wlnh", path)
        loads = re.findall(r"LOAD +(\S+) (\S+) \S+ (\S+) \S+ R.E", headers)
        functions = re.findall(r": (\w+) +(\d+) FUNC +\w+ +\w+ +\d+ (\S+)",
                               output_of("readelf", "-Ws", path))
        thumb_bit = 1 if re.search(r"Machine: +ARM", headers) else 0
        super().__init__(
            path, {name: (int(at, 16) & ~thumb_bit, int(size)) for at, size, name in functions},
            identity="build-id:" + re.search(r"Build ID: (\w+)", headers)[1],
            segments=[(int(offset, 16), int(size, 16), int(at, 16)) for offset, at, size in loads])
        self.mtime_ns = os.stat(path).st_mtime_ns

    def on_line(self, symbol, position):
        """The function's first frame that addr2line puts at `position`, such as "demo.c:7"."""
        start, size = self.symbols[symbol]
        found = output_of("addr2line", "-se", self.path, *map(hex, range(start, start + size)))
        return self, start + [line.split()[0] for line in found.splitlines()].index(position)


def build_demo(folder, *flags, compiler=("cc",), sources=None):
    """Writes the sources into `folder`, and builds the program and its library there."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {**SOURCES, **(sources or {})}.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    common = [*compiler, "-O0", "-g", "-Wl,--build-id", *flags]
    output_of(*common, "-shared", "-fPIC", "-o", "libmix.so", "mix.c", cwd=folder)
    output_of(*common, "-no-pie", "-o", "demo", "demo.c", "-L.", "-lmix", cwd=folder)
    return SimpleNamespace(folder=folder, program=Binary(folder / "demo"),
                           library=Binary(folder / "libmix.so"))


@functools.cache
def shared_demo():
    """One build for all the tests that leave it as it is."""
    folder = Path(tempfile.mkdtemp(dir=run_folder()))
    folder.chmod(0o755)
    return build_demo(folder)


def event(name="CPU_CYCLES", count=100000, mask=0, frequency=0, precise=0, timed=0):
    return name, "Ticks", count, mask, frequency, precise, timed


def session_maker():
    return Path(os.environ["OPSCOPE_TEST_BUILD"]) / "tests" / "tools" / "make_session"


class Session:
    """Collects samples, and writes them through the store's own writer."""

    def __init__(self, application=None, events=(event(),), separation=LIB | WITH_KERNEL,
                 notes="", vmlinux="", word_size=8, start=0, target="", uptime=0):
        self.application, self.events, self.images = application, events, []
        self.records = [("event", *each) for each in events]
        self.run = "run", word_size, separation, notes, vmlinux, target
        self.begin_run(start, uptime)

    def begin_run(self, start, uptime):
        self.records.append((*self.run, int(start * 10 ** 9), int(uptime * 10 ** 9)))
        self.elapsed_ns = 0

    def append_run(self, start, uptime=0):
        """Ends the run at its last tick. `start` and `uptime` are the two clocks, in seconds."""
        self.records.append(("end", self.elapsed_ns, 1))
        self.begin_run(start, uptime)
        return self

    def number(self, image):
        if image not in self.images:
            self.records.append(("image", image.kind, image.identity, image.path, image.mtime_ns,
                                 image.tgid, image.generation, len(image.segments),
                                 *sum(image.segments, ())))
            self.records += [("name", len(self.images), image.offset(address), size, name)
                             for name, (address, size) in image.symbols.items() if size]
            self.images.append(image)
        return self.images.index(image)

    def add(self, samples, *stack, event=0, weight=None, application=None, comm="demo", cgroup="",
            tgid=NONE, tid=NONE, cpu=NONE, task=None, root=None):
        """`stack` has the outermost frame first. In a runtime: (name, file, first line, line).
        `task` is a tgid, tid and CPU that are known without being separated."""
        frames = [(self.number(image), *(where if image.kind == RUNTIME else [image.offset(where)]))
                  for image, where in stack]
        owner = self.number(application or self.application or stack[0][0])
        self.records.append(("count", event, owner, comm, cgroup, tgid, tid, cpu,
                             *(task or (tgid, tid, cpu)), samples,
                             weight or samples * self.events[event][2],
                             root or (COMPLETE if len(stack) > 1 else FLAT), len(stack),
                             *sum(frames, ())))
        return self

    def rename(self, image, address, name, size=1):
        """Names generated code, for earlier samples too."""
        self.records.append(("rename", self.number(image), address, size, name))
        return self

    def tick(self, seconds=1):
        """Ends a slice of the time line."""
        start, self.elapsed_ns = self.elapsed_ns, self.elapsed_ns + int(seconds * 1e9)
        self.records.append(("slice", start, self.elapsed_ns))
        return self

    def lose(self, cause, samples):
        self.records.append(("loss", cause, samples))
        return self

    def write(self, directory, name="current", seconds=1.0, finished=True):
        fields = [field for record in self.records for field in record]
        fields += ["end", max(int(seconds * 1e9), self.elapsed_ns), int(finished)]
        subprocess.run([session_maker(), directory / "samples" / name], check=True,
                       input=b"".join(os.fsencode(str(field)) + b"\0" for field in fields))


def usual_session(demo, **options):
    """spin 60, mix 35 and idle 5."""
    program = demo.program
    return (Session(program, **options)
            .add(40, program.on_line("spin", "demo.c:7")).add(20, program.at("spin"))
            .add(35, demo.library.at("mix")).add(5, program.at("idle")))


# After the magic and six words: the speed, mtime, cg_to_is_kernel, SPU fields and anonymous starts.
LEGACY_HEADERS = {
    (0x11, "64"): "4xdQIIQQQ8x", (0x11, "32"): "4xdIII4xQQQ8x", (0x11, "i386"): "dIIIQQQ4x",
    (0x12, "64"): "4xdQIIQQQ8x", (0x12, "i386"): "dQIIQQQ4x",
    (0x13, "64"): "4xdQI4xQQ", (0x13, "i386"): "dQIQQ",
}


def legacy_file(counts, mtime=0, version=0x12, layout="64", order="<", cpu_type=60, is_kernel=0,
                nodes=128):
    """One of OProfile's sample files. `counts` has (key, samples) pairs."""
    rest = LEGACY_HEADERS[version, layout]
    header = b"DAE\n" + struct.pack(order + "6I", version, cpu_type, 0xff, 0, 100000, is_kernel)
    header += struct.pack(order + rest, 800.0, mtime, *[0] * (len(re.findall("[IQ]", rest)) - 1))
    used = b"".join(struct.pack(order + "QII", *count, 0) for count in [(7, 7), *counts])
    return (header + struct.pack(order + "II24x", nodes, len(counts) + 1) +
            used.ljust(nodes * 20, b"\0"))


def write_legacy_file(path, counts, **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(legacy_file(counts, **header))


class ReportTest(CommandTest):
    """The tools find self.data by themselves, since it is ./oprofile_data."""

    def setUp(self):
        super().setUp()
        self.data = self.folder / "oprofile_data"

    def play_recorder(self, name="current"):
        """Until the test ends, holds the lock that says an unfinished run is recording."""
        folder = os.open(self.data / "samples" / name, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        fcntl.lockf(folder, fcntl.LOCK_SH)

    def report(self, *words, **options):
        return self.run_command("opreport", *words, **options).stdout

    def page_profile(self, *words):
        """The JSON text in the HTML page that describes its sessions and functions."""
        packed = re.search(r'id="profile-part">([^<]*)', self.report("--html", *words))[1]
        return gzip.decompress(base64.b64decode(packed)).decode()

    def table(self, *words, **options):
        """The report from its titles on."""
        return re.sub(r"\A(?:(?:CPU: |Counted |Samples on |Processes with ).*\n)*", "",
                      self.report(*words, **options))

    def counts(self, *words, key="symbol", **options):
        """Each row's name, then its samples in each column."""
        return [(row[key], *[count["samples"] for count in row["counts"]])
                for row in json.loads(self.report("--json", *words, **options))["rows"]]

    def refusal(self, *words, **options):
        done = self.run_command(*words, status=1, **options)
        self.assertEqual(done.stdout, "")
        return done.stderr
