# SPDX-License-Identifier: GPL-2.0-or-later
"""The time: term, and opreport --live."""
import calendar
import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time

from support.harness import alone
from support.sessions import Image, ReportTest, Session

APP = Image("/opt/app", {f"f{i}": (0x100 * (i + 1), 16) for i in range(30)})
# 23:59:57 in UTC, and an hour later in the zone below.
START = calendar.timegm((2030, 1, 31, 23, 59, 57))
EAST = {"TZ": "XXX-1"}


def doubling(seconds=6, **options):
    """Second N has 2**N samples, so a sum tells which seconds were taken."""
    session = Session(APP, **options)
    for second in range(seconds):
        session.add(2 ** second, APP.at(f"f{second}")).tick()
    return session


class Ranges(ReportTest):
    def seconds(self, *words, env=None):
        rows = self.counts("-l", *words, env=env or {"TZ": "UTC"})
        return "".join(sorted(name[1:] for name, _ in rows))

    def test_forms(self):
        doubling(start=START).write(self.data)
        for term, taken in {
                "1-3": "12", "4-": "45", "-2": "01", "-": "012345", "0.9s-0.05m": "12",
                "0-1,4-5": "04", "0-3,2-4": "0123", "2-1d": "2345", "23:59:58-00:00:01": "123",
                "0:00-": "345", "-00:00": "012", "23:00-23:59:59": "01", "2030-02-01-": "345",
                "2030-01-31T23:59:59-00:00:02": "234", "2030-01-31 23:59-2030-02-01T00:00": "012",
                "23:59:59-2030-02-01T00:00:01": "23", "1-00:00": "12",
                "last-2s": "45", "last 0.05 min": "345", "last-1w": "012345", "2sec-0.05min": "2",
                "23:59:58.6-23:59:59.6": "2"}.items():
            self.assertEqual(self.seconds(f"time:{term}"), taken, term)
        self.assertEqual(self.seconds("time:01:00-02:00", env=EAST), "345")
        for term in ("00:00Z-00:00:02Z", "00:00-00:00:02Z", "00:00Z-00:00:02",
                     "2030-02-01-2030-02-01T00:00:02Z"):
            self.assertEqual(self.seconds(f"time:{term}", env=EAST), "34", term)

    def test_ranges_that_meet_share_no_sample(self):
        doubling().write(self.data)
        for cut in "2.4", "2.5", "2.6":
            self.assertEqual(self.seconds(f"time:-{cut}") + self.seconds(f"time:{cut}-"), "012345")

    def test_a_spike_against_the_time_before_it(self):
        session = Session(APP)
        for spike in 10, 10, 90:
            session.add(spike, APP.at("f0")).add(10, APP.at("f1")).tick()
        session.write(self.data)
        self.assertRegex(self.table("-l", "{", "time:-2", "}", "{", "time:2-", "}"),
                         r"90 +90.0000 +\+80.0000 +f0")

    def test_only_the_losses_of_the_range_are_told(self):
        Session(APP).add(1, APP.at("f0")).lose("ring-full", 7).tick().add(1, APP.at("f0")).tick() \
            .write(self.data)
        self.assertIn("7 samples were lost", self.run_command("opreport", "time:0-1").stderr)
        self.assertNotIn("lost", self.run_command("opreport", "time:1-2").stderr)

    def test_a_merged_slice_is_taken_whole_and_said(self):
        Session(APP).add(9, APP.at("f0")).tick(60).add(1, APP.at("f1")).tick(60).write(self.data)
        done = self.run_command("opreport", "-ln", "time:10-50")
        self.assertEqual(done.stdout.split()[::2], ["9", "f0"])
        self.assertIn("one slice, all of which 'time:10-50' takes", done.stderr)

    def test_what_is_wrong_is_said(self):
        doubling(start=START).write(self.data)
        for term in ("5", "a-b", "1-2-3", "25:00-", "1e3-", "2030-02-30-", "1:2:3:4-", "1x-2", ".-",
                     "last", "last-6M", "last-0", "last-5s-"):
            self.assertIn("is no range", self.refusal("opreport", f"time:{term}"), term)
        self.assertIn("must end after", self.refusal("opreport", "time:5-2"))
        for term in "60-", "9" * 30 + "-", "9999-01-01-", "12:00-13:00":
            self.assertIn("recorded from 2030-01-31T23:59:57 to 2030-02-01T00:00:03 (6.0 s)",
                          self.refusal("opreport", f"time:{term}", env={"TZ": "UTC"}))
        self.assertIn("'time:60-' matches nothing",
                      self.run_command("opreport", "time:0-1,60-").stderr)


@alone
class Live(ReportTest):
    def setUp(self):
        super().setUp()
        doubling(30, start=time.time() - 30).write(self.data, finished=False)
        self.play_recorder()

    def await_text(self, descriptor, wanted):
        """All that was read, which then holds `wanted`."""
        seen, deadline = "", time.monotonic() + 60
        while wanted not in seen:
            ready = select.select([descriptor], [], [], max(deadline - time.monotonic(), 0))[0]
            more = os.read(descriptor, 65536) if ready else b""
            self.assertTrue(more, f"no {wanted!r} in {seen!r}")
            seen += more.decode()
        return seen

    def on_terminal(self, *words):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 10, 200, 0, 0))
        process = subprocess.Popen(["opreport", "--color=never", *words], stdin=theirs,
                                   stdout=theirs, stderr=theirs,
                                   **self.launch_options(env={"TERM": "xterm"}))
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process, ours

    def test_a_pipe_gets_frames_until_the_recording_ends(self):
        process = self.start_command("opreport", "--live=2")
        first = self.await_text(process.stdout.fileno(), "\n\n")
        self.assertIn(f": {2 ** 29 + 2 ** 28} samples, 0 lost", first)
        self.assertRegex(first, r"66.6667 +f29\n.*33.3333 +f28\n\n")
        Session(APP, start=time.time() + 5).add(3, APP.at("f0")).write(self.data)
        self.assertRegex(process.communicate(timeout=60)[0], r"\(stopped\)\n(.*\n)*3 +100.000 +f0")
        self.assertEqual(process.returncode, 0)

    def test_keys_and_the_size_of_the_screen(self):
        process, terminal = self.on_terminal("--live", "comm:demo")
        self.assertIn("Last 5 s", self.await_text(terminal, "q quit"))
        os.write(terminal, b"+")
        seen = self.await_text(terminal, "Last 10 s")
        frame = seen[seen.index("Last 10 s"):]
        frame += "" if "q quit" in frame else self.await_text(terminal, "q quit")
        self.assertEqual(frame[:frame.index("q quit")].count("\n"), 9)
        for key, shown in (b"a", "100.000 app"), (b" ", "(paused)"), (b"q", "\033[?1049l"):
            os.write(terminal, key)
            self.await_text(terminal, shown)
        self.assertEqual(process.wait(60), 0)

    def test_a_signal_gives_the_terminal_back(self):
        process, terminal = self.on_terminal("--live", "comm:absent")
        self.await_text(terminal, "Waiting: 'comm:absent' matches nothing")
        self.assertFalse(termios.tcgetattr(terminal)[3] & termios.ECHO)
        process.send_signal(signal.SIGTERM)
        self.await_text(terminal, "\033[?1049l")
        self.assertEqual(process.wait(60), -signal.SIGTERM)
        self.assertTrue(termios.tcgetattr(terminal)[3] & termios.ECHO)

    def test_refusals(self):
        doubling().write(self.data, "done")
        for words, said in ((["session:done"], "not being recorded"), (["-c"], "--callgraph"),
                            (["time:1-2"], "time:"), (["--live=0"], "from 1 to 3600"),
                            (["host:a"], "--live needs a running recorder: host: and label:")):
            self.assertIn(said, self.refusal("opreport", "--live", f"--session-dir={self.data}",
                                             *words))
