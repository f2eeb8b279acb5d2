# SPDX-License-Identifier: GPL-2.0-or-later
"""perf's commands, at the same event as ours, and what a recording by either profiler cost."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.meter import WORK, Job, Metered, Usage, Words
from vm.host import Failure

# perf would otherwise fill ~/.debug.
PERF: Words = ["perf", "--buildid-dir", WORK / "perf-images"]


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def perf_record(name: str, hz: int, *options: str) -> Words:
    (WORK / name).unlink(missing_ok=True)
    return [*PERF, "record", "--no-bpf-event", "-o", WORK / name, "-e", "cpu-clock", "-c",
            str(10**9 // hz), *options, "--"]


def theirs(command: str, name: str, *options: str) -> Words:
    return [*PERF, command, "-i", WORK / name, *options]


@dataclass
class Recording:
    """`usage` is the profiler's own, without the workload's."""

    usage: Usage
    samples: int
    stored_bytes: int
    # Samples for opscope, and chunks for perf.
    lost: int


def samples_taken(job: Job) -> int:
    """As the recorder says at its end. perf does not with -z."""
    found = re.search(r"(?:done\. |\()(\d+) samples", job.errors)
    return int(found[1]) if found else 0


def record(recorder: Words, data: Path, workload: Words) -> Recording:
    metered = Metered(workload)
    job = Job([*recorder, *metered.words])
    peak = job.watch_memory()
    whole, work = job.finish(), metered.usage()
    samples = samples_taken(job)
    lost = re.search(r"([1-9]\d*) lost|lost ([1-9]\d*) chunks", job.errors)
    if lost:
        print(f"bench: {data.name}: {lost[0]}", file=sys.stderr)
    if not samples and "-z" not in recorder:
        raise Failure(f"{recorder[0]} took no samples:\n{job.errors}")
    return Recording(Usage(whole.cpu - work.cpu, whole.wall, peak), samples,
                     folder_bytes(data / "samples") if data.is_dir() else data.stat().st_size,
                     int(lost[1] or lost[2]) if lost else 0)
