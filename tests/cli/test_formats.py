# SPDX-License-Identifier: GPL-2.0-or-later
"""A real session of each format version, which every later opscope must read whole.

tests/formats/N is a session directory, and never changes. stacks.folded is what it held when made.
"""
import contextlib
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
from collections import Counter

from support.harness import NOBODY, SOURCE, needs_root, preloading, slow
from support.recording import RecordingTest, spinner
from support.sessions import session_maker
from support.store import check_store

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
    def check_whole(self, fixture, *terms, **options):
        done = self.run_command("opexport", "--format=folded", "--value=samples",
                                "event:CPU_CLOCK", *terms, **options)
        self.assertEqual(stacks(done.stdout), stacks((fixture / "stacks.folded").read_text()))
        return done

    def test_new_and_migrated_sessions_have_the_schema_of_the_newest_fixture(self):
        self.record("true")
        (version,), = query(self.data, "PRAGMA user_version")
        shutil.copytree(FORMATS / str(version), self.folder / "fixture")
        shutil.copytree(FORMATS / "1", self.folder / "migrated")
        self.record("--append", "--session-dir=migrated", "true")
        schema = "SELECT sql FROM sqlite_master ORDER BY name"
        for session in self.data, self.folder / "migrated":
            self.assertEqual(query(session, schema), query(self.folder / "fixture", schema),
                             "a change to the schema needs a new version")

    def test_version_2_opens_whole_and_takes_another_run(self):
        shutil.copytree(FORMATS / "2", self.data)
        self.check_whole(FORMATS / "2")
        self.check_whole(FORMATS / "2", "time:0-")
        # The last two runs are made up, to have a runtime's frame and a name that came late.
        self.assertEqual(stacks(self.run_command("opexport", "--format=folded", "--value=samples",
                                                 "event:made-up").stdout),
                         {"app;main;compiled": 2, "app;main;run": 3})
        self.assertEqual(self.samples_by("symbol", spec=["--merge=all"]).total(),
                         check_store(self.data / "samples/current").samples)
        self.record("--append", "--event=page-faults:1", spinner("alpha"), 1)
        self.check_whole(FORMATS / "2")

    @needs_root
    def test_version_1_is_read_and_archived_where_it_cannot_be_written(self):
        shutil.copytree(FORMATS / "1", self.data)
        self.check_whole(FORMATS / "1", user=NOBODY)
        self.check_whole(FORMATS / "1", "time:0-", user=NOBODY)
        self.run_command("oparchive", "-o", "archive")
        self.check_whole(FORMATS / "1", "archive:archive", user=NOBODY)
        database = "samples/current/profile.db"
        self.assertEqual((self.data / database).read_bytes(),
                         (FORMATS / "1" / database).read_bytes())

    def kill_migrations(self, stride):
        folder, versions = self.data / "samples/current", set()
        for write in itertools.count(1, stride):
            shutil.rmtree(self.data, ignore_errors=True)
            shutil.copytree(FORMATS / "1", self.data)
            status = subprocess.run([session_maker(), folder], input=b"", check=False, env={
                **os.environ, **preloading("kill_at_write"), "KILL_AT_WRITE": str(write)})
            if status.returncode != -signal.SIGKILL:
                break
            with self.subTest(write=write):
                self.check_whole(FORMATS / "1")
                versions.add(check_store(folder).version)
                subprocess.run([session_maker(), folder], input=b"", check=True)
                self.check_whole(FORMATS / "1", "time:0-")
        self.assertEqual((status.returncode, versions), (0, {1, 2}))

    def test_a_kill_during_the_migration_loses_nothing(self):
        self.kill_migrations(7)

    @slow
    def test_a_kill_at_each_write_of_the_migration(self):
        self.kill_migrations(1)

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
