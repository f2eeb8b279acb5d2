# SPDX-License-Identifier: GPL-2.0-or-later
"""What operf takes in of a command or of running processes, and what it says of the rest."""
import os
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

    @needs_root
    @needs("unshare")
    def test_a_proc_of_another_pid_namespace_is_not_believed(self):
        def inside(words, **options):
            return self.run_command(
                "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c",
                f"for i in 1 2 3 4 5 6 7 8; do sleep 60 & done; unshare --pid --fork operf {words}",
                **options).stderr

        self.assertNotIn("still running", inside(f"{spinner('alpha')} 300"))
        found = self.samples_by("symbol")
        self.assertGreater(found["alpha"], found.total() / 2)
        self.assertIn("--mount-proc", inside("--pid=2", status=125))

    def test_each_way_of_unwinding_implies_stacks(self):
        for option in ("--unwind=auto", "--unwind=fp", "--stack-size=0"):
            with self.subTest(option):
                self.record(option, spinner("alpha", "-O0"))
                self.assertRegex(self.run_command("opexport", "--format=folded").stdout,
                                 ";main;run;alpha ")


@needs_root
@needs("unshare", "mount")
class Tracepoints(RecordingTest):
    def trace(self, event, *words):
        """What operf and the command printed, and the report's column."""
        done = self.run_command(
            "unshare", "--mount", "sh", "-c",
            "test -d /sys/kernel/tracing/events || mount -t tracefs none /sys/kernel/tracing;"
            f"test -d /sys/kernel/tracing/events/{event.replace(':', '/')} || exit 77;"
            'exec "$@"', "sh", "operf", "-e", event, *words, status=None)
        if done.returncode == 77:
            self.skipTest(f"needs tracefs with {event}")
        self.assertEqual(done.returncode, 0, done.stderr)
        return done, self.document()["columns"][0]

    def test_without_a_count_every_hit_is_sampled(self):
        _, column = self.trace("sched:sched_process_fork", workload("uneven"), "processes")
        self.assertEqual((column["samples"], column["weight"]), (1000, 1000))

    def test_a_hit_that_counts_many_is_one_sample_of_that_weight(self):
        done, column = self.trace("sched:sched_stat_runtime", workload("uneven"), "lockstep")
        self.assertNotIn("throttled", done.stderr)
        self.assertAlmostEqual(column["weight"] / int(done.stdout.split()[2]), 1, delta=0.1)

    def test_a_burst_of_hits_fits_while_the_recorder_is_held_up(self):
        _, column = self.trace("syscalls:sys_enter_write", "sh", "-c",
                               "kill -STOP $PPID;"
                               "dd if=/dev/zero of=/dev/null bs=1 count=12000 status=none;"
                               "kill -CONT $PPID")
        self.assertEqual(column["samples"], 12000)
