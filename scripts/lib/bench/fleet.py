# SPDX-License-Identifier: GPL-2.0-or-later
"""Reports on a day of 250 hosts' history, on two ClickHouse shards. The history is made up."""

import os
import subprocess
import sys

from bench.trees import PRESENT
from vm.host import SOURCE, Failure


def run(rounds: int) -> None:
    print(flush=True)
    path = f"{PRESENT.program('opreport').parent}:{os.environ['PATH']}"
    if subprocess.run([sys.executable, "-B", SOURCE / "tests/bench/fleet.py", f"--rounds={rounds}"],
                      env={**os.environ, "PATH": path}, check=False).returncode:
        raise Failure("the fleet could not be measured")
