#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures a fleet on two ClickHouse shards of its own. Needs opexport and opreport on PATH.

The session is pushed as it is, for the bytes that one machine costs. The other hosts are made up:
each replays stretches of that session from random points, in batches as the systemd unit sends
them. The servers copy those rows themselves, which is far cheaper than a push for each host.
"""
import argparse
import contextlib
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import clickhouse  # noqa: E402

BATCH_SECONDS = 60
BATCHES_AT_ONCE = 25
FACT_TABLES = "('samples', 'functions', 'slices', 'losses')"
# A range that leaves out each batch's first second makes its sums useless.
REPORTS = (["-l"], ["-l", "time:1-"], ["-l", "host:host1?"], ["-l", "--confidence"], ["--tree"])


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, check=False,
                          env={**os.environ, "no_proxy": "*"})
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def describe(shards, database, samples):
    """The bytes of the tables that grow with time, and of the dictionaries."""
    def total(sql):
        return sum(shard.number(sql) for shard in shards)

    while total("SELECT count() FROM system.merges"):
        time.sleep(1)
    facts, dictionaries = (
        total(f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND"
              f" database = '{database}' AND table {test} {FACT_TABLES}")
        for test in ("IN", "NOT IN"))
    rows = [total(f"SELECT count() FROM {database}.{table}")
            for table in ("samples", "functions WHERE NOT summed", "functions WHERE summed")]
    print(f"{database}: {samples:,} samples, {facts / samples:.2f} bytes each; dictionaries "
          f"{dictionaries:,} bytes; rows by stack {rows[0]:,}, by function {rows[1]:,}, "
          f"summed {rows[2]:,}", flush=True)


def make_up_batches(sizes, hosts, samples):
    """Each replays `length` seconds of the session from `source`, and starts at `second`."""
    generator, start, end = random.Random(1), min(sizes), max(sizes) + 1
    for host in range(1, hosts + 1):
        run_key, second, left = generator.getrandbits(64), start, samples / hosts
        while left > 0:
            batch = SimpleNamespace(
                host=host, run=run_key, number=generator.getrandbits(63), second=second, length=0,
                source=generator.randrange(start, max(end - BATCH_SECONDS, start + 1)), samples=0)
            while batch.samples < left and batch.length < BATCH_SECONDS:
                batch.samples += sizes.get(batch.source + batch.length, 0)
                batch.length += 1
            second, left = second + batch.length, left - batch.samples
            yield batch


def selections(batch):
    """For each kind of row: the table, the columns that differ from the real host's, the source."""
    day = f"toDate({batch.second // 86400})"
    stretch = f"second BETWEEN {batch.source} AND {batch.source + batch.length - 1}"
    stamp = {"day": day, "run": f"toUInt64({batch.run})",
             "second": f"toUInt32(second + {batch.second - batch.source})",
             "slice": f"toUInt64(second) + toUInt64({batch.number + 1 - batch.source})"}
    yield "origins", {"key": stamp["run"], "run": stamp["run"], "host": f"'host{batch.host}'",
                      "uuid": f"'{batch.host}'", "labels": f"['host=host{batch.host}']"}, \
        "one.origins LIMIT 1"
    yield "samples", stamp, f"one.samples WHERE {stretch}"
    yield "functions", stamp, f"one.functions WHERE NOT summed AND {stretch}"
    yield "functions", {**stamp, "second": f"toUInt32({batch.second})", "summed": "1",
                        "slice": f"toUInt64({batch.number})", "samples": "sum(samples)",
                        "weight": "sum(weight)"}, \
        f"one.functions WHERE NOT summed AND {stretch} GROUP BY program, thread, frame" \
        " ORDER BY program, thread, frame"
    second = f"toInt64(number + {batch.second})"
    yield "slices", {**stamp, "second": f"toUInt32({second})",
                     "slice": f"number + toUInt64({batch.number + 1})",
                     "batch": f"toUInt64({batch.number})",
                     "batch_size": f"toUInt32({batch.length})", "origin": stamp["run"],
                     "first_sequence": second, "last_sequence": second,
                     "start_ns": f"{second} * 1000000000",
                     "end_ns": f"({second} + 1) * 1000000000"}, f"numbers({batch.length})"


def load(shard, batches):
    columns = {table: [line.split()[0]
                       for line in shard.query(f"DESCRIBE one.{table}").splitlines()]
               for table in ("origins", "samples", "functions", "slices")}
    for start in range(0, len(batches), BATCHES_AT_ONCE):
        for kind in zip(*map(selections, batches[start:][:BATCHES_AT_ONCE])):
            shard.query(f"INSERT INTO opscope.{kind[0][0]} " + " UNION ALL ".join(
                "SELECT " + ", ".join(f"{changes.get(name, name)} AS new_{name}"
                                      for name in columns[table]) + f" FROM {source}"
                for table, changes, source in kind))


def cpu_seconds(shards):
    own = resource.getrusage(resource.RUSAGE_CHILDREN)
    fields = [Path(f"/proc/{shard.process.pid}/stat").read_text().rpartition(")")[2].split()
              for shard in shards]
    ticks = sum(int(stat[11]) + int(stat[12]) for stat in fields)
    return own.ru_utime + own.ru_stime + ticks / os.sysconf("SC_CLK_TCK")


def time_report(shards, words, rounds):
    walls, before = [], cpu_seconds(shards)
    for _ in range(rounds):
        start = time.monotonic()
        run("opreport", f"--fleet={shards[0].url}", *words)
        walls.append(time.monotonic() - start)
    print(f"opreport {' '.join(words)}: {statistics.median(walls):.2f} s ({min(walls):.2f} to "
          f"{max(walls):.2f}), {(cpu_seconds(shards) - before) / rounds:.2f} s of CPU in all; "
          f"load {os.getloadavg()[0]:.1f}", flush=True)


def count_symbols(shards, samples, *words):
    report = json.loads(run("opreport", f"--fleet={shards[0].url}", "-l", "--json", *words))
    if sum(column["samples"] for column in report["columns"]) != samples:
        raise SystemExit("the fleet's total is not the sum of its hosts'")
    return len(report["rows"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("session", type=Path, help="a finished one, such as DIR/samples/current")
    parser.add_argument("--hosts", type=int, default=1000, help="0 measures only the bytes")
    parser.add_argument("--samples", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    session = f"session:{options.session.resolve()}"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shards = clickhouse.start_cluster(folder, stack.callback, 2 if options.hosts else 1)
        for shard in shards:
            run("opexport", f"--init-fleet={shard.url}?database=one")
            run("opexport", f"--push={shard.url}?database=one", session)
        sizes = dict(map(int, line.split()) for line in shards[0].query(
            "SELECT second, sum(samples) FROM one.samples GROUP BY second").splitlines())
        describe(shards[:1], "one", sum(sizes.values()))
        if not options.hosts:
            return
        for shard in shards:
            run("opexport", f"--init-fleet={shard.url}", "--cluster=fleet")
        run("opexport", f"--push={shards[0].url}", session)
        batches = list(make_up_batches(sizes, options.hosts, options.samples))
        for number, shard in enumerate(shards):
            load(shard, [batch for batch in batches if batch.run % len(shards) == number])
        total = sum(sizes.values()) + sum(batch.samples for batch in batches)
        describe(shards, "opscope", total)
        first = sum(batch.samples for batch in batches if batch.host == 1)
        print(f"{count_symbols(shards, total):,} symbols", flush=True)
        # One host's noise needs its slices, where the plain report took the batches' sums.
        count_symbols(shards, first, "--confidence", "host:host1")
        for words in REPORTS:
            time_report(shards, words, options.rounds)


if __name__ == "__main__":
    main()
