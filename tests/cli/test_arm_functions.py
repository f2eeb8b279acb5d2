# SPDX-License-Identifier: GPL-2.0-or-later
"""The functions and the entry point of stripped ARM programs, against their symbols."""
import re
from collections import defaultdict

from support.harness import SOURCE, WORKLOADS, needs
from support.images import ARM, ImageTest, output_of, query_tool, symbol, symbols

SOURCES = (WORKLOADS / "call_tree.c", SOURCE / "libop/arch/arm_instruction.c",
           *(SOURCE / "libop/base" / f"{name}.c" for name in ("table", "text", "buffer", "error")))
# As in glibc before 2.34, it makes its call more than 48 bytes in.
LONG_ENTRY = """\
    .syntax unified
    .thumb
    .globl _start
    .thumb_func
_start:
    ldr r0, =0x12345678
    .rept 15
    mov.w r1, #0
    .endr
    bl work
returned:
    bl work
    .ltorg
    .thumb_func
work:
    bx lr
"""


@needs(f"{ARM}-gcc")
class ArmFunctions(ImageTest):
    def judge(self, program):
        """The functions that share their name with another, those that have several, and all."""
        functions = {int(address, 16) & ~1 for address in re.findall(
            r": (\w+) +\d\d+ FUNC +\w+ +\w+ +\d", output_of("readelf", "-Ws", program))}
        truth = {found.offset: found for found in symbols(program)
                 if found.address in functions and found.size}
        places = [(start, start + distance) for start, found in truth.items()
                  for distance in (0, found.size // 4 * 2, found.size - 2)]
        names = self.names(self.stripped(program, strip=f"{ARM}-strip"),
                           *(place for _, place in places))
        self.assertNotIn(None, names)
        owners, parts = defaultdict(set), defaultdict(set)
        for (start, _), name in zip(places, names):
            owners[name].add(truth[start].name)
            parts[truth[start].name, start].add(name)
        return ([name for group in owners.values() if len(group) > 1 for name in group],
                [name for (name, _), group in parts.items() if len(group) > 1], truth)

    def check(self, *flags):
        program = self.compile("-O2", "-D_GNU_SOURCE", f"-I{SOURCE}", "-pthread", *flags, *SOURCES,
                               "-Wl,--unresolved-symbols=ignore-all", compiler=f"{ARM}-gcc")
        merged, split, truth = self.judge(program)
        self.assertGreater(len(truth), 50)
        # libgcc's division is assembly, whose functions run into each other.
        self.assertEqual([name for name in merged + split if "div" not in name], [])
        return program

    def test_one_entry_that_cannot_unwind(self):
        self.assertIn("contains 1 entry", output_of("readelf", "-u", self.check("-mthumb")))

    def test_arm_code(self):
        self.check("-marm")

    def test_entries_that_the_linker_has_merged(self):
        self.check("-mthumb", "-funwind-tables")

    def test_the_c_library(self):
        """Its assembly has functions that fall into others, and jumps into their middle."""
        merged, split, truth = self.judge(self.build("-static", compiler=f"{ARM}-gcc"))
        self.assertGreater(len(truth), 500)
        self.assertLess(len(merged) + len(split), 0.03 * len(truth), (merged, split))

    def test_the_entry_point_is_the_root_up_to_its_end_and_no_further(self):
        program = self.compile(self.write("start.s", LONG_ENTRY), "-nostdlib", "-static", "-g0",
                               compiler=f"{ARM}-gcc")
        offsets = symbol(program, "returned").offset - 1, symbol(program, "work").offset
        rules = self.run_command(query_tool().with_name("unwind_rules"),
                                 self.stripped(program, strip=f"{ARM}-strip"),
                                 stdin="".join(f"{offset:x}\n" for offset in offsets))
        self.assertEqual(rules.stdout.splitlines(), ["root", "r13+0 r14+0"])
