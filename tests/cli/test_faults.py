# SPDX-License-Identifier: GPL-2.0-or-later
"""Full disks, CPUs and clocks, damaged sessions, races, a daemon that hangs, and low limits."""
import contextlib
import os
import re
import shutil
import signal
import sqlite3
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from support.harness import NOBODY, needs, needs_root, prefix, preloading, slow, workload
from support.processes import SmallDiskTest, broker_of, has_ended, open_files
from support.recording import NOTHING_YET, RecordingTest, spinner
from support.sessions import shared_demo
from support.store import check_store
from support.streams import TIME, StreamWriter

START = ("--start", "--source=perf", "--no-image-cache")


@needs_root
class FullDisk(SmallDiskTest):
    def setUp(self):
        super().setUp()
        self.mount("4m")

    def log(self, name="oprofiled.log"):
        return (self.disk / "samples" / name).read_text()

    def test_the_daemon_counts_on_and_stores_it_all_when_there_is_room(self):
        self.opcontrol(*START)
        self.run_command(spinner("alpha"), 200)
        # The log's last block is full too.
        with open(self.disk / "samples/oprofiled.log", "a", encoding="ascii") as log:
            log.write("\n" * (-log.tell() % 4096))
        self.opcontrol("--dump")
        self.fill()
        self.run_command(spinner("omega"), 200)
        for action in ("--dump", "--save=later", "--stop"):
            self.assertRegex(self.opcontrol(action, status=1).stderr, "session.*disk is full")
        self.assertRegex(self.opcontrol("--status").stderr, "disk is full.*in memory")
        self.assertIn("alpha", self.samples_by("symbol"))
        self.make_room()
        self.wait_until(lambda: "Nr. samples lost: " in self.log(), "the retry")
        self.assertTrue(self.document()["sessions"][0]["runs"][0]["finished"])
        self.assertGreater(self.samples_by("symbol")["omega"], 50)
        self.assertEqual(int(re.search(r"counted: (\d+)", self.log())[1]),
                         self.samples_by("image").total())
        self.assertEqual(self.log().count("disk is full"), 1, self.log())
        self.assertEqual(self.opcontrol("--status").stderr, "")

    @slow
    def test_reset_makes_room(self):
        self.opcontrol(*START)
        self.opcontrol("--dump")
        self.fill()
        self.opcontrol("--reset")
        self.assertIn("Daemon running", self.opcontrol("--status").stdout)

    def test_operf_says_what_was_lost_and_lets_the_command_finish(self):
        operf = self.start_command("operf", "--no-image-cache", "sh", "-c",
                                   '"$0" 100; read -r _; "$1" 100; echo finished',
                                   spinner("alpha"), spinner("omega"))
        self.wait_until(lambda: "alpha" in self.report("-l", status=None), "the first commit")
        self.fill()
        output, errors = operf.communicate("\n")
        self.assertEqual((operf.returncode, output), (125, "finished\n"))
        self.assertRegex(errors, r"disk is full.*the last \d+ samples are lost")
        self.assertIn("alpha", self.samples_by("symbol"))

    def test_a_read_only_disk_is_named_and_still_read(self):
        self.record("--no-image-cache", spinner("alpha"), 50)
        self.run_command("mount", "-o", "remount,ro", self.data)
        self.assertIn("Read-only", self.record("true", status=125).stderr)
        self.assertIn("Read-only", self.opcontrol(*START, status=1).stderr)
        self.assertIn("alpha", self.samples_by("symbol"))

    @slow
    def test_what_finds_no_room_in_memory_is_a_named_loss(self):
        os.mkfifo(self.folder / "raw")
        replay = self.start_command("oprofiled", "--replay=raw", f"--session-dir={self.data}",
                                    "--no-image-cache")
        with open(self.folder / "raw", "wb") as pipe:
            stream = StreamWriter().define(1, shared_demo().program.path).task(7, 7, 1).image(1)
            self.wait_until((self.disk / "samples/current/profile.db-wal").exists, "the session")
            self.fill()
            for second in range(1, 41):
                stream.extended(TIME, "Q", second * 10**9)
                for offset in range(second * 20000, (second + 1) * 20000):
                    stream.samples(1, offset)
            pipe.write(stream.bytes)
            self.run_command("mount", "-o", "remount,size=64m", self.data)
        errors = replay.communicate()[1]
        self.assertEqual(replay.returncode, 1, errors)
        self.assertGreater(self.losses()["disk"], 0)
        self.assertEqual(self.samples_by("image").total() + self.losses()["disk"], 800000)
        self.assertRegex(self.run_command("opreport").stderr, "were lost.*make room")


@needs_root
@unittest.skipUnless({0, 1} <= os.sched_getaffinity(0), "needs CPUs 0 and 1")
class Hotplug(SmallDiskTest):
    """sysfs is made to say that CPUs come and go, while the events are real."""

    CPUS = "/sys/devices/system/cpu"

    def setUp(self):
        super().setUp()
        self.mount("16m")

    def start(self):
        self.opcontrol(*START, "--separate=cpu,kernel", f"--image={spinner('alpha')}")

    def await_note(self, words):
        self.wait_until(lambda: words in (self.disk / "samples/oprofiled.log").read_text(), words)

    def work_on_cpu_1(self):
        self.run_command("taskset", "-c", "1", spinner("alpha"), 200)
        self.opcontrol("--stop")
        self.assertAlmostEqual(self.samples_by("symbol", spec=["cpu:1"])["alpha"], 200, delta=60)

    @slow
    def test_a_cpu_that_comes_back_is_sampled_again_and_only_once(self):
        self.start()
        for life in ("second", "third"):
            (self.folder / life).mkdir()
            self.run_command("mount", "--bind", life, f"{self.CPUS}/cpu1/topology")
            self.await_note("CPU 1 came online while recording")
            self.opcontrol(f"--save={life}")
            (self.disk / "samples/oprofiled.log").write_text("")
        self.work_on_cpu_1()

    @slow
    def test_a_gap_in_the_numbers_and_a_cpu_that_fills_it(self):
        online = self.folder / "online"
        online.write_text("1\n")
        self.run_command("mount", "--bind", online, f"{self.CPUS}/online")
        self.start()
        online.write_text("0-1\n")
        self.await_note("CPU 0 came online while recording")
        self.run_command("taskset", "-c", "0", spinner("alpha"), 200)
        self.work_on_cpu_1()
        self.assertAlmostEqual(self.samples_by("symbol", spec=["cpu:0"])["alpha"], 200, delta=60)

    @slow
    def test_a_cpu_that_is_plugged_in_is_said_to_be_missing(self):
        listed = self.folder / "listed"
        listed.write_text("1\n")
        for name in ("online", "present"):
            self.run_command("mount", "--bind", listed, f"{self.CPUS}/{name}")
        self.start()
        listed.write_text("0-1\n")
        self.await_note("CPU 0 came online and is not sampled")
        self.work_on_cpu_1()


class ReadOnlyDisk(RecordingTest):
    """The C library is made to say so. The guest tests have a real one, which never recovers."""

    def start_operf(self, state):
        (self.folder / "read-only").write_bytes(state)
        return self.start_command("operf", "-e", "page-faults:1:0:0:1", "sh", "-c",
                                  'read -r _; "$0" 300; read -r _; "$0" 200',
                                  workload("touch_pages"), env=preloading("read_only"))

    def switch(self, state):
        with open(self.folder / "read-only", "r+b") as file:
            file.write(state)

    def await_message(self, operf, words):
        """Returns all that operf has said up to there."""
        said = []
        while not said or words not in said[-1]:
            said.append(operf.stderr.readline())
            self.assertTrue(said[-1], said)
        return "".join(said)

    def test_it_is_said_once_and_nothing_is_lost_if_it_recovers(self):
        operf = self.start_operf(b"0")
        self.wait_until(lambda: self.report(status=None), "the first commit")
        self.switch(b"1")
        print(file=operf.stdin, flush=True)
        self.assertIn("Read-only", self.await_message(operf, "counting goes on"))
        self.switch(b"0")
        self.assertNotIn("Read-only", self.await_message(operf, "written again"))
        operf.communicate("\n")
        self.assertEqual((operf.returncode, self.samples_by("symbol")["touch"]), (0, 500))

    def test_an_operf_that_only_waits_for_its_command_can_be_ended(self):
        operf = self.start_operf(b"1")
        self.await_message(operf, "cannot write the session")
        operf.terminate()
        self.assertIn(operf.wait(60), (-signal.SIGTERM, 125))


class Pace(RecordingTest):
    @slow
    def test_a_disk_that_is_slow_to_make_the_session_costs_no_sample(self):
        started = time.monotonic()
        self.record(spinner("alpha"), 3000, env=preloading("slow_disk"))
        self.assertGreater(time.monotonic() - started, 4, "the disk was not waited for")
        self.assertNotIn("ring-full", self.losses())

    def test_a_ring_with_room_is_not_blamed_for_a_rate_that_the_kernel_cannot_keep(self):
        self.record("--cpu-buffer-size=100000", "--event=CPU_CLOCK:20000", spinner("alpha"), 20)
        self.assert_none_lost()


@needs_root
@needs("ntfs-3g", "mkntfs", "losetup")
class SilentFileSystem(RecordingTest):
    """On a block device, FUSE looks like any disk."""

    MAPS_AT_EACH_LINE = """if True:
        import ctypes, mmap, os, sys
        fd = os.open(sys.argv[1], os.O_RDONLY)
        for line in sys.stdin:
            ctypes.CDLL(None).mmap(None, 4096, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE,
                                   fd, 0)
            print(sum(range(10**7)), flush=True)"""

    def mount(self, place):
        if not all(map(os.path.exists, ("/dev/fuse", "/dev/loop-control"))):
            self.skipTest("needs loop devices and FUSE")
        self.run_command("truncate", "--size=16M", "disk")
        self.run_command("mkntfs", "--force", "--fast", "disk")
        loop = self.run_command("losetup", "--find", "--show", "disk")
        self.addCleanup(self.run_command, "losetup", "--detach", loop.stdout.strip())
        place.mkdir()
        server = self.start_command("ntfs-3g", "-o", "no_detach", loop.stdout.strip(), place)
        self.wait_until(place.is_mount, "the mount")
        self.addCleanup(self.run_command, "umount", "--lazy", place)
        return server

    def map_and_await_samples(self, operf):
        def counted():
            return self.document()["columns"][0]["samples"] if self.report(status=None) else 0
        before = counted()
        print(file=operf.stdin, flush=True)
        operf.stdout.readline()
        self.wait_until(lambda: counted() > before + 100, "the samples after the mapping")

    @slow
    def test_recording_goes_on_when_a_file_that_is_open_for_unwinding_is_mapped_again(self):
        server = self.mount(self.folder / "mounted")
        library = shutil.copy(spinner("alpha", "-shared"), self.folder / "mounted")
        operf = self.start_command("operf", "--callgraph", "-F", "4000", sys.executable, "-c",
                                   self.MAPS_AT_EACH_LINE, library)
        self.map_and_await_samples(operf)
        # Until the rest is committed, and the kernel no longer trusts what it knows of the file.
        time.sleep(3)
        server.send_signal(signal.SIGSTOP)
        try:
            self.map_and_await_samples(operf)
        finally:
            server.send_signal(signal.SIGCONT)
        operf.communicate(timeout=60)
        self.assertEqual(operf.returncode, 0)


class Clock(RecordingTest):
    @slow
    def test_a_step_starts_a_run_and_expires_nothing(self):
        (self.folder / "step").write_bytes(bytes(8))
        operf = self.start_command(
            "operf", "--keep=1d", "sh", "-c", '"$0" 100; echo; read -r _; "$1" 100',
            spinner("alpha"), spinner("omega"), env=preloading("stepped_clock"))
        operf.stdout.readline()
        self.wait_until(lambda: "alpha" in self.report("-l", status=None), "the first commit")
        for seconds, words in ((864000, "set ahead.* by 864000 s"), (0, "set back by 864000 s")):
            with open(self.folder / "step", "r+b") as step:
                step.write(seconds.to_bytes(8, sys.byteorder))
            self.assertTrue(any(re.search(words, line) for line in operf.stderr))
        self.assertIn("Profiling done", operf.communicate("\n")[1])
        starts = [run["start_ns"] / 1e9 for run in self.document()["sessions"][0]["runs"]]
        self.assertEqual([round((start - starts[0]) / 86400) for start in starts], [0, 10, 0])
        self.assertLessEqual({"alpha", "omega"}, set(self.samples_by("symbol")))


class Damage(RecordingTest):
    def spoilt_sessions(self):
        """Yields the words that a message about each must have."""
        self.record(spinner("alpha"), 50)
        path = self.data / "samples/current/profile.db"
        good = path.read_bytes()
        for words, change in (("newer opscope", "PRAGMA user_version = 3"),
                              ("damaged", "UPDATE pieces SET data = x'00'"),
                              ("damaged", None)):
            path.write_bytes(good if change else good[:len(good) // 2])
            if change:
                with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
                    database.execute(change)
            with self.subTest(change):
                yield path, path.read_bytes(), f"{path.parent}: .*{words}"

    def test_it_is_named_and_never_written_to_or_rotated_away(self):
        for number, (path, content, message) in enumerate(self.spoilt_sessions(), 1):
            self.assertRegex(self.refusal("opreport"), message)
            self.assertRegex(self.record("--append", "true", status=125).stderr, message)
            if os.geteuid() == 0:
                self.assertRegex(self.opcontrol(*START, status=1).stderr, message)
                self.opcontrol("--shutdown")
            self.assertEqual(os.listdir(path.parent), [path.name])
            self.assertRegex(self.record("true").stderr, f"{message}.*unreadable-{number}")
            self.assertEqual((self.data / f"samples/unreadable-{number}/profile.db").read_bytes(),
                             content)


@needs_root
class Races(RecordingTest):
    @slow
    def test_of_several_starts_at_once_one_records(self):
        self.opcontrol("--status")
        words = ("opcontrol", f"--config={self.folder}/daemonrc", f"--session-dir={self.data}")
        starts = [self.start_command(*words, *START) for _ in range(3)]
        outputs = "".join(start.communicate()[0] for start in starts)
        self.assertEqual([start.returncode for start in starts], [0, 0, 0])
        self.assertEqual(outputs.count("Daemon started"), 1)
        for rival, status in ((("operf", "true"), 125),
                              (("oprofiled", f"--session-dir={self.data}"), 1)):
            self.assertIn(f"pid {self.daemon_pid()} is recording",
                          self.run_command(*rival, status=status).stderr)

    def test_a_start_waits_for_the_daemon_of_an_opcontrol_that_was_killed(self):
        own = shutil.copytree(prefix(), self.folder / "prefix", symlinks=True,
                              copy_function=os.link)
        daemon = own / "bin/oprofiled"
        daemon.rename(f"{daemon}.real")
        daemon.write_text('#!/bin/sh\nkill -9 $PPID; sleep 0.5; exec "$0.real" "$@"\n')
        daemon.chmod(0o755)
        killed = self.start_command(own / "bin/opcontrol", "--config=daemonrc",
                                    f"--session-dir={self.data}", *START)
        self.assertEqual(killed.wait(), -signal.SIGKILL)
        self.assertEqual(self.opcontrol(*START).stdout, "Profiler running.\n")
        for pid in (self.daemon_pid(), broker_of(self.daemon_pid())):
            self.assertNotIn("/run/opscope/opcontrol.lock", open_files(pid))

    def test_saves_and_reports_under_load_count_each_sample_once(self):
        self.opcontrol(*START)
        self.start_command(spinner("alpha"), 600000)
        over = threading.Event()

        def report_on():
            while not over.is_set():
                done = self.run_command("opreport", status=None)
                if done.returncode:
                    self.assertEqual(done.returncode, 1, done.stderr)
                    self.assertRegex(done.stderr, NOTHING_YET)

        with ThreadPoolExecutor() as pool:
            reporter = pool.submit(report_on)
            try:
                self.opcontrol("--reset")
                for number in range(5):
                    self.run_command(spinner("omega"), 10)
                    self.opcontrol(f"--save=part{number}")
                self.opcontrol("--shutdown")
            finally:
                over.set()
        reporter.result()
        counted = [int(number) for number in re.findall(
            r"counted: (\d+)", (self.data / "samples/oprofiled.log").read_text())]
        self.assertGreater(counted[-1], counted[0])
        self.assertEqual(sum(check_store(path.parent).samples
                             for path in self.data.glob("samples/*/profile.db")),
                         counted[-1] - counted[0])

    @slow
    def test_a_command_to_a_daemon_that_hangs_times_out_and_is_not_obeyed_later(self):
        self.opcontrol(*START)
        self.run_command(spinner("alpha"), 50)
        pid = self.daemon_pid()
        os.kill(pid, signal.SIGSTOP)
        self.assertRegex(self.opcontrol("--reset", status=1).stderr,
                         f"pid {pid}, has not answered.*--shutdown")
        self.opcontrol("--shutdown")
        self.assertTrue(has_ended(pid))
        self.assertIn("alpha", self.samples_by("symbol"))

    @slow
    def test_a_removed_directory_is_made_again(self):
        self.opcontrol(*START)
        for doomed in (self.data / "samples", self.data):
            self.opcontrol("--stop")
            self.run_command("rm", "-r", doomed)
            self.opcontrol("--start")
            self.run_command(spinner("alpha"), 50)
            self.opcontrol("--dump")
            self.assertIn("alpha", self.samples_by("symbol"))


@needs_root
class Limits(RecordingTest):
    def as_user(self, limit, *words, **options):
        os.chown(self.folder, NOBODY, NOBODY)
        return self.run_command("prlimit", limit, "operf", *words, user=NOBODY, **options)

    def test_too_few_descriptors_cost_names_and_no_samples(self):
        copies = [self.folder / f"copy{number}.so" for number in range(100)]
        for copy in copies:
            copy.write_bytes(spinner("unused", "-shared").read_bytes())
        most = 40 + 3 * os.cpu_count()
        # Each library takes a fault in its own code, so each is sampled.
        done = self.as_user(f"--nofile={most}", "--event=page-faults:1", "env",
                            f"LD_PRELOAD={' '.join(map(str, copies))}", spinner("alpha"), 1)
        counted = int(re.search(r"(\d+) samples \(", done.stderr)[1])
        self.assertEqual(self.samples_by("image").total(), counted)
        self.assertIn("_start", self.samples_by("symbol"))
        self.assertRegex(self.run_command("opreport").stderr, "unnamed.*ulimit -Hn")
        self.assertIn("open files", self.as_user("--nofile=10", "true", status=125).stderr)

    def test_little_locked_memory_shrinks_the_rings(self):
        self.as_user("--memlock=0", "--cpu-buffer-size=1000000", spinner("alpha"), 200)
        self.assertIn("alpha", self.samples_by("symbol"))

    @needs_root
    def test_a_loss_on_whole_cpus_is_said_to_include_other_programs(self):
        for words in [], ["--per-task"]:
            self.record("--cpu-buffer-size=100", *words, "sh", "-c",
                        'kill -STOP $PPID; "$0" 300; kill -CONT $PPID; "$0" 20', spinner("alpha"))
            self.assertIn("ring-full", self.losses())
            self.assertEqual("other programs'" in self.run_command("opreport").stderr, not words)

    def test_a_recorder_that_is_held_up_names_the_loss_in_every_report(self):
        pages = 20000
        operf = self.start_command("operf", "-e", "page-faults:1:0:0:1", "--cpu-buffer-size=100",
                                   "sh", "-c", 'echo; read -r _; "$0" "$1"; echo',
                                   workload("touch_pages"), pages)
        operf.stdout.readline()
        operf.send_signal(signal.SIGSTOP)
        print(file=operf.stdin, flush=True)
        while operf.stdout.readline() != "\n":
            pass
        operf.send_signal(signal.SIGCONT)
        operf.communicate()
        if not self.losses():
            self.skipTest("before Linux 6.0, a ring tells of a loss only with its next record")
        self.assertAlmostEqual(self.samples_by("image").total() + self.losses()["ring-full"],
                               pages + 250, delta=250)
        for report in (("opreport",), ("opreport", "-l", "--xml"), ("opannotate", "--assembly"),
                       ("opexport", "--format=folded"), ("oparchive", "-o", "archive")):
            with self.subTest(report):
                self.assertRegex(self.run_command(*report, status=None).stderr,
                                 "were lost.*ring-full.*--cpu-buffer-size")
