# SPDX-License-Identifier: GPL-2.0-or-later
"""opcontrol's actions and settings, with the daemon on perf_event."""
import os
import re
import shutil
import signal
import subprocess
import time

from support.harness import NOBODY, needs_root, prefix, workload
from support.processes import status_of
from support.recording import RecordingTest, spinner

OLD_DAEMONRC = """\
SESSION_DIR={folder}/old
CHOSEN_EVENTS_0=CPU_CLOCK:500000:0:1:1
CHOSEN_EVENTS_1=left-over
NR_CHOSEN=1
SEPARATE_LIB=1
SEPARATE_KERNEL=0
SEPARATE_THREAD=1
SEPARATE_CPU=0
VMLINUX=none
IMAGE_FILTER=
CPU_BUF_SIZE=0
CALLGRAPH=16
KERNEL_RANGE=
XENIMAGE=none
NOTE_SIZE=0
"""


class DaemonTest(RecordingTest):
    def work(self, name, milliseconds=200):
        self.run_command(spinner(name), milliseconds)

    def names(self, *spec, **options):
        """Which of these tests' functions have samples."""
        return set(self.samples_by("symbol", spec=spec, **options)) & {"alpha", "omega"}

    def kill_daemon(self):
        os.kill(self.daemon_pid(), signal.SIGKILL)
        self.wait_until(lambda: "not running" in self.opcontrol("--status", status=None).stdout,
                        "the daemon to go")


@needs_root
class Actions(DaemonTest):
    def test_the_main_job(self):
        program = workload("three_to_one")
        started = self.opcontrol("--start").stdout
        self.assertRegex(started, "(?s)Using default event: .*Daemon started.\nProfiler running.")
        self.run_command(program, "2.5")
        self.assertEqual(self.opcontrol("--stop").stdout, "Stopping profiling.\n")
        self.assertIn(" three_to_one\n", self.report())
        found = self.samples_by("symbol", spec=[program])
        self.assert_three_to_one(found["heavy"], found["light"], points=4)
        source = self.run_command("opannotate", "--source", program).stdout
        self.assert_three_to_one(
            *(sum(map(int, re.findall(rf"(?m)^ *(\d+) .*{name} loop", source)))
              for name in ("heavy", "light")), points=4)

    def test_dump_and_stop_store_every_earlier_sample_and_a_pause_records_none(self):
        self.opcontrol("--start-daemon", "--event=CPU_CLOCK:250000")
        self.assertIn("Daemon paused", self.opcontrol("--status").stdout)
        self.work("omega", 50)
        self.opcontrol("--start")
        self.work("alpha")
        self.opcontrol("--dump")
        dumped = self.samples_by("symbol")["alpha"]
        self.assertGreater(dumped, 200)
        self.opcontrol("--stop")
        self.work("omega", 50)
        self.assertIn("Killing daemon.", self.opcontrol("--shutdown").stdout)
        self.assertEqual(self.names(), {"alpha"})
        self.assertEqual(self.samples_by("symbol")["alpha"], dumped)

    def test_a_second_start_keeps_the_daemon_unless_a_setting_changes(self):
        self.opcontrol("--start")
        pid = self.daemon_pid()
        self.work("alpha")
        self.opcontrol("--start")
        self.assertEqual(self.daemon_pid(), pid)
        self.assertIn("next 'opcontrol --start'", self.opcontrol("--separate=lib").stderr)
        self.opcontrol("--start")
        self.assertNotEqual(self.daemon_pid(), pid)
        self.assertIn("Separate options: library\n", self.opcontrol("--status").stdout)
        self.assertEqual(self.names(), {"alpha"})

    def test_a_start_that_is_refused_leaves_the_former_daemon_sampling(self):
        self.opcontrol("--start", "--frequency=2000")
        self.opcontrol("--start", "--source=module", "--off-cpu", status=1)
        self.assertRegex(self.opcontrol("--status").stdout, "(?s)^Daemon running.*at 2000 Hz")

    def damage(self, directory):
        (directory / "samples/current").mkdir(parents=True)
        (directory / "samples/current/profile.db").write_text("no database " * 100)

    def test_a_start_that_fails_late_leaves_no_daemon_and_saves_no_settings(self):
        self.damage(self.data)
        failed = self.opcontrol("--start", "--frequency=300", status=1)
        self.assertIn("damaged", failed.stderr)
        self.assertNotIn("Daemon started", failed.stdout)
        status = self.opcontrol("--status").stdout
        self.assertRegex(status, "^Daemon not running")
        self.assertNotIn("300", status.replace(str(self.data), ""))

        # A daemon that was asked for by itself is not the failed start's to end.
        self.opcontrol("--start-daemon")
        self.opcontrol("--start", status=1)
        self.assertRegex(self.opcontrol("--status").stdout, "^Daemon paused")

    def test_a_start_that_loses_the_directory_to_another_daemon_leaves_that_one_running(self):
        # opcontrol runs the oprofiled beside it. This one lets another daemon in first.
        programs = self.folder / "bin"
        programs.mkdir()
        shutil.copy(prefix() / "bin/opcontrol", programs)
        (programs / "oprofiled").write_text(
            f'#!/bin/sh\noprofiled --paused --session-dir={self.data} && exec oprofiled "$@"\n')
        (programs / "oprofiled").chmod(0o755)
        self.assertRegex(self.opcontrol("--status").stdout, "^Daemon not running")
        failed = self.run_command(programs / "opcontrol", "--config=daemonrc",
                                  f"--session-dir={self.data}", "--start", status=1)
        self.assertIn("the daemon did not start", failed.stderr)
        self.assertRegex(self.opcontrol("--status").stdout, "^Daemon paused")

    def test_a_start_that_fails_late_brings_the_former_daemon_back(self):
        other = ("opcontrol", "--config=daemonrc", f"--session-dir={self.folder}/other")
        self.addCleanup(self.run_command, *other, "--shutdown")
        self.damage(self.folder / "other")
        self.opcontrol("--start")
        self.run_command(*other, "--start", status=1)
        self.assertRegex(self.run_command(*other, "--status").stdout, "^Daemon not running")
        self.assertRegex(self.opcontrol("--status").stdout, "^Daemon running")

    def test_an_edited_daemonrc_counts_at_the_next_start_and_is_never_overwritten(self):
        self.opcontrol("--start")
        for action, rate in (("--start", 100), ("--shutdown", 200)):
            self.opcontrol("--frequency=300")
            # File times move in ticks.
            time.sleep(0.05)
            (self.folder / "daemonrc").write_text(
                f"SESSION_DIR={self.data}\nFREQUENCY={rate}  # mine\n")
            done = self.run_command("opcontrol", "--config=daemonrc", action)
            self.assertIn("daemonrc_new", done.stderr)
            self.assertIn(f"Frequency: {rate}\n", self.opcontrol("--status").stdout)

    def test_with_no_daemon(self):
        for action in ("--stop", "--shutdown"):
            self.assertEqual(self.opcontrol(action).stderr, "Daemon not running\n")
        self.assertIn("--start", self.opcontrol("--dump", status=1).stderr)
        self.assertIn("nothing to save", self.opcontrol("--save=none").stderr)
        self.opcontrol("--reset")
        self.assertIn("CPU_CLOCK", self.opcontrol("--list-events").stdout)

    def test_start_after_a_kill(self):
        self.opcontrol("--start")
        self.work("alpha")
        self.opcontrol("--dump")
        self.kill_daemon()
        self.opcontrol("--start")
        self.work("omega")
        self.opcontrol("--stop")
        self.assertEqual(self.names(), {"alpha", "omega"})

    def test_a_session_that_is_removed_is_begun_again(self):
        self.opcontrol("--start")
        # Or it might begin again in the folder that is still being emptied.
        pid = self.daemon_pid()
        os.kill(pid, signal.SIGSTOP)
        self.wait_until(lambda: status_of(pid)["State"][0] == "T", "the daemon to stop")
        shutil.rmtree(self.data / "samples/current")
        os.kill(pid, signal.SIGCONT)
        self.wait_until((self.data / "samples/current/profile.db").exists, "another session")
        self.work("omega")
        self.opcontrol("--stop")
        self.assertEqual(self.names(), {"omega"})
        self.assertIn("was removed", self.run_command("opreport").stderr)

    def test_save_and_reset(self):
        self.opcontrol("--start")
        self.work("alpha")
        self.opcontrol("--save=first")
        self.work("omega")
        self.assertIn("first", self.opcontrol("--save=first", status=1).stderr)
        self.opcontrol("--save=a/b", status=1)
        self.opcontrol("--dump")
        self.assertEqual((self.names("session:first"), self.names()), ({"alpha"}, {"omega"}))
        uuid = self.document()["sessions"][0]["uuid"]
        self.opcontrol("--reset")
        self.work("alpha")
        self.opcontrol("--shutdown")
        self.assertEqual(self.names(), {"alpha"})
        self.assertNotEqual(self.document()["sessions"][0]["uuid"], uuid)
        self.opcontrol("--reset")
        self.refusal("opreport")
        self.assertEqual(self.names("session:first"), {"alpha"})

    def test_only_listed_images_are_recorded(self):
        self.opcontrol("--start", f"--image={spinner('alpha')}")
        self.work("alpha")
        self.work("omega")
        self.opcontrol("--stop")
        self.assertEqual(set(self.samples_by("image")), {"spinner"})
        self.assertEqual(self.names(), {"alpha"})

    def test_the_module_is_never_swapped_for_perf_event_when_it_was_asked_for(self):
        if subprocess.run("modinfo oprofile", shell=True, capture_output=True).returncode == 0:
            self.skipTest("this machine has the module")
        self.assertIn("module", self.opcontrol("--start", "--source=module", status=1).stderr)
        self.assertIn("using perf_event, not the module", self.opcontrol("--start").stderr)

    def test_a_user_who_cannot_write_reads_it_live_stopped_killed_and_copied(self):
        def read(*spec):
            self.assertEqual(self.names(*spec, user=NOBODY), {"alpha"})

        as_if_by_sudo = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
        self.opcontrol("--start", env=as_if_by_sudo)
        self.work("alpha")
        self.opcontrol("--dump")
        self.run_command("touch", self.data / "samples/current/new", user=NOBODY, status=1)
        read()
        self.kill_daemon()
        read()
        shutil.copytree(self.data, self.folder / "copy")
        self.run_command("chmod", "-R", "a=rX", "copy")
        read("--session-dir=copy")
        self.opcontrol("--start", env=as_if_by_sudo)
        self.opcontrol("--stop")
        read()
        self.opcontrol("--shutdown")
        read()


@needs_root
class Settings(DaemonTest):
    def test_each_is_saved_and_shown(self):
        (self.folder / "my kernel").touch()
        self.opcontrol("--setup", "-e", "cpu_clock:500000", "--separate=kernel,cpu,", "-c", "8",
                       "--vmlinux=my kernel", "--kernel-range=1000,2000", "--image=/bin/sh",
                       "--buffer-size=65536", "--buffer-watershed=1024", "--cpu-buffer-size=4096")
        self.assertEqual(self.opcontrol("--status").stdout, f"""\
Daemon not running
Session-dir: {self.data}
Event 0: CPU_CLOCK:500000:0:1:1
Separate options: library kernel cpu
vmlinux file: {self.folder}/my kernel
Image filter: {os.path.realpath("/bin/sh")}
Call-graph depth: 8
Buffer size: 65536
CPU buffer watershed: 1024
CPU buffer size: 4096
""")
        self.opcontrol("--event=default", "--no-vmlinux", "--image=all", "--separate=none")
        self.assertRegex(self.opcontrol("--status").stdout,
                         "data\nSeparate options: none\nvmlinux file: none\nImage filter: none\n")

    def test_an_old_daemonrc(self):
        (self.folder / "old.rc").write_text(OLD_DAEMONRC.format(folder=self.folder))
        done = self.run_command("opcontrol", "--config=old.rc", "--status")
        self.assertEqual(done.stderr, "")
        self.assertIn(f"Session-dir: {self.folder}/old\nEvent 0: CPU_CLOCK:500000:0:1:1\n"
                      "Separate options: library thread\n", done.stdout)
        self.assertIn("Call-graph depth: 16\n", done.stdout)

    def test_settings_are_never_run(self):
        (self.folder / "daemonrc").write_text("IMAGE_FILTER=/$(touch ran)\nMINE=`touch ran`\n")
        self.opcontrol("--callgraph=2")
        self.assertIn("/$(touch ran)", self.opcontrol("--status").stdout)
        self.opcontrol("--image=/a #b")
        self.assertIn("Image filter: /a #b\n", self.opcontrol("--status").stdout)
        self.assertIn("MINE=`touch ran`", (self.folder / "daemonrc").read_text())
        self.assertFalse((self.folder / "ran").exists())

    def test_an_image_that_would_be_read_back_as_another_is_refused(self):
        (self.folder / "a,b").mkdir()
        (self.folder / "link").symlink_to("a,b")
        for path in ("link", "/a /"):
            self.assertIn("cannot list", self.opcontrol(f"--image={path}", status=1).stderr)

    def test_another_users_daemonrc_is_refused(self):
        (self.folder / "daemonrc").touch()
        os.chown(self.folder / "daemonrc", NOBODY, NOBODY)
        self.assertIn(f"belongs to user {NOBODY}", self.opcontrol("--start", status=1).stderr)

    def test_bad_ones_are_refused_with_a_reason_and_not_saved(self):
        for words, reason in ((["--xen=/boot/xen"], "Xen"), (["--active-domains=1"], "Xen"),
                              (["--s390hwsampbufsize=9"], "s390"),
                              (["--event=CPU_CLOK"], "CPU_CLOCK"), (["--separate=x"], "thread"),
                              (["--callgraph=-1"], "--callgraph"), (["--source=x"], "perf"),
                              (["--frequency=many"], "--frequency"), (["--vmlinux=no"], "/no"),
                              (["--buffer-size=9", "--buffer-watershed=9"], "below"),
                              (["--image=$HOME/a"], "expanded"),
                              (["--start", "--stop"], "one at a time"), (["start"], "--help"),
                              (["--dump", "--callgraph=1"], "--start"), (["-V"], "--start")):
            with self.subTest(words):
                self.assertIn(reason, self.opcontrol(*words, status=1).stderr)
                self.assertFalse((self.folder / "daemonrc").exists())

    def test_a_user_is_pointed_to_sudo_and_operf(self):
        self.assertRegex(self.opcontrol("--start", user=NOBODY, status=1).stderr, "sudo.*operf")


class Help(RecordingTest):
    def test_help_goes_to_stderr_and_the_version_to_stdout(self):
        for words in ([], ["--help"], ["-?"]):
            self.assertIn("--start", self.run_command("opcontrol", *words).stderr)
        self.assertRegex(self.run_command("opcontrol", "-v").stdout, r"^opcontrol: .*\d\.\d")
