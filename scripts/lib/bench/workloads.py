# SPDX-License-Identifier: GPL-2.0-or-later
"""The real programs that are profiled. Each takes a few seconds."""

from bench.meter import BUILD, Words
from vm.host import SOURCE

FOLDER = SOURCE / "tests" / "bench" / "workloads"
PYTHON_WITH_DWARF = "/usr/bin/python3-dbg"


def repeat(times: int, words: Words) -> Words:
    return ["sh", "-c", 'n=$0; while [ $((n -= 1)) -ge 0 ]; do "$@" || exit; done', str(times),
            *words]


def for_seconds(seconds: float, words: Words) -> Words:
    """Then it is ended, so both profilers get as many samples, however fast the machine is."""
    return ["sh", "-c", 'timeout "$0" "$@"; [ $? = 124 ]', f"{seconds:.2f}",
            *repeat(10**6, words)]


def side_by_side(copies: int, words: Words) -> Words:
    return ["sh", "-c", 'n=$0; while [ $((n -= 1)) -ge 0 ]; do "$@" & done; wait', str(copies),
            *words]


def interpreter(python: str, rounds: int) -> Words:
    return ["env", "PYTHONHASHSEED=0", python, FOLDER / "interpreter.py", str(rounds)]


CLANG: Words = ["clang++", "-std=c++17", "-O2", "-c", "-o", "/dev/null", FOLDER / "library.cpp"]
# Its speed depends on where its memory happens to lie, which several processes even out.
PYTHON = repeat(5, interpreter("/usr/bin/python3", 20))
BUILD_JOB: Words = [
    "sh", "-c", 'printf "%s\\0" "$0"/libop/store/*.c | '
    'xargs -0 -P4 -n1 gcc -O2 -I"$0" -include "$1"/config.h -c -o /dev/null', SOURCE, BUILD]

ALL: dict[str, Words] = {
    "xz": ["xz", "-6", "-T1", "-c", "/usr/bin/python3", "--force"],
    "clang": CLANG,
    "a parallel build": BUILD_JOB,
    "python3": PYTHON,
    "find, mostly in the kernel": repeat(2, ["find", "/usr", "-xdev", "-size", "+100G"]),
}
