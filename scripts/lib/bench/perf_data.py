# SPDX-License-Identifier: GPL-2.0-or-later
"""Opening a large perf.data file with no conversion at hand, beside perf and samply."""

import shutil
from statistics import median

from bench import workloads
from bench.meter import WORK, Usage, Words, measure
from bench.profilers import perf_record, record, theirs
from bench.table import figure, fraction, print_heading, print_row
from bench.trees import PRESENT

MB = 1 << 20
HZ = 4000
# Each sample has 8 KB of stack, so this gives about 1 GB.
SECONDS = 30
NAME = "large.data"
CACHE = WORK / "conversions"


def _ours(is_cold: bool) -> Usage:
    if is_cold:
        shutil.rmtree(CACHE, ignore_errors=True)
    return measure(["env", f"XDG_CACHE_HOME={CACHE}", PRESENT.program("opreport"), "--tree",
                    WORK / NAME])


def run(rounds: int) -> None:
    recording = record(perf_record(NAME, HZ, "--call-graph=dwarf"), WORK / NAME,
                       workloads.for_seconds(SECONDS, workloads.CLANG))
    peers: dict[str, Words] = {"`perf report`": theirs("report", NAME, "--stdio", "--no-inline")}
    if shutil.which("samply"):
        peers["`samply import`, which names nothing"] = [
            "samply", "import", "--save-only", "-o", WORK / "samply.json", WORK / NAME]
    usages: dict[str, list[Usage]] = {}
    for _ in range(rounds):
        usages.setdefault("`opreport --tree`", []).append(_ours(True))
        usages.setdefault("the same again", []).append(_ours(False))
        for title, words in peers.items():
            usages.setdefault(title, []).append(measure(words))
    print_heading(f"perf.data: {recording.stored_bytes / MB:.0f} MB, {recording.samples} samples",
                  "CPU", "to perf", "memory", "to perf")
    perfs = usages["`perf report`"]
    for title, found in usages.items():
        cpu, memory = [usage.cpu for usage in found], [usage.memory / MB for usage in found]
        print_row(title,
                  figure(cpu, "s"), fraction(median(cpu) / median(each.cpu for each in perfs)),
                  figure(memory, "MB"),
                  fraction(MB * median(memory) / median(each.memory for each in perfs)))
    if not shutil.which("samply"):
        print("samply is not on the PATH, so it is left out.")
