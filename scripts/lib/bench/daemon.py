# SPDX-License-Identifier: GPL-2.0-or-later
"""What the daemon itself costs: when left on, for each sample, and on a large machine."""

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import workloads
from bench.meter import BIN, TOOLS, WORK, Job, Metered, Words, output_of
from bench.processes import cpu_seconds
from bench.profilers import ours
from bench.table import Target, bound, figure, print_heading, print_row
from vm.host import Failure

DEFAULT_HZ = 997
CAPTURE_HZ = 10000
WARM_UP_SECONDS = 5
WATCHED_SECONDS = 15
SETTLED_SECONDS = 180
LARGE_MACHINE_CPUS = 128


def _shares_of_a_cpu(daemon: Job, rounds: int) -> list[float]:
    shares = []
    for _ in range(rounds):
        before = cpu_seconds(daemon.process.pid)
        time.sleep(WATCHED_SECONDS)
        shares.append(100 * (cpu_seconds(daemon.process.pid) - before) / WATCHED_SECONDS)
    return shares


def left_on(rounds: int) -> None:
    """At first it meets new addresses all the time, and later mostly new stacks."""
    shutil.rmtree(WORK / "system", ignore_errors=True)
    control: Words = [BIN / "opcontrol", f"--config={WORK / 'daemonrc'}",
                      f"--session-dir={WORK / 'system'}"]
    watched = rounds * WATCHED_SECONDS
    pause = max(0, SETTLED_SECONDS - WARM_UP_SECONDS - watched)
    programs = [workloads.for_seconds(WARM_UP_SECONDS + watched + pause + watched + 2, job)
                for job in (workloads.CLANG, workloads.PYTHON)]
    # The meter outlives opcontrol, and adopts the daemon.
    daemon = Job([*control, "--source=perf", "--event=CPU_CLOCK", "--frequency=99",
                  "--callgraph=1000", "--start"])
    busy = [Job(Metered(programs[place % 2], cpu).words)
            for place, cpu in enumerate(sorted(os.sched_getaffinity(0)))]
    try:
        time.sleep(WARM_UP_SECONDS)
        early = _shares_of_a_cpu(daemon, rounds)
        time.sleep(pause)
        settled = _shares_of_a_cpu(daemon, rounds)
    finally:
        Job([*control, "--shutdown"]).finish()
    for job in (daemon, *busy):
        job.finish()
    for name, shares in (("the daemon, system-wide at 99 Hz with stacks, all CPUs busy", early),
                         (f"the same, after {SETTLED_SECONDS // 60} minutes", settled)):
        bound(name, "% of a CPU", shares, Target(1, 0.2))


@dataclass
class _Fed:
    """Microseconds of CPU for each sample: of all our processes, and of the busiest thread."""

    cold: float
    cold_busiest: float
    warm: list[float]
    warm_busiest: float
    frames: float


def _capture(mode: str, workload: Words) -> Path:
    shutil.rmtree(WORK / "captured", ignore_errors=True)
    Job([TOOLS / "ring_capture", "-d", WORK / "captured", "-F", str(CAPTURE_HZ), "-e", "CPU_CLOCK",
         *(["-g"] if mode == "stacks" else []), "--", *workload], WORK / "capture").finish()
    return WORK / "capture"


def _mean_frames(session: str) -> float:
    frames = samples = 0
    for line in output_of(ours("opexport", session, "--format=folded")).splitlines():
        count = int(line.rpartition(" ")[2])
        frames += count * line.count(";")
        samples += count
    return frames / samples


def _feed(mode: str, capture: Path, cpus: int, rounds: int) -> _Fed:
    shutil.rmtree(WORK / "fed", ignore_errors=True)
    whole = Job([TOOLS / "ring_feed", mode, str(cpus), str(1 + rounds), capture, WORK / "fed"],
                WORK / "passes").finish()
    before, first, *later, after = (
        list(map(int, line.split())) for line in (WORK / "passes").read_text().splitlines())
    # The opener and the readers have work only in the first pass.
    elsewhere = sum(sum(times) for _, *times in (before, *later, after)) + first[1]
    cold = 1e9 * whole.cpu - elsewhere
    frames, captured_frames = _mean_frames("fed"), _mean_frames("captured")
    if frames < 0.98 * captured_frames:
        raise Failure(f"fed samples have {frames:.1f} frames, and had {captured_frames:.1f}")
    # The sampling thread waits for the reader, whose time therefore counts as its own.
    return _Fed(cold / 1000 / first[0], max(cold - first[3], first[3]) / 1000 / first[0],
                [(own + others) / 1000 / samples for samples, _, own, others in later],
                median(max(own, others) / 1000 / samples for samples, _, own, others in later),
                frames)


def each_sample(rounds: int) -> None:
    print_heading(f"rings of {LARGE_MACHINE_CPUS} CPUs", "mean frames", "µs a warm sample",
                  "must; aim", "reached", "µs a sample from a cold start",
                  f"CPUs at {DEFAULT_HZ} Hz that it keeps up with: warm; cold")
    for name, mode, workload in (
            ("clang", "flat", workloads.lasting(20, workloads.CLANG)),
            ("a build", "stacks", workloads.lasting(10, workloads.BUILD_JOB)),
            ("python3", "stacks", workloads.lasting(10, workloads.PYTHON)),
            ("clang", "stacks", workloads.lasting(10, workloads.CLANG))):
        target = Target(0.5, 0.1) if mode == "flat" else Target(5, 1.5)
        capture = _capture(mode, workload)
        fed = _feed(mode, capture, LARGE_MACHINE_CPUS, rounds)
        capture.unlink()
        warm_cpus, cold_cpus = (1e6 / cost / DEFAULT_HZ
                                for cost in (fed.warm_busiest, fed.cold_busiest))
        print_row(f"{name}, {mode}", f"{fed.frames:.0f}", figure(fed.warm, ""),
                  f"{target.must:g}; {target.aim:g}", target.verdict(median(fed.warm)),
                  figure([fed.cold], ""),
                  f"{warm_cpus:,.0f}; {cold_cpus:,.0f}"
                  + " **missed**" * (warm_cpus < LARGE_MACHINE_CPUS))
