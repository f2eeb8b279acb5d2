# SPDX-License-Identifier: GPL-2.0-or-later
"""What the daemon itself costs when it is left on.

The daemons of two trees run side by side, where they watch the same work and meet the same noise.
"""

import os
import shutil
import time
from contextlib import ExitStack

from bench import workloads
from bench.comparison import Comparison
from bench.meter import Job, Metered, Words
from bench.processes import cpu_seconds
from bench.trees import Tree

WARM_UP_SECONDS = 5
WATCHED_SECONDS = 15
SETTLED_SECONDS = 180


def _start(tree: Tree, at_the_end: ExitStack) -> Job:
    shutil.rmtree(tree.session("system"), ignore_errors=True)
    control: Words = tree.command("opcontrol", "system", f"--config={tree.session('daemonrc')}")
    # The meter outlives opcontrol, and adopts the daemon.
    daemon = Job([*control, "--source=perf", "--event=CPU_CLOCK", "--frequency=99",
                  "--callgraph=1000", "--start"])
    at_the_end.callback(lambda: Job([*control, "--shutdown"]).finish())
    return daemon


def _watch(table: Comparison, daemons: dict[Tree, Job], quantity: str) -> None:
    for _ in range(table.rounds):
        before = {tree: cpu_seconds(daemon.process.pid) for tree, daemon in daemons.items()}
        time.sleep(WATCHED_SECONDS)
        for tree, daemon in daemons.items():
            used = cpu_seconds(daemon.process.pid) - before[tree]
            table.add(tree.name, quantity, 100 * used / WATCHED_SECONDS)


def left_on(table: Comparison) -> None:
    """At first it meets new addresses all the time, and later mostly new stacks."""
    watched = table.rounds * WATCHED_SECONDS
    pause = max(0, SETTLED_SECONDS - WARM_UP_SECONDS - watched)
    programs = [workloads.for_seconds(WARM_UP_SECONDS + watched + pause + watched + 2, job)
                for job in (workloads.CLANG, workloads.PYTHON)]
    with ExitStack() as at_the_end:
        daemons = {tree: _start(tree, at_the_end) for tree in table.trees}
        busy = [Job(Metered(programs[place % 2], cpu).words)
                for place, cpu in enumerate(sorted(os.sched_getaffinity(0)))]
        time.sleep(WARM_UP_SECONDS)
        _watch(table, daemons, "early daemon")
        time.sleep(pause)
        _watch(table, daemons, "settled daemon")
    for job in (*daemons.values(), *busy):
        job.finish()
    table.print_row("the daemon, system-wide at 99 Hz with stacks, all CPUs busy", "% of a CPU",
                    "early daemon")
    table.print_row(f"the same, after {SETTLED_SECONDS // 60} minutes", "% of a CPU",
                    "settled daemon")
