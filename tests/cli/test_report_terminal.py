# SPDX-License-Identifier: GPL-2.0-or-later
"""The report tools on a terminal, in a pipe, and under bash's completion."""
import contextlib
import fcntl
import os
import pty
import re
import select
import shlex
import signal
import sqlite3
import struct
import subprocess
import termios

from support.harness import needs, prefix
from support.sessions import CUT, Image, ReportTest, Session, event

MANY = Image("/opt/app", {f"function_{i}": (16 * i, 16) for i in range(5000)})


class TerminalTest(ReportTest):
    def setUp(self):
        super().setUp()
        session = Session().add(10000, MANY.at("function_0"))
        for name in MANY.symbols:
            session.add(1, MANY.at(name))
        session.write(self.data)


class Terminal(TerminalTest):
    def start_on_terminal(self, *words, width=0, **env):
        ours, theirs = pty.openpty()
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
        self.addCleanup(os.close, ours)
        options = self.launch_options(env={"TERM": "xterm", "NO_COLOR": "", **env})
        process = subprocess.Popen(["opreport", f"--session-dir={self.data}", *words],
                                   stdin=theirs, stdout=theirs, stderr=theirs, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        os.close(theirs)
        return process, ours

    def read_screen(self, terminal, until=None):
        shown = b""
        with contextlib.suppress(OSError):
            while not (until and until in shown) and select.select([terminal], [], [], 60)[0]:
                shown += os.read(terminal, 65536)
        return shown.decode().replace("\r\n", "\n")

    def on_terminal(self, *words, **env):
        process, terminal = self.start_on_terminal(*words, **env)
        shown = self.read_screen(terminal)
        self.assertEqual(process.wait(), 0, shown)
        return shown.rpartition("\r\x1b[K")[2]

    def test_colour_changes_no_layout(self):
        heading = "1.0 s, 15000 samples of CPU_CYCLES, 0 lost\n"
        plain = heading + self.table("-la")
        coloured = self.on_terminal("-la", PAGER="")
        self.assertIn("\x1b[31m66.6733\x1b[0m", coloured)
        self.assertEqual(re.sub("\x1b\\[\\d+m", "", coloured), plain)
        self.assertEqual(self.on_terminal("-la", PAGER="", NO_COLOR="1"), plain)
        self.assertEqual(heading + self.table("-la", "--color=always"), coloured)

    def test_names_fit_and_two_events_get_a_ratio(self):
        name = "ns::find<" + "std::pair<int, long>, " * 9 + "int>(int)"
        app = Image("/opt/app", {name: (0, 16)})
        (Session(events=[event(), event("INST_RETIRED")]).add(20, app.at(name))
         .add(50, app.at(name), event=1).write(self.data, "two"))
        shown = self.on_terminal("-ln", "session:two", width=70, PAGER="cat", NO_COLOR="1")
        self.assertEqual(shown.split(), "20 100.000 50 100.000 2.50 ns::find<...>(int)".split())
        self.assertEqual(self.report("-ln", "session:two").split(None, 4)[4], name + "\n")

    def test_the_heading_stands_for_a_small_loss(self):
        caller, callee = MANY.at("function_1"), MANY.at("function_2")
        session = Session(notes="the kernel is not sampled, since").add(900, caller, callee)
        session.add(100, caller, callee, root=CUT).lose("ring-full", 3).tick(90).append_run(500)
        session.lose("skipped", 50).tick(60).write(self.data, "a")
        warning, heading = self.on_terminal("session:a", PAGER="").splitlines()[:2]
        self.assertIn("50 samples were lost", warning)
        self.assertEqual(heading, "2.5 min in 2 runs, 1000 samples of CPU_CYCLES, 53 lost, "
                                  "90% of stacks whole")
        self.assertRegex(self.on_terminal("session:a", "time:10-70", PAGER=""),
                         "(?m)^60 s, 1000 samples")

    def test_pager(self):
        self.assertEqual(self.on_terminal("-n", "--color=never", PAGER="sed 's/^ */paged /'"),
                         "paged 15000 100.000 app\n")
        self.assertNotIn("paged", self.on_terminal("--no-pager", PAGER="sed s/^/paged/"))
        self.assertEqual(self.on_terminal("-ln", PAGER="head -n 1").count("\n"), 1)
        self.assertRegex(self.on_terminal(PAGER="no-such-pager"), "(?s)no-such-pager.*15000")

    def test_progress_while_waiting(self):
        with contextlib.closing(sqlite3.connect(self.data / "samples/current/profile.db")) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            process, terminal = self.start_on_terminal("-n", PAGER="", NO_COLOR="1")
            self.assertIn("loading current", self.read_screen(terminal, until=b"loading current"))
        self.assertTrue(self.read_screen(terminal).endswith("\r\x1b[K    15000 100.000 app\n"))
        self.assertEqual(process.wait(), 0)

    def test_a_closed_pipe_ends_quietly(self):
        for view in "-l", "-X", "--json":
            process = self.start_command("sh", "-c", 'trap "" PIPE; exec opreport "$@"', "sh", "-l",
                                         view, f"--session-dir={self.data}")
            process.stdout.close()
            self.assertEqual((process.stderr.read(), process.wait()), ("", -signal.SIGPIPE))

    def test_a_failed_write_is_an_error(self):
        for view in "-n", "-l", "-X", "--json":
            self.assertIn("cannot write", self.refusal("opreport", view, "-o", "/dev/full"))


@needs("bash")
class Completion(TerminalTest):
    def complete(self, line):
        words = re.findall(r"[=:]|[^\s=:]+", line)
        script = prefix() / "share/bash-completion/completions" / words[0]
        return self.run_command("bash", "-c", f"""
            source {script}
            COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)} COMP_WORDS=({shlex.join(words)})
            _opscope {words[0]}
            printf '%s\\n' "${{COMPREPLY[@]}}" """).stdout.split()

    def test_options_values_events_and_sessions(self):
        for folder in "old/samples/monday", "old/samples/$(touch${IFS}ran)":
            (self.folder / folder).mkdir(parents=True)
        for line, expected in [("opreport --s", "--search-dirs= --separate= --session-dir= "
                                "--sessions --show-address --sort= --symbols"),
                               ("opannotate --con", "--context="),
                               ("opexport --format=", "folded pprof callgrind llvm-sample"),
                               ("opreport --merge=cpu,t", "cpu,tid cpu,tgid"),
                               ("opreport -D s", "smart"), ("opreport lib", "lib-image:"),
                               ("opreport event:", "CPU_CYCLES"), ("opgprof session:", "current"),
                               ("opreport --session-dir=old session:m", "monday"),
                               ("ophelp CPU_CLO", "CPU_CLOCK")]:
            with self.subTest(line):
                self.assertEqual(self.complete(line), expected.split())
        self.assertFalse((self.folder / "ran").exists())
