# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line of scripts/bench."""

import argparse
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench import bystander, daemon, fleet, growth, history, perf_data, slowdown, versus
from bench.comparison import Comparison
from bench.meter import BUILD, WORK
from bench.trees import Tree, unpack
from vm.host import JOBS, SOURCE, Failure, require_packages, run

COMPARISONS: dict[str, Callable[[Comparison], None]] = {
    "start": versus.start_up,
    "flat": versus.flat,
    "stacks": versus.stacks,
    "busy": versus.busy,
    "lines": versus.lines,
    "daemon": daemon.left_on,
}
# These have tables of their own, of the present tree alone.
OTHER_PARTS: dict[str, Callable[[int], None]] = {
    "slowdown": slowdown.run,
    "others": bystander.run,
    "growth": growth.run,
    "history": history.run,
    "perf.data": perf_data.run,
    "fleet": fleet.run,
}
PARTS = [*COMPARISONS, *OTHER_PARTS]
ROOM_NEEDED = 6 << 30


def _build(trees: list[Tree]) -> None:
    listed = run(["bash", "-c", '. "$0" && echo "${BUILD_PACKAGES[@]}" "${BENCH_PACKAGES[@]}"',
                  SOURCE / "scripts/lib/packages.sh"])
    require_packages(listed.split())
    for tree in trees:
        tree.build()
    run(["make", JOBS, "tests/bench/meter", "tests/bench/history"], BUILD)


def _describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{len(os.sched_getaffinity(0))} CPUs, {model[1] if model else platform.machine()}; "
            f"Linux {platform.release()}; {run(['perf', '--version']).strip()}; "
            f"load {os.getloadavg()[0]:.1f}")


def _run_parts(parts: list[str], rounds: int, against: str | None) -> None:
    if os.geteuid():
        raise Failure("it samples the kernel and the whole system, so run it with sudo")
    table = Comparison(rounds, None if against is None else unpack(against))
    _build(table.trees)
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    if shutil.disk_usage(WORK).free < ROOM_NEEDED:
        raise Failure(f"perf's recordings need {ROOM_NEEDED >> 30} GB in {WORK}; make room there")
    print(_describe_machine())
    if any(part in COMPARISONS for part in parts):
        table.print_heading()
    durations = []
    for part in sorted(set(parts), key=PARTS.index):
        started = time.monotonic()
        if part in COMPARISONS:
            COMPARISONS[part](table)
        else:
            OTHER_PARTS[part](rounds)
        durations.append(f"{part} {time.monotonic() - started:.0f} s")
    print(f"\nThe parts took: {', '.join(durations)}.")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Builds opscope, and measures it beside the installed perf on real programs. "
        "Prints medians, with the lowest and highest values in brackets. A round of all parts "
        f"takes 10 to 20 minutes. The recordings stay in {WORK.relative_to(SOURCE)}.")
    parser.add_argument("--rounds", type=int, default=3, help="how often to measure (3)")
    parser.add_argument("--against", metavar="COMMIT",
                        help="also build and measure that commit, and print the change since then; "
                        f"the parts are then {', '.join(COMPARISONS)}")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    options = parser.parse_args()
    available = PARTS if options.against is None else list(COMPARISONS)
    for part in options.parts:
        if part not in available:
            parser.error(f"cannot run the part '{part}'; choose from {', '.join(available)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        _run_parts(options.parts or available, options.rounds, options.against)
    except Failure as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    return 0
