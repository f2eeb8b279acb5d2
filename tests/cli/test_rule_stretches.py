# SPDX-License-Identifier: GPL-2.0-or-later
"""A rule is cached for a stretch of code. Each byte in it, asked for alone, must have that rule."""
import itertools
import platform
import re
import unittest

from support.harness import CommandTest, needs
from support.images import query_tool

SPAN = 6000


class Stretches(CommandTest):
    def check(self, compiler, functions, least_shared=0.25):
        """In the C library, offsets of code are its addresses."""
        library = self.run_command(compiler, "-print-file-name=libc.so.6").stdout.strip()
        symbols = self.run_command("readelf", "-WS", "--dyn-syms", library).stdout
        starts = [re.search(r" \.plt +PROGBITS +(\w+)", symbols)[1],
                  *(re.search(rf": (\w+) .* {name}@", symbols)[1] for name in functions)]
        shared = 0
        for first in (int(start, 16) - 64 for start in starts):
            answers = [list(map(int, line.split())) for line in self.run_command(
                query_tool().with_name("unwind_rules"), library, "stretches", stdin="".join(
                    f"{first + step:x}\n" for step in range(SPAN))).stdout.splitlines()]
            runs = [number for number, (_, run) in enumerate(
                itertools.groupby(rule for rule, _, _ in answers)) for _ in run]
            for step, (_, start, size) in enumerate(answers):
                self.assertIn(first + step, range(start, start + size))
                ends = max(start - first, 0), min(start + size - first, SPAN) - 1
                self.assertEqual(runs[ends[0]], runs[ends[1]], hex(first + step))
                shared += size > 16
        self.assertGreater(shared, SPAN * len(starts) * least_shared)

    @unittest.skipIf(platform.machine().startswith("arm"), "ARM's rules are for one address each")
    def test_this_machine(self):
        self.check("cc", ("malloc", "clone", "sigaction"))

    @needs("aarch64-linux-gnu-gcc")
    def test_aarch64(self):
        self.check("aarch64-linux-gnu-gcc", ("malloc", "clone"))

    @needs("riscv64-linux-gnu-gcc")
    def test_riscv(self):
        """Debian 12's library has tables for a part of its functions only."""
        self.check("riscv64-linux-gnu-gcc", ("clone", "fclose"), 0.05)
