# SPDX-License-Identifier: GPL-2.0-or-later
"""What the installed perf records, beside what perf itself makes of it."""
import os
import re
import shlex
import shutil
import signal
from collections import Counter
from pathlib import Path

from support.harness import NOBODY, needs, needs_root, slow, workload
from support.perf_test import PerfDataTest
from support.stacks import BUILD_FLAGS, PARTS, StackAssertions

RECORD = ("perf", "record", "--no-bpf-event", "-F", "2000", "-o", "perf.data")


@needs("perf")
@needs_root
class Recordings(PerfDataTest, StackAssertions):
    def setUp(self):
        super().setUp()
        self.program = [workload("three_to_one"), 0.2]

    def record(self, *words, events="cpu-clock", fills_cache=False, **options):
        return self.run_command(*RECORD, "-e", events, *["-N"] * (not fills_cache), *words,
                                **options)

    def perfs_samples(self, fields, name="perf.data", **options):
        script = self.run_command("perf", "script", "-i", name, "-G", "-F", fields, **options)
        return [line.split() for line in script.stdout.splitlines()]

    def assert_as_perf(self, name="perf.data"):
        totals, symbols = {}, Counter()
        for period, event, _, symbol in self.perfs_samples("period,event,ip,sym", name):
            samples, weight = totals.get(event[:-1], (0, 0))
            totals[event[:-1]] = samples + 1, weight + int(period)
            symbols[symbol] += 1
        self.assertEqual(self.totals(name), totals)
        ours = self.symbols(name)
        self.assertGreater(symbols["light"], 0)
        self.assertEqual((ours["heavy"], ours["light"]), (symbols["heavy"], symbols["light"]))

    def test_each_way_of_writing_the_file(self):
        for words in [], ["-z"], ["--threads"], ["--buildid-mmap"], ["-B"], ["--per-thread"]:
            with self.subTest(words):
                name = f"perf{''.join(words)}.data"
                self.record("-o", name, *words, *self.program)
                self.assert_as_perf(name)

    def test_several_events_and_a_group_that_its_leader_reads(self):
        for events in "cpu-clock,page-faults", "{cpu-clock,page-faults}:S":
            self.record(*self.program, events=events)
            self.assert_as_perf()

    def test_a_pipe_is_imported_as_it_flows(self):
        record = shlex.join(map(str, (*RECORD, "-e", "cpu-clock", "-z", "-o", "-", *self.program)))
        self.run_command("sh", "-c", f"{record} | tee perf.data | opimport -o out -")
        self.assert_as_perf()
        self.assertEqual(self.symbols("--session-dir=out"), self.symbols())

    def test_the_whole_system_has_perfs_images_and_the_running_kernels_names(self):
        self.record("-a", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=200000")
        theirs = Counter(image for name, _, image in (
            row for row in self.perfs_samples("comm,ip,dso") if row[0] == "dd"))
        ours = self.symbols("perf.data", "comm:dd", key="image")
        self.assertGreater(ours["vmlinux"], 0)
        self.assertEqual(ours["vmlinux"], theirs["([kernel.kallsyms])"])
        self.assertEqual(ours.total(), theirs.total())
        self.assertTrue(any("syscall" in name.lower() or "vfs_" in name
                            for name in self.symbols("perf.data", "comm:dd")))

    def test_copied_stacks_are_whole_and_true(self):
        parts = ["twins", "callback", "vdso", "system_calls", "threads"]
        self.record("--call-graph=dwarf", "-m", "16M", workload("call_tree", *BUILD_FLAGS), 60,
                    *parts)
        stacks = self.stacks()
        self.assert_none_invented(stacks)
        for part in parts:
            self.assertTrue(stacks.complete().matching(PARTS[part]), part)

    def test_without_build_ids_the_vdso_is_known_only_in_the_boot_that_was_recorded(self):
        self.record("-z", "--call-graph=dwarf", workload("call_tree", *BUILD_FLAGS), 60, "vdso")
        in_vdso = sum(row[-1] == "([vdso])" for row in self.perfs_samples("ip,dso"))
        self.assertGreater(in_vdso, 0)
        self.assert_none_invented(self.stacks())
        whole = self.stacks().complete().total()
        os.utime(self.folder / "perf.data", (10**9, 10**9))
        self.assertEqual(self.symbols()["[vdso]"], in_vdso)
        # A sample in the kernel can have the vdso among its callers.
        self.assertLessEqual(self.stacks().complete().total(), whole - in_vdso)

    def test_a_recorder_that_was_killed_leaves_named_samples(self):
        recorder = self.start_command(*RECORD, "-e", "cpu-clock", "-m", "1", self.program[0], 2)
        path = self.folder / "perf.data"
        self.wait_until(lambda: path.exists() and path.stat().st_size > 20000, "samples")
        child = int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())
        recorder.kill()
        os.kill(child, signal.SIGKILL)
        recorder.wait()
        self.assertGreater(self.symbols()["heavy"], 0)
        self.assertIn("perf was killed", self.notes())

    @needs("bzip2")
    def test_a_deleted_program_is_in_perfs_cache_and_then_in_its_archive(self):
        shutil.copy(self.program[0], self.folder / "app")
        self.record("./app", 0.2, events="cpu-clock:u", fills_cache=True)
        (self.folder / "app").unlink()
        self.assert_as_perf()
        expected = self.symbols()
        self.run_command("perf", "archive")
        shutil.rmtree(self.folder / ".debug")
        self.assertEqual(self.symbols(), expected)

    def test_a_program_that_was_rebuilt_meanwhile_is_not_named_by_its_last_build(self):
        builds = self.program[0], workload("three_to_one", "-Dheavy=later", "-Wl,--build-id=md5")
        self.record("sh", "-c", 'cp "$0" app; ./app 0.1; cp "$1" new; mv new app', *builds)
        self.assertNotIn("later", self.symbols())
        self.assertIn("replaced while perf ran", self.notes())

    def test_a_perf_map(self):
        pid = int(self.record(workload("jit"), "late-map", stdin="\n").stdout)
        self.addCleanup(os.unlink, f"/tmp/perf-{pid}.map")
        theirs = Counter(row[-1] for row in self.perfs_samples("ip,sym"))
        self.assertGreater(theirs["first"], 0)
        self.assertEqual(self.symbols()["first"], theirs["first"])

    @slow
    @needs("node")
    def test_the_files_of_perf_inject(self):
        script = "function hot(n) { let s = 0; while (n--) s = (s * 31 + n) | 0; return s }"
        self.record("-k", "mono", "node", "--perf-prof", "-e",
                    f"{script}; for (let i = 0; i < 100; i++) hot(1e6)")
        self.run_command("perf", "inject", "--jit", "-i", "perf.data", "-o", "jit.data")
        theirs = sum(":*hot" in " ".join(row) for row in self.perfs_samples("ip,sym", "jit.data"))
        self.assertGreater(theirs, 0)
        self.assertEqual(sum(count for name, count in self.symbols("jit.data").items()
                             if re.search(r":\*hot", name)), theirs)

    def test_a_user_without_privilege_reads_a_file(self):
        self.record("--call-graph=dwarf", *self.program)
        for path in self.folder, self.folder / "perf.data":
            os.chown(path, NOBODY, NOBODY)
        folded = self.run_command("opexport", "--format=folded", "perf.data", user=NOBODY)
        self.assertRegex(folded.stdout, "three_to_one;_start;.*main;heavy ")
