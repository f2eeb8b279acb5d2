# SPDX-License-Identifier: GPL-2.0-or-later
"""Reports against --save, --reset and operf's rotation, with one side stopped at each step."""
import itertools
import json
import os
import shutil
import signal
from collections import Counter

from support.harness import needs_root, preloading, slow
from support.recording import NOTHING_YET, RecordingTest, spinner

REPORT = ("opreport", "-l", "--json", "--threshold=0", "--merge=all")


def symbols_in(output):
    found = Counter()
    for row in json.loads(output)["rows"]:
        found[row["symbol"]] += row["counts"][0]["samples"]
    return found


@needs_root
class Interleavings(RecordingTest):
    def setUp(self):
        super().setUp()
        self.samples = self.data / "samples"
        self.truth = {}

    def prepare(self, *names):
        """Sessions as they are during a recording, with all of their samples in the WAL."""
        for name in names:
            operf = self.start_command("operf", "-d", name, "--no-image-cache", "-F", 4000, "sh",
                                       "-c", '"$0" 50; read -r _', spinner(name))
            self.wait_until(lambda name=name: f'"{name}"' in self.run_command(
                *REPORT, f"--session-dir={name}", status=None).stdout, "the first commit")
            operf.kill()
            operf.communicate()
            self.truth[name] = symbols_in(self.run_command(*REPORT, f"--session-dir={name}").stdout)

    def lay_out(self, **sessions):
        self.samples.mkdir(parents=True, exist_ok=True)
        for place, name in sessions.items():
            shutil.copytree(self.folder / name / "samples/current", self.samples / place)

    def start_stepping(self, *words):
        return self.start_command(*words, env=preloading("stepper"))

    @staticmethod
    def stops(process):
        """Yields each time that it has stopped, until it exits."""
        flags = os.WSTOPPED | os.WEXITED | os.WNOWAIT
        while os.waitid(os.P_PID, process.pid, flags).si_code == os.CLD_STOPPED:
            yield
            os.kill(process.pid, signal.SIGCONT)

    def interrupt_each_step(self, words, change, **sessions):
        """Runs the command afresh for each of its steps, with the change made just before that."""
        for moment in itertools.count():
            shutil.rmtree(self.data, ignore_errors=True)
            self.lay_out(**sessions)
            process = self.start_stepping(*words)
            steps = 0
            for steps, _ in enumerate(self.stops(process), 1):
                if steps == moment + 1:
                    change()
            output, errors = process.communicate()
            if steps <= moment:
                self.assertGreaterEqual(moment, 3, "it opens a database, and its WAL twice")
                return
            yield process.returncode, output, errors

    def outcome(self, status, output, errors):
        """The names of the sessions that a report adds up exactly, and none for a plain refusal."""
        if status:
            self.assertEqual(status, 1, errors)
            self.assertRegex(errors, NOTHING_YET)
            return ""
        sums = {"+".join(names): sum(map(self.truth.get, names), Counter())
                for size in (1, 2) for names in itertools.combinations(self.truth, size)}
        self.assertIn(symbols_in(output), list(sums.values()))
        return next(names for names, total in sums.items() if total == symbols_in(output))

    def rotate(self):
        shutil.rmtree(self.samples / "previous", ignore_errors=True)
        (self.samples / "current").rename(self.samples / "previous")
        self.lay_out(current="omega")

    def test_a_report_whose_session_is_replaced_or_removed_reads_one_whole_or_none(self):
        self.prepare("alpha", "omega")

        def remove_files_only():
            for name in ("profile.db", "profile.db-wal"):
                (self.samples / "current" / name).unlink()

        def reset():
            remove_files_only()
            shutil.rmtree(self.samples / "current")
            self.lay_out(current="omega")

        for change, possible in ((self.rotate, {"alpha", "omega"}), (reset, {"", "alpha", "omega"}),
                                 (remove_files_only, {"", "alpha"})):
            with self.subTest(change.__name__):
                self.assertLessEqual({self.outcome(*result) for result in self.interrupt_each_step(
                    REPORT, change, current="alpha")}, possible)

    def test_a_session_that_is_met_under_two_names_counts_once_and_so_does_a_copy(self):
        self.prepare("alpha", "omega")
        both = (*REPORT, "session:current,previous")
        for result in self.interrupt_each_step(both, self.rotate, current="alpha",
                                               previous="omega"):
            self.assertIn(self.outcome(*result), ("", "alpha", "alpha+omega"))
        shutil.rmtree(self.data)
        self.lay_out(current="alpha", previous="alpha")
        self.assertEqual(symbols_in(self.run_command(*both).stdout), self.truth["alpha"])

    @slow
    def test_an_archive_never_has_one_sessions_samples_with_anothers_programs(self):
        self.prepare("alpha", "omega")
        for status, _, errors in self.interrupt_each_step(("oparchive", "-o", "archive"),
                                                          self.rotate, current="alpha"):
            if status:
                self.assertIn("saved or reset while it was being read", errors)
            else:
                name = self.outcome(0, self.run_command(*REPORT, "archive:archive").stdout, "")
                self.assertTrue((self.folder / f"archive{spinner(name)}").exists())
            shutil.rmtree(self.folder / "archive", ignore_errors=True)

    def test_reports_at_each_step_of_a_save_a_reset_and_a_rotation(self):
        self.prepare("alpha")
        opcontrol = ("opcontrol", "--config=daemonrc", f"--session-dir={self.data}")
        for words in ((*opcontrol, "--save=kept"), (*opcontrol, "--reset"),
                      ("operf", "-e", "major-faults:1000000", "true")):
            with self.subTest(words):
                shutil.rmtree(self.data, ignore_errors=True)
                self.lay_out(current="alpha", previous="alpha")
                process, seen = self.start_stepping(*words), []
                for _ in itertools.chain(self.stops(process), ["the end"]):
                    done = self.run_command(*REPORT, status=None)
                    seen.append(self.outcome(done.returncode, done.stdout, done.stderr))
                errors = process.communicate()[1]
                self.assertEqual(process.returncode, 0, errors)
                self.assertEqual([name for name, _ in itertools.groupby(seen)], ["alpha", ""])

    def test_a_reset_outlasts_a_report_that_makes_the_wal_again(self):
        self.prepare("alpha")
        self.lay_out(current="alpha")
        reset = self.start_stepping("opcontrol", "--config=daemonrc", f"--session-dir={self.data}",
                                    "--reset")
        remade = False
        for _ in self.stops(reset):
            if not remade and not os.listdir(self.samples / "current"):
                remade = True
                (self.samples / "current/profile.db-wal").touch()
        self.assertEqual((reset.communicate()[1], remade, os.listdir(self.samples)), ("", True, []))
