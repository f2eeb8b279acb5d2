# SPDX-License-Identifier: GPL-2.0-or-later
"""Users who record through sudo into one directory do not read each other's sessions."""
from support.harness import needs_root
from support.recording import RecordingTest, spinner

FIRST, SECOND = 61234, 61235


@needs_root
class SudoUsers(RecordingTest):
    def record_as(self, user, *words, command=("true",)):
        return self.record(*words, *command, env={"SUDO_UID": str(user)} if user else {})

    def readable_by(self, user):
        """The sessions and logs."""
        files = [*self.data.glob("samples/*/profile.db"), *self.data.glob("samples/*.log")]
        return {path.relative_to(self.data).parts[1] for path in files
                if not self.run_command("head", "-c0", path, user=user, status=None).returncode}

    def test_each_session_keeps_its_reader(self):
        self.record_as(FIRST, "--session=first")
        self.assertEqual(self.readable_by(FIRST), {"first", "operf.log"})
        self.record_as(None, "--session=roots")
        self.record_as(FIRST)
        self.record_as(SECOND)
        self.assertEqual(self.readable_by(SECOND), {"current"})
        self.record_as(FIRST, "--session=again")
        self.assertEqual(self.readable_by(FIRST), {"first", "previous", "again"})

    def test_a_session_with_the_runs_of_two_is_closed_to_both(self):
        self.record_as(FIRST)
        self.assertNotIn("another user", self.record_as(FIRST, "--append").stderr)
        self.assertIn("current", self.readable_by(FIRST))
        self.assertIn("another user", self.record_as(SECOND, "--append").stderr)
        self.assertEqual(self.readable_by(SECOND), set())
        self.record_as(FIRST, "--session=again")
        self.assertEqual(self.readable_by(FIRST), {"again"})

    def assert_open_files_get_nothing_from(self, record):
        paths = self.data / "samples/current/profile.db", self.data / "samples/operf.log"
        with paths[0].open("rb") as database, paths[1].open("rb") as log:
            before = database.read(), log.read()
            record()
            for file, content in zip((database, log), before):
                file.seek(0)
                self.assertEqual(file.read(), content)
        self.assertEqual(len(self.document()["sessions"][0]["runs"]), 2)
        self.assertTrue(paths[1].read_bytes().startswith(before[1]))
        inode = paths[0].stat().st_ino
        self.record_as(SECOND, "--append")
        self.assertEqual(paths[0].stat().st_ino, inode, "it is copied only once")

    def test_a_file_that_the_first_user_holds_open_gets_nothing_of_the_second(self):
        self.record_as(FIRST, command=(spinner("alpha"), 50))
        self.assert_open_files_get_nothing_from(lambda: self.record_as(SECOND, "--append"))

    def test_nor_does_one_that_all_could_read_until_an_earlier_recording(self):
        def record():
            self.record_as(None, "--session=other")
            self.record_as(None, "--append")

        self.record_as(None, command=(spinner("alpha"), 50))
        for path in self.data.glob("samples/**/*.*"):
            path.chmod(0o644)
        self.assert_open_files_get_nothing_from(record)
