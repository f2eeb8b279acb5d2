# SPDX-License-Identifier: GPL-2.0-or-later
"""The compact unwind rows say what libdw's rules say, address by address."""
import platform
import re
import shutil
import unittest

from support.harness import needs, slow
from support.images import ImageTest, query_tool

on_x86 = unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
not_on_arm = unittest.skipIf(platform.machine().startswith("arm"), "ARM's code has no rows")

# Each is followed by an instruction. Those that no row can hold come with their undoing.
DIRECTIVES = """\
def_cfa_offset 32; offset 6, -16; remember_state; def_cfa_register 6; remember_state; restore 6
restore_state; restore_state; register 6, 3; same_value 6; undefined 6; restore 6
offset 6, -4096; offset 6, 8; val_offset 6, -16; offset 6, -24; offset 16, -16; undefined 16
register 16, 0; restore 16; def_cfa 3, 16; def_cfa 7, 32760; def_cfa_offset 32768; def_cfa_offset 12
def_cfa_offset 16; offset 7, -8; same_value 7; escape 0x10, 3, 2, 0x77, 0
escape 0x10, 6, 2, 0x77, 0; restore 6; escape 0x0f, 3, 0x77, 8, 6; def_cfa 7, 8; escape 0x2e, 16
escape 0x11, 6, 2; escape 0x13, 0x7c; def_cfa_offset 64"""


class Tables(ImageTest):
    def check(self, library, step):
        """Of the offsets whose rule would fit a row, returns the share that has one."""
        *wrong, last = self.run_command(query_tool().with_name("check_compact_rows"), library,
                                        step, timeout=900).stdout.splitlines()
        self.assertEqual(wrong[:10], [])
        with_row, left_out = map(int, last.split())
        return with_row / (with_row + left_out)

    def check_installed(self, name, *compiler, step=61):
        found = self.run_command(*compiler, f"-print-file-name={name}").stdout.strip()
        self.assertGreater(self.check(found, step), 0.9)

    @not_on_arm
    def test_this_machines_c_library(self):
        self.check_installed("libc.so.6", "cc")

    @on_x86
    def test_i386(self):
        self.check_installed("libc.so.6", "cc", "-m32")

    @needs("aarch64-linux-gnu-gcc")
    def test_aarch64(self):
        self.check_installed("libc.so.6", "aarch64-linux-gnu-gcc")

    @needs("riscv64-linux-gnu-gcc")
    def test_riscv(self):
        self.check_installed("libc.so.6", "riscv64-linux-gnu-gcc")

    @slow
    @not_on_arm
    @needs("clang")
    def test_llvm(self):
        needed = self.run_command("ldd", shutil.which("clang")).stdout
        self.assertGreater(self.check(re.search(r"=> (\S+libLLVM\S+)", needed)[1], 997), 0.99)

    @on_x86
    def test_unusual_instructions_and_rows_of_any_length(self):
        def function(filler, *first):
            steps = (*first, *re.split("; |\n", DIRECTIVES))
            return "".join((".cfi_startproc\n",
                            *(f".cfi_{step}\n.skip {filler}, 0x90\n" for step in steps),
                            ".cfi_endproc\nret\n"))

        source = self.write("odd.s", function(1) * 20 + function(1, "signal_frame") +
                            function(70) + function(300) + function(70000) + function(3))
        self.run_command("cc", "-shared", "-nostdlib", "-o", "odd.so", source)
        self.assertGreater(self.check("odd.so", 13), 0.7)
