# SPDX-License-Identifier: GPL-2.0-or-later
"""What a question costs at ten times the history, and a whole report of random stacks."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from bench.meter import LOOK_SECONDS, TOOLS, WORK, Job, Usage, measure
from bench.profilers import folder_bytes
from bench.table import figure, print_heading, print_row
from bench.trees import PRESENT
from vm.host import SOURCE

MB = 1 << 20
SECONDS = 1790
SAMPLES_A_SECOND = 100
# A segment is ten minutes. Both sessions end late in one, where a window costs most.
LONG_SECONDS = 10 * (SECONDS + 10) - 10
REPEATS = 3


def _database(session: Path) -> Path:
    return session / "samples" / "current" / "profile.db"


def _write(name: str, seconds: int, samples_a_second: int) -> Path:
    Job([TOOLS / "history", _database(WORK / name).parent, str(seconds),
         str(samples_a_second)]).finish()
    return WORK / name


def _copy(session: Path) -> Path:
    shutil.rmtree(WORK / "copy", ignore_errors=True)
    copy = Path(shutil.copytree(session, WORK / "copy"))
    # Or the first commit would wait for the whole copy to reach the disk.
    os.sync()
    return copy


def _report(session: Path, *options: str) -> Usage:
    return measure([PRESENT.program("opreport"), f"--session-dir={session}", *options])


def _last_minute(session: Path) -> str:
    with contextlib.closing(sqlite3.connect(_database(session))) as database:
        seconds = database.execute("SELECT duration_ns / 1000000000 FROM runs").fetchone()[0]
    return f"time:{seconds - 60}-"


def _live(session: Path) -> Usage:
    """It holds the recorder's lock until the first refresh, so the second one is the last."""
    output = WORK / "live"
    folder = os.open(_database(session).parent, os.O_RDONLY)
    fcntl.lockf(folder, fcntl.LOCK_SH)
    job = Job([PRESENT.program("opreport"), f"--session-dir={session}", "--live"], output)
    while job.process.poll() is None and not output.stat().st_size:
        time.sleep(LOOK_SECONDS)
    os.close(folder)
    return job.finish()


def _restart(session: Path) -> Usage:
    """At the usual rate, chance decides whether a sample makes it load the kernel's symbols."""
    return measure([PRESENT.program("operf"), "-d", _copy(session), "--append", "-g", "-F", "1",
                    "true"])


@contextlib.contextmanager
def _fleet() -> Iterator[str]:
    with subprocess.Popen([sys.executable, "-B", SOURCE / "tests/bench/serve_fleet.py"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


def _push(session: Path, server: str) -> Usage:
    """A server that has one slice takes all before it for sent, so it gets only that one first."""
    opexport, url = PRESENT.program("opexport"), f"{server}?database=history{time.time_ns()}"
    Job([opexport, f"--init-fleet={url}"]).finish()
    copy = _copy(session)
    with contextlib.closing(sqlite3.connect(_database(copy))) as database, database:
        database.execute("DELETE FROM slices WHERE first_sequence !="
                         " (SELECT max(first_sequence) - 60 FROM slices)")
    Job([opexport, f"--push={url}", f"--session-dir={copy}"]).finish()
    return measure([opexport, f"--push={url}", f"--session-dir={session}"])


def _compare(title: str, question: Callable[[Path], Usage], sessions: list[Path],
             rounds: int) -> None:
    turns = [[question(session) for session in sessions] for _ in range(REPEATS * rounds)]
    cells = []
    for values, unit in (([[1000 * usage.cpu for usage in turn] for turn in turns], "ms"),
                         ([[usage.memory / MB for usage in turn] for turn in turns], "MB")):
        short, long = zip(*values)
        cells += [figure(short, unit), f"{median(long) / median(short):.2f} ×"]
    print_row(title, *cells)


def run(rounds: int) -> None:
    sessions = [_write("short", SECONDS, SAMPLES_A_SECOND),
                _write("long", LONG_SECONDS, SAMPLES_A_SECOND)]
    sizes = " and ".join(f"{folder_bytes(session) / MB:.0f} MB" for session in sessions)
    print_heading(f"history: {sizes}", "CPU", "at 10 × the history", "memory",
                  "at 10 × the history")
    for view in "-l", "--tree":
        def on_last_minute(session: Path, option: str = view) -> Usage:
            return _report(session, option, _last_minute(session))

        _compare(f"`opreport {view}` on the last minute", on_last_minute, sessions, rounds)
    _compare("`opreport --live`, two refreshes", _live, sessions, rounds)
    _compare("a restart: `operf --append`", _restart, sessions, rounds)
    with _fleet() as server:
        _compare("a push of the last minute", lambda session: _push(session, server), sessions,
                 rounds)

    trees = _write("trees", 60, 10_000)
    print_heading("600,000 random stacks", "CPU", "memory")
    for program, option in (("opreport", "--tree"), ("opreport", "--callgraph"),
                            ("opreport", "--html"), ("opexport", "--format=folded")):
        usages = [measure([PRESENT.program(program), f"--session-dir={trees}", option])
                  for _ in range(rounds)]
        print_row(f"`{program} {option}`", figure([usage.cpu for usage in usages], "s"),
                  figure([usage.memory / MB for usage in usages], "MB"))
