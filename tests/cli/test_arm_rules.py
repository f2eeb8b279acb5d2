# SPDX-License-Identifier: GPL-2.0-or-later
"""Unwind rules for ARMv7 code without DWARF, against the compiler's DWARF for the same code."""
import re

from support.harness import SOURCE, WORKLOADS, CommandTest, needs
from support.images import query_tool

TOOLS = "arm-linux-gnueabihf-"
SOURCES = (WORKLOADS / "call_tree.c", SOURCE / "libop/base/table.c", SOURCE / "libop/base/text.c",
           SOURCE / "libop/base/buffer.c")


@needs(f"{TOOLS}gcc")
class ArmRules(CommandTest):
    def rules(self, program, offsets):
        return self.run_command(query_tool().with_name("unwind_rules"), program, stdin="".join(
            f"{offset:x}\n" for offset in offsets)).stdout.splitlines()

    def check(self, *flags):
        """In a library, offsets are addresses. An odd one stands for the call that ends there."""
        self.run_command(f"{TOOLS}gcc", "-O2", "-g", "-shared", "-fPIC", "-nostartfiles",
                         "-D_GNU_SOURCE", f"-I{SOURCE}", *flags, *SOURCES, "-o", "with")
        self.run_command(f"{TOOLS}strip", "with", "-o", "without")
        listing = self.run_command(f"{TOOLS}objdump", "-d", "-j", ".text", "with").stdout
        offsets = []
        for address, code, name in re.findall(r"\n +(\w+):\t([\w ]+)\t(?!nop)([a-z]+)", listing):
            offsets.append(int(address, 16))
            if name in ("bl", "blx"):
                offsets.append(int(address, 16) + len(code.replace(" ", "")) // 2 - 1)

        found = dict(zip(offsets, self.rules("without", offsets)))
        truth = dict(zip(offsets, self.rules("with", offsets)))
        # The stack pointer and the frame pointer can both lead to the caller.
        wrong = {hex(at): (rule, truth[at]) for at, rule in found.items()
                 if rule[:3] == truth[at][:3] and rule.split()[0] != truth[at].split()[0]}
        missing = [hex(at) for at, rule in found.items() if rule == "none"]
        self.assertGreater(len(offsets), 1000)
        self.assertEqual(wrong, {})
        self.assertLess(len(missing), 0.01 * len(offsets), missing)

    def test_thumb_without_tables(self):
        self.check("-mthumb")

    def test_thumb_with_exidx(self):
        self.check("-mthumb", "-funwind-tables")

    def test_arm_without_tables(self):
        self.check("-marm")
