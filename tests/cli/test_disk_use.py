# SPDX-License-Identifier: GPL-2.0-or-later
"""Which images are copied and which copies stay, the disk's reserve, and a removed directory."""
import os
import shutil
import subprocess

from support.harness import needs, needs_root, workload
from support.processes import SmallDiskTest, open_files
from support.recording import RecordingTest, spinner
from support.sessions import Image, Session, shared_demo
from support.streams import TIME, StreamWriter

MIB = 1 << 20
START = ("--start", "--source=perf")
# Each fault is a sample, so a program's samples are known beforehand.
EACH_FAULT = "--events=page-faults:1:0:0:1"


def padded(program, path, size):
    shutil.copy(program, path)
    os.truncate(path, size)
    return path


def sizes_of_copies(session_dir):
    return {copy.stat().st_size for copy in session_dir.glob("images/*")}


class Copies(RecordingTest):
    def large(self, name, size):
        return padded(spinner(name), self.folder / name, size)

    def run_until_copied(self, size):
        """Returns the program, which goes on running under a daemon."""
        program = self.large("alpha", size)
        self.opcontrol(*START, f"--image={program}")
        self.start_command(program, 600000)
        self.wait_until(lambda: size in sizes_of_copies(self.data), "the copy")
        return program

    def test_a_large_program_with_few_samples_has_a_copy_only_while_it_is_recorded(self):
        script = """"$0" 5000; sleep 1.1; "$1" 0
            until find oprofile_data/images -size 4096k | grep -q .; do sleep 0.1; done"""
        self.run_command("operf", EACH_FAULT, "sh", "-c", script,
                         padded(workload("touch_pages"), self.folder / "busy", 3 * MIB),
                         self.large("idle", 4 * MIB))
        self.assertIn("idle", self.samples_by("image"))
        self.assertEqual(sizes_of_copies(self.data) & {3 * MIB, 4 * MIB}, {3 * MIB})

    def test_the_program_behind_a_script_is_copied_even_if_it_is_deleted_at_once(self):
        self.run_command("operf", EACH_FAULT, "sh", "-c", '"$0" 200; sleep 0.3; rm "$0"',
                         padded(workload("touch_pages"), self.folder / "busy", 20 * MIB))
        self.assertIn(20 * MIB, sizes_of_copies(self.data))

    @needs_root
    def test_the_commands_own_program_outlives_a_rebuild_however_few_its_samples(self):
        program = self.large("alpha", 20 * MIB)
        self.record("--system-wide", program, 100, rate=997)
        shutil.copy(spinner("omega"), program)
        done = self.run_command("opannotate", "--assembly", "--include-symbols=alpha")
        self.assertIn("<alpha>", done.stdout)

    @needs_root
    def test_system_wide_a_program_earns_its_copy_over_several_runs(self):
        program = padded(workload("touch_pages"), self.folder / "busy", 8 * MIB)
        self.opcontrol(*START, "--event=page-faults:1:0:0:1", f"--image={program}")
        for is_copied in (False, True):
            self.run_command(program, 700)
            self.opcontrol("--dump")
            self.assertEqual(8 * MIB in sizes_of_copies(self.data), is_copied)
            self.assertNotIn(str(program), open_files(self.daemon_pid()))

    @needs_root
    @needs("unshare")
    def test_a_program_in_usr_src_is_no_system_file(self):
        if not os.path.isdir("/usr/src") or subprocess.call(["unshare", "--mount", "true"]):
            self.skipTest("there is no /usr/src, or no right to mount on it")
        padded(workload("touch_pages"), self.folder / "busy", 20 * MIB)
        self.run_command("unshare", "--mount", "sh", "-c",
                         f"mount --bind . /usr/src && operf {EACH_FAULT} /usr/src/busy 200")
        self.assertIn(20 * MIB, sizes_of_copies(self.data))

    def replay_deleted(self, samples_each_second):
        """A program of 5 MiB, which only the capture still has."""
        program = shared_demo().program
        images = self.folder / "capture/images"
        images.mkdir(parents=True, exist_ok=True)
        padded(program.path, images / program.identity.replace(":", "-"), 5 * MIB)
        (images.parent / "manifest").write_text(
            f"opscope-capture 1\nword_size 8\nimage 1 {program.identity}\n")
        stream = StreamWriter().define(1, self.folder / "deleted").task(7, 7, 1).image(1)
        for second, samples in enumerate(samples_each_second, 1):
            stream.extended(TIME, "Q", second * 10**9)
            stream.samples(samples, program.offset(program.address("spin")))
        (images.parent / "cookies").touch()
        (images.parent / "stream").write_bytes(stream.bytes)
        self.run_command("oprofiled", "--replay=capture", f"--session-dir={self.data}")

    def test_a_large_deleted_program_keeps_its_copy_only_with_enough_samples(self):
        self.replay_deleted([3, 3])
        self.assertEqual(self.samples_by("symbol"), {"spin": 6})
        self.assertEqual(sizes_of_copies(self.data), set())
        self.replay_deleted([3, 700])
        self.assertEqual(sizes_of_copies(self.data), {5 * MIB})
        self.replay_deleted([3])
        self.assertEqual(sizes_of_copies(self.data), {5 * MIB})

    def test_those_of_displaced_sessions_give_way_oldest_first(self):
        sizes = [300000 + number for number in range(5)]
        for number, size in enumerate(sizes):
            self.record("--max-size=6M", self.large(f"build{number}", size), 20)
            for copy in self.data.glob("images/*"):
                if copy.stat().st_size not in sizes:
                    copy.unlink()
                else:
                    os.utime(copy, (0, copy.stat().st_mtime - 10))
        self.record("--max-size=6M", self.large("last", 400000), 20)
        found = sizes_of_copies(self.data)
        self.assertLessEqual({400000, sizes[-1]}, found)
        self.assertFalse(found & set(sizes[:2]))

    @needs_root
    def test_that_of_a_running_program_outlives_a_reset_and_a_rebuild(self):
        self.run_until_copied(500000).unlink()
        self.opcontrol("--reset")
        self.assertIn(500000, sizes_of_copies(self.data))

    @needs_root
    def test_one_that_was_removed_is_made_again_after_a_reset(self):
        self.run_until_copied(500000)
        shutil.rmtree(self.data / "images")
        self.opcontrol("--reset")
        self.wait_until(lambda: 500000 in sizes_of_copies(self.data), "the second copy")


@needs_root
class Reserve(SmallDiskTest):
    RESERVE = 16 * MIB // 20

    def setUp(self):
        super().setUp()
        self.mount("16m")

    def free(self):
        status = os.statvfs(self.disk)
        return status.f_bavail * status.f_frsize

    def leave_free(self, size):
        (self.disk / "filler").write_bytes(bytes(self.free() - size))

    def test_it_stays_free_and_each_sample_is_stored_or_counted_as_lost(self):
        stream = StreamWriter().define(1, shared_demo().program.path).task(7, 7, 1).image(1)
        for second in range(1, 101):
            stream.extended(TIME, "Q", second * 10**9)
            for offset in range(second * 500, (second + 1) * 500):
                stream.samples(1, offset * 7919)
        (self.folder / "raw").write_bytes(stream.bytes)
        self.leave_free(self.RESERVE + 200000)
        done = self.run_command("oprofiled", "--replay=raw", f"--session-dir={self.data}",
                                "--no-image-cache", status=1)
        self.assertEqual(done.stderr.count("is nearly full"), 1, done.stderr)
        self.assertGreaterEqual(self.free(), self.RESERVE)
        stored, lost = self.samples_by("image").total(), self.losses()["disk"]
        self.assertTrue(stored and lost, (stored, lost))
        self.assertEqual(stored + lost, 50000)

    def test_a_narrowed_archive_on_a_full_disk_is_whole_or_fails(self):
        program, statuses = Image("/opt/app"), set()
        session = Session(program)
        for number in range(20000):
            session.add(1, (program, number * 2654435761 % 2**40))
        session.write(self.folder / "source")
        for free in range(80000, 500000, 60000):
            self.leave_free(free)
            status = self.run_command("oparchive", "--session-dir=source", "time:0-", "-o",
                                      self.data / "archive", status=None).returncode
            statuses.add(status)
            if not status:
                self.assertEqual(self.samples_by("image", spec=[f"archive:{self.data}/archive"]),
                                 {"app": 20000})
            shutil.rmtree(self.disk / "archive", ignore_errors=True)
            self.make_room()
        self.assertEqual(statuses, {0, 1})

    def test_operf_refuses_to_begin_in_it(self):
        self.record("--no-image-cache", spinner("alpha"), 30)
        self.leave_free(self.RESERVE // 2)
        self.assertIn("nearly full", self.record("touch", "ran", status=125).stderr)
        self.assertFalse((self.folder / "ran").exists())
        self.assertIn("alpha", self.samples_by("symbol"))

    def test_the_daemon_says_so_and_goes_on_when_there_is_room(self):
        self.opcontrol(*START, "--no-image-cache")
        self.leave_free(self.RESERVE // 2)
        self.run_command(spinner("alpha"), 50)
        self.assertIn("nearly full", self.opcontrol("--dump", status=1).stderr)
        self.assertIn("new samples are lost", self.opcontrol("--status").stderr)
        self.make_room()
        self.run_command(spinner("omega"), 50)
        self.opcontrol("--dump")
        self.assertEqual(self.opcontrol("--status").stderr, "")
        self.assertEqual({"alpha", "omega"} & set(self.samples_by("symbol")), {"omega"})
        self.assertGreater(self.losses()["disk"], 0)


@needs_root
class RemovedDirectory(RecordingTest):
    def remove(self):
        """The daemon makes again what goes before the directory itself does."""
        self.wait_until(lambda: shutil.rmtree(self.data, ignore_errors=True) or
                        not self.data.exists(), "the removal")

    def test_the_daemon_stops_writing_and_says_so(self):
        self.opcontrol(*START, "--no-image-cache")
        self.remove()
        status = self.opcontrol("--status")
        self.assertIn("Daemon paused", status.stdout)
        self.assertNotIn("Sampling", status.stdout)
        self.assertIn("was removed", status.stderr)
        self.assertFalse([path for path in open_files(self.daemon_pid()) if "profile.db" in path])
        self.assertIn("was removed", self.opcontrol("--dump", status=1).stderr)
        self.opcontrol("--start")
        self.run_command(spinner("alpha"), 50)
        self.opcontrol("--dump")
        self.assertIn("alpha", self.samples_by("symbol"))

    def test_in_the_foreground_it_fails_so_that_it_can_be_restarted(self):
        daemon = self.start_command("oprofiled", "--foreground", "--source=perf",
                                    "--no-image-cache", f"--session-dir={self.data}")
        self.wait_until((self.data / "samples/current/profile.db").exists, "the session")
        self.opcontrol("--dump")
        self.remove()
        self.assertIn("was removed", daemon.communicate(timeout=60)[1])
        self.assertEqual(daemon.returncode, 1)
