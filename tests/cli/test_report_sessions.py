# SPDX-License-Identifier: GPL-2.0-or-later
"""Sessions that are not simply whole: cut short, still recording, copied or truncated."""
import contextlib
import json
import os
import shutil
import sqlite3

from support.fleet import NOON, FleetTest
from support.recording import RecordingTest, spinner
from support.sessions import Image, ReportTest, Session
from support.store import check_store

APP = Image("/opt/app", {f"f{i}": (0x100 * (i + 1), 16) for i in range(8)})
CUT_SHORT = "the run from 2024-03-10T12:00:00Z was cut short, and has only its first 2.0 s"


def run_of(*numbers, start=NOON):
    """A second for each number N, with 2**N samples, so that a sum tells which were taken."""
    session = Session(APP, start=start)
    for number in numbers:
        session.add(2 ** number, APP.at(f"f{number}")).tick()
    return session


class CutShort(ReportTest):
    def said(self, *words):
        return self.run_command("opreport", *words).stderr

    def test_each_tool_says_so(self):
        run_of(0, 1).write(self.data, finished=False)
        for command in (["opreport"], ["opreport", "-X"], ["opexport", "--format=folded"],
                        ["oparchive", "-l"]):
            self.assertIn(CUT_SHORT, self.run_command(*command).stderr, command)
        self.assertIn(CUT_SHORT, self.report("--json"))
        self.assertIn(CUT_SHORT, self.page_profile())

    def test_a_later_run_does_not_hide_it(self):
        run_of(0, 1).write(self.data, finished=False)
        run_of(2, start=NOON + 60).write(self.data, finished=False)
        self.play_recorder()
        self.assertEqual(self.said().count("cut short"), 1)
        self.assertIn(CUT_SHORT, self.said())

    def test_archives_keep_the_difference(self):
        for name in "killed", "current":
            run_of(0, 1).add(4, APP.at("f2"), comm="extra").write(self.data, name, finished=False)
        self.play_recorder()
        for name, times in ("killed", 1), ("current", 0):
            for kind, terms in ("whole", []), ("part", ["comm:demo"]):
                with self.subTest(name=name, kind=kind):
                    self.run_command("oparchive", "-o", kind, f"session:{name}", *terms)
                    self.assertEqual(
                        self.said(f"archive:{kind}", f"session:{name}").count(CUT_SHORT), times)

    def test_an_empty_one_is_not_called_live(self):
        Session(start=NOON).write(self.data, seconds=2, finished=False)
        message = self.refusal("opreport")
        self.assertIn(f"has no samples: {CUT_SHORT}", message)
        self.assertNotIn("still recording", message)
        self.assertIn("not being recorded",
                      self.refusal("opreport", "--live", f"--session-dir={self.data}"))


class KilledRecorder(RecordingTest):
    def test_only_its_death_makes_the_run_cut_short(self):
        operf = self.start_command("operf", "--no-image-cache", "sh", "-c", '"$0" 100; read -r _',
                                   spinner("alpha"))
        self.wait_until(lambda: "alpha" in self.report("-l", status=None), "the first commit")
        self.assertNotIn("cut short", self.run_command("opreport").stderr)
        operf.kill()
        operf.communicate()
        self.assertIn("cut short", self.run_command("opreport").stderr)


class FleetCutShort(FleetTest):
    def test_the_note_reaches_the_fleet(self):
        run_of(0, 1).write(self.data, finished=False)
        self.push()
        self.assertIn(CUT_SHORT, self.run_command("opreport", f"--fleet={self.url}").stderr)


class Emptiness(ReportTest):
    def test_a_note_takes_the_place_of_a_guess(self):
        note = "the command left processes running"
        for name, seconds in ("short", 0.002), ("long", 5):
            Session(notes=note).write(self.data, name, seconds=seconds)
            message = self.refusal("opreport", f"session:{name}")
            self.assertTrue(message.endswith(f"has no samples: {note}\n"), message)
            self.assertEqual(message.count(note), 1)

    def test_a_note_that_every_run_has_is_no_cause(self):
        for number, note in enumerate((
                "the kernel is not sampled", "time in the kernel is left out",
                "cycles was counted for 47% of the time; its weights are scaled to the whole")):
            Session(notes=note).write(self.data, f"run{number}", seconds=0.002)
            self.assertRegex(self.refusal("opreport", f"session:run{number}"),
                             note + r"\n.*too short \(2.0 ms\)")


class Copies(ReportTest):
    def setUp(self):
        super().setUp()
        run_of(0, 1, 2).write(self.data)
        self.samples = self.data / "samples"
        shutil.copytree(self.samples / "current", self.samples / "backup")

    def assert_counted_once(self, total, runs, *terms):
        for sessions in "session:*", "session:current,backup":
            for view in ["-l"], ["-l", "--confidence"]:
                with self.subTest(sessions=sessions, view=view):
                    done = self.run_command("opreport", "--json", *view, sessions, *terms)
                    report = json.loads(done.stdout)
                    self.assertEqual(report["columns"][0]["samples"], total)
                    self.assertEqual(sum(len(each["runs"]) for each in report["sessions"]), runs)
                    self.assertIn("are copies of one session", done.stderr)

    def change(self, name, script):
        with contextlib.closing(sqlite3.connect(self.samples / name / "profile.db")) as database:
            database.executescript(script)

    def test_an_equal_one(self):
        self.assert_counted_once(7, 1)
        self.assert_counted_once(6, 1, "time:1-")

    def test_an_older_one(self):
        run_of(3, start=NOON + 60).write(self.data)
        self.assert_counted_once(15, 2)

    def test_both_were_appended_to(self):
        run_of(3, start=NOON + 60).write(self.data)
        run_of(4, 5, start=NOON + 120).write(self.data, "backup")
        self.assert_counted_once(63, 3)

    def test_one_has_what_the_other_dropped(self):
        run_of(3, start=NOON + 60).write(self.data)
        self.change("current",
                    "DELETE FROM slices WHERE run = 0; DELETE FROM segments WHERE id = 1")
        self.assertEqual(self.counts("session:*", key="application"), [("/opt/app", 15)])

    def test_one_has_merged_its_slices(self):
        run_of(3, start=NOON + 3 * 86400).write(self.data)
        self.assertEqual(check_store(self.samples / "current").slices[0][:2], (1, 3))
        run_of(4, 5, 6, start=NOON + 120).write(self.data, "backup")
        self.assert_counted_once(127, 3)

    def test_the_output_replaces_neither(self):
        for name in "backup", "current":
            self.refusal("opreport", "session:*", "-o", self.samples / name / "profile.db")
        self.assert_counted_once(7, 1)

    def test_each_side_of_a_differential_has_its_own(self):
        self.assertRegex(self.table("-l", "{", "session:backup", "}", "{", "}"), r"4 +57.1429 +0 ")


class ArchivedRange(ReportTest):
    def test_it_holds_only_that_range(self):
        run_of(0, 1, 2).write(self.data)
        self.run_command("oparchive", "-o", "archive", "time:1-2")
        self.assertEqual(self.counts("-l", "archive:archive"), [("f1", 2)])


class Truncation(ReportTest):
    def test_any_cut_is_called_damage(self):
        run_of(0, 1).write(self.data)
        database = self.data / "samples" / "current" / "profile.db"
        size = database.stat().st_size
        for lost in 1, 30, 500, 1023, 1024, 1025, 3000:
            os.truncate(database, size - lost)
            self.assertIn("it is damaged", self.refusal("opreport", "-l"), lost)

    def test_a_row_of_names_that_was_blanked_is_missed(self):
        run_of(0, 1).write(self.data)
        database = self.data / "samples" / "current" / "profile.db"
        database.write_bytes(database.read_bytes().replace(b"names", bytes(5)))
        self.assertIn("it is damaged", self.refusal("opreport", "-l"))
