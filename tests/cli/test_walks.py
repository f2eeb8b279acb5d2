# SPDX-License-Identifier: GPL-2.0-or-later
"""Compact unwind rows give what libdw's rules give, stack by stack."""
import platform
import re
import shutil
import unittest

from support.harness import WORKLOADS, CommandTest, needs, prefix, slow, workload
from support.images import query_tool
from support.stacks import BUILD_FLAGS, PARTS

on_x86 = unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
not_on_arm = unittest.skipIf(platform.machine().startswith("arm"), "ARM's code has no compact rows")


@not_on_arm
class Walks(CommandTest):
    def check(self, *words):
        # From there it finds the symbolizer.
        operf = shutil.copy(query_tool().with_name("checked_operf"), prefix() / "bin")
        said = self.run_command(operf, "-F", "4000", "-g", *words).stderr
        walks, different = map(int, re.search(
            r"(\d+) walks, (\d+) different", said).groups())
        self.assertEqual(different, 0)
        self.assertGreater(walks, 200)

    def test_the_known_tree_in_whole_and_in_cut_copies(self):
        for flags in ((), ("-fno-omit-frame-pointer",)):
            program = workload("call_tree", *BUILD_FLAGS, *flags)
            self.check(program, 30, *PARTS)
            self.check("--stack-size=256", program, 30, *PARTS)

    @on_x86
    def test_i386(self):
        self.check(workload("call_tree", *BUILD_FLAGS, "-m32"), 30, *PARTS)

    def test_a_compiler_that_starts_many_programs(self):
        self.check("sh", "-c", 'for each in 1 2 3 4 5; do cc -O2 -c "$@"; done', "sh",
                   WORKLOADS / "call_tree.c", *BUILD_FLAGS)

    @slow
    @needs("clang++")
    def test_clang(self):
        self.check("clang++", "-O2", "-c", WORKLOADS / "containers.cpp")
