# SPDX-License-Identifier: GPL-2.0-or-later
"""What the module's stream says of copied stacks, periods and __init code, on made-up streams."""
import platform
import re
import unittest

from support.harness import workload
from support.recording import RecordingTest
from support.sessions import Binary
from support.stacks import BUILD_FLAGS, Stacks
from support.streams import (CPU_SWITCH, INIT_FUNCTION, KERNEL_ENTER, PERIOD, TRACE_BEGIN,
                             TRACE_STATUS, USER_CODE, USER_REGISTERS, USER_STACK, StreamWriter)

COOKIE, BASE, SP = 5, 0x550000000000, 0x7ffc00001000
RBP, RSP = 6, 7


class StreamTest(RecordingTest):
    def replay(self, stream, *words):
        (self.folder / "raw").write_bytes(stream.bytes)
        return self.run_command("oprofiled", "--replay=raw", f"--session-dir={self.data}", *words)

    def stacks(self):
        return Stacks.parse(
            self.run_command("opexport", "--format=folded", "--value=samples").stdout)


@unittest.skipUnless(platform.machine() == "x86_64", "the stacks are x86-64's")
class CopiedStacks(StreamTest):
    """red_leaf() has put red_zone()'s frame pointer into the red zone, and uses the register."""

    def setUp(self):
        super().setUp()
        self.program = Binary(workload("call_tree", *BUILD_FLAGS))
        self.stream = StreamWriter().define(COOKIE, self.program.path).record(CPU_SWITCH, 0)
        self.stream.task(7, 7, COOKIE).image(COOKIE)

    def after(self, function, instruction):
        """The offset of the instruction behind the one that matches."""
        code = self.run_command("objdump", "--no-show-raw-insn", f"--disassemble={function}",
                                self.program.path).stdout
        return self.program.offset(int(re.search(rf"{instruction}.*\n *(\w+):", code)[1], 16))

    def add_sample(self, *pieces):
        pc = self.after("red_leaf", r"mov +\$0x30d40")
        registers = [{RSP: SP, RBP: 1234}.get(number, 0) for number in range(16)]
        self.stream.record(TRACE_BEGIN).samples(1, pc)
        self.stream.extended(USER_REGISTERS, "QQII16Q", BASE + pc, 2**64 - 1, 62, 16, *registers)
        self.stream.extended(USER_CODE, "4Q", BASE, BASE + (1 << 20), 0, COOKIE)
        for address, *words in pieces:
            self.stream.extended(USER_STACK, f"{1 + len(words)}Q", address, *words)
        self.stream.extended(TRACE_STATUS, "II", 0, 0)

    def test_a_walk_reads_the_red_zone_and_crosses_missing_pages(self):
        frame = SP + (100 << 10)
        returns = BASE + self.after("red_zone", "call.*red_leaf")
        top = (frame - 64, *[0] * 9, BASE + self.after("main", r"call +\*"))
        self.add_sample((SP - 16, frame, 0, returns), top)
        self.add_sample((SP, returns), top)
        self.add_sample((SP - 16, frame, 0, returns))
        self.add_sample()
        self.replay(self.stream)
        self.assertEqual(self.stacks(), {"[truncated];main;red_zone;red_leaf": 1,
                                         "[truncated];red_zone;red_leaf": 2,
                                         "[truncated];red_leaf": 1})

    def test_lost_stacks_are_counted_in_a_note(self):
        for _ in range(3):
            self.stream.record(TRACE_BEGIN).samples(1, self.after("red_leaf", "dec"))
            self.stream.extended(TRACE_STATUS, "II", 2, 0)
        self.replay(self.stream)
        self.assertIn("3 samples lost their user stacks", self.run_command("opreport").stderr)
        self.assertEqual(self.stacks(), {"[truncated];red_leaf": 3})


class Kernel(StreamTest):
    def test_init_functions_are_named_for_their_batch_and_by_their_build(self):
        stream = StreamWriter().record(CPU_SWITCH, 0).task(7, 7, 0).record(KERNEL_ENTER)
        for layout, names, samples in ((1, b"ext4 mount_root", 4), (2, b"ext4 check_disk", 2)):
            stream.extended(INIT_FUNCTION, "Q4I", 0xbf001000, 64, 0, layout, 0, text=names)
            stream.samples(samples, 0xbf001008).samples(1, 0xbf001020)
        stream.samples(1, 0xbf001040).record(CPU_SWITCH, 1).samples(8, 0xbf001008)
        self.replay(stream)
        self.assertEqual(self.samples_by("symbol"),
                         {"mount_root": 5, "check_disk": 3, "/no-vmlinux": 9})

    def test_a_stretched_period_gets_a_note(self):
        stream = StreamWriter().record(CPU_SWITCH, 0).task(7, 7, 0).record(KERNEL_ENTER)
        self.replay(stream.samples(1, 8), "--event=CPU_CYCLES:100000")
        self.assertNotIn("swamped", self.run_command("opreport").stderr)
        stream.extended(PERIOD, "QII", 800000, 0, 0).samples(1, 8)
        self.replay(stream, "--event=CPU_CYCLES:100000")
        self.assertIn("up to 8 times as long", self.run_command("opreport").stderr)
