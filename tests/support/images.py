# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds small images, learns the truth about them from binutils, and asks libop/image."""
import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from support.harness import CommandTest

ARM = "arm-linux-gnueabihf"
AARCH64 = "aarch64-linux-gnu"
POWER = "powerpc64le-linux-gnu"
RISCV = "riscv64-linux-gnu"

# The label `mark` stands at a known line of leaf(), inlined into middle(), inlined into work().
HEADER = """\
static inline __attribute__((always_inline)) int leaf(int n)
{
    __asm__ volatile(".globl mark\\nmark: nop");
    return n * 3;
}
"""
PROGRAM = """\
#include "include/leaf.h"
int puts(const char *);
int other(int);
volatile int sink;
static inline __attribute__((always_inline)) int middle(int n)
{
    return leaf(n) + sink;
}
static __attribute__((noinline)) int twin(int n) { return n + sink; }
__attribute__((noinline)) int work(int n)
{
    sink = n;
    return middle(n) + twin(n);
}
int main(int count, char **words) { return puts(words[0]) + work(count) + other(count); }
"""
OTHER = """\
extern volatile int sink;
static __attribute__((noinline)) int twin(int n) { return n * sink; }
int other(int n) { return twin(n) + 1; }
"""
# Function, file, line and declaration line at `mark`, innermost first.
CHAIN = [("leaf", "include/leaf.h", 3, 1), ("middle", "main.c", 7, 5), ("work", "main.c", 13, 10)]


class Symbol(NamedTuple):
    name: str
    address: int
    offset: int
    size: int


def query_tool():
    return Path(os.environ["OPSCOPE_TEST_BUILD"]) / "tests" / "tools" / "image_query"


def output_of(*words):
    return subprocess.run([str(word) for word in words], check=True, capture_output=True,
                          encoding="latin-1", env={**os.environ, "DEBUGINFOD_URLS": ""}).stdout


def sections(path):
    """Each section's number, with its name, address, file offset and size."""
    rows = re.findall(r"\[ *(\d+)\] (\S+) +\S+ +([0-9a-f]{8,}) ([0-9a-f]+) ([0-9a-f]+)",
                      output_of("readelf", "-SW", path))
    return {number: (name, *(int(field, 16) for field in fields))
            for number, name, *fields in rows}


def section(path, name):
    return next(Symbol(*row) for row in sections(path).values() if row[0] == name)


def symbols(path):
    """Offsets come from the sections, not from the segments that the library goes by."""
    table = sections(path)
    thumb_bit = int("ARM" in output_of("readelf", "-h", path))
    listing = output_of("readelf", "-sW", path).split("'.symtab'")[-1]
    found = []
    for value, size, kind, number, name in re.findall(
            r"(?m)^ *\d+: (\w+) +(\w+) (\w+) .*? (\d+) (\S+)$", listing):
        address = int(value, 16) & ~(thumb_bit if "FUNC" in kind else 0)
        if number in table:
            _, start, offset, _ = table[number]
            found.append(Symbol(name, address, address - start + offset, int(size, 0)))
    return found


def symbol(path, name):
    return next(found for found in symbols(path) if found.name == name)


def build_id(path):
    return re.search(r"Build ID: (\w+)", output_of("readelf", "-n", path))[1]


class ImageTest(CommandTest):
    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def compile(self, *words, compiler="gcc", output="program"):
        self.run_command(*compiler.split(), "-O1", "-g", "-o", output, *words)
        return self.folder / output

    def build(self, *flags, **options):
        self.write("include/leaf.h", HEADER)
        self.write("main.c", PROGRAM)
        self.write("other.c", OTHER)
        return self.compile("main.c", "other.c", *flags, **options)

    def stripped(self, program, *flags, strip="strip"):
        copy = program.with_name(program.name + "-stripped")
        self.run_command(strip, *flags, "-o", copy, program)
        return copy

    def split_off_debug_file(self, program, link=True):
        debug = program.with_name(program.name + ".debug")
        self.run_command("objcopy", "--only-keep-debug", program, debug)
        self.run_command("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link,
                         program)
        return debug

    def ask(self, path, *requests, flags=(), status=0, **options):
        """A request is a tuple of words and numbers. Returns the answers."""
        lines = "".join(" ".join(f"{part:x}" if isinstance(part, int) else part
                                 for part in request) + "\n" for request in requests)
        done = self.run_command(query_tool(), *flags, path, stdin=lines, status=status, **options)
        self.assertEqual(done.stderr, "")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def names(self, path, *offsets, flags=()):
        """What the recorder calls each offset."""
        answers = self.ask(path, *(("symbol", offset) for offset in offsets),
                           flags=["-r", *flags])
        return [answer and answer["name"] for answer in answers]

    def assert_chain(self, path, offset, **options):
        frames, warning = self.ask(path, ("frames", offset), ("warning",), **options)
        self.assertIsNone(warning)
        self.assertEqual(
            [(frame["function"], frame["file"], frame["line"], frame["declared_file"],
              frame["declared_line"]) for frame in frames],
            [(function, f"{self.folder}/{file}", line, f"{self.folder}/{file}", declared)
             for function, file, line, declared in CHAIN])
