# SPDX-License-Identifier: GPL-2.0-or-later
"""operf as a command: its targets, statuses and sessions, and its agreement with perf."""
import math
import re
import shutil
import signal
from pathlib import Path

from support.harness import NOBODY, needs, needs_root, workload
from support.recording import RecordingTest, spinner


class Operf(RecordingTest):
    def test_it_ends_with_one_line_that_says_what_to_do(self):
        done = self.record(spinner("alpha"))
        samples = self.document()["columns"][0]["samples"]
        self.assertRegex(done.stderr.splitlines()[-1],
                         rf" {samples} samples .* 0 lost, in ./oprofile_data; next: opreport -l$")

    def test_the_rate_is_the_one_asked_for(self):
        for words, expected in ((["-F", "2000"], 1000), (["-e", "CPU_CLOCK:1000000"], 500)):
            self.run_command("operf", *words, spinner("alpha"), 500)
            self.assertAlmostEqual(self.document()["columns"][0]["samples"], expected,
                                   delta=0.2 * expected)

    def test_the_status_streams_and_options_are_the_commands(self):
        done = self.record("sh", "-c", 'cat; echo "$0"; exit 7', "--pid", stdin="in\n", status=7)
        self.assertEqual(done.stdout, "in\n--pid\n")
        self.record("sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)

    def test_its_own_failures_are_125_and_run_nothing(self):
        (self.folder / "file").touch()
        for words, reason in ((["-e", "NO_SUCH"], "NO_SUCH"), (["--bad"], "--bad"),
                              (["-e", "CPU_CLOCK:1000000:0:0:0"], "nothing"),
                              (["-d", "file/below"], "file"), (["--pid=1"], "one of the three")):
            with self.subTest(words):
                done = self.run_command("operf", *words, "touch", "ran", status=125)
                self.assertIn(reason, done.stderr)
                self.assertFalse((self.folder / "ran").exists())
        self.assertIn("nothing to profile", self.run_command("operf", status=125).stderr)

    @needs_root
    @needs("unshare")
    def test_a_refusal_does_not_hide_the_systems_profile(self):
        self.record("-d", "system", spinner("alpha"))
        self.record("-e", "NO_SUCH", "true", status=125)
        done = self.run_command("unshare", "--mount", "sh", "-ec", "mount -t tmpfs none /var/lib; "
                                "cp -a system /var/lib/oprofile; opreport -l")
        self.assertIn("alpha", done.stdout)

    def test_a_command_that_cannot_run_costs_no_earlier_profile(self):
        self.record(spinner("alpha"))
        (self.folder / "text").touch()
        self.record("./absent", status=127)
        self.record("./text", status=126)
        self.assertIn("alpha", self.samples_by("symbol"))

    def test_the_last_session_becomes_the_previous_one_unless_appended_to(self):
        self.record(spinner("alpha"))
        self.record(spinner("omega"))
        self.assertNotIn("alpha", self.samples_by("symbol"))
        self.assertIn("alpha", self.samples_by("symbol", spec=["session:previous"]))
        self.record("--append", spinner("alpha"))
        self.assertLessEqual({"alpha", "omega"}, set(self.samples_by("symbol")))

    def test_a_command_that_removes_the_session_is_told_of(self):
        self.assertIn("was removed", self.record("sh", "-c", "sleep 0.5; rm -r oprofile_data",
                                                 status=125).stderr)

    def test_threads_can_be_counted_apart(self):
        self.record("--separate-thread", workload("lives"), "leader-exit",
                    spinner("omega", "-shared"))
        busiest = max(self.document()["columns"], key=lambda column: column["samples"])
        self.assertNotEqual(busiest["tid"], busiest["tgid"])

    @needs_root
    def test_system_wide_until_interrupted(self):
        operf = self.start_command("operf", "--system-wide")
        self.await_start(operf)
        self.run_command(spinner("alpha"), 400)
        operf.send_signal(signal.SIGINT)
        self.assertEqual(operf.wait(60), 0)
        self.assertIn("alpha", self.samples_by("symbol"))

    @needs_root
    def test_a_user_profiles_a_command_but_not_the_system(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) not in (1, 2):
            self.skipTest("perf_event_paranoid is neither 1 nor 2")
        self.folder.chmod(0o777)
        self.record(workload("three_to_one"), "0.6", user=NOBODY)
        found = self.samples_by("symbol", user=NOBODY)
        self.assert_three_to_one(found["heavy"], found["light"], points=3)
        done = self.record("--system-wide", "true", user=NOBODY, status=125)
        self.assertRegex(done.stderr, "perf_event_paranoid.*sudo")

    def test_too_short_a_run_says_so(self):
        self.run_command("operf", "-e", "CPU_CLOCK:1000000000", "true")
        self.assertIn("short", self.refusal("opreport"))


class Peer(RecordingTest):
    @needs("perf", "clang++")
    def test_clangs_top_symbols_agree_with_perf(self):
        (self.folder / "big.cc").write_text('#include <regex>\nstd::regex pattern("a*");\n')
        # Both watch the same run, so that they differ by sampling alone.
        self.record("perf", "record", "-q", "-e", "cpu-clock:u", "-F", "3701", "-N",
                    "--no-bpf-event", "-o", "perf.data", "clang++", "-O1", "-c", "big.cc",
                    timeout=600)
        listing = self.run_command("perf", "report", "--stdio", "-n", "--no-demangle", "-q",
                                   "--sort=symbol", "--input=perf.data").stdout
        theirs = [(name, int(samples)) for samples, name in
                  re.findall(r"(?m)^ *[\d.]+% +(\d+) +\[\.\] (\S+)", listing)]
        program = Path(shutil.which("clang++")).resolve().name
        rows = [row for row in self.rows("--demangle=none")
                if row.application == program and row.image != "vmlinux"]
        their_total, our_total = sum(n for _, n in theirs), sum(row.samples for row in rows)
        # Where perf has no symbol it gives addresses, and it does not choose among aliases.
        top = [(name, n) for name, n in theirs if name.startswith("_ZN")][:10]
        self.assertEqual(len(top), 10)
        for name, samples in top:
            ours = sum(row.samples for row in rows if row.symbol == name)
            share = (samples + ours) / (their_total + our_total)
            sigma = math.sqrt(share * (1 - share) * (1 / their_total + 1 / our_total))
            self.assertAlmostEqual(ours / our_total, samples / their_total, delta=4.5 * sigma,
                                   msg=name)
