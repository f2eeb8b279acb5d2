# SPDX-License-Identifier: GPL-2.0-or-later
"""Who a recording's processes are, who may ask them what, and who may read the result."""
import os
import pwd
import shutil
import signal
import socket
import sys
import time
from pathlib import Path

from support.harness import NOBODY, needs_root, prefix, slow
from support.processes import broker_of, open_files, status_of, symbolizers_of
from support.recording import RecordingTest, spinner
from support.streams import StreamWriter

START = ("--start", "--source=perf")
STRANGER = 61234
BY_SUDO = {"SUDO_UID": str(NOBODY)}

# Stands in for the reader, and ends where the real one would if the file crashed it.
FRAGILE_READER = """\
#!{python}
import os, socket, subprocess, sys
ours, theirs = socket.socketpair()
subprocess.Popen([sys.argv[0] + ".real"], stdin=theirs)
def relay(source, destination):
    size, fds, _, _ = socket.recv_fds(source, 4, 1, socket.MSG_WAITALL)
    body = source.recv(int.from_bytes(size, sys.byteorder), socket.MSG_WAITALL) if size else b""
    if not size or b"/poison" in body:
        os._exit(1)
    socket.send_fds(destination, [size + body], fds)
recorder = socket.socket(fileno=0)
while True:
    relay(recorder, ours)
    relay(ours, recorder)
"""


@needs_root
class Processes(RecordingTest):
    def assert_powerless(self, pid):
        for task in os.listdir(f"/proc/{pid}/task"):
            status = status_of(f"{pid}/task/{task}")
            self.assertFalse({"0", str(NOBODY)} & {*status["Uid"], *status["Gid"]}, status)
            self.assertEqual(status["Groups"], [])
            for name in ("CapPrm", "CapEff", "CapInh", "CapAmb"):
                self.assertEqual(int(status[name][0], 16), 0, name)
            self.assertEqual((status["NoNewPrivs"], status["Seccomp"]), (["1"], ["2"]))

    def test_only_the_opener_keeps_root_even_where_only_root_can_go(self):
        self.folder.chmod(0o700)
        program = shutil.copy(spinner("alpha"), self.folder)
        os.chmod(program, 0o700)
        operf = self.start_command("operf", "-g", "sh", "-c", '"$0" 100; id -u; read -r _', program,
                                   env={"SECRET": "1"})
        self.assertEqual(operf.stdout.readline(), "0\n")
        self.wait_until(lambda: "alpha" in self.report("-l", status=None), "a commit")
        self.assert_powerless(operf.pid)
        self.assertTrue(symbolizers_of(operf.pid))
        for reader in symbolizers_of(operf.pid):
            # One that has only just started confines itself before it takes a request.
            self.wait_until(lambda reader=reader: status_of(reader)["Seccomp"] == ["2"], "a filter")
            self.assert_powerless(reader)
            self.assertNotEqual(status_of(reader)["Uid"], status_of(operf.pid)["Uid"])
            self.assertRegex(Path(f"/proc/{reader}/limits").read_text(), r"Max data size +\d+ +\d+")
        self.assertNotRegex(" ".join(open_files(broker_of(operf.pid))),
                            "perf_event|/lock|profile.db")
        operf.terminate()
        self.assertEqual(operf.wait(60), 128 + signal.SIGTERM)

    def test_an_image_that_crashes_the_reader_costs_only_its_own_names(self):
        own = Path(shutil.copytree(prefix(), self.folder / "prefix", symlinks=True,
                                   copy_function=os.link))
        reader = own / "libexec/opscope/opscope-reader"
        reader.rename(f"{reader}.real")
        reader.write_text(FRAGILE_READER.format(python=sys.executable))
        reader.chmod(0o755)
        poison = shutil.copy(spinner("unnamed"), self.folder / "poison")
        done = self.run_command(own / "bin/operf", "sh", "-c", '"$0" 100; "$1" 100; "$2" 100',
                                spinner("alpha"), poison, spinner("omega"))
        self.assertRegex(done.stderr, "samples in .*/poison stay unnamed: the symbolizer ended")
        os.unlink(poison)
        self.assertLessEqual({"alpha", "omega"}, set(self.samples_by("symbol")))
        self.assertGreater(self.samples_by("image")["poison"], 10)

    @slow
    def test_a_reader_that_stalls_is_replaced_and_no_sample_is_lost(self):
        operf = self.start_command(
            "operf", "sh", "-c", '"$0" 100; read -r _; "$1" 100; read -r _; "$2" 100',
            spinner("alpha"), spinner("unnamed"), spinner("omega"))
        self.wait_until(lambda: "alpha" in self.report("-l", status=None), "a commit")
        stalled, = symbolizers_of(operf.pid)
        os.kill(stalled, signal.SIGSTOP)
        print(file=operf.stdin, flush=True)
        self.wait_until(lambda: stalled not in symbolizers_of(operf.pid), "its end")
        errors = operf.communicate("\n")[1]
        self.assertRegex(errors, "(?s)stay unnamed: the symbolizer took too long.* 0 lost")
        self.assertGreater(self.samples_by("symbol")["omega"], 50)

    def test_a_fifo_in_place_of_an_image_holds_nothing_up(self):
        os.mkfifo(self.folder / "fifo")
        (self.folder / "cookies").write_text(f"1 {self.folder}/fifo\n2 /dev/zero\n")
        stream = StreamWriter().task(7, 7, 1).image(1).samples(3, 64).image(2).samples(4, 64)
        (self.folder / "raw").write_bytes(stream.bytes)
        done = self.run_command("oprofiled", "--replay=raw", "--cookies=cookies",
                                f"--session-dir={self.data}")
        self.assertEqual(done.stderr.count("not a regular file"), 2, done.stderr)
        self.assertEqual(self.samples_by("image"), {"fifo": 3, "zero": 4})


@needs_root
class Control(RecordingTest):
    def connect(self, user):
        """To this test's own daemon."""
        name = 0xcbf29ce484222325
        for byte in bytes(self.data):
            name = (name ^ byte) * 0x100000001b3 % 2**64
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.addCleanup(client.close)
        client.settimeout(60)
        os.seteuid(user)
        try:
            client.connect(f"/run/opscope/{name:016x}.socket")
        finally:
            os.seteuid(0)
        return client

    def ask(self, user, request):
        with self.connect(user) as client:
            client.send(request)
            return client.recv(65536).decode(errors="replace")

    def test_other_users_get_the_status_and_a_few_dumps(self):
        self.opcontrol(*START, "--no-image-cache")
        recorder = int(status_of(self.daemon_pid())["Uid"][0])
        for user in (NOBODY, recorder):
            for request in (b"stop", b"start", b"reset", b"save x", b"shutdown"):
                self.assertRegex(self.ask(user, request), "^-.*needs root")
        self.assertRegex(self.ask(NOBODY, b"\xff" * 70000), "^-")
        self.assertIn("Daemon running", self.opcontrol("--status", user=NOBODY).stdout)
        self.opcontrol("--dump", user=NOBODY)

        start = time.monotonic()
        answers = [self.ask(NOBODY, b"dump") for _ in range(30)]
        self.assertLessEqual(answers.count("+"), 1 + 10 * (time.monotonic() - start))
        self.assertTrue(any("ten times a second" in answer for answer in answers))

        # Those who connect and say nothing keep nobody waiting.
        waiting = self.connect(0)
        for _ in range(200):
            self.connect(NOBODY)
        self.assertEqual(self.ask(NOBODY, b"state"), "+running")
        waiting.send(b"state")
        self.assertEqual(waiting.recv(100), b"+running")

    def test_other_users_reach_the_first_daemon_after_a_boot(self):
        if self.run_command("unshare", "--mount", "true", status=None).returncode:
            self.skipTest("needs a mount namespace")
        script = f"""mount -t tmpfs -o mode=755 run /run
                     "$@" {" ".join(START)} --no-image-cache
                     setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups opcontrol "$3" --dump
                     echo "dump $?"
                     "$@" --shutdown"""
        done = self.run_command("unshare", "--mount", "sh", "-c", script, "sh", "opcontrol",
                                f"--config={self.folder}/daemonrc", f"--session-dir={self.data}")
        self.assertIn("dump 0\n", done.stdout, done.stderr)

    def test_session_names_are_plain(self):
        self.record(spinner("alpha"), 20)
        for name in ("", ".", "..", "../out", "a/b", ".hidden", "current", "a\nb", "\x1b[2J", "a,b",
                     "operf.log", "x" * 256):
            with self.subTest(name):
                self.assertIn("plain name", self.opcontrol(f"--save={name}", status=1).stderr)
        self.opcontrol("--save=größer 2; $(x)")
        self.assertIn("alpha", self.samples_by("symbol", spec=["session:größer 2; $(x)"]))


@needs_root
class Files(RecordingTest):
    def can_read(self, path, user, group=None):
        return self.run_command("setpriv", f"--reuid={user}", f"--regid={group or user}",
                                "--clear-groups", "head", "-c1", path, status=None).returncode == 0

    def copy_of(self, program):
        return next(path for path in self.data.glob("images/*")
                    if path.read_bytes() == Path(program).read_bytes())

    def test_the_session_and_the_copies_reach_only_those_who_may_read_them(self):
        if not any(entry.pw_uid == NOBODY for entry in pwd.getpwall()):
            self.skipTest("needs the account nobody")
        programs = {}
        for name, owner, mode in (("public", 0, 0o755), ("secret", 0, 0o700),
                                  ("guests", NOBODY, 0o700)):
            (self.folder / name).mkdir(mode)
            os.chown(self.folder / name, owner, owner)
            programs[name] = shutil.copy(spinner(name), self.folder / name)
        self.record("--system-wide", "sh", "-c", 'for p; do "$p" 30; done', "sh",
                    *programs.values(), rate=997, env=BY_SUDO)

        database = self.data / "samples/current/profile.db"
        group = database.stat().st_gid
        for path, readers in ((database, [True, True]),
                              (self.data / "samples/operf.log", [True, True]),
                              (self.copy_of(programs["public"]), [True, True]),
                              (self.copy_of(programs["guests"]), [True, False]),
                              (self.copy_of(programs["secret"]), [False, False])):
            with self.subTest(path):
                self.assertEqual(
                    [self.can_read(path, NOBODY), self.can_read(path, STRANGER, group)], readers)
                self.assertFalse(self.can_read(path, STRANGER))
        self.assertEqual([path for path in self.data.rglob("*") if path.stat().st_mode & 7], [])
        self.assertRegex(self.refusal("opreport", user=STRANGER), "denied.*group oprofile")

        # The next recording is not theirs, and opens up no copy.
        self.record("--append", "true")
        self.assertFalse(self.can_read(database, NOBODY))
        self.assertFalse(self.can_read(self.copy_of(programs["guests"]), STRANGER, group))

    def test_sudo_in_ones_own_directory_locks_nothing(self):
        os.chown(self.folder, NOBODY, NOBODY)
        for options in ({"env": BY_SUDO}, {"user": NOBODY}, {"env": BY_SUDO}, {"user": NOBODY}):
            self.record(spinner("alpha"), 30, **options)
            self.assertIn("alpha", self.samples_by("symbol", user=NOBODY))
        self.run_command("rm", "-r", self.data, user=NOBODY)

    def test_root_does_not_record_into_files_that_a_stranger_may_hold_open(self):
        samples = self.data / "samples"
        samples.mkdir(parents=True)
        os.chown(samples, STRANGER, STRANGER)
        self.assertIn(f"samples belongs to user {STRANGER}",
                      self.record("--append", "true", status=125, env=BY_SUDO).stderr)
        self.assertEqual((samples.stat().st_uid, list(samples.iterdir())), (STRANGER, []))

    def test_links_and_fifos_in_the_session_directory_are_refused(self):
        victim = self.folder / "victim"
        victim.mkdir()
        (victim / "file").write_text("precious")
        before = [(path, path.stat()[:6], path.stat().st_mtime_ns) for path in
                  (victim, victim / "file")]
        plants = {"link": lambda path, target: path.symlink_to(target),
                  "hard link": lambda path, _: os.link(victim / "file", path),
                  "fifo": lambda path, _: os.mkfifo(path)}
        for name, kind, target, status in (
                ("lock", "link", "file", 125), ("lock", "hard link", "file", 125),
                ("lock", "fifo", "", 125), ("samples", "link", "", 125), ("images", "link", "", 0),
                ("samples/operf.log", "link", "file", 125), ("samples/current", "link", "", 125),
                ("samples/current/profile.db", "link", "new", 125),
                ("samples/current/profile.db", "hard link", "file", 125),
                ("samples/current/profile.db-journal", "fifo", "", 125)):
            with self.subTest(name, kind=kind):
                (self.data / name).parent.mkdir(parents=True)
                plants[kind](self.data / name, victim / target)
                self.assertRegex(self.record("--append", "true", status=status).stderr,
                                 "link|damaged")
            shutil.rmtree(self.data)
        self.data.symlink_to(victim)
        os.lchown(self.data, NOBODY, NOBODY)
        self.assertIn(f"a link of user {NOBODY}", self.record("true", status=125).stderr)
        (self.folder / "roots").symlink_to(self.data)
        self.assertIn(f"a link of user {NOBODY}",
                      self.record("-d", "roots", "true", status=125).stderr)
        self.assertEqual([(path, path.stat()[:6], path.stat().st_mtime_ns) for path in
                          (victim, *victim.iterdir())], before)

    def test_a_folder_of_pictures_is_not_taken_for_the_cache(self):
        (self.data / "images").mkdir(parents=True)
        (self.data / "images/logo.png").touch()
        self.assertIn("logo.png, which is not opscope's", self.record("true").stderr)
        self.assertEqual((self.data / "images").stat().st_uid, 0)
