# SPDX-License-Identifier: GPL-2.0-or-later
"""What a tree of processes holds in memory, and has used of the CPU, by /proc."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_MAPPING = re.compile(
    r"^(\w+)-(\w+) \S+ (\w+) (\S+) (\d+) *(.*)\n(?:.*\n)+?Rss: +(\d+) kB\n"
    r"(?:.*\n)+?Anonymous: +(\d+) kB", re.MULTILINE)


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="latin-1")
    except OSError:
        return ""


def _kilobytes(field: str, text: str) -> int:
    found = re.search(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)
    return int(found[1]) if found else 0


def _threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def descendants(pid: int) -> Iterator[int]:
    """Without those below another meter, which are the workload."""
    for thread in _threads(pid):
        for child in map(int, _read(f"{thread}/children").split()):
            if _read(f"/proc/{child}/comm") != "meter\n":
                yield child
                yield from descendants(child)


def _distinct_kilobytes(pids: list[int]) -> int:
    """Private pages, the kernel's rings, and mapped files, each of those once."""
    private = rings = 0
    files: dict[tuple[str, ...], int] = {}
    for pid in pids:
        private += _kilobytes("Pss_Anon", _read(f"/proc/{pid}/smaps_rollup"))
        for start, end, *file, name, resident, anonymous in _MAPPING.findall(
                _read(f"/proc/{pid}/smaps")):
            if "[perf_event]" in name:
                rings += (int(end, 16) - int(start, 16)) // 1024
            elif file[-1] != "0":
                files[tuple(file)] = max(files.get(tuple(file), 0), int(resident) - int(anonymous))
    return private + sum(files.values()) + rings


class PeakMemory:
    """A close look is slow, so one is taken only when there may be a new peak."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.bytes = 0
        self.plain_sum = 0
        self.marks: dict[int, int] = {}

    def look(self) -> None:
        statuses = {pid: _read(f"/proc/{pid}/status") for pid in descendants(self.root)}
        sizes = {pid: _kilobytes("VmRSS", status) for pid, status in statuses.items()}
        marks = {pid: _kilobytes("VmHWM", status) for pid, status in statuses.items()}
        # A process's own peak may have come and gone since the last look.
        missed = sum(mark - sizes[pid] for pid, mark in marks.items()
                     if mark > self.marks.get(pid, 0))
        plain_sum = sum(sizes.values()) + missed
        self.marks = marks
        if plain_sum > 1.01 * self.plain_sum:
            self.plain_sum = plain_sum
            self.bytes = max(self.bytes, 1024 * (_distinct_kilobytes(list(statuses)) + missed))


def cpu_seconds(root: int) -> float:
    seconds = 0.0
    for pid in descendants(root):
        for thread in _threads(pid):
            seconds += int(_read(f"{thread}/schedstat").partition(" ")[0] or 0) / 1e9
        reaped = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()[13:15]
        seconds += sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
    return seconds
