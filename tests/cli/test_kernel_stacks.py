# SPDX-License-Identifier: GPL-2.0-or-later
"""Stacks of samples in the kernel, on made-up records of perf_event."""
import platform
import struct
import unittest

from support.harness import workload
from support.recording import RecordingTest
from support.records import CHAIN_USER, EXIT, FORK, RecordWriter
from support.sessions import Binary
from support.stacks import BUILD_FLAGS, Stacks

NAMES = ("_stext", "do_group_exit", "do_exit", "begin_new_exec", "load_elf_binary", "__pfx_read",
         "read", "asm_sysvec_apic_timer_interrupt", "el1h_64_irq", "el1h_64_irq_handler", "tick",
         "_etext")
AT = {name: 0xffffffff81000000 + 0x100 * number for number, name in enumerate(NAMES)}
KALLSYMS = "".join(f"{address:x} T {name}\n" for name, address in AT.items())
PARENT, CHILD = 7, 8
BASE, SP = 0x550000000000, 0x7ffc00001000
EM_X86_64, RSP = 62, 7


class KernelStacksTest(RecordingTest):
    def replay(self, records, *mappings):
        records.write_capture(self.folder / "capture", mappings, KALLSYMS)
        self.run_command("oprofiled", "--replay=capture", "--cookies=capture/copies",
                         f"--session-dir={self.data}")
        return Stacks.parse(
            self.run_command("opexport", "--format=folded", "--value=samples").stdout)


class Interrupts(KernelStacksTest):
    def test_code_that_is_interrupted_at_its_first_byte_keeps_its_name(self):
        records = RecordWriter().exec(PARENT, "app")
        for entry in "asm_sysvec_apic_timer_interrupt", "el1h_64_irq":
            for interrupted in AT["read"], AT["do_exit"]:
                records.kernel_sample(PARENT, [AT["tick"], AT[entry] + 9, interrupted])
        # The same address is also where a function's last instruction, a call, returns to.
        records.kernel_sample(PARENT, [AT["el1h_64_irq_handler"], AT["do_exit"]])
        self.assertEqual(self.replay(records), {
            "[truncated];read;asm_sysvec_apic_timer_interrupt;tick": 1,
            "[truncated];do_exit;asm_sysvec_apic_timer_interrupt;tick": 1,
            "[truncated];read;el1h_64_irq;tick": 1,
            "[truncated];do_exit;el1h_64_irq;tick": 1,
            "[truncated];do_group_exit;el1h_64_irq_handler": 1})


@unittest.skipUnless(platform.machine() == "x86_64", "the stacks are x86-64's")
class ReleasedStacks(KernelStacksTest):
    """Each sample is at red_leaf()'s first byte, where the stack's top word names the caller."""

    def setUp(self):
        super().setUp()
        self.program = Binary(workload("call_tree", *BUILD_FLAGS))
        self.records = RecordWriter().exec(PARENT, "app")
        self.records.mapping(PARENT, BASE, 1 << 20, str(self.program.path))
        self.records.record(FORK, CHILD, PARENT, PARENT)

    def address(self, function):
        return BASE + self.program.offset(self.program.symbols[function][0])

    def add_sample(self, pid, kernel, caller):
        pc, returns = self.address("red_leaf"), self.address(caller) + 1
        self.records.kernel_sample(pid, [AT["tick"], AT[kernel] + 9, CHAIN_USER, pc, returns],
                                   (EM_X86_64, pc, {RSP: SP}), struct.pack("Q", returns))

    def stacks(self):
        return self.replay(self.records, (PARENT, BASE, self.program))

    def test_a_thread_whose_exit_is_announced_gets_no_callers_from_its_stack(self):
        self.add_sample(CHILD, "do_exit", "red_zone")
        self.records.record(EXIT, CHILD)
        self.add_sample(CHILD, "do_exit", "main")
        self.assertEqual(self.stacks(), {"[truncated];red_zone;red_leaf;do_exit;tick": 1,
                                         "[truncated];red_leaf;do_exit;tick": 1})

    def test_nor_does_a_child_whose_exec_has_woken_its_parent(self):
        self.add_sample(CHILD, "load_elf_binary", "red_zone")
        self.add_sample(CHILD, "begin_new_exec", "main")
        self.assertEqual(self.stacks(), {"[truncated];red_zone;red_leaf;load_elf_binary;tick": 1,
                                         "[truncated];red_leaf;begin_new_exec;tick": 1})
