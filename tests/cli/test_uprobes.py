# SPDX-License-Identifier: GPL-2.0-or-later
"""A function's calls as an event. Only the tests' own files are probed."""
import re
import unittest
from pathlib import Path

from support.harness import NOBODY, needs, needs_root, slow, workload
from support.recording import RecordingTest


@needs_root
@needs("g++")
@unittest.skipUnless(Path("/sys/bus/event_source/devices/uprobe").exists(), "needs the uprobe PMU")
class Uprobes(RecordingTest):
    def setUp(self):
        super().setUp()
        self.program = workload("callers.cpp", compiler="g++")
        self.take = f"uprobe:{self.program}:app::take"

    def values(self, *spec):
        return {name: int(value) for value, name in
                re.findall(r"(?m)^(\d+) .* (\w+)$", self.report("-ln", *spec))}

    def test_calls_and_arguments_count_for_the_caller_in_threads_and_children(self):
        give = f"uprobe:{self.program}:app::give(char, long)"
        self.run_command("operf", "-e", f"{self.take},{give},{self.take}:arg0", "-e",
                         f"{self.take}::arg0*arg1", self.program)
        self.assertEqual(self.values(f"event:{self.take}", "unit-mask:0"),
                         {"often": 50, "seldom": 2, "in_child": 1})
        self.assertEqual(self.values("unit-mask:1"), {"often": 150, "seldom": 1000, "in_child": 20})
        self.assertEqual(self.values("unit-mask:3"), {"often": 300, "seldom": 7000, "in_child": 20})
        self.assertEqual(self.values("event:" + give.replace(",", "\\,")), {"in_child": 1})

    def test_stacks_end_at_the_call_and_replay_alike(self):
        self.run_command("operf", "-g", "--capture=capture", "-e", f"{self.take}:arg0",
                         self.program)
        folded = self.run_command("opexport", "--format=folded").stdout
        self.assertRegex(folded, r";main;often 150\n")
        self.assertRegex(folded, r";main;in_child 20\n")
        self.assert_replay_is_the_same()

    @slow
    def test_a_file_is_found_by_its_name_and_other_programs_are_left_out(self):
        path = {"LD_LIBRARY_PATH": str(self.program.parent)}
        cat = self.start_command("cat")
        operf = self.start_command("operf", "-e", "uprobe:callers:often", f"--pid={cat.pid}",
                                   env=path)
        self.await_start(operf)
        self.run_command(self.program)
        cat.stdin.close()
        self.assertIn(" 0 samples", operf.stderr.read())
        self.run_command("operf", "-e", "uprobe:callers:often", self.program, env=path)
        self.assertEqual(self.values(), {"main": 1})

    def test_refusals(self):
        self.folder.chmod(0o777)
        for spec, reason, user in (
                (f"uprobe:{self.program}:app::give", r"several.*give\(int\) at 0x", None),
                (f"uprobe:{self.program}:take", r"it has app::take\(long, long\)", None),
                (f"{self.take}:arg9", "arg0 to arg7", None),
                ("uprobe:often", "FILE:FUNCTION", None),
                ("uprobe:no-such-file:f", "give its path", None), (self.take, "sudo", NOBODY)):
            with self.subTest(spec):
                done = self.run_command("operf", "-d", user or "root", "-e", spec, "true",
                                        status=125, user=user)
                self.assertRegex(done.stderr, reason)
