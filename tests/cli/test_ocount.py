# SPDX-License-Identifier: GPL-2.0-or-later
"""ocount, on programs whose page faults are known."""
import json
import os
import re
import signal
import unittest

from support.harness import NOBODY, alone, needs, needs_root, workload
from support.machine import EventsTest

FAULTS = ("-e", "page-faults")
# Threads start and end with a few faults of their own.
SLACK = 40


def paranoid():
    with open("/proc/sys/kernel/perf_event_paranoid", encoding="ascii") as setting:
        return int(setting.read())


@alone
class Counting(EventsTest):
    def ocount(self, *words, **options):
        return self.run_command("ocount", *words, **options).stdout

    def faults(self, *command):
        return int(self.ocount("-b", *FAULTS, *command).split(",")[1])

    def waiting_threads(self, *pages):
        process = self.start_command(workload("touch_pages"), "-w", *pages)
        return process, process.stdout.readline().split()

    def count_while(self, process, *words):
        """Attaches, lets the process do its work, and returns the rows once it has ended."""
        counter = self.start_command("ocount", "-b", "-e", "page-faults::0:1", *words)
        self.assertIn("Ctrl-C", counter.stderr.readline())
        process.stdin.close()
        self.assertEqual(counter.wait(60), 0)
        return [row.split(",") for row in counter.stdout.read().split()]


class Command(Counting):
    def test_n_pages_give_n_faults_beyond_the_start_up(self):
        program = workload("touch_pages")
        start_up = self.faults(program, 0)
        self.assertLess(start_up, 300)
        self.assertAlmostEqual(self.faults(program, 10000) - start_up, 10000, delta=10)

    @needs("perf")
    def test_agrees_with_perf_stat(self):
        command = (workload("touch_pages"), 7000, 3000)
        theirs = self.run_command("perf", "stat", "-x,", *FAULTS, *command).stderr.split(",")[0]
        self.assertAlmostEqual(self.faults(*command), int(theirs), delta=10)

    def test_follows_children(self):
        count = self.faults("sh", "-c", '"$0" 4000; "$0" 6000', workload("touch_pages"))
        self.assertTrue(10000 < count < 11000, count)

    def test_table(self):
        self.assertRegex(self.ocount(*FAULTS, workload("touch_pages"), 2000), (
            r"^\nEvents were actively counted for \d+ nanoseconds.\n"
            r"Event counts \(actual\) for /.*/touch_pages:\n"
            r"\tEvent                    Count                    % time counted\n"
            r"\tpage-faults              2,\d\d\d                    100.00\n$"))

    def test_json_and_derived_figures(self):
        program = self.folder / 'a"b\x1b\udcff'
        program.symlink_to(workload("touch_pages"))
        report = json.loads(self.ocount("--json", *FAULTS, "-e", "task-clock", program, 3000))
        faults, clock = (row["count"] for row in report["counts"])
        derived = {figure["name"]: figure["value"] for figure in report["derived"]}
        self.assertTrue(report["subject"].endswith('a"b\x1b\ufffd'))
        self.assertAlmostEqual(derived["faults_per_cpu_second"] / (faults / clock * 1e9), 1, 4)
        self.assertAlmostEqual(derived["cpus_used"] / (clock / report["elapsed_ns"]), 1, 4)
        self.assertNotIn("\x1b", self.ocount(program))

    def test_instructions_per_cycle(self):
        """Page faults and nanoseconds stand in for the two hardware events."""
        self.pmu("cpu", 1)
        self.event_files("x/y", events="event:0x2 name:INST_RETIRED\nevent:0x1 name:CPU_CYCLES\n")
        self.write("machine/proc/cpuinfo", "kind : y\n")
        self.write("own/cpu_types", "type:x/y\n\tmatch kind=y\n")
        report = json.loads(self.ocount("--json", "-e", "INST_RETIRED,CPU_CYCLES", "true"))
        above, below = (row["count"] for row in report["counts"])
        self.assertEqual(report["derived"][0]["name"], "instructions_per_cycle")
        self.assertAlmostEqual(report["derived"][0]["value"] / (above / below), 1, 4)

    def test_the_command_keeps_its_options_streams_and_status(self):
        done = self.run_command("ocount", "-f", "counts", "-b", "sh", "-c", "cat; exit 3",
                                stdin="hello", status=3)
        self.assertEqual(done.stdout, "hello")
        self.assertRegex((self.folder / "counts").read_text(), r"^\w+,\d+,100.00\n$")
        self.run_command("ocount", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)
        self.assertIn("cannot run absent", self.refused("ocount", "absent", status=127))
        self.refused("ocount", self.folder, status=126)

    def test_a_signal_reaches_the_command_and_the_counts_are_kept(self):
        counter = self.start_command("ocount", "-b", *FAULTS, "sh", "-c", "echo up; exec cat")
        counter.stdout.readline()
        counter.terminate()
        self.assertEqual(counter.wait(60), 128 + signal.SIGTERM)
        self.assertRegex(counter.stdout.read(), r"^page-faults,\d+,")

    def test_mistakes_stop_before_the_command_and_spare_the_output(self):
        self.write("kept", "earlier")
        for words, cause in [
                (["-e", "page-fault"], "did you mean page-faults?"),
                (["-e", "faults,page-faults"], "given twice"),
                (["-e", "faults:3"], "no unit masks"),
                (["-e", "faults,"], "it has no name"), (["-c"], "needs --system-wide"),
                (["-t"], "needs --process-list"), (["-s", "-p", "1"], "only one of"),
                (["-b", "--json"], "only one of"), (["-i", "0"], "milliseconds"),
                (["-i", "5:x"], "number of intervals"), (["-C", "3-1"], "not a list of CPUs"),
                (["-C", "8000"], "CPU 8000 is not online"), (["-p", "1x"], "not '1x'"),
                (["-p", "2147483647"], "No such process"), (["--bogus"], "--help"),
                (["-f", "absent/file"], "cannot write absent/file")]:
            self.assertIn(cause, self.refused("ocount", "-f", "kept", *words, "touch", "ran",
                                              status=125))
        self.assertIn("name a command", self.refused("ocount", status=125))
        self.assertFalse((self.folder / "ran").exists())
        self.assertEqual((self.folder / "kept").read_text(), "earlier")
        self.assertIn("No space", self.refused("ocount", "-f", "/dev/full", "true", status=125))

    def test_help_and_version(self):
        for option, expected in (("-h", "--time-interval"), ("-u", "Usage:"), ("-v", "opscope")):
            self.assertIn(expected, self.ocount(option))
        self.assertIn("page-faults pmu=software type=1 config=0x2",
                      self.run_command("ocount", "-V", *FAULTS, "true").stderr)

    @needs_root
    @unittest.skipUnless(paranoid() == 2, "needs kernel.perf_event_paranoid=2")
    def test_without_privilege(self):
        done = self.run_command("ocount", "-b", *FAULTS, "true", user=NOBODY)
        self.assertIn("user mode only", done.stderr)
        self.assertRegex(done.stdout, r"^page-faults,\d+,")
        for words, remedy in [(["-s"], "paranoid=0"), (["-e", "faults:0:1:1"], "paranoid=1"),
                              (["-p", os.getpid()], "another user's")]:
            self.assertIn(remedy, self.refused("ocount", *words, "true", status=125, user=NOBODY))


class Attached(Counting):
    def test_processes(self):
        process, _ = self.waiting_threads(3000, 1000)
        (name, count, _), = self.count_while(process, "-p", f"{process.pid},{process.pid}")
        self.assertEqual(name, "page-faults:0:0:1")
        self.assertAlmostEqual(int(count), 4000, delta=2 * SLACK)

    def test_children_that_run_already_are_counted_once(self):
        script = 'exec 3<&0; (echo $BASHPID; read -r _ <&3; "$0" 5000) & wait'
        for words in [], ["-t"]:
            for names_child in False, True:
                parent = self.start_command("bash", "-c", script, workload("touch_pages"))
                child = parent.stdout.readline().strip()
                counter = self.start_command("ocount", "-b", "-e", "page-faults::0:1", *words, "-p",
                                             f"{parent.pid},{child}" if names_child else parent.pid)
                self.assertIn("Ctrl-C", counter.stderr.readline())
                parent.communicate("\n")
                count = sum(int(row.split(",")[-2] or 0) for row in counter.stdout.read().split())
                self.assertAlmostEqual(count, 5500, delta=500)

    def test_one_thread(self):
        process, threads = self.waiting_threads(3000, 1000)
        self.assertIn("is a thread of process",
                      self.refused("ocount", "-p", threads[1], status=125))
        (_, count, _), = self.count_while(process, "-r", threads[1])
        self.assertAlmostEqual(int(count), 1000, delta=SLACK)

    def test_separate_threads(self):
        process, threads = self.waiting_threads(3000, 1000)
        counts = {row[0]: int(row[2]) for row in self.count_while(process, "-t", "-p", process.pid)}
        self.assertEqual(set(counts), {str(process.pid), *threads})
        self.assertAlmostEqual(counts[threads[0]], 3000, delta=SLACK)
        self.assertAlmostEqual(counts[threads[1]], 1000, delta=SLACK)

    def test_threads_that_are_born_meanwhile_are_counted_or_warned_of(self):
        pages_each = 10
        for words in ([], ["-t"]):
            server = self.start_command(workload("breeder"), 500)
            self.assertEqual(server.stdout.readline(), "ready\n")
            counter = self.start_command("ocount", "-b", "-e", "page-faults::0:1", *words,
                                         "-p", server.pid)
            warned = re.search(r"up to (\d+) of them may be left out", counter.stderr.readline())
            if warned:
                self.assertIn("Ctrl-C", counter.stderr.readline())
            pages = int(server.communicate("\n")[0])
            count = sum(int(row.split(",")[-2] or 0) for row in counter.stdout.read().split())
            self.assertGreaterEqual(count, pages - pages_each * int(warned[1] if warned else 0))

    def test_an_interrupt_ends_it_with_a_report(self):
        process, _ = self.waiting_threads(1)
        counter = self.start_command("ocount", "-e", "faults::0:1", "-p", process.pid)
        counter.stderr.readline()
        counter.send_signal(signal.SIGINT)
        self.assertEqual(counter.wait(60), 0)
        self.assertIn(f"for process {process.pid}:", counter.stdout.read())
        self.assertIsNone(process.poll())

    @needs_root
    @needs("taskset")
    def test_cpus(self):
        cpu = max(os.sched_getaffinity(0))
        command = ("taskset", "-c", cpu, workload("touch_pages"), 20000)
        rows = [row.split(",") for row in self.ocount("-sbc", *FAULTS, *command).split()]
        self.assertEqual(len(rows), os.sysconf("SC_NPROCESSORS_ONLN"))
        self.assertGreaterEqual({int(row[0]): int(row[2]) for row in rows}[cpu], 20000)
        self.assertGreaterEqual(self.faults("-C", cpu, *command), 20000)
        self.assertRegex(self.ocount("-cC", cpu, *FAULTS, "true"),
                         rf"Event +CPU +Count .*\n\tpage-faults +{cpu} +[\d,]+ +100.00")


class Intervals(Counting):
    def test_intervals_add_up_to_the_whole(self):
        script = '"$0" 5000; sleep 0.1; "$0" 5000'
        lines = self.ocount("-b", "-i", "20", *FAULTS, "sh", "-c", script,
                            workload("touch_pages")).split()
        self.assertGreater(len(lines), 2)
        self.assertEqual({line.split(",")[0] for line in lines[::2]}, {"timestamp"})
        self.assertTrue(10000 < sum(int(line.split(",")[1]) for line in lines[1::2]) < 11000, lines)

    def test_a_number_of_intervals_ends_the_command(self):
        lines = self.ocount("--json", "-i", "10:3", "sleep", "1000").splitlines()
        self.assertEqual([json.loads(line)["subject"] for line in lines], ["sleep"] * 3)
