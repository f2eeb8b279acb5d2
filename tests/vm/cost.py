# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures the table in docs/performance.md. Run it as: cd tests && python3 -m vm.cost
[KERNEL [ROW...]]

Each row runs the same work with and without sampling, in a one-CPU ARMv7 guest under -icount, where
a nanosecond is an instruction. The armv7 back end and perf need a boot each, since only one driver
can have the PMU.
"""
import re
import sys
from collections import namedtuple

from .guest import Recording, boot

PERIOD = 1000000

# The work is put off so that the profiler's start is not measured.
_MODULE = """
    load backend={backend} watch_mappings={watch}
    rate 1000
    put backtrace_depth {depth}
    put stack_size {stack_size}
    record run {reader} -- sh -c 'sleep {sleep}; cost {work}'
    cat $OUT/run.output
"""
_PERF = f"perf record -q -a -e cycles -c {PERIOD} -o /tmp/data {{options}} -- " \
        "sh -c 'sleep 1; cost {work}'"

Figures = namedtuple("Figures", "own all faults")


def _module(backend, work, watch="auto", depth=0, stack_size=0, reader="-w"):
    # The watch goes off after some 4,000 quiet samples.
    return _MODULE.format(backend=backend, watch=watch, depth=depth, stack_size=stack_size,
                          reader=reader, work=work, sleep=5)


_FREE_PMU = {
    "bare_loop": "cost loop",
    "bare_faults": "cost faults",
    "armv7": _module("armv7", "loop"),
    "armv7_polled": _module("armv7", "loop", reader=""),
    "armv7_stacks": _module("armv7", "loop", depth=64),
    "armv7_copies": _module("armv7", "loop", depth=64, stack_size=262144),
    "armv7_deep_copies": _module("armv7", "deep", depth=64, stack_size=262144),
    "timer": _module("timer", "loop"),
    "faults_auto": _module("armv7", "faults"),
    "faults_never": _module("armv7", "faults", watch="never"),
    "faults_always": _module("armv7", "faults", watch="always"),
}
_KERNELS_PMU = {
    "perf_backend": _module("perf", "loop"),
    "perf_backend_copies": _module("perf", "loop", depth=64, stack_size=262144),
    "perf_record": _PERF.format(options="", work="loop"),
    "perf_record_stacks": _PERF.format(options="-g", work="loop"),
    "perf_record_dwarf": _PERF.format(options="--call-graph=dwarf", work="loop"),
    "perf_record_deep_dwarf": _PERF.format(options="--call-graph=dwarf", work="deep"),
    "faults_perf_record": _PERF.format(options="", work="faults"),
}


def measure(series="6.1", *rows):
    """Instructions for each sample or page fault, as {row: (in the interrupt, in all)}."""
    figures = {}
    for steps, options in ((_FREE_PMU, ["--backend=armv7"]),
                           (_KERNELS_PMU, ["--package=linux-perf"])):
        steps = {name: script for name, script in steps.items()
                 if not rows or name in rows or name.startswith("bare")}
        if not steps:
            continue
        out = boot("armv7", steps, ["--no-commands", "--icount", *options], series)
        for name in steps:
            line = re.search(r"^cost (.*)", (out / name / "stdout").read_text(), re.M)
            assert line, (out / name / "stderr").read_text()
            figures[name] = Figures(*map(int, line[1].split()))
            if (out / name / "run.stream").exists():
                assert len(Recording(out / name, "run", "armv7").samples) > figures[name].all / 2e6

    def added(name):
        row = figures[name]
        bare = figures["bare_faults" if "faults" in name else "bare_loop"]
        times = row.faults if "faults" in name else row.all / PERIOD
        return round((row.own - bare.own) / times), round((row.all - bare.all) / times)

    table = {name: added(name) for name in figures if not name.startswith("bare")}
    bare = figures["bare_faults"]
    return {**table, "bare_faults": (bare.own // bare.faults, bare.all // bare.faults)}


if __name__ == "__main__":
    print(f"{'':24}{'own time':>10}{'in all':>10}")
    for row_name, (own, in_all) in measure(*sys.argv[1:]).items():
        print(f"{row_name:24}{own:10}{in_all:10}")
