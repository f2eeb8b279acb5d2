# SPDX-License-Identifier: GPL-2.0-or-later
"""Running tools on the host, and the folders that concurrent runs share."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = SOURCE / "build" / "vm"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opscope"
JOBS = f"-j{len(os.sched_getaffinity(0))}"

# What a calling make or a sanitizer build exports would be wrong for a cross build.
_CALLERS_SETTINGS = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")

Command = Sequence[str | Path]


class Failure(Exception):
    """The guest could not be prepared, or its kernel misbehaved."""


def progress(message: str) -> None:
    """Only a terminal gets this: otherwise the output is the guest command's alone."""
    if sys.stderr.isatty():
        print(f"vm: {message}", file=sys.stderr)


def run(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Returns the command's output, and shows it only if the command fails."""
    inherited = {key: value for key, value in os.environ.items() if key not in _CALLERS_SETTINGS}
    result = subprocess.run(
        command,
        cwd=cwd,
        env={**inherited, "LC_ALL": "C", **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        ending = result.stdout.splitlines()[-10:] + result.stderr.splitlines()[-60:]
        raise Failure("\n".join([f"this failed: {' '.join(map(str, command))}", *ending]))
    return result.stdout


@cache
def architecture() -> str:
    """Debian's name for it."""
    return run(["dpkg", "--print-architecture"]).strip()


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other runs from changing the folder, which need not exist yet."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_name(folder.name + ".lock"), "w", encoding="ascii") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, filled on first use. One that was left half done is made again."""
    folder = CACHE / name
    done = folder.with_name(folder.name + ".done")
    with locked(folder):
        if not (done.exists() and folder.is_dir()):
            progress(f"preparing {folder}")
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            done.touch()
    return folder


def require_packages(packages: Sequence[str]) -> None:
    """Installs those of the host's Debian packages that are missing."""
    script = '. "$0" && install_packages "$@"'
    library = SOURCE / "scripts" / "lib" / "packages.sh"
    if subprocess.call(["bash", "-c", script, library, *packages], stdout=sys.stderr):
        raise Failure(f"cannot install these packages: {' '.join(packages)}")
