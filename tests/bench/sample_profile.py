#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures what `opexport --format=llvm-sample` does for the Lua interpreter.

Each build runs beside the plain one, at the same time on the same CPU, so that both meet the same
noise. The profile comes from another seed than the measured runs. Needs operf and opexport on PATH.
"""
import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

SCRIPT = Path(__file__).resolve().with_suffix(".lua")
FLAGS = ["-O2", "-g", "-fdebug-info-for-profiling", "-DLUA_USE_POSIX"]


def build(sources, program, *flags):
    """Returns how many counts clang says that it applied."""
    files = [file for file in sorted(sources.glob("*.c")) if file.name != "luac.c"]
    done = subprocess.run(["clang", *FLAGS, *flags, "-Rpass-analysis=sample-profile", "-o", program,
                           *files, "-lm"], check=True, capture_output=True, text=True)
    return done.stderr.count("remark: Applied")


def time_ratio(plain, other, seed):
    twins = [subprocess.Popen([program, SCRIPT, str(seed), "15"], stdout=subprocess.PIPE)
             for program in (plain, other)]
    if twins[0].stdout.read() != twins[1].stdout.read():
        raise SystemExit("the two builds disagree")
    times = [usage.ru_utime + usage.ru_stime
             for usage in (os.wait4(twin.pid, 0)[2] for twin in twins)]
    return times[1] / times[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=lambda path: Path(path).resolve(), help="Lua's src folder")
    parser.add_argument("--pairs", type=int, default=9)
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        build(options.sources, "plain")
        subprocess.run(["operf", "--frequency=4000", "./plain", SCRIPT, "0", "100"], check=True)
        subprocess.run(["opexport", "--format=llvm-sample", "-o", "profile", "lib-image:plain"],
                       check=True)
        use = "-fprofile-sample-use=profile"
        applied = {"plain": 0, "guided": build(options.sources, "guided", use),
                   "inferred": build(options.sources, "inferred", use,
                                     "-mllvm", "-sample-profile-use-profi")}
        for name, count in applied.items():
            ratios = [time_ratio("./plain", f"./{name}", seed + 1) for seed in range(options.pairs)]
            print(f"{name}: {count} counts applied; CPU time {statistics.median(ratios):.3f} of "
                  f"the plain build's ({min(ratios):.3f} to {max(ratios):.3f})", flush=True)


if __name__ == "__main__":
    main()
