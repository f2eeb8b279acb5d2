# SPDX-License-Identifier: GPL-2.0-or-later
"""Recording and reporting, beside perf. Each round records afresh."""

import re
from collections import defaultdict
from pathlib import Path

from bench import workloads
from bench.meter import WORK, Job, Usage, Words, measure, output_of
from bench.profilers import Recording, folder_bytes, operf, ours, perf_record, record, theirs
from bench.table import Target, bound, compare, state

MB = 1 << 20
HZ = 4000
# A million samples take minutes at the usual rate. Reports do not care how fast they came.
FAST_HZ = 40000
TRIAL_SECONDS = 3
KEPT_KALLSYMS = Path("/run/opscope/kallsyms")
PERF_REPORT = ("--stdio", "--no-inline")


def _record_both(name: str, hz: int, workload: Words, our_options: tuple[str, ...] = (),
                 perfs_options: tuple[str, ...] = ()) -> tuple[Recording, Recording]:
    return (record(operf(name, hz, *our_options), name, workload),
            record(perf_record(f"{name}.data", hz, *perfs_options), f"{name}.data", workload))


def _giving(samples: int, hz: int, workload: Words) -> Words:
    """The workload again and again, for as long as that many samples take."""
    trial = record(operf("trial", hz), "trial", workloads.for_seconds(TRIAL_SECONDS, workload))
    return workloads.for_seconds(TRIAL_SECONDS * samples / trial.samples, workload)


class _Results:
    """For each name, our values and perf's."""

    def __init__(self) -> None:
        self.values: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))

    def add(self, name: str, our: float, perfs: float | None = None) -> None:
        self.values[name][0].append(our)
        if perfs is not None:
            self.values[name][1].append(perfs)

    def add_usage(self, name: str, our: Usage, perfs: Usage) -> None:
        self.add(name, our.cpu, perfs.cpu)
        self.add(f"{name} memory", our.memory / MB, perfs.memory / MB)

    def add_recordings(self, our: Recording, perfs: Recording) -> None:
        self.add_usage("recording", our.usage, perfs.usage)
        self.add("samples", our.samples, perfs.samples)
        self.add("bytes", our.stored_bytes / our.samples, perfs.stored_bytes / perfs.samples)

    def __getitem__(self, name: str) -> tuple[list[float], list[float]]:
        return self.values[name]


def start_up(rounds: int) -> None:
    results = _Results()
    for _ in range(5 * rounds):
        our = Job([*operf("true", HZ), "true"]).finish()
        perfs = Job([*perf_record("true.data", HZ), "true"]).finish()
        results.add("wall", 1000 * our.wall, 1000 * perfs.wall)
    for _ in range(rounds):
        KEPT_KALLSYMS.unlink(missing_ok=True)
        results.add("first", 1000 * Job([*operf("true", HZ), "true"]).finish().wall)
    compare("`operf true`, wall", "ms", *results["wall"], Target(1 / 5, 1 / 15))
    state("the same, first after a boot", "ms", *results["first"])


def flat(rounds: int) -> None:
    results = _Results()
    long = _giving(1_000_000, FAST_HZ, workloads.CLANG)
    for _ in range(rounds):
        results.add_usage("usual",
                          *(each.usage for each in _record_both("flat", HZ, workloads.CLANG)))
        results.add_recordings(*_record_both("flat", FAST_HZ, long))
        results.add_usage("report", measure(ours("opreport", "flat", "-l")),
                          measure(theirs("report", "flat.data", *PERF_REPORT)))
    compare("clang, flat: peak memory while recording", "MB", *results["usual memory"],
            Target(1, 1 / 2))
    state("clang, flat: samples of the next rows", "", *results["samples"])
    state("recording, CPU", "s", *results["recording"])
    state("bytes a sample", "", *results["bytes"])
    compare("`opreport -l`, CPU", "s", *results["report"], Target(1 / 30, 1 / 100))
    state("`opreport -l`, memory", "MB", *results["report memory"])


def _stacks_round(results: _Results, workload: Words) -> None:
    our, perfs = _record_both("stacks", HZ, workload, ("-g",), ("--call-graph=dwarf",))
    results.add_recordings(our, perfs)
    results.add("cache", folder_bytes(WORK / "stacks/images") / MB)
    # perf's text still needs a script to fold it, which is left out in its favour.
    results.add("folded",
                our.usage.cpu + measure(ours("opexport", "stacks", "--format=folded")).cpu,
                perfs.usage.cpu + measure(theirs("script", "stacks.data", "--no-inline", "-F",
                                                 "comm,ip,sym")).cpu)
    results.add_usage("graph", measure(ours("opreport", "stacks", "--callgraph")),
                      measure(theirs("report", "stacks.data", *PERF_REPORT)))
    heading = output_of(ours("opreport", "stacks"))
    results.add("complete", float(re.findall(r"([\d.]+)% of stacks complete", heading)[0]))


def _perfs_packed_bytes() -> float:
    """It packs each sample much like the next, so a short run tells as much as a long one."""
    packed = record(perf_record("packed.data", HZ, "--call-graph=dwarf", "-z"), "packed.data",
                    workloads.CLANG)
    statistics = output_of(theirs("report", "packed.data", "--stats"))
    return packed.stored_bytes / int(re.findall(r"SAMPLE events: +(\d+)", statistics)[0])


def stacks(rounds: int) -> None:
    results = _Results()
    workload = _giving(100_000, HZ, workloads.CLANG)
    for _ in range(rounds):
        _stacks_round(results, workload)
    state("clang, stacks: samples", "", *results["samples"])
    state("stacks that reach the entry point", "%", *results["complete"])
    our_memory, perfs_memory = results["recording memory"]
    bound("peak memory while recording", "MB", our_memory, Target(96, 48), perfs_memory)
    state("recording, CPU", "s", *results["recording"])
    compare("recording to folded output, CPU", "s", *results["folded"], Target(1 / 10, 1 / 30))
    compare("call-graph report, CPU", "s", *results["graph"], Target(1 / 20, 1 / 100))
    compare("call-graph report, memory", "MB", *results["graph memory"], Target(1 / 20, 1 / 100))
    compare("bytes a sample", "", *results["bytes"], Target(1 / 200, 1 / 700))
    compare("bytes a sample, against `-z`", "", results["bytes"][0], [_perfs_packed_bytes()],
            Target(1 / 10, 1 / 10))
    state("the image cache, apart", "MB", *results["cache"])


def lines(rounds: int) -> None:
    results = _Results()
    workload = _giving(100_000, FAST_HZ, workloads.interpreter(workloads.PYTHON_WITH_DWARF, 10))
    for _ in range(rounds):
        results.add_recordings(*_record_both("lines", FAST_HZ, workload))
        results.add_usage("report", measure(ours("opreport", "lines", "--details", "--debug-info")),
                          measure(theirs("report", "lines.data", *PERF_REPORT, "--sort=srcline")))
    state("CPython with DWARF: samples", "", *results["samples"])
    compare("report by source line, CPU", "s", *results["report"], Target(1 / 50, 1 / 200))
