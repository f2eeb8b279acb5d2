# SPDX-License-Identifier: GPL-2.0-or-later
"""What sampling costs the workload.

Runs of one program that follow each other differ by more than a profiler adds. So all the twins run
at the same time on one CPU, where they meet the same noise, and their CPU times are compared.
Each profiler has to follow its own twin: counters on the CPU would slow all of them.
"""

import fcntl
import os
import sys
import time
from statistics import median

from bench import workloads
from bench.meter import WORK, Job, Metered, Words, measure
from bench.profilers import perf_record, samples_taken
from bench.table import figure, print_heading, print_row
from bench.trees import PRESENT

HZ = 4000
GATE_SECONDS = 2
COLUMNS = ("no profiler", "timer only", "perf", "opscope", "perf, DWARF", "perf, 64 KB",
           "opscope, stacks")


def _slowdowns(workload: Words) -> list[float]:
    """In percent, for each of COLUMNS."""
    cpu = max(os.sched_getaffinity(0))
    tools: list[Words] = [
        [], [], [], perf_record("twin.data", HZ), PRESENT.operf("twin", HZ, "--per-task"),
        perf_record("twin-stacks.data", HZ, "--call-graph=dwarf"),
        # As much of each stack as we take, in rings as large. Nobody would want the file.
        perf_record("twin.data", HZ, "--call-graph=dwarf,65528", "-m", "4M", "-o", os.devnull),
        PRESENT.operf("twin-stacks", HZ, "--per-task", "-g")]
    twins = [Metered(workload, cpu, HZ if place == 2 else 0) for place in range(len(tools))]
    # perf is slow to start. Its twin would end alone, with the caches to itself.
    with open(WORK / "gate", "wb") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        jobs = [Job([*tool, "flock", "--shared", WORK / "gate", *twin.words])
                for tool, twin in zip(tools, twins)]
        time.sleep(GATE_SECONDS)
    for job in jobs:
        job.finish()
    bare, *others = (twin.usage().cpu for twin in twins)
    for job, seconds in zip(jobs[3:], others[2:]):
        if os.devnull not in job.words and samples_taken(job) < 0.8 * HZ * seconds:
            print(f"bench: too few samples for {seconds:.1f} s: {job.errors}", file=sys.stderr)
    return [100 * (seconds / bare - 1) for seconds in others]


def run(rounds: int) -> None:
    print_heading(f"slowdown at {HZ} Hz, %", *COLUMNS, "points over perf: flat; stacks")
    for name, workload in workloads.ALL.items():
        measure(workload)
        results = [_slowdowns(workload) for _ in range(rounds)]
        flat = median(result[3] - result[2] for result in results)
        stacks = median(result[6] - result[4] for result in results)
        print_row(name, *(figure(column, "", most_places=1) for column in zip(*results)),
                  f"{flat:+.1f}; {stacks:+.1f}")
