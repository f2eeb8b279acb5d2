# SPDX-License-Identifier: GPL-2.0-or-later
"""What the daemon itself costs when it is left on."""

import os
import shutil
import time

from bench import workloads
from bench.meter import BIN, WORK, Job, Metered, Words
from bench.processes import cpu_seconds
from bench.table import Target, bound

WARM_UP_SECONDS = 5
WATCHED_SECONDS = 15
SETTLED_SECONDS = 180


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
