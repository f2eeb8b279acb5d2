# SPDX-License-Identifier: GPL-2.0-or-later
"""What the user asked of a guest."""

from dataclasses import dataclass
from pathlib import Path

from .kernel import Kernel
from .targets import Target


@dataclass(frozen=True)
class Guest:
    target: Target
    kernel: Kernel
    command: str
    files: list[Path]
    disk: Path | None
    packages: list[str]
    kernel_modules: list[str]
    with_commands: bool
    backend: str
    pmu_interrupt: str
    cpu: str
    cpus: int
    memory_mib: int
    icount: bool
    kernel_arguments: list[str]
    timeout_seconds: float
