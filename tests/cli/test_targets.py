# SPDX-License-Identifier: GPL-2.0-or-later
"""What operf takes in of a command or of running processes, and what it says of the rest."""
import os
import re
import signal

from support.harness import NOBODY, needs, needs_root, workload
from support.recording import RecordingTest, as_user, spinner


class Attaching:
    user = None

    def setUp(self):
        super().setUp()
        self.folder.chmod(0o777)

    def waiting_shell(self, script):
        shell = self.start_command("sh", "-c", script, user=self.user)
        self.assertEqual(shell.stdout.readline(), "ready\n")
        return shell

    def attach(self, processes, *words):
        """Lets them go on once they are profiled, and waits for operf to end with them."""
        operf = self.start_command("operf", *words, *(f"--pid={each.pid}" for each in processes),
                                   user=self.user)
        self.await_start(operf)
        for process in processes:
            process.stdin.close()
        self.assertEqual(operf.wait(60), 0)

    def test_children_that_were_there_before_are_profiled(self):
        self.start_command(spinner("omega"), 60000, user=self.user)
        master = self.waiting_shell(f"( (echo ready; read _; {spinner('alpha')} 200); true); true")
        self.attach([master])
        found = self.samples_by("symbol")
        self.assertGreater(found["alpha"], 100)
        self.assertNotIn("omega", found)

    def test_each_pid_is_profiled_until_the_last_has_ended(self):
        self.attach([self.waiting_shell(f"echo ready; read _; exec {spinner(name)} {time}")
                     for name, time in (("alpha", 400), ("omega", 100))])
        found = self.samples_by("symbol")
        self.assertGreater(found["alpha"], 250)
        self.assertGreater(found["omega"], 50)

    def test_threads_that_are_born_meanwhile_count_exactly_once(self):
        server = self.start_command(workload("breeder"), 1000, user=self.user)
        self.assertEqual(server.stdout.readline(), "ready\n")
        self.attach([server], "-e", "page-faults:1", "--cpu-buffer-size=20000")
        self.assertEqual(self.samples_by("symbol")["touch"], int(server.stdout.readline()))


class OnTheCpus(Attaching, RecordingTest):
    pass


@as_user
class WithoutPrivilege(Attaching, RecordingTest):
    user = NOBODY


class Commands(RecordingTest):
    def test_a_child_that_is_left_running_is_named_and_the_run_is_not_called_short(self):
        said = self.run_command("operf", "-e", "CPU_CLOCK:1000000000", "sh", "-c",
                                "sleep 60 >/dev/null 2>&1 & echo $! >pid").stderr
        pid = int((self.folder / "pid").read_text())
        os.kill(pid, signal.SIGKILL)
        self.assertRegex(said, rf"child \w+ \(pid {pid}\) still running.*--pid={pid}")
        refusal = self.refusal("opreport")
        self.assertIn("still running", refusal)
        self.assertNotIn("short", refusal)

    def test_children_that_have_ended_are_not(self):
        self.assertNotIn("running", self.run_command("operf", "sh", "-c", "true & wait").stderr)

    def test_each_way_of_unwinding_implies_stacks(self):
        for option in ("--unwind=auto", "--unwind=fp", "--stack-size=0"):
            with self.subTest(option):
                self.record(option, spinner("alpha", "-O0"))
                self.assertRegex(self.run_command("opexport", "--format=folded").stdout,
                                 ";main;run;alpha ")

    @needs_root
    @needs("unshare", "mount")
    def test_a_tracepoint_without_a_count_is_sampled_at_every_hit(self):
        done = self.run_command(
            "unshare", "--mount", "sh", "-c",
            "test -d /sys/kernel/tracing/events || mount -t tracefs none /sys/kernel/tracing;"
            "test -d /sys/kernel/tracing/events/sched/sched_process_fork || exit 77;"
            f"operf -e sched:sched_process_fork {workload('uneven')} processes", status=None)
        if done.returncode == 77:
            self.skipTest("needs tracefs with the scheduler's tracepoints")
        self.assertEqual(re.findall(r"done\. (\d+) samples", done.stderr), ["1000"])
