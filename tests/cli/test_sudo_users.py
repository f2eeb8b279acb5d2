# SPDX-License-Identifier: GPL-2.0-or-later
"""Users who record through sudo into one directory do not read each other's sessions."""
from support.harness import needs_root
from support.recording import RecordingTest

FIRST, SECOND = 61234, 61235


@needs_root
class SudoUsers(RecordingTest):
    def record_as(self, user, *words):
        return self.record(*words, "true", env={"SUDO_UID": str(user)} if user else {})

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
