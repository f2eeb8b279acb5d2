# SPDX-License-Identifier: GPL-2.0-or-later
"""How costs grow when one thing at a time is ten times as large. The workload is made up."""

import re
from statistics import median

from bench import workloads
from bench.meter import WORK, Job, measure
from bench.profilers import record
from bench.table import figure, print_heading, print_row
from bench.trees import PRESENT

HZ = 8000
BASE = {"milliseconds": 1000, "processes": 20, "threads": 10, "functions": 500}
MB = 1 << 20


def _costs(sizes: dict[str, int]) -> list[float]:
    # Small copies keep the rings from hiding all other memory.
    recording = record(PRESENT.operf("growth", HZ, "--stack-size=4096", "--separate-thread"),
                       PRESENT.session("growth"), [WORK / "spread", *map(str, sizes.values())])
    report = measure(PRESENT.command("opreport", "growth", "--callgraph", "--merge=all"))
    verbose = Job(PRESENT.command("opreport", "growth", "--verbose=all", "--merge=all"))
    verbose.finish()
    distinct = int(re.findall(r"(\d+) counts", verbose.errors)[0])
    return [recording.samples, distinct, 1000 * recording.usage.cpu,
            recording.usage.memory / MB,
            recording.stored_bytes / 1024, 1000 * report.cpu, report.memory / MB]


def _median_costs(sizes: dict[str, int], rounds: int) -> list[float]:
    return [median(column) for column in zip(*(_costs(sizes) for _ in range(rounds)))]


def run(rounds: int) -> None:
    Job(["gcc", "-D_GNU_SOURCE", "-pthread", "-o", "spread",
         workloads.FOLDER / "spread.c"]).finish()
    print_heading("growth", "samples", "distinct threads and stacks", "recording, CPU",
                  "its memory", "session", "call-graph report, CPU", "its memory")
    base = _median_costs(BASE, rounds)
    print_row("{processes} processes of {threads} threads, {functions} functions".format(**BASE),
              *(figure([value], unit)
                for value, unit in zip(base, ("", "", "ms", "MB", "KB", "ms", "MB"))))
    for thing, size in BASE.items():
        grown = _median_costs({**BASE, thing: 10 * size}, rounds)
        print_row(f"10 × the {'samples' if thing == 'milliseconds' else thing}",
                  *(f"{after / before:.1f} ×" for before, after in zip(base, grown)))
