# SPDX-License-Identifier: GPL-2.0-or-later
"""What root's `operf COMMAND` costs the programs that it does not profile.

This interpreter is such a program. The machine's speed drifts, so its pace is taken in many short
turns, with and without a recording of a command that only waits.
"""

import subprocess
import time
from statistics import median

from bench.meter import WORK
from bench.table import figure, print_heading, print_row
from bench.trees import PRESENT
from vm.host import Failure

TURNS = 20
STRETCHES = 12
STRETCH_SECONDS = 0.01
SETTINGS: tuple[tuple[int, tuple[str, ...]], ...] = (
    (997, ("--per-task", "-g")), (997, ()), (997, ("-g",)), (4000, ()), (4000, ("-g",)))


def _pace_of_stretch() -> float:
    start, rounds = time.thread_time(), 0
    while (used := time.thread_time() - start) < STRETCH_SECONDS:
        sum(range(5000))
        rounds += 1
    return rounds / used


def _pace() -> float:
    """Rounds of work a second of CPU time. Sampling slows every stretch, and noise only some."""
    return max(_pace_of_stretch() for _ in range(STRETCHES))


def _slowdown(hz: int, options: tuple[str, ...]) -> float:
    before = _pace()
    with subprocess.Popen([*PRESENT.operf("bystander", hz, *options), "cat"], cwd=WORK, text=True,
                          stdin=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        if not any("Profiler started" in line for line in recorder.stderr or ()):
            raise Failure("operf did not start")
        during = _pace()
        recorder.communicate()
    return 100 * ((before + _pace()) / 2 / during - 1)


def run(rounds: int) -> None:
    print_heading("a busy program beside", "its slowdown, %")
    for hz, options in SETTINGS:
        results = [median(_slowdown(hz, options) for _ in range(TURNS)) for _ in range(rounds)]
        print_row(" ".join(("`operf", *options, f"COMMAND` at {hz} Hz")),
                  figure(results, "", most_places=1))
