# SPDX-License-Identifier: GPL-2.0-or-later
"""Work that naive sampling gets wrong: short tasks, periodic work, and code that moves."""
import re
import signal
from collections import Counter
from pathlib import Path

from support.fake_pmu import HARDWARE
from support.harness import NOBODY, needs_root, workload
from support.recording import RecordingTest, as_user, spinner
from support.store import check_store

from .test_core_kinds import LITTLE, CoresTest, needs_two_cpus


class BiasTest(RecordingTest):
    def setUp(self):
        super().setUp()
        self.folder.chmod(0o777)

    def run_story(self, story, *words, **options):
        """The nanoseconds that the program measured: in `one`, in `other`, and in all."""
        done = self.run_command("operf", *words, workload("uneven"), story, **options)
        return [int(word) for word in done.stdout.split()]

    def weights(self, field="symbol"):
        found = Counter()
        for row in self.document("-l", "--threshold=0")["rows"]:
            found[row[field].rsplit("/")[-1]] += row["counts"][0]["weight"]
        return found


class ShortTasks(BiasTest):
    def assert_total(self, used_ns):
        """A host that holds up a virtual CPU adds time that getrusage may leave out."""
        self.assertAlmostEqual(self.weights().total() / used_ns, 1, delta=0.1)

    @needs_root
    def test_with_privilege_short_threads_get_their_share(self):
        one, other, used = self.run_story("threads")
        found = self.samples_by("symbol")
        self.assert_share(found["one"], found["one"] + found["other"], one / (one + other),
                          points=6)
        self.assertNotIn("[unsampled]", found)
        self.assert_total(used)

    @needs_root
    def test_with_privilege_short_processes_count_and_strangers_do_not(self):
        self.start_command(spinner("omega"), 60000)
        self.assert_total(self.run_story("processes")[2])
        self.assertEqual(set(self.weights("application")) - {"[unknown]"}, {"uneven", "true"})

    @as_user
    def test_without_privilege_short_threads_are_unsampled_time_of_their_program(self):
        one, other, used = self.run_story("threads", user=NOBODY)
        found = self.weights()
        self.assertGreater(found["one"] + found["[unsampled]"], 0.9 * one)
        self.assertAlmostEqual(found["other"] / other, 1, delta=0.15)
        self.assertEqual(set(self.weights("application")), {"uneven"})
        self.assert_total(used)

    @needs_root
    def test_per_task_does_the_same_with_privilege(self):
        one, _, used = self.run_story("threads", "--per-task")
        self.assertGreater(self.weights()["[unsampled]"], one / 2)
        self.assert_total(used)
        self.assertIn("leave one out",
                      self.run_command("operf", "--per-task", "-s", "true", status=125).stderr)

    @as_user
    def test_without_privilege_each_program_has_its_own_unsampled_time(self):
        used = self.run_story("processes", user=NOBODY)[2]
        found = self.samples_by("application", "symbol")
        self.assertGreater(found["true", "[unsampled]"], found.total() / 4)
        self.assertGreater(found["uneven", "[unsampled]"], 0)
        self.assert_total(used)

    @as_user
    def test_without_privilege_a_program_that_only_forks_has_all_of_the_time(self):
        self.run_command("operf", "sh", "-c", "i=0; while [ $((i += 1)) -le 1000 ]; do (:); done",
                         user=NOBODY)
        self.assertEqual(set(self.weights("application")), {Path("/bin/sh").resolve().name})

    @as_user
    def test_without_privilege_a_counted_event_has_its_true_total_too(self):
        words = [workload("uneven"), "processes"]
        counted = self.run_command("ocount", "-b", "-e", "page-faults", *words, user=NOBODY)
        faults = int(re.search(r"page-faults[^,]*,(\d+),", counted.stdout)[1])
        for options in (["-e", "page-faults:500"], ["-e", "page-faults"],
                        ["-g", "-e", "page-faults"]):
            with self.subTest(options):
                self.run_command("operf", *options, *words, user=NOBODY)
                total = self.weights().total() + self.losses().total()
                self.assertAlmostEqual(total / faults, 1, delta=0.05)


class PeriodicWork(BiasTest):
    def assert_even(self, **options):
        one, other, used = self.run_story("lockstep", "-e", "CPU_CLOCK:1000000", **options)
        found = self.samples_by("symbol")
        self.assert_share(found["one"], found["one"] + found["other"], one / (one + other),
                          points=7)
        self.assertAlmostEqual(self.weights().total() / used, 1, delta=0.1)

    def test_sampling_does_not_fall_into_step_with_it(self):
        self.assert_even()

    @as_user
    def test_nor_does_a_counter_that_follows_the_task(self):
        self.assert_even(user=NOBODY)


class Waits(RecordingTest):
    @needs_root
    def test_each_slice_has_the_part_of_a_wait_that_fell_into_it(self):
        self.run_command("operf", "--off-cpu", "sleep", "2.6")
        slices = check_store(self.data / "samples/current").slices
        for index, each in enumerate(slices):
            span = f"time:{each.start_ns / 1e9:.9f}-{each.end_ns / 1e9:.9f}"
            if 0 < index < len(slices) - 1 and each.end_ns < 2.6e9:
                waited = self.document("event:OFF_CPU", span)["columns"][0]["weight"]
                self.assertAlmostEqual(waited, each.end_ns - each.start_ns, delta=5e7)
        self.assertGreaterEqual(len(slices), 3)


class MovedCode(RecordingTest):
    def story(self, name):
        return [workload("remapper"), name, spinner("alpha", "-shared"),
                spinner("omega", "-shared")]

    def test_code_that_mremap_moved_gets_its_own_image(self):
        self.run_command("operf", *self.story("move"))
        found = self.samples_by("symbol")
        self.assertEqual(found["omega"], 0)
        self.assertGreater(found["alpha"], found.total() / 2)

    @staticmethod
    def go_on(operf):
        operf.stdin.write("\n")
        operf.stdin.flush()

    def replace_code_unwatched(self, story):
        """Returns operf, which is stopped, and the program's pid."""
        operf = self.start_command("operf", *self.story(story))
        pid = int(operf.stdout.readline())
        operf.send_signal(signal.SIGSTOP)
        self.go_on(operf)
        self.assertEqual(operf.stdout.readline(), "replaced\n")
        return operf, pid

    def test_so_does_code_that_was_moved_over_a_mapping_whose_record_is_still_unread(self):
        operf, _ = self.replace_code_unwatched("move-unwatched")
        operf.send_signal(signal.SIGCONT)
        self.go_on(operf)
        self.assertEqual(operf.wait(60), 0)
        found = self.samples_by("symbol")
        self.assertEqual(found["omega"], 0)
        self.assertGreater(found["alpha"], found.total() / 3)

    def lose_mappings(self, outlives):
        operf, pid = self.replace_code_unwatched("burst")
        state = Path(f"/proc/{pid}/stat")
        if outlives:
            operf.send_signal(signal.SIGCONT)
            self.assertTrue(any("faster than" in line for line in operf.stderr))
        self.go_on(operf)
        if not outlives:
            self.wait_until(lambda: ") Z " in state.read_text(), "the program's end")
            operf.send_signal(signal.SIGCONT)
        self.assertEqual(operf.wait(60), 0)
        return self.samples_by("symbol")

    def test_after_lost_mappings_samples_are_unknown_until_proc_is_read(self):
        found = self.lose_mappings(outlives=True)
        self.assertEqual(found["omega"], 0)
        self.assertGreater(found["[unknown]"], 50)
        self.assertGreater(found["alpha"], 200)

    def test_they_stay_unknown_if_the_process_has_gone_by_then(self):
        found = self.lose_mappings(outlives=False)
        self.assertEqual((found["omega"], found["alpha"]), (0, 0))
        self.assertGreater(found["[unknown]"], 250)


class HardwareEvents(CoresTest):
    """On made-up cores, where a clock stands in for each counter."""

    def report_on(self, *words):
        self.run_command("operf", *words, spinner("alpha"), 200)
        return self.run_command("opreport")

    def test_precision_is_only_for_those_who_ask(self):
        self.kernel_has(HARDWARE, 0)
        self.assertIn("precision 0", self.report_on("-e", "cycles", "-g").stdout)
        self.assertIn("precision 0", self.report_on("-e", "cycles").stdout)
        self.assertIn("precision 2", self.report_on("-e", "cycles", "--precise=2").stdout)

    @needs_two_cpus
    def test_reports_say_which_cores_lack_the_event(self):
        self.cortex("a53", "a72")
        self.kernel_has(LITTLE, 0x06)
        self.assertIn("LD_RETIRED is counted only on CPU 0",
                      self.report_on("-e", "LD_RETIRED", "taskset", "-c", "0").stderr)
