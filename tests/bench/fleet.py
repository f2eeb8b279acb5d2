#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures a fleet on two ClickHouse shards of its own. Needs opexport and opreport on PATH.

The session is pushed as it is, for the bytes that one machine costs. Then each simulated host gets
a copy of it with a random choice of its slices, and opexport pushes those.
"""
import argparse
import contextlib
import json
import os
import random
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import clickhouse  # noqa: E402

HOSTS_AT_ONCE = 100
FACT_TABLES = "('samples', 'slices', 'losses')"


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


def print_bytes(shards, database, samples):
    """Of the tables that grow with time, and of the dictionaries, once the server has merged."""
    for shard in shards:
        for table in shard.query(f"SHOW TABLES FROM {database} NOT LIKE '%\\\\_all'").split():
            shard.query(f"OPTIMIZE TABLE {database}.{table} FINAL")
    facts, dictionaries = (
        sum(shard.number(f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database ="
                         f" '{database}' AND table {test} {FACT_TABLES}") for shard in shards)
        for test in ("IN", "NOT IN"))
    rows = sum(shard.number(f"SELECT count() FROM {database}.samples") for shard in shards)
    print(f"{database}: {samples:,} samples in {rows:,} rows, {facts / samples:.2f} bytes a sample;"
          f" dictionaries {dictionaries:,} bytes", flush=True)


def make_host(session, folder, slices):
    shutil.copytree(session, folder)
    with contextlib.closing(sqlite3.connect(folder / "profile.db")) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("UPDATE session SET uuid = ?", [str(uuid.uuid4())])
        database.execute("UPDATE runs SET host = ?", [folder.name])
        database.execute(f"DELETE FROM slices WHERE first_sequence NOT IN ({str(slices)[1:-1]})")


def fill(url, options, sizes, directory):
    generator, total = random.Random(1), 0
    for host in range(options.hosts):
        waiting, taken = generator.sample(list(sizes), len(sizes)), []
        while waiting and sum(map(sizes.get, taken)) * options.hosts < options.samples:
            taken.append(waiting.pop())
        total += sum(map(sizes.get, taken))
        make_host(options.session, directory / "samples" / f"host{host}", taken)
        if (host + 1) % HOSTS_AT_ONCE == 0 or host + 1 == options.hosts:
            run("opexport", f"--push={url}", f"--session-dir={directory}", "session:*")
            shutil.rmtree(directory)
    return total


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
        with contextlib.closing(sqlite3.connect(options.session / "profile.db")) as database:
            sizes = dict(database.execute("SELECT first_sequence, samples FROM slices"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shards = clickhouse.start_cluster(folder, stack.callback)
        run("opexport", f"--push={create(shards, 'one')}", f"session:{options.session.resolve()}")
        print_bytes(shards, "one", sum(sizes.values()))
        if not options.hosts:
            return
        url = create(shards, "many")
        total = fill(url, options, sizes, folder / "hosts")
        print_bytes(shards, "many", total)
        report = json.loads(run("opreport", f"--fleet={url}", "-l", "--json"))
        if sum(column["samples"] for column in report["columns"]) != total:
            raise SystemExit("the fleet's total is not the sum of its hosts'")
        print(f"{len(report['rows']):,} symbols")
        for words in ["-l"], ["-l", "host:host1?"], ["-l", "--confidence"], ["--tree"]:
            time_report(shards, url, words, options.rounds)


if __name__ == "__main__":
    main()
