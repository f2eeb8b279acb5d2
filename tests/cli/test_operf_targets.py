# SPDX-License-Identifier: GPL-2.0-or-later
"""Whom operf samples and for how long, and the recorder that opreport --live starts."""
import os
import signal

from support.harness import NOBODY, needs_root, slow
from support.recording import RecordingTest, as_user, spinner

# No account has it, so no process but a test's.
STRANGER = 61234
LONG_MS = 60000


class Targets(RecordingTest):
    def spinners(self, *spec):
        return {"alpha", "omega", "other"} & set(self.samples_by("symbol", spec=spec))

    def start_in(self, cgroup, *words):
        process = self.start_command("sh", "-c", 'echo $$ >"$0"; echo; exec "$@"',
                                     cgroup / "cgroup.procs", *words)
        process.stdout.readline()
        return process

    def test_a_list_of_processes_for_a_time(self):
        alpha, omega, _ = (self.start_command(spinner(name), LONG_MS)
                           for name in ("alpha", "omega", "other"))
        self.record(f"--pid={alpha.pid},{omega.pid}", "--duration=0.3")
        self.assertEqual(self.spinners(), {"alpha", "omega"})
        self.assertEqual(self.spinners(f"tgid:{omega.pid}"), {"omega"})

    @needs_root
    def test_a_cgroup_with_those_below_it_and_their_waits(self):
        top, beside = self.make_cgroup("a"), self.make_cgroup("ab")
        (top / "below").mkdir()
        self.addCleanup((top / "below").rmdir)
        self.start_in(top, spinner("alpha"), LONG_MS)
        self.start_in(top / "below", spinner("omega"), LONG_MS)
        self.start_in(beside, spinner("other"), LONG_MS)
        for cgroup, program in (top, "cat"), (beside, "head"):
            self.start_in(cgroup, program)
        self.record(f"--cgroup={top.name}", "--off-cpu", "--duration=0.5", rate=500)
        self.assertEqual(self.spinners(), {"alpha", "omega"})
        waiting = self.samples_by("application", spec=["event:OFF_CPU"])
        self.assertEqual({"cat", "head"} & set(waiting), {"cat"})

    @needs_root
    def test_a_users_processes_also_those_that_start_later(self):
        self.start_command(spinner("alpha"), LONG_MS, user=STRANGER)
        self.start_command(spinner("other"), LONG_MS)
        later = spinner("omega")
        operf = self.start_command("operf", f"--user={STRANGER}")
        self.await_start(operf)
        self.run_command(later, 200, user=STRANGER)
        operf.send_signal(signal.SIGINT)
        self.assertEqual(operf.wait(60), 0)
        self.assertEqual(self.spinners(), {"alpha", "omega"})

    def test_refusals(self):
        for words, reason in ((["--cgroup=no/such"], "cgroup"), (["--user=no such"], "no user"),
                              (["--user=0", "-s"], "one of them"), (["--pid=1,x"], "not 'x'"),
                              (["--duration=6M", "true"], "5min"), (["-s", "--repeat=2"], "end")):
            with self.subTest(words):
                self.assertIn(reason, self.run_command("operf", *words, status=125).stderr)


class Runs(RecordingTest):
    def gate(self, status):
        return self.run_command("opreport", "--fail-on-regression=5",
                                *"{ session:current } { }".split(),
                                status=status).stderr

    def test_each_repetition_is_a_run_of_one_session(self):
        done = self.record("--repeat=3", "sh", "-c", f"id -u; {spinner('alpha')} 30")
        self.assertEqual(done.stdout, f"{os.geteuid()}\n" * 3)
        document = self.document()
        self.assertEqual(len(document["sessions"][0]["runs"]), 3)
        self.assertIn(f"done. {document['columns'][0]['samples']} samples", done.stderr)
        self.assertEqual(done.stderr.count("Profiler started"), 1)
        self.assertFalse((self.data / "samples/previous").exists())

    def test_a_death_is_told_and_ends_the_repetitions(self):
        done = self.record("--repeat=3", "sh", "-c", f"{spinner('alpha')} 30; kill -KILL $$",
                           status=128 + signal.SIGKILL)
        self.assertEqual(done.stderr.count("the command died of signal 9 (Killed)"), 1)
        self.assertIn("stopped after run 1 of 3", done.stderr)
        self.assertRegex(self.gate(3), "(?s)died of signal 9.*cut short")

    def test_the_duration_ends_the_command(self):
        self.record("--duration=0.2s", spinner("alpha"), 10 * LONG_MS)
        self.assertRegex(self.gate(3), "(?s)--duration ended.*cut short")

    @slow
    def test_a_signal_ends_the_repetitions(self):
        operf = self.start_command("operf", "--repeat=3", "cat")
        self.await_start(operf)
        operf.send_signal(signal.SIGTERM)
        self.assertEqual(operf.wait(60), 128 + signal.SIGTERM)
        self.assertIn("stopped after run 1 of 3", operf.stderr.read())


class OwnRecorder(RecordingTest):
    def check_live(self, subject, ending, user=None):
        if os.path.exists("/var/lib/oprofile/samples/current/profile.db-wal"):
            self.skipTest("the machine's own daemon is recording")
        self.folder.chmod(0o777)
        self.start_command(spinner("alpha"), LONG_MS, user=user)
        live = self.start_command("opreport", "--live", env={"TMPDIR": str(self.folder)}, user=user)
        self.assertTrue(any(f"lost, in {subject}" in line for line in live.stdout))
        self.assertTrue(any(line.endswith(" alpha\n") for line in live.stdout))
        self.assertTrue(list(self.folder.glob("opreport-live-*")))
        live.send_signal(ending)
        self.wait_until(lambda: not list(self.folder.iterdir()), "the recorder's end")

    @needs_root
    def test_root_sees_the_system_and_even_a_kill_leaves_nothing(self):
        self.check_live("the whole system", signal.SIGKILL)

    @slow
    @as_user
    def test_a_user_sees_their_own_processes(self):
        self.check_live("your processes", signal.SIGINT, user=NOBODY)
