# SPDX-License-Identifier: GPL-2.0-or-later
"""Captures of perf_event: real ones replay to the same profile, made-up ones to known counts."""
import os
import shutil
import stat

from support import records
from support.harness import NOBODY, needs_root, workload
from support.recording import RecordingTest, as_user, spinner
from support.records import RecordWriter
from support.sessions import shared_demo
from support.stacks import BUILD_FLAGS, PARTS, StackAssertions, Stacks

PRIVATE = "is private: it holds copies of stacks"


class RealCaptures(StackAssertions, RecordingTest):
    def capture(self, *words, **options):
        return self.record("--capture=capture", *words, rate=2000, **options).stderr

    def test_whole_stacks_of_a_program_that_has_gone(self):
        program = shutil.copy(workload("call_tree", *BUILD_FLAGS), self.folder)
        self.capture("-g", program, 60, *PARTS)
        os.unlink(program)
        self.assert_replay_is_the_same()
        self.assert_call_tree(Stacks.parse(
            self.run_command("opexport", "--format=folded", "--value=samples").stdout))

    def test_many_processes_whose_threads_and_cpus_are_kept_apart(self):
        script = f"for n in 1 2 3 4 5 6; do {spinner('one')} 20 & {spinner('two')} 20; done; wait"
        self.capture("--separate-thread", "--separate-cpu", "sh", "-c", script)
        self.assert_replay_is_the_same()
        self.assertLessEqual({"one", "two"}, set(self.samples_by("symbol")))

    @needs_root
    def test_the_whole_system_through_the_daemon(self):
        self.opcontrol("--start", "--source=perf", "--callgraph=50",
                       f"--capture={self.folder}/capture")
        self.run_command(spinner("one"), 300)
        self.opcontrol("--shutdown")
        self.assert_replay_is_the_same()
        self.assertGreater(self.samples_by("symbol")["one"], 200)

    @needs_root
    def test_waits(self):
        self.capture("--off-cpu", "sh", "-c", "sleep 0.3; sleep 1.2")
        self.assert_replay_is_the_same(spec=["event:OFF_CPU"])

    @needs_root
    def test_waits_that_are_open_at_each_stop(self):
        self.start_command("sleep", 600)
        for start in ("--off-cpu", "--stack-size=4096", f"--capture={self.folder}/capture"), ():
            self.opcontrol("--start", *start)
            self.opcontrol("--stop")
        self.opcontrol("--shutdown")
        self.assert_replay_is_the_same(spec=["event:OFF_CPU"])

    def test_a_capture_that_is_not_whole_says_so(self):
        self.capture("-g", spinner("one"), 100)
        replay = "oprofiled", "--replay=capture", "--session-dir=again"
        self.assertNotIn("warning", self.run_command(*replay).stderr)
        shutil.rmtree(self.folder / "capture/images")
        path = self.folder / "capture/records"
        each = list(records.split(path.read_bytes()))
        last = max(index for index, record in enumerate(each) if record[4] == records.SAMPLE)
        path.write_bytes(b"".join(each[:last]))
        said = self.run_command(*replay).stderr
        self.assertRegex(said, r"stacks are truncated at \S+/spinner, since the capture lacks")
        self.assertIn("the capture ends before its recording did", said)
        path.unlink()
        self.assertIn("neither of the files", self.run_command(*replay, status=1).stderr)

    @as_user
    def test_a_users_capture(self):
        os.chown(self.folder, NOBODY, NOBODY)
        self.capture("-g", spinner("one"), 200, user=NOBODY)
        self.assert_replay_is_the_same(user=NOBODY)

    def test_only_a_capture_with_stack_bytes_says_that_it_is_private(self):
        self.assertNotIn(PRIVATE, self.capture(spinner("one"), 20))
        shutil.rmtree(self.folder / "capture")
        self.assertIn(PRIVATE, self.capture("-g", spinner("one"), 20))
        self.assertIn("\n# Private: ", (self.folder / "capture/manifest").read_text())
        self.assertEqual(stat.S_IMODE((self.folder / "capture/records").stat().st_mode), 0o600)

    @needs_root
    def test_a_commands_capture_has_nothing_of_other_programs(self):
        other = self.start_command(spinner("bystander"), 60000)
        self.capture("-g", spinner("one"), 200)
        other.kill()
        content = (self.folder / "capture/records").read_bytes()
        pids = {records.numbers(each, 2)[1] for each in records.split(content)}
        self.assertNotIn(other.pid, pids)
        self.assertNotIn(b"bystander", content)

    def test_a_commands_capture_names_only_the_cgroups_that_it_ran_in(self):
        own, _ = self.make_cgroup("own"), self.make_cgroup("foreign")
        self.capture("sh", "-ec", f"echo $$ >{own}/cgroup.procs; {spinner('one')} 50")
        content = (self.folder / "capture/records").read_bytes()
        self.assertIn(b"-own", content)
        self.assertNotIn(b"-foreign", content)

    def test_a_folder_that_holds_a_capture_is_not_overwritten(self):
        self.capture(spinner("one"), 20)
        before = (self.folder / "capture/records").read_bytes()
        self.assertIn("capture", self.capture("true", status=125))
        self.assertEqual((self.folder / "capture/records").read_bytes(), before)


class MadeUpCaptures(RecordingTest):
    BASE = 0x10000000

    def setUp(self):
        super().setUp()
        self.demo, self.out, self.mappings = shared_demo(), RecordWriter(), []

    def map(self, pid, image, start=BASE):
        self.out.mapping(pid, start, 0x100000, str(image.path), len(self.mappings))
        self.mappings.append((pid, start, image))

    def run_in(self, pid, count, symbol, start=BASE):
        image = self.demo.library if symbol == "mix" else self.demo.program
        self.out.samples(count, pid, start + image.offset(image.address(symbol)))

    def replay(self, *words, **options):
        self.out.write_capture(self.folder / "capture", self.mappings)
        return self.run_command("oprofiled", "--replay=capture", "--cookies=capture/copies",
                                "--separate=kernel",
                                f"--session-dir={self.data}", *words, **options)

    def test_a_sample_belongs_to_what_was_mapped_at_its_time(self):
        self.out.exec(7, "demo")
        self.map(7, self.demo.program, 2 * self.BASE)
        self.map(7, self.demo.program)
        self.run_in(7, 5, "spin")
        self.out.record(records.FORK, 8, 7, 7)
        self.map(7, self.demo.library)
        self.run_in(7, 3, "mix")
        self.run_in(8, 2, "idle")
        self.replay()
        self.assertEqual(self.samples_by("application", "symbol"),
                         {("demo", "spin"): 5, ("demo", "mix"): 3, ("demo", "idle"): 2})

    def test_neither_an_exec_nor_a_reused_number_keeps_old_mappings(self):
        for pid in 7, 8:
            self.out.exec(pid, "demo")
            self.map(pid, self.demo.program)
            self.run_in(pid, 5, "spin")
        self.out.record(records.EXIT, 8).exec(7, "other")
        self.map(7, self.demo.library, 2 * self.BASE)
        self.out.record(records.FORK, 8, 7, 7)
        for pid in 7, 8:
            self.run_in(pid, 2, "spin")
            self.run_in(pid, 3, "mix", 2 * self.BASE)
        self.replay()
        self.assertEqual(self.samples_by("application", "image"), {
            ("demo", "demo"): 10, ("libmix.so", "libmix.so"): 6, ("libmix.so", "[unknown]"): 4})

    def test_replaced_code_is_unnamed_only_while_it_is_not_known_which_ran(self):
        self.out.exec(7, "runtime")
        birth_ns = self.out.time_ns
        self.out.mapping(7, self.BASE, 0x1000, "//anon")
        for name, unsure, sure in ("first", 0, 30), ("second", 7, 10):
            earliest_ns = self.out.time_ns + 1
            latest_ns = earliest_ns + 1000 * (unsure + 1)
            self.out.record(records.CODE, 7, birth_ns, self.BASE, 0x100, earliest_ns, latest_ns,
                            name, 0)
            self.out.samples(unsure + sure, 7, self.BASE + 8)
        self.replay()
        self.assertEqual(self.samples_by("symbol"), {"first": 30, "second": 10, "(unknown)": 7})

    def start_runtime(self, pid):
        """A process whose map names its code `jitted`, with one sample there."""
        self.out.exec(pid, "runtime")
        birth_ns = self.out.time_ns
        self.out.mapping(pid, self.BASE, 0x1000, "//anon")
        self.out.record(records.CODE, pid, birth_ns, self.BASE, 0x100, birth_ns, birth_ns,
                        "jitted", 0)
        self.out.samples(1, pid, self.BASE)

    def resync(self, pid, thread=None, started_ns=0):
        """/proc shows the runtime's code, 10 records ahead of the others."""
        shown = RecordWriter().mapping(pid, self.BASE, 0x1000, "")
        if thread:
            shown.time_ns = started_ns - 1000
            shown.record(records.NAME, thread, "worker", 0, 0)
        self.out.record(records.ANSWER, pid, records.QUESTION_RESYNC, self.out.time_ns + 10000,
                        shown.bytes)

    def assert_generated(self, expected):
        """`expected` has the samples of each row, by its pid and whether it is named."""
        self.replay()
        self.assertCountEqual(
            [(row.image, row.symbol == "jitted", row.samples) for row in self.rows()],
            [(f"anon (tgid:{pid})", *rest) for pid, *rest in expected])

    def test_a_process_that_is_read_again_keeps_its_generated_code(self):
        self.start_runtime(7)
        for _ in range(3):
            self.resync(7)
            self.out.samples(20, 7, self.BASE)
        self.assert_generated([(7, True, 61)])

    def test_a_program_that_came_while_a_process_was_read_gets_none_of_its_names(self):
        stories = {7: lambda: self.out.exec(7, "other"),
                   8: lambda: self.out.record(records.FORK, 8, 7, 7),
                   9: lambda: self.out.record(records.GAP, 0, self.out.time_ns + 2000, 1)}
        for pid, story in stories.items():
            self.start_runtime(pid)
            self.resync(pid)
            self.out.samples(2, pid, self.BASE)
            story()
            self.out.samples(20, pid, self.BASE)
        self.assert_generated([(pid, *row) for pid in stories for row in ((True, 3), (False, 20))])

    def test_a_process_that_is_read_after_a_gap_may_be_another(self):
        self.start_runtime(7)
        self.out.record(records.GAP, 0, self.out.time_ns + 2000, 1)
        self.resync(7)
        self.out.samples(20, 7, self.BASE)
        self.assert_generated([(7, True, 1), (7, False, 20)])

    def test_only_a_thread_from_before_the_first_gap_proves_that_no_exec_was_lost(self):
        for pid in 7, 8, 9:
            self.start_runtime(pid)
        before_ns = self.out.time_ns
        for _ in range(2):
            self.out.record(records.GAP, 0, self.out.time_ns + 2000, 1).time_ns += 10000
        for pid, thread, started_ns in (7, 17, before_ns), (8, 18, before_ns + 5000), (9, 9, 2000):
            self.resync(pid, thread, started_ns)
            self.out.samples(20, pid, self.BASE)
        self.assert_generated([(7, True, 21), (8, True, 1), (8, False, 20), (9, True, 1),
                               (9, False, 20)])

    def test_losses_are_kept_and_a_cut_file_keeps_what_came_before(self):
        self.out.exec(7, "demo")
        self.map(7, self.demo.program)
        self.out.record(records.LOSS, 0, 0, "ring-full", 9)
        self.run_in(7, 5, "spin")
        self.out.bytes = self.out.bytes[:-3]
        self.assertRegex(self.replay(status=1).stderr, r"records, at byte offset \d+: .*cut off")
        self.assertEqual(self.samples_by("symbol"), {"spin": 4})
        self.assertEqual(self.losses(), {"ring-full": 9})

    def test_no_number_of_other_notes_pushes_out_those_that_tell_of_gaps(self):
        others = [f"note {number}." for number in range(1100)]
        starved = [f"event {number}: it has next to no samples" for number in range(30)]
        single = ["the kernel throttled",
                  "processes started or mapped code faster than that could be followed"]
        self.out.exec(7, "demo")
        self.map(7, self.demo.program)
        self.run_in(7, 5, "spin")
        for line in others + starved + single:
            self.out.record(records.NOTE, 0, line)
        self.replay()
        self.assertEqual(
            self.document()["sessions"][0]["runs"][0]["notes"].splitlines(),
            others[:20] + ["more warnings are in the session's log"] + starved[:20] + single)

    def test_its_events_cannot_be_renamed(self):
        self.assertIn("leave out --event", self.replay("--event=cycles:100000", status=1).stderr)
