#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures a fleet on two ClickHouse shards of its own. Needs opexport and opreport on PATH.

The session is pushed as it is, for the bytes that one machine costs. Then each simulated host gets
a random choice of its slices, whose rows the servers copy, and reports are timed on them all.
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

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import clickhouse  # noqa: E402

HOSTS_AT_ONCE = 20
FACT_TABLES = "('samples', 'functions', 'slices', 'losses')"


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, check=False,
                          env={**os.environ, "no_proxy": "*"})
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def create(shards, database):
    for shard in shards:
        run("opexport", f"--init-fleet={shard.url}?database={database}", "--cluster=fleet")
    return f"{shards[0].url}?database={database}"


def wait_for_merges(shards):
    while any(shard.number("SELECT count() FROM system.merges") for shard in shards):
        time.sleep(1)


def print_bytes(shards, database, samples):
    """Of the tables that grow with time, and of the dictionaries."""
    facts, dictionaries = (
        sum(shard.number(f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database ="
                         f" '{database}' AND table {test} {FACT_TABLES}") for shard in shards)
        for test in ("IN", "NOT IN"))
    rows = sum(shard.number(f"SELECT count() FROM {database}.samples") for shard in shards)
    print(f"{database}: {samples:,} samples in {rows:,} rows, {facts / samples:.2f} bytes a sample;"
          f" dictionaries {dictionaries:,} bytes", flush=True)


def copy_for(shard, table, hosts, changes):
    """Rows of the real host, with `changes` to some columns, for hosts and their seconds."""
    columns = [line.split()[0] for line in shard.query(f"DESCRIBE opscope.{table}").splitlines()]
    selects = []
    for host, seconds in hosts.items():
        values = ", ".join(changes.get(name, name).format(host) for name in columns)
        chosen = "LIMIT 1" if table == "origins" else f"WHERE second IN ({str(seconds)[1:-1]})"
        selects.append(f"SELECT {values} FROM one.{table}_all {chosen}")
    shard.query(f"INSERT INTO opscope.{table} {' UNION ALL '.join(selects)}")


def simulate(shards, options, sizes):
    generator, hosts = random.Random(1), {}
    for host in range(1, options.hosts + 1):
        waiting, hosts[host] = generator.sample(list(sizes), len(sizes)), []
        while waiting and sum(map(sizes.get, hosts[host])) * options.hosts < options.samples:
            hosts[host].append(waiting.pop())
    changes = {"run": "toUInt64({0})", "slice": "cityHash64(slice, {0})",
               "key": "{0} + toUInt64(0)", "origin": "toUInt64(0) + {0}",
               "host": "'host{0}'", "labels": "['host=host{0}']"}
    for number, shard in enumerate(shards):
        own = [host for host in hosts if host % len(shards) == number]
        for start in range(0, len(own), HOSTS_AT_ONCE):
            for table in "origins", "samples", "functions", "slices":
                copy_for(shard, table, {host: hosts[host] for host in own[start:][:HOSTS_AT_ONCE]},
                         changes)
    return sum(sizes[second] for seconds in hosts.values() for second in seconds)


def cpu_seconds(shards):
    own = resource.getrusage(resource.RUSAGE_CHILDREN)
    fields = [Path(f"/proc/{shard.process.pid}/stat").read_text().rpartition(")")[2].split()
              for shard in shards]
    ticks = sum(int(stat[11]) + int(stat[12]) for stat in fields)
    return own.ru_utime + own.ru_stime + ticks / os.sysconf("SC_CLK_TCK")


def time_report(shards, url, words, rounds):
    walls, before = [], cpu_seconds(shards)
    for _ in range(rounds):
        start = time.monotonic()
        run("opreport", f"--fleet={url}", *words)
        walls.append(time.monotonic() - start)
    print(f"opreport {' '.join(words)}: {statistics.median(walls):.2f} s ({min(walls):.2f} to "
          f"{max(walls):.2f}), {(cpu_seconds(shards) - before) / rounds:.2f} s of CPU in all; "
          f"load {os.getloadavg()[0]:.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("session", type=Path, help="a finished one, such as DIR/samples/current")
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shards = clickhouse.start_cluster(folder, stack.callback)
        session = f"session:{options.session.resolve()}"
        run("opexport", f"--push={create(shards, 'one')}", session)
        sizes = dict(map(int, line.split()) for line in shards[0].query(
            "SELECT second, sum(samples) FROM one.samples_all GROUP BY second ORDER BY second"
        ).splitlines())
        print_bytes(shards, "one", sum(sizes.values()))
        if not options.hosts:
            return
        url = create(shards, "opscope")
        run("opexport", f"--push={url}", session)
        total = sum(sizes.values()) + simulate(shards, options, sizes)
        wait_for_merges(shards)
        print_bytes(shards, "opscope", total)
        report = json.loads(run("opreport", f"--fleet={url}", "-l", "--json"))
        if sum(column["samples"] for column in report["columns"]) != total:
            raise SystemExit("the fleet's total is not the sum of its hosts'")
        print(f"{len(report['rows']):,} symbols")
        for words in ["-l"], ["-l", "host:host1?"], ["-l", "--confidence"], ["--tree"]:
            time_report(shards, url, words, options.rounds)


if __name__ == "__main__":
    main()
