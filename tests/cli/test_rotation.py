# SPDX-License-Identifier: GPL-2.0-or-later
"""operf gives the sessions that are in its way other names, and deletes none."""
import time

from support.harness import needs_root, preloading
from support.recording import RecordingTest, spinner


class Rotation(RecordingTest):
    def sessions(self):
        """The database of each, by its name."""
        return {path.parent.name: path.read_bytes()
                for path in self.data.glob("samples/*/profile.db")}

    def start_time(self, name):
        start_ns = self.document(f"session:{name}")["sessions"][0]["runs"][0]["start_ns"]
        return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start_ns // 10**9))

    def test_the_run_before_last_is_named_by_its_start_time(self):
        self.record(spinner("alpha"), 30)
        name, first = self.start_time("current"), self.sessions()["current"]
        self.record("true")
        second = self.sessions()["current"]
        self.assertIn(f"kept as session:{name}\n", self.record("true").stderr)
        found = self.sessions()
        self.assertEqual((found[name], found["previous"], len(found)), (first, second, 3))
        self.assertIn("alpha", self.samples_by("symbol", spec=[f"session:{name}"]))

    def test_sessions_of_the_same_second_get_names_of_their_own(self):
        self.record(spinner("alpha"), 30)
        name, first = self.start_time("current"), self.sessions()["current"]
        samples = self.data / "samples"
        for copy in (name, "previous"):
            self.run_command("cp", "-a", samples / "current", samples / copy)
        self.record("true")
        self.record("true")
        self.assertEqual({found for found, content in self.sessions().items() if content == first},
                         {name, f"{name}.2", f"{name}.3"})

    def test_a_named_session_leaves_the_others_alone(self):
        self.record("true")
        before = self.sessions()
        self.assertRegex(self.record("--session=base", spinner("alpha"), 30).stderr,
                         "next: opreport -l session:base\n")
        self.record("--session=base", "--append", spinner("omega"), 30)
        self.assertLessEqual({"alpha", "omega"},
                             set(self.samples_by("symbol", spec=["session:base"])))
        before[f"base-{self.start_time('base')}"] = self.sessions()["base"]
        self.record("--session=base", "true")
        after = self.sessions()
        del after["base"]
        self.assertEqual(after, before)

    def test_a_bad_name_runs_nothing(self):
        for name in ("", "../up", "a,b", "operf.log"):
            self.assertIn("cannot be called",
                          self.record(f"--session={name}", "touch", "ran", status=125).stderr)
        self.assertFalse((self.folder / "ran").exists())

    def assert_renames_nothing(self, *words, **options):
        self.record("true")
        self.record("true")
        before = self.sessions()
        self.record(*words, **options)
        self.assertEqual(self.sessions(), before)

    def test_a_session_that_cannot_be_written_renames_nothing(self):
        (self.folder / "read-only").write_bytes(b"1")
        self.assert_renames_nothing("true", env=preloading("read_only"), status=125)

    @needs_root
    def test_a_missing_command_of_a_system_wide_run_renames_nothing(self):
        self.assert_renames_nothing("--system-wide", "./absent", status=127)
