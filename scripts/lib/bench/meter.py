# SPDX-License-Identifier: GPL-2.0-or-later
"""Running commands under tests/bench/meter, which counts all of their processes."""

import itertools
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench.processes import PeakMemory
from vm.host import SOURCE, Failure

BUILD = SOURCE / "build" / "bench"
WORK = BUILD / "work"
TOOLS = BUILD / "tests" / "bench"
LOOK_SECONDS = 0.05

Words = list[str | Path]

_numbers = itertools.count()


@dataclass
class Usage:
    cpu: float
    wall: float
    memory: float


class Metered:
    """A command with a meter in front. A tool can be given it as its workload."""

    def __init__(self, words: Words, cpu: int = -1, timer_hz: int = 0) -> None:
        self.file = WORK / f"usage{next(_numbers)}"
        self.words: Words = [TOOLS / "meter", self.file, str(cpu), str(timer_hz), *words]

    def usage(self) -> Usage:
        usage = Usage(*map(float, self.file.read_text(encoding="ascii").split()))
        self.file.unlink()
        return usage


class Job:
    """A running command. Its output goes to `output`, or nowhere."""

    def __init__(self, words: Words, output: Path | None = None) -> None:
        self.words = words
        self.metered = Metered(words)
        self.log = self.metered.file.with_suffix(".log")
        self.errors = ""
        with open(output or os.devnull, "wb") as out, open(self.log, "wb") as log:
            self.process = subprocess.Popen(
                self.metered.words, cwd=WORK, stdin=subprocess.DEVNULL, stdout=out, stderr=log,
                env={**os.environ, "LC_ALL": "C", "DEBUGINFOD_URLS": "", "no_proxy": "*"})

    def finish(self) -> Usage:
        status = self.process.wait()
        self.errors = self.log.read_text(errors="replace")
        self.log.unlink()
        if status:
            raise Failure(f"this failed: {' '.join(map(str, self.words))}\n{self.errors}")
        return self.metered.usage()

    def watch_memory(self) -> int:
        """Waits for its end, and gives the peak of all but the workload."""
        peak = PeakMemory(self.process.pid)
        while self.process.poll() is None:
            peak.look()
            time.sleep(LOOK_SECONDS)
        return peak.bytes


def measure(words: Words) -> Usage:
    job = Job(words)
    peak = job.watch_memory()
    usage = job.finish()
    usage.memory = max(usage.memory, peak)
    return usage


def output_of(words: Words) -> str:
    Job(words, WORK / "output").finish()
    return (WORK / "output").read_text(errors="replace")
