# SPDX-License-Identifier: GPL-2.0-or-later
"""Output files: as private as their inputs, whole or absent, and never behind another's link."""
import os
import shutil
import stat

from support.harness import alone, needs, needs_root
from support.sessions import (ReportTest, build_demo, shared_demo, usual_session,
                              write_legacy_file)

ALICE, MALLORY = 61001, 61002
SUDO = {"SUDO_UID": str(ALICE), "SUDO_GID": str(ALICE)}
# Each takes the name of its output next.
FILE_WRITERS = [("opreport", "-l", "-o"), ("opreport", "--html", "-o"), ("opgprof", "demo", "-o"),
                ("opexport", "-f", "folded", "-o"), ("opexport", "-f", "pprof", "-o")]
TREE_WRITERS = [("oparchive", "--sources", "-o"), ("opannotate", "-s", "-o")]
WRITERS = FILE_WRITERS + TREE_WRITERS


def modes(top):
    return {stat.S_IMODE(path.stat().st_mode) for path in [top, *top.rglob("*")]}


class OutputTest(ReportTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))
        self.out = self.folder / "out"

    def record(self, demo=None):
        usual_session(demo or shared_demo()).write(self.data)
        return self.data / "samples/current/profile.db"

    def each_output(self, writers, **options):
        for writer in writers:
            self.run_command(*writer, "out", **options)
            yield writer
            shutil.rmtree(self.out) if self.out.is_dir() else self.out.unlink()

    def assert_private(self, writers=WRITERS):
        for writer in self.each_output(writers):
            self.assertLessEqual(modes(self.out), {0o600, 0o700}, writer)


class Privacy(OutputTest):
    def test_public_inputs_leave_the_mode_to_the_umask(self):
        self.record()
        for writer in self.each_output(WRITERS):
            self.assertLessEqual(modes(self.out), {0o644, 0o755}, writer)

    def test_a_private_session(self):
        self.record().chmod(0o640)
        self.assert_private()

    def test_a_private_folder_above_the_session(self):
        self.record()
        self.data.chmod(0o700)
        self.assert_private()

    def test_a_private_folder_of_images_or_a_private_source(self):
        demo = build_demo(self.folder / "src")
        self.record(demo)
        for path in demo.folder, demo.folder / "mix.c":
            path.chmod(0o700)
            self.assert_private([("opreport", "--html", "-o"), *TREE_WRITERS])
            path.chmod(0o755)

    def test_the_old_side_of_a_differential(self):
        self.record()
        usual_session(shared_demo()).write(self.data, "old")
        (self.data / "samples/old").chmod(0o700)
        self.run_command("opreport", "-l", "-o", "out", "{", "session:old", "}", "{", "}")
        self.assertEqual(modes(self.out), {0o600})

    def test_imported_samples(self):
        image = "{root}" + shared_demo().program.path
        old = self.folder / f"old/samples/current/{image}/{{dep}}/{image}/TIMER.0.0.all.all.all"
        write_legacy_file(old, [(0x10, 3)])
        writers = [("opimport", "old", "-o"), ("opimport", old, "-o")]
        for writer in self.each_output(writers):
            self.assertLessEqual(modes(self.out), {0o644, 0o755}, writer)
        old.chmod(0o600)
        self.assert_private(writers)

    def test_a_replaced_file_never_becomes_more_readable(self):
        database = self.record()
        for before, session, after in (0o640, 0o644, 0o640), (0o666, 0o600, 0o600):
            self.out.touch()
            self.out.chmod(before)
            database.chmod(session)
            self.run_command("opreport", "-o", "out")
            self.assertEqual(modes(self.out), {after})

    @needs_root
    def test_the_user_of_sudo_can_use_the_output(self):
        self.record().chmod(0o600)
        for writer in self.each_output(WRITERS, env=SUDO):
            for path in self.out, *self.out.rglob("*"):
                self.assertEqual((path.stat().st_uid, path.stat().st_gid), (ALICE, ALICE), path)
            if writer[0] == "oparchive":
                self.assertEqual(self.counts("-l", "archive:out", user=ALICE)[0], ("spin", 60))
                self.refusal("opreport", "archive:out", user=MALLORY)


@needs_root
class OtherUsers(OutputTest):
    def link(self, name, target, owner):
        (self.folder / name).symlink_to(target)
        os.lchown(self.folder / name, owner, owner)

    def test_another_users_link_is_not_followed(self):
        self.record()
        victim = self.folder / "victim"
        victim.mkdir()
        (victim / "file").write_text("kept")
        self.link("gmon.out", "victim/file", MALLORY)
        self.link("folder", "victim", MALLORY)
        self.link("ours", "folder/file", 0)
        attempts = [("opgprof", "demo"), ("opreport", "-o", "ours"),
                    *[(*writer, "folder/file") for writer in FILE_WRITERS],
                    *[(*writer, "folder") for writer in TREE_WRITERS]]
        for words in attempts:
            self.assertIn(f"a link of user {MALLORY}", self.refusal(*words))
        self.assertEqual([path.read_text() for path in victim.iterdir()], ["kept"])

    def test_the_link_of_the_user_of_sudo_is_followed(self):
        self.record()
        self.link("out", "target", ALICE)
        self.run_command("opreport", "-o", "out", env=SUDO)
        self.assertEqual((self.folder / "target").read_text(), self.report())

    def test_another_users_file_or_fifo_gets_nothing_private(self):
        self.record().chmod(0o600)
        self.out.touch()
        os.chown(self.out, MALLORY, MALLORY)
        with self.out.open() as held_open:
            self.run_command("opreport", "-o", "out")
            self.assertEqual((held_open.read(), self.out.stat().st_uid), ("", 0))
        os.mkfifo(self.folder / "fifo")
        os.chown(self.folder / "fifo", MALLORY, MALLORY)
        self.assertIn(f"FIFO of user {MALLORY}", self.refusal("opreport", "-o", "fifo"))

    def test_a_file_in_a_folder_that_is_not_ours(self):
        self.record()
        self.out.write_text("old\n" * 1000)
        os.chown(self.out, ALICE, ALICE)
        self.run_command("opreport", "-o", "out", user=ALICE)
        self.assertEqual(self.out.read_text(), self.report())
        self.out.chmod(0o444)
        os.chown(self.folder, ALICE, ALICE)
        self.assertIn("denied", self.refusal("opreport", "-o", "out", user=ALICE))


@alone
class Losses(OutputTest):
    @needs("prlimit")
    def test_a_failed_or_killed_write_leaves_the_old_file_and_no_other(self):
        self.record()
        self.out.write_text("kept")
        before = sorted(self.folder.iterdir())
        for writer in FILE_WRITERS:
            self.assertIn("cannot write out: File too large", self.refusal(
                "sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=10 "$@"', "sh", *writer, "out"))
        killed = self.run_command("prlimit", "--fsize=10", "--core=0", "opreport", "-o", "out",
                                  status=None)
        self.assertLess(killed.returncode, 0)
        self.assertEqual((self.out.read_text(), sorted(self.folder.iterdir())), ("kept", before))

    def test_ocount_loses_no_file_either(self):
        database = self.record()
        self.out.write_text("kept")
        self.run_command("ocount", "-f", "out", "./absent", status=127)
        self.run_command("sh", "-c", 'trap "" XFSZ; ulimit -f 0; ocount -f out true', status=125)
        self.assertEqual(self.out.read_text(), "kept")
        self.assertIn("session's database",
                      self.run_command("ocount", "-f", database, "true", status=125).stderr)
        # The command ends only once it can see a second interval in the file.
        self.run_command("ocount", "-f", "out", "-b", "-i", "100", "-e", "task-clock", "sh", "-c",
                         "until [ $(grep -ci task.clock out) -ge 2 ]; do sleep 0.1; done")

    def test_no_session_and_no_input_is_overwritten(self):
        demo = build_demo(self.folder / "src")
        database = self.record(demo)
        usual_session(demo).write(self.data, "other")
        (self.folder / "link").symlink_to(database)
        for writer in FILE_WRITERS:
            self.assertIn("session's database", self.refusal(*writer, database))
        for path in "link", f"{database}-wal", self.data / "samples/other/profile.db":
            self.assertIn("session's database", self.refusal("opreport", "-o", path))
        for path in demo.program.path, demo.folder / "demo.c":
            self.assertIn("is an input", self.refusal("opreport", "--html", "-o", path))
        self.assertEqual(self.counts("-l", "session:other"), self.counts("-l"))

    def test_descriptors_fifos_and_our_own_links_are_written_through(self):
        self.record()
        report = self.report()
        self.assertEqual(self.report("-o", "/dev/stdout"), report)
        self.run_command("sh", "-c", "{ echo a; opreport -o /dev/stdout; echo b; } >out; "
                         "opreport -o /dev/fd/3 3>>out")
        self.assertEqual(self.out.read_text(), f"a\n{report}b\n{report}")
        os.mkfifo(self.folder / "fifo")
        reader = self.start_command("cat", "fifo")
        self.run_command("opreport", "-o", "fifo")
        self.assertEqual(reader.communicate()[0], report)
        (self.folder / "link").symlink_to("out")
        self.run_command("opreport", "-o", "link")
        self.assertEqual((self.out.read_text(), (self.folder / "link").is_symlink()),
                         (report, True))
