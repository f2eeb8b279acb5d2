# SPDX-License-Identifier: GPL-2.0-or-later
"""The fast ways to unwind give what libdw's rules give, address by address and stack by stack."""
import platform
import re
import shutil
import unittest

from support.harness import WORKLOADS, CommandTest, needs, prefix, slow, workload
from support.images import ImageTest, query_tool
from support.stacks import BUILD_FLAGS, PARTS

on_x86 = unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
not_on_arm = unittest.skipIf(platform.machine().startswith("arm"), "ARM's code has no briefs")

# Each is followed by an instruction. Those that no brief can hold come with their undoing.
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
        """Returns the share that has briefs, of the offsets that could."""
        *wrong, last = self.run_command(query_tool().with_name("check_briefs"), library, step,
                                        timeout=900).stdout.splitlines()
        self.assertEqual(wrong[:10], [])
        with_brief, left_out = map(int, last.split())
        return with_brief / (with_brief + left_out)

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


@not_on_arm
class Walks(CommandTest):
    def check(self, *words):
        # From there it finds the image reader.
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
