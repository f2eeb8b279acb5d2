# SPDX-License-Identifier: GPL-2.0-or-later
"""A current ClickHouse, from chDB: its makers' build of the engine as a library, on npm.

As a program, `chdb.py LIBRARY FOLDER` serves with FOLDER/config.xml until it is killed.
"""
import ctypes
import fcntl
import functools
import os
import platform
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

VERSION = "26.7.3-stable.1"
MACHINES = {"x86_64": "x64", "aarch64": "arm64"}
SERVE = ("SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;"
         " SELECT sleepEachRow(1) FROM numbers(1000000) SETTINGS max_block_size = 1")


@functools.cache
def install():
    """Gives the library and None, or None and the reason why there is none."""
    if platform.machine() not in MACHINES:
        return None, f"chDB has no build for {platform.machine()}"
    package = f"@chdb/lib-linux-{MACHINES[platform.machine()]}-gnu"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opscope-tests"
    folder, partial = cache / f"chdb-{VERSION}", cache / "chdb-partial"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with open(cache / "lock", "w", encoding="ascii") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                shutil.rmtree(partial, ignore_errors=True)
                subprocess.run(["npm", "install", f"--prefix={partial}", "--ignore-scripts",
                                "--no-audit", "--no-fund", f"{package}@{VERSION}"],
                               check=True, capture_output=True, timeout=900)
                partial.rename(folder)
    except (OSError, subprocess.SubprocessError) as error:
        return None, f"npm cannot install {package}: {error}"
    return folder / "node_modules" / package / "libchdb.so", None


def command(folder):
    library, reason = install()
    if reason:
        raise unittest.SkipTest(reason)
    return [sys.executable, "-I", __file__, library, folder]


def serve(library, folder):
    words = ["clickhouse", f"--config-file={folder}/config.xml", f"--path={folder}/data",
             f"--query={SERVE}"]
    query = ctypes.CDLL(library).query_stable_v2
    # struct local_result_v2, whose seventh word is the error's text.
    query.restype = ctypes.POINTER(ctypes.c_char_p * 7)
    result = query(len(words), (ctypes.c_char_p * len(words))(*map(os.fsencode, words)))
    sys.exit(f"chDB ended: {result.contents[6] if result else 'no result'}")


if __name__ == "__main__":
    serve(*sys.argv[1:])
