# SPDX-License-Identifier: GPL-2.0-or-later
"""Sessions on imitations of file systems that lack something. The guest tests have real ones."""
import os
import shutil

from support.harness import NOBODY, needs_root, preloading
from support.recording import RecordingTest, spinner

START = ("--start", "--source=perf", "--no-image-cache")


class FileSystemTest(RecordingTest):
    """Commands run on the file system `kind`, and on the real one while that is None."""

    kind = None

    def launch_options(self, env=None, **options):
        odd = {**preloading("odd_disk"), "ODD_DISK": self.kind, "ODD_DISK_TOP": self.folder}
        return super().launch_options({**(odd if self.kind else {}), **(env or {})}, **options)

    def names(self, *spec, **options):
        return set(self.samples_by("symbol", spec=spec, **options)) & {"alpha", "omega"}

    def files(self):
        return sorted(path.name for path in self.data.glob("samples/current/profile.db*"))

    def record_and_kill(self, name):
        operf = self.start_command("operf", "--no-image-cache", "-F", 4000, "sh", "-c",
                                   '"$0" 50; read -r _', spinner(name))
        self.wait_until(lambda: name in self.report("-l", status=None), "the first commit")
        self.assertNotIn("cut short", self.run_command("opreport").stderr)
        operf.kill()
        operf.communicate()

    def let_all_read(self):
        self.run_command("chmod", "-R", "a+rX", self.data)


@needs_root
class WithoutSharedMappings(FileSystemTest):
    kind = "jffs2"

    def test_the_daemon_records_saves_and_resets_while_others_read(self):
        self.opcontrol(*START)
        self.run_command(spinner("alpha"), 50)
        self.opcontrol("--dump")
        self.assertEqual(self.files(), ["profile.db", "profile.db-wal"])
        self.let_all_read()
        self.assertEqual(self.names(user=NOBODY), {"alpha"})
        self.run_command("oparchive", "-o", "archive", "image:*spinner")
        self.assertEqual(self.names("archive:archive"), {"alpha"})
        self.opcontrol("--save=first")
        self.run_command(spinner("alpha"), 50)
        self.opcontrol("--reset")
        self.run_command(spinner("omega"), 50)
        self.opcontrol("--shutdown")
        self.assertEqual((self.names("session:first"), self.names()), ({"alpha"}, {"omega"}))
        self.assertEqual(self.files(), ["profile.db"])

    def test_a_killed_session_is_read_and_appended_to_on_the_other_kind_of_disk(self):
        for first, second in ((None, "jffs2"), ("jffs2", None)):
            with self.subTest(first):
                self.kind = first
                self.record_and_kill("alpha")
                self.assertEqual("profile.db-shm" in self.files(), first is None)
                self.kind = second
                self.let_all_read()
                self.assertEqual(self.names(user=NOBODY), {"alpha"})
                self.record("--append", "--no-image-cache", spinner("omega"), 50)
                self.assertEqual((self.names(), self.files()), ({"alpha", "omega"}, ["profile.db"]))
                shutil.rmtree(self.data)


@needs_root
class OverTheNetwork(FileSystemTest):
    kind = "nfs"

    def test_no_index_is_mapped_and_another_machine_tells_recording_from_killed(self):
        self.record_and_kill("alpha")
        self.assertEqual(self.files(), ["profile.db", "profile.db-wal"])
        self.assertIn("cut short", self.run_command("opreport").stderr)

    def test_a_reset_does_not_wait_for_a_report_to_close_the_session(self):
        def left():
            return [name[:9] for name in os.listdir(self.data / "samples") if ".log" not in name]

        self.record("--no-image-cache", spinner("alpha"), 50)
        (self.folder / "in-use").touch()
        self.opcontrol("--reset")
        self.assertEqual(left(), [".removed-"])
        self.assertIn("there is no profile", self.run_command("opreport", status=1).stderr)
        (self.folder / "in-use").unlink()
        self.opcontrol("--reset")
        self.assertEqual(left(), [])


@needs_root
class WithoutLocks(FileSystemTest):
    def test_recording_is_refused_with_a_remedy_and_the_rest_works(self):
        self.record_and_kill("alpha")
        self.kind = "lockless"
        for refused in self.record("true", status=125), self.opcontrol(*START, status=1):
            self.assertRegex(refused.stderr,
                             "No locks available; recording needs file locks.*--session-dir")
        self.assertEqual(self.names(), {"alpha"})
        self.run_command("oparchive", "-o", "archive", "image:*spinner")
        self.assertEqual(self.names("archive:archive"), {"alpha"})
