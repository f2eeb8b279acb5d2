# SPDX-License-Identifier: GPL-2.0-or-later
"""Unwind rules that are traced through RISC-V code, against the compiler's tables for that code."""
import re

from support.harness import SOURCE, WORKLOADS, needs, slow
from support.images import RISCV, ImageTest, output_of, query_tool

SOURCES = (WORKLOADS / "call_tree.c", SOURCE / "libop/base/table.c", SOURCE / "libop/base/text.c")


@needs(f"{RISCV}-gcc")
class RiscvRules(ImageTest):
    def rules(self, library, offsets):
        return self.run_command(query_tool().with_name("unwind_rules"), library, timeout=900,
                                stdin="".join(f"{at:x}\n" for at in offsets)).stdout.splitlines()

    @staticmethod
    def instructions(library):
        """In a library, offsets are addresses."""
        listing = output_of(f"{RISCV}-objdump", "-d", "-j", ".text", library)
        return [(int(address, 16), len(code) // 2, text) for address, code, text
                in re.findall(r"\n +(\w+):\t(\w+) *\t(?!nop|unimp)(.*)", listing)]

    def installed(self, name):
        return self.run_command(f"{RISCV}-gcc", f"-print-file-name={name}").stdout.strip()

    def compare(self, library):
        """Returns the rules that differ from the table's, and the share that was found."""
        self.run_command(f"{RISCV}-objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", library,
                         "without")
        offsets = []
        for address, size, text in self.instructions(library):
            # An odd offset stands for the call that ends there.
            offsets += [address] + [address + size - 1] * text.startswith("jal")
        rows = [row for row in zip(offsets, self.rules("without", offsets),
                                   self.rules(library, offsets)) if row[2] not in ("none", "root")]
        self.assertGreater(len(rows), 1000)
        # The stack pointer and the frame pointer can both lead to the caller. While the link
        # register has the return address too, either place serves.
        wrong = {hex(at): (rule, truth) for at, rule, truth in rows
                 if rule[:3] == truth[:3] and rule != truth
                 and (rule.split()[0] != truth.split()[0] or rule.count("*") == truth.count("*"))}
        return wrong, sum(rule != "none" for _, rule, _ in rows) / len(rows)

    def check(self, *flags):
        wrong, found = self.compare(self.compile(
            "-O2", "-g0", "-shared", "-fPIC", "-nostartfiles", "-fasynchronous-unwind-tables",
            "-D_GNU_SOURCE", f"-I{SOURCE}", *flags, *SOURCES, compiler=f"{RISCV}-gcc"))
        self.assertEqual(wrong, {})
        self.assertGreater(found, 0.95)

    def test_compressed_instructions(self):
        self.check()

    def test_full_size_instructions_and_frame_pointers(self):
        self.check("-march=rv64g", "-mno-relax", "-fno-omit-frame-pointer")

    @slow
    def test_the_c_library(self):
        wrong, found = self.compare(self.installed("libc.so.6"))
        self.assertEqual(wrong, {})
        self.assertGreater(found, 0.95)

    def test_the_resolver_of_lazy_binding_has_a_frame_that_its_table_leaves_out(self):
        loader = self.installed("ld-linux-riscv64-lp64d.so.1")
        code = self.instructions(loader)
        texts = "".join(f"{text}\n" for _, _, text in code)
        found = re.search(r"addi?\tsp,sp,-(\d+)\nsd\tra,(\d+)\(sp\)\n(f?sd\t.*\n)+"
                          r"slli?\ta1,t1,0x1\n(.*\n){3,6}?(?=jal)", texts)
        address, size, _ = code[texts.count("\n", 0, found.end())]
        self.assertEqual(self.rules(loader, [address + size - 1]),
                         [f"r2+{found[1]} *r2+{found[2]}"])
