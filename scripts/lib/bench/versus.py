# SPDX-License-Identifier: GPL-2.0-or-later
"""Recording and reporting, beside perf. Each round records afresh."""

import os
import re
from pathlib import Path
from statistics import median

from bench import workloads
from bench.comparison import PERF_NAME, Comparison
from bench.meter import WORK, Job, Usage, Words, measure, output_of
from bench.profilers import Recording, folder_bytes, perf_record, record, theirs
from bench.trees import PRESENT, Tree

MB = 1 << 20
HZ = 4000
# A million samples take minutes at the usual rate. Reports do not care how fast they came.
FAST_HZ = 40000
FLAT_SAMPLES = 1_000_000
STACK_SAMPLES = 100_000
LINE_SAMPLES = 100_000
TRIAL_SECONDS = 3
BUSY_SECONDS = 10
# Our own short commands run this often in each round, since one run of them is noisy.
REPEATS = 5
KEPT_KALLSYMS = Path("/run/opscope/kallsyms")
PERF_REPORT = ("--stdio", "--no-inline")


def _record(tree: Tree, name: str, hz: int, workload: Words, *options: str) -> Recording:
    tree.warm_up()
    return record(tree.operf(name, hz, *options), tree.session(name), workload)


def _record_perf(name: str, hz: int, workload: Words, *options: str) -> Recording:
    return record(perf_record(name, hz, *options), WORK / name, workload)


def _giving(samples: int, hz: int, workload: Words) -> Words:
    """The workload again and again, for as long as that many samples take."""
    trial = _record(PRESENT, "trial", hz, workloads.for_seconds(TRIAL_SECONDS, workload))
    return workloads.for_seconds(TRIAL_SECONDS * samples / trial.samples, workload)


def _add_usage(table: Comparison, tool: str, quantity: str, usage: Usage) -> None:
    table.add(tool, quantity, usage.cpu)
    table.add(tool, f"{quantity} memory", usage.memory / MB)


def _add_recording(table: Comparison, tool: str, name: str, recording: Recording) -> None:
    _add_usage(table, tool, f"{name} recording", recording.usage)
    table.add(tool, f"{name} samples", recording.samples)
    table.add(tool, f"{name} bytes", recording.stored_bytes / recording.samples)


def _add_reports(table: Comparison, name: str, *options: str) -> None:
    for tree in table.turns(REPEATS):
        _add_usage(table, tree.name, f"{name} report",
                   measure(tree.command("opreport", name, *options)))


def _milliseconds_for_true(recorder: Words) -> float:
    return 1000 * Job([*recorder, "true"]).finish().wall


def start_up(table: Comparison) -> None:
    for _ in range(REPEATS * table.rounds):
        for tree in table.trees:
            tree.warm_up()
            table.add(tree.name, "start", _milliseconds_for_true(tree.operf("true", HZ)))
        table.add(PERF_NAME, "start", _milliseconds_for_true(perf_record("true.data", HZ)))
    for tree in table.turns(REPEATS * table.rounds):
        KEPT_KALLSYMS.unlink(missing_ok=True)
        table.add(tree.name, "first start", _milliseconds_for_true(tree.operf("true", HZ)))
    table.print_row("`operf true`, wall", "ms", "start")
    table.print_row("the same, first after a boot", "ms", "first start")


def flat(table: Comparison) -> None:
    long = _giving(FLAT_SAMPLES, FAST_HZ, workloads.CLANG)
    for trees, with_perf in table.rounds_of_trees():
        for tree in trees:
            _add_recording(table, tree.name, "usual", _record(tree, "flat", HZ, workloads.CLANG))
            _add_recording(table, tree.name, "flat", _record(tree, "flat", FAST_HZ, long))
        _add_reports(table, "flat", "-l")
        if with_perf:
            _add_recording(table, PERF_NAME, "usual",
                           _record_perf("flat.data", HZ, workloads.CLANG))
            _add_recording(table, PERF_NAME, "flat", _record_perf("flat.data", FAST_HZ, long))
            _add_usage(table, PERF_NAME, "flat report",
                       measure(theirs("report", "flat.data", *PERF_REPORT)))
    table.print_row("clang, flat: peak memory while recording", "MB", "usual recording memory")
    table.print_row("clang, flat: samples of the next rows", "", "flat samples")
    table.print_row("recording, CPU", "s", "flat recording")
    table.print_row("bytes a sample", "", "flat bytes")
    table.print_row("`opreport -l`, CPU", "s", "flat report")
    table.print_row("`opreport -l`, memory", "MB", "flat report memory")


def _our_stacks(table: Comparison, tree: Tree, workload: Words) -> None:
    recording = _record(tree, "stacks", HZ, workload, "-g")
    _add_recording(table, tree.name, "stacks", recording)
    table.add(tree.name, "cache", folder_bytes(tree.session("stacks") / "images") / MB)
    export = tree.command("opexport", "stacks", "--format=folded")
    table.add(tree.name, "folded",
              recording.usage.cpu + median(measure(export).cpu for _ in range(REPEATS)))
    heading = output_of(tree.command("opreport", "stacks"))
    table.add(tree.name, "complete", float(re.findall(r"([\d.]+)% of stacks complete", heading)[0]))


def _perfs_stacks(table: Comparison, workload: Words) -> None:
    recording = _record_perf("stacks.data", HZ, workload, "--call-graph=dwarf")
    _add_recording(table, PERF_NAME, "stacks", recording)
    # perf's text still needs a script to fold it, which is left out in its favour.
    script = measure(theirs("script", "stacks.data", "--no-inline", "-F", "comm,ip,sym"))
    table.add(PERF_NAME, "folded", recording.usage.cpu + script.cpu)
    _add_usage(table, PERF_NAME, "stacks report",
               measure(theirs("report", "stacks.data", *PERF_REPORT)))


def _perfs_packed_bytes() -> float:
    """It packs each sample much like the next, so a short run tells as much as a long one."""
    packed = _record_perf("packed.data", HZ, workloads.CLANG, "--call-graph=dwarf", "-z")
    statistics = output_of(theirs("report", "packed.data", "--stats"))
    return packed.stored_bytes / int(re.findall(r"SAMPLE events: +(\d+)", statistics)[0])


def stacks(table: Comparison) -> None:
    workload = _giving(STACK_SAMPLES, HZ, workloads.CLANG)
    for trees, with_perf in table.rounds_of_trees():
        for tree in trees:
            _our_stacks(table, tree, workload)
        _add_reports(table, "stacks", "--callgraph")
        if with_perf:
            _perfs_stacks(table, workload)
    table.add(PERF_NAME, "packed bytes", _perfs_packed_bytes())
    table.print_row("clang, stacks: samples", "", "stacks samples")
    table.print_row("stacks that reach the entry point", "%", "complete")
    table.print_row("peak memory while recording", "MB", "stacks recording memory")
    table.print_row("recording, CPU", "s", "stacks recording")
    table.print_row("recording to folded output, CPU", "s", "folded")
    table.print_row("call-graph report, CPU", "s", "stacks report")
    table.print_row("call-graph report, memory", "MB", "stacks report memory")
    table.print_row("bytes a sample", "", "stacks bytes")
    table.print_row("bytes a sample, against `-z`", "", "stacks bytes", "packed bytes")
    table.print_row("the image cache, apart", "MB", "cache")


def busy(table: Comparison) -> None:
    workload = workloads.side_by_side(len(os.sched_getaffinity(0)),
                                      workloads.for_seconds(BUSY_SECONDS, workloads.CLANG))
    for tree in table.turns(table.rounds):
        recording = _record(tree, "busy", HZ, workload, "-g")
        table.add(tree.name, "busy samples", recording.samples)
        table.add(tree.name, "busy lost", recording.lost)
    table.print_row("clang on every CPU, stacks at 4 kHz: samples", "", "busy samples")
    table.print_row("samples lost", "", "busy lost")


def lines(table: Comparison) -> None:
    workload = _giving(LINE_SAMPLES, FAST_HZ,
                       workloads.interpreter(workloads.PYTHON_WITH_DWARF, 10))
    for trees, with_perf in table.rounds_of_trees():
        for tree in trees:
            _add_recording(table, tree.name, "lines", _record(tree, "lines", FAST_HZ, workload))
        _add_reports(table, "lines", "--details", "--debug-info")
        if with_perf:
            _add_recording(table, PERF_NAME, "lines", _record_perf("lines.data", FAST_HZ, workload))
            _add_usage(table, PERF_NAME, "lines report",
                       measure(theirs("report", "lines.data", *PERF_REPORT, "--sort=srcline")))
    table.print_row("CPython with DWARF: samples", "", "lines samples")
    table.print_row("report by source line, CPU", "s", "lines report")
