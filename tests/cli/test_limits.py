# SPDX-License-Identifier: GPL-2.0-or-later
"""docs/reference/limits.md: an input at its limit is taken, and one past it is refused."""
import json
import os
from pathlib import Path

from support import streams
from support.harness import SANITIZER_STATUS
from support.machine import EventsTest
from support.sessions import Image, Session, write_legacy_file

MIB = 1 << 20


class Limits(EventsTest):
    def setUp(self):
        super().setUp()
        # So that a refusal fails the test if it comes only after reading a huge file.
        self.env["ASAN_OPTIONS"] = f"exitcode={SANITIZER_STATUS}:max_allocation_size_mb=128"

    def grow(self, name, size):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.truncate(path, size)
        return path

    def replay(self, out, *options, status=0):
        self.write("stream", bytes(out.bytes))
        return self.run_command("oprofiled", "--replay=stream", "--word-size=8",
                                "--session-dir=oprofile_data", *options, status=status).stderr

    def test_sizes_of_files(self):
        self.event_files("x/y", events="")
        for name, limit, words in (("own/x/y/events", 4 * MIB, ("ophelp", "-c", "x/y")),
                                   ("rc", MIB, ("opcontrol", "--config=rc", "--status"))):
            self.write(name, b"#" * limit)
            self.run_command(*words)
            self.grow(name, limit + 1)
            self.assertIn(f"larger than the limit of {limit} bytes", self.refused(*words))
        self.grow("cookies", 256 * MIB + 1)
        self.assertIn("cookies is larger than the limit",
                      self.replay(streams.StreamWriter(), "--cookies=cookies", status=1))

    def test_an_old_sample_file_costs_only_itself(self):
        folder = "oprofile_data/samples/current/{kern}/no-vmlinux/{dep}/{kern}/no-vmlinux"
        write_legacy_file(self.folder / folder / "A.1.0.all.all.all", [(16, 5)])
        self.grow(f"{folder}/B.1.0.all.all.all", 1024 * MIB + 1)
        done = self.run_command("opreport")
        self.assertRegex(done.stderr, "B.1.0.all.all.all is larger than the limit.*left out")
        self.assertRegex(done.stdout, " 5 100.000 ")

    def test_event_files(self):
        def chain(count):
            for number in range(1, count):
                self.event_files(f"x/{number}", events=f"include:x/{number - 1}")
            self.event_files("x/0", events="")
            return {"events": f"include:x/{count - 2}"}

        def masks(count):
            return {"events": "", "unit_masks": "name:a type:exclusive\n" + "0x1\n" * count}

        def merges(count):
            return {**masks(1), "events": "event:0x1 name:E um:" + ",".join("a" * count)}

        def events(count):
            return {"events": "event:0x1 name:E\n" * count}

        def mappings(count):
            return {"events": "",
                    "event_mappings": "event:0x1 mmcr0:0x0 mmcr1:0x0 mmcra:0x0\n" * count}

        for make, limit in ((chain, 64), (masks, 64), (merges, 8), (events, 32768),
                            (mappings, 32768)):
            with self.subTest(make.__name__):
                cpu_type = f"x/{make.__name__}"
                self.event_files(cpu_type, **make(limit))
                self.ophelp("-c", cpu_type, "-r")
                self.event_files(cpu_type, **make(limit + 1))
                self.assertRegex(self.refused("ophelp", "-c", cpu_type, "-r"),
                                 rf":\d+: .*(more than|at most) {limit} ")

    def test_specifications(self):
        self.ophelp("-e", "faults:0x" + "1".rjust(1015, "0"))
        self.assertIn("longer than 1024 bytes",
                      self.refused("ophelp", "-e", "faults:0x" + "1".rjust(1016, "0")))
        self.assertIn("a differential is written", self.refused("opreport", "-l", *"{{a}}{}"))

    def test_a_stream_keeps_what_came_before_a_long_record_and_cuts_a_deep_stack(self):
        out = streams.StreamWriter().task(1, 1, 0).record(streams.KERNEL_EXIT)
        out.record(streams.TRACE_BEGIN).words(*[0x1000, 0] * 5000)
        out.extended(streams.TRACE_STATUS, "II", 1, 0).extended(1000, "8192x")
        offset = len(out.bytes)
        self.assertRegex(self.replay(out.extended(1000, "8200x"), "--callgraph=4095", status=1),
                         f"offset {offset}: .* cannot be 1025 words long")
        stack = self.run_command("opexport", "--format=folded").stdout.split(";")
        self.assertEqual((stack[1], len(stack[2:])), ("[truncated]", 4096))

    def test_a_stored_stack(self):
        frame = Image("/program", {"again": (16, 16)}).at("again")
        for depth in (8192, 8193):
            Session().add(3, *[frame] * depth).write(self.folder / "oprofile_data", str(depth))
        report = json.loads(self.run_command("opreport", "-c", "--json", "session:8192").stdout)
        self.assertEqual(report["columns"][0]["samples"], 3)
        self.assertRegex(self.refused("opreport", "session:8193"), "8193.*a stack is deeper")

    def test_a_small_map_cannot_describe_gigabytes_of_code(self):
        for name, count in (("large", 2), ("huge", 100)):
            self.write(name, "".join(f"{i * 64 * MIB:x} {64 * MIB:x} code\n" for i in range(count)))
        done = self.run_command(Path(os.environ["OPSCOPE_TEST_BUILD"]) / "tests/fuzz/replay",
                                "--whole", "perf_map", self.folder / "large", self.folder / "huge")
        self.assertEqual(done.stdout, "large accepted\nhuge refused\n")
