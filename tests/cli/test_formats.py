# SPDX-License-Identifier: GPL-2.0-or-later
"""A real session of each released format version, which every later opscope must read whole.

tests/formats/N is a session directory, and never changes. stacks.folded is what it held when made.
"""
import contextlib
import shutil
import sqlite3
from collections import Counter

from support.harness import SOURCE
from support.recording import RecordingTest, spinner

FORMATS = SOURCE / "tests" / "formats"


def query(session_dir, text):
    path = session_dir / "samples/current/profile.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(text).fetchall()


def stacks(folded):
    found = Counter()
    for line in folded.splitlines():
        stack, samples = line.rsplit(" ", 1)
        found[stack] += int(samples)
    return found


class Formats(RecordingTest):
    def check_whole(self, fixture):
        done = self.run_command("opexport", "--format=folded", "--value=samples",
                                "event:CPU_CLOCK")
        self.assertEqual(stacks(done.stdout), stacks((fixture / "stacks.folded").read_text()))
        return done

    def test_the_present_version_has_a_session(self):
        self.record("true")
        (version,), = query(self.data, "PRAGMA user_version")
        shutil.copytree(FORMATS / str(version), self.folder / "fixture")
        schema = "SELECT sql FROM sqlite_master ORDER BY name"
        self.assertEqual(query(self.data, schema), query(self.folder / "fixture", schema),
                         "a change to the schema needs a new version")

    def test_version_1_opens_whole_and_takes_another_run(self):
        shutil.copytree(FORMATS / "1", self.data)
        (stored,), = query(self.data, "SELECT sum(samples) FROM slices")
        (lost,), = query(self.data, "SELECT sum(samples) FROM losses")
        done = self.check_whole(FORMATS / "1")
        self.assertRegex(done.stdout, r"(?m)^three_to_one;_start;.*;main;heavy \d+")
        self.assertIn("were dropped, as --keep asked", done.stderr)
        self.assertEqual(self.samples_by("symbol", spec=["--merge=all"]).total(), stored)
        self.assertEqual(self.losses("--merge=all"), {"ring-full": lost})
        self.assertEqual([(run["host"], run["finished"])
                          for run in self.document("--merge=all")["sessions"][0]["runs"]],
                         [("example", True)] * 2)

        self.record("--append", "--event=page-faults:1", spinner("alpha"), 1)
        self.check_whole(FORMATS / "1")
