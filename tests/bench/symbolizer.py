#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Compares symbols, lines and inline chains with llvm-symbolizer's, at random code addresses.

Each address falls into one class for its symbol and one for its frames. The exit status is 1 if any
is in a class that starts with "UNEXPLAINED".
"""
import argparse
import collections
import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.images import output_of  # noqa: E402


def pick(path, count):
    """Pairs of address and file offset, spread evenly over the executable sections."""
    rows = re.findall(r"PROGBITS +(\w+) (\w+) (\w+) \w+ +AX", output_of("readelf", "-SW", path))
    code = [[int(field, 16) for field in row] for row in rows]
    generator = random.Random(1)
    picked = []
    for address, offset, size in generator.choices(code, [row[2] for row in code], k=count):
        within = generator.randrange(size)
        picked.append((address + within, offset + within))
    return sorted(picked)


def ask(words, requests):
    start = time.monotonic()
    done = subprocess.run(words, input="".join(requests), stdout=subprocess.PIPE, check=True,
                          encoding="latin-1", env={**os.environ, "DEBUGINFOD_URLS": ""})
    return [json.loads(line) for line in done.stdout.splitlines()], time.monotonic() - start


def symbol_starts(*paths):
    """For each name, its addresses and sizes."""
    starts = collections.defaultdict(dict)
    for path in filter(None, paths):
        for value, size, name in re.findall(r"(?m)^ *\d+: (\w+) +(\w+) .* \d+ ([^@\s]+)",
                                            output_of("readelf", "-sW", path)):
            starts[name][int(value, 16)] = int(size, 0)
    return starts


def judge_symbol(ours, theirs, place, starts):
    address, offset = place
    theirs = theirs.split("@")[0]
    holders = {start for start, size in starts[theirs].items() if start <= address < start + size}
    name = ours["name"] if ours else ""
    if name == theirs:
        return "same" if name else "unknown to both"
    if ours and address - (offset - ours["offset"]) in starts[theirs]:
        return "alias"
    if holders:
        return "UNEXPLAINED symbol"
    if name.endswith("plt"):
        return "PLT stub, which llvm-symbolizer does not name"
    if "+0x" in name:
        return "named from the unwind table, where no symbol holds the address"
    if not name:
        return "outside every symbol; llvm-symbolizer takes the nearest without a size"
    return "UNEXPLAINED symbol"


def same_file(ours, theirs):
    """llvm-symbolizer repeats a relative compilation folder."""
    ours, theirs = os.path.normpath(ours), os.path.normpath(theirs)
    return ours == theirs or (not ours.startswith("/") and theirs.endswith("/" + ours))


def judge_frames(ours, theirs):
    theirs = [frame for frame in theirs if frame["FileName"] or frame["Line"] or len(theirs) > 1]
    if not ours and not any(frame["Line"] for frame in theirs):
        return "no line in either"
    if len(ours) != len(theirs):
        return "UNEXPLAINED depth"
    for mine, other in zip(ours, theirs):
        if (mine["line"], mine["column"], mine["discriminator"]) != (
                other["Line"], other["Column"], other["Discriminator"]):
            return "UNEXPLAINED line"
        if not same_file(mine["file"], other["FileName"]):
            return "UNEXPLAINED file"
        if mine["declared_line"] != other["StartLine"]:
            return "UNEXPLAINED declaration"
    # llvm-symbolizer names the outermost frame by the symbol table, which is judged above.
    if [frame["function"] for frame in ours[:-1]] != [f["FunctionName"] for f in theirs[:-1]]:
        return "UNEXPLAINED inlined function"
    return "same, with inlined frames" if len(ours) > 1 else "same"


def compare(tool, path, count):
    places = pick(path, count)
    ours, our_time = ask([tool, path], [*(f"{verb} {offset:x}\n" for _, offset in places
                                          for verb in ("symbol", "frames")), "debug\n"])
    # Given a stripped file, it would take lines from the debug file but no symbols.
    theirs, their_time = ask(["llvm-symbolizer", "--no-demangle", "--output-style=JSON",
                              f"--obj={ours[-1] or path}"],
                             [f"{address:#x}\n" for address, _ in places])
    starts = symbol_starts(path, ours[-1])
    classes = collections.defaultdict(list)
    for place, found, frames, other in zip(places, ours[::2], ours[1::2], theirs):
        outermost = other["Symbol"][-1]["FunctionName"]
        classes["symbol: " + judge_symbol(found, outermost, place, starts)].append(place[0])
        classes["frames: " + judge_frames(frames, other["Symbol"])].append(place[0])
    print(f"{path}: {our_time:.2f} s, llvm-symbolizer {their_time:.2f} s")
    for name, addresses in sorted(classes.items()):
        print(f"{len(addresses):7} {name} (such as {addresses[len(addresses) // 2]:#x})")
    return len(theirs) == count and not any("UNEXPLAINED" in name for name in classes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10000)
    parser.add_argument("tool", help="tests/tools/image_query in a build folder")
    parser.add_argument("files", nargs="+")
    options = parser.parse_args()
    return 0 if all([compare(options.tool, path, options.count) for path in options.files]) else 1


if __name__ == "__main__":
    sys.exit(main())
