# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line of scripts/bench."""

import argparse
import os
import platform
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from bench import bystander, daemon, growth, slowdown, versus
from bench.meter import BUILD, WORK
from bench.table import print_comparison_heading
from vm.host import JOBS, SOURCE, Failure, require_packages, run

COMPARISONS: dict[str, Callable[[int], None]] = {
    "start": versus.start_up,
    "flat": versus.flat,
    "stacks": versus.stacks,
    "lines": versus.lines,
    "daemon": daemon.left_on,
}
PARTS = {**COMPARISONS, "slowdown": slowdown.run, "others": bystander.run,
         "growth": growth.run}
ROOM_NEEDED = 6 << 30


def _build() -> None:
    listed = run(["bash", "-c", '. "$0" && echo "${BUILD_PACKAGES[@]}" "${BENCH_PACKAGES[@]}"',
                  SOURCE / "scripts/lib/packages.sh"])
    require_packages(listed.split())
    BUILD.mkdir(parents=True, exist_ok=True)
    if not (SOURCE / "configure").exists():
        run(["autoreconf", "--install"], SOURCE)
    if not (BUILD / "Makefile").exists():
        run([SOURCE / "configure", f"--prefix={BUILD / 'install'}"], BUILD)
    run(["make", JOBS, "install"], BUILD)
    run(["make", JOBS, "tests/bench/meter"], BUILD)


def _describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{len(os.sched_getaffinity(0))} CPUs, {model[1] if model else platform.machine()}; "
            f"Linux {platform.release()}; {run(['perf', '--version']).strip()}; "
            f"load {os.getloadavg()[0]:.1f}")


def _run_parts(parts: list[str], rounds: int) -> None:
    if os.geteuid():
        raise Failure("it samples the kernel and the whole system, so run it with sudo")
    _build()
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    if shutil.disk_usage(WORK).free < ROOM_NEEDED:
        raise Failure(f"perf's recordings need {ROOM_NEEDED >> 30} GB in {WORK}; make room there")
    print(_describe_machine())
    if any(part in COMPARISONS for part in parts):
        print_comparison_heading()
    for name, part in PARTS.items():
        if name in parts:
            part(rounds)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Builds opscope, and measures it beside the installed perf on real programs. "
        "Prints medians, with the lowest and highest values in brackets. A round of all parts "
        f"takes 10 to 20 minutes. The recordings stay in {WORK.relative_to(SOURCE)}.")
    parser.add_argument("--rounds", type=int, default=3, help="how often to measure (3)")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    options = parser.parse_args()
    for part in options.parts:
        if part not in PARTS:
            parser.error(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        _run_parts(options.parts or list(PARTS), options.rounds)
    except Failure as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    return 0
