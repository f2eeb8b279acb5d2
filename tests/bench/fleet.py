#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures a fleet on two ClickHouse shards of its own. Needs opexport and opreport on PATH.

One short recording is pushed as it is, for the bytes that one machine costs. The history is made
up, and the servers write it themselves, which is far cheaper than pushing it: each host has a slice
for every second, in batches of a minute, with samples that are drawn at random from the recording.
"""
import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))
from support import clickhouse  # noqa: E402

HOUR, DAY = 3600, 86400
# 2024-03-10 12:30:00 UTC. The history has a midnight, and ends in an hour that has no sums yet.
END = 1710073800
FACT_TABLES = "('samples', 'functions', 'slices', 'losses')"
SUM_TABLES = "('sample_sums', 'function_sums', 'loss_sums', 'sums')"
MINUTE = "time:2024-03-10T12:20-12:21"
REPORTS = (["-l", MINUTE], ["-l", "time:12:20-12:21"], ["--tree", MINUTE], ["-l"],
           ["-l", "time:2024-03-09T12:45-2024-03-10T12:15"], ["-l", "host:host1?"],
           ["-l", "--confidence"], ["--tree"])
COMPILE = 'for file; do cc -O2 -w -D_GNU_SOURCE -S -o - "$file"; done >/dev/null 2>&1; true'


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, check=False,
                          env={**os.environ, "no_proxy": "*", "TZ": "UTC"})
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def settle(shards):
    while any(shard.number("SELECT count() FROM system.merges") for shard in shards):
        time.sleep(1)


def describe(shards, database, samples):
    """The bytes of the tables that grow with time, of their sums, and of the dictionaries."""
    def size(condition):
        return sum(shard.number(f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND"
                                f" database = '{database}' AND {condition}") for shard in shards)

    settle(shards)
    facts, sums = size(f"table IN {FACT_TABLES}"), size(f"table IN {SUM_TABLES}")
    print(f"{database}: {samples:,} samples, {facts / samples:.2f} bytes each and "
          f"{sums / samples:.2f} in sums; dictionaries {size('1') - facts - sums:,} bytes",
          flush=True)


def make_pools(shard):
    """Numbers the recording's samples, so that a random number draws one. Gives their count."""
    for table, keys in ("samples", "frame, callers"), ("functions WHERE NOT summed", "frame"):
        shard.query(f"CREATE TABLE one.pool_{table.split()[0]} ENGINE = Memory AS SELECT"
                    f" rowNumberInAllBlocks() AS drawn, program, thread, {keys} FROM (SELECT"
                    f" program, thread, {keys}, arrayJoin(range(samples)) FROM one.{table})")
    return shard.number("SELECT count() FROM one.pool_samples")


def columns(shard, table):
    return [line.split()[0] for line in shard.query(f"DESCRIBE one.{table}").splitlines()]


def insert(shard, table, changes, source):
    """The columns that are not in `changes` are those of the source."""
    names = columns(shard, table)
    shard.query(f"INSERT INTO opscope.{table} SELECT " + ", ".join(
        f"{changes.get(name, name)} AS new_{name}" for name in names) + f" FROM {source}")


def hosts_of(number, hosts):
    """Those of one of the two shards: their count, and for `host` from 0 on, the key of its run."""
    return ((hosts + 1 - number) // 2,
            f"toUInt64(bitShiftLeft(intHash64(2 * host + {number + 1}), 1) + {number})")


def add_hosts(shard, number, options):
    count, key = hosts_of(number, options.hosts)
    name = f"concat('host', toString(2 * host + {number}))"
    others = ", ".join(name for name in columns(shard, "origins") if name != "host")
    insert(shard, "origins",
           {"key": key, "run": key, "day": f"toDate({END // DAY})", "host": name, "uuid": name,
            "labels": f"[concat('host=', {name})]",
            "wall_start_ns": f"toInt64({END - options.hours * HOUR}000000000)"},
           f"(SELECT {others}, toUInt64(arrayJoin(range({count}))) AS host"
           " FROM (SELECT * FROM one.origins LIMIT 1))")


def add_history(shard, number, options, pool, start, end):
    """Fills whole minutes of one day."""
    count, key = hosts_of(number, options.hosts)

    def rows(rate):
        each = (end - start) * rate
        return (f"(SELECT intDiv(number, {each}) AS host, {key} AS run,"
                f" toUInt32({start} + intDiv(number % {each}, {rate})) AS second,"
                f" intHash64(run + intDiv(second, 60)) AS batch,"
                f" toUInt64(batch + 1 + second % 60) AS slice, toDate({start // DAY}) AS day,"
                f" toUInt64(intHash64(slice * {rate} + number % {rate}) % {pool}) AS drawn"
                f" FROM numbers({count * each}))")

    sample = {"samples": "toUInt64(1)", "weight": "toUInt64(1000000)"}
    drawn = rows(options.rate) + " ANY LEFT JOIN one.pool_{} USING drawn"
    insert(shard, "samples", sample, drawn.format("samples"))
    insert(shard, "functions", {**sample, "summed": "0"}, drawn.format("functions"))
    insert(shard, "functions", {**sample, "summed": "1", "slice": "batch",
                                "second": "toUInt32(second - second % 60)"},
           drawn.format("functions"))
    insert(shard, "slices", {"batch_size": "toUInt32(60)", "origin": "run",
                             "first_sequence": "toInt64(second)",
                             "last_sequence": "toInt64(second)",
                             "start_ns": "toInt64(second) * 1000000000",
                             "end_ns": "toInt64(second + 1) * 1000000000"}, rows(1))


def cpu_seconds(shards):
    own = resource.getrusage(resource.RUSAGE_CHILDREN)
    fields = [Path(f"/proc/{shard.process.pid}/stat").read_text().rpartition(")")[2].split()
              for shard in shards]
    ticks = sum(int(stat[11]) + int(stat[12]) for stat in fields)
    return own.ru_utime + own.ru_stime + ticks / os.sysconf("SC_CLK_TCK")


def peak_memory(shards):
    """Of both servers since the last call, in MB."""
    total = 0
    for shard in shards:
        folder = Path(f"/proc/{shard.process.pid}")
        total += int((folder / "status").read_text().partition("VmHWM:")[2].split()[0])
        (folder / "clear_refs").write_text("5")
    return total / 1024


def time_command(shards, title, commands):
    peak_memory(shards)
    walls, before = [], cpu_seconds(shards)
    for words in commands:
        start = time.monotonic()
        run(*words)
        walls.append(time.monotonic() - start)
    print(f"{title}: {statistics.median(walls):.2f} s ({min(walls):.2f} to {max(walls):.2f}), "
          f"{(cpu_seconds(shards) - before) / len(walls):.2f} s of CPU in all, servers "
          f"{peak_memory(shards):.0f} MB; load {os.getloadavg()[0]:.1f}", flush=True)


def count_symbols(shards, samples, *words):
    report = json.loads(run("opreport", f"--fleet={shards[0].url}", "-l", "--json", *words))
    if sum(column["samples"] for column in report["columns"]) != samples:
        raise SystemExit("the fleet's total is not the sum of its hosts'")
    return len(report["rows"])


def make_fleet(shards, options, session):
    inits = [["opexport", f"--init-fleet={shard.url}", "--cluster=fleet"] for shard in shards]
    pools = [make_pools(shard) for shard in shards]
    for words in inits:
        run(*words)
    # The dictionaries are those of a real push, whose samples then make way for the history.
    run("opexport", f"--push={shards[0].url}", session)
    for number, shard in enumerate(shards):
        for table in "origins", "slices", "samples", "functions", "losses":
            shard.query(f"TRUNCATE TABLE opscope.{table}")
        add_hosts(shard, number, options)
    start, last_hour = END - options.hours * HOUR, END // HOUR * HOUR
    edges = [start, *range(start // DAY * DAY + DAY, last_hour, DAY), last_hour]
    for number, shard in enumerate(shards):
        for first, end in zip(edges, edges[1:]):
            add_history(shard, number, options, pools[number], first, end)
    settle(shards)
    time_command(shards, "making all sums of one shard", inits)
    for number, shard in enumerate(shards):
        add_history(shard, number, options, pools[number], last_hour, END)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("session", type=Path, nargs="?", help="a finished one, such as "
                        "DIR/samples/current; by default, the compiler is recorded")
    parser.add_argument("--hosts", type=int, default=250, help="0 measures only the bytes")
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--rate", type=int, default=2, help="samples a second of each host")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--current", action="store_true", help="use chDB, not clickhouse-server")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not options.session:
            run("operf", "-g", "--frequency=4999", f"--session-dir={folder}/recorded",
                "sh", "-c", COMPILE, "sh",
                *sorted((TESTS / "workloads").glob("*.c")))
        session = f"session:{(options.session or folder / 'recorded/samples/current').resolve()}"
        shards = clickhouse.start_cluster(folder, stack.callback, 2 if options.hosts else 1,
                                          options.current)
        print("ClickHouse", shards[0].query("SELECT version()"))
        for shard in shards:
            run("opexport", f"--init-fleet={shard.url}?database=one")
            run("opexport", f"--push={shard.url}?database=one", session)
        describe(shards[:1], "one", shards[0].number("SELECT sum(samples) FROM one.samples"))
        if not options.hosts:
            return
        make_fleet(shards, options, session)
        each_second = options.hosts * options.rate
        total = each_second * options.hours * HOUR
        describe(shards, "opscope", total)
        print(f"{count_symbols(shards, total):,} functions in all, "
              f"{count_symbols(shards, each_second * 60, MINUTE):,} in a minute", flush=True)
        for words in REPORTS:
            time_command(shards, f"opreport {' '.join(words)}",
                         [["opreport", f"--fleet={shards[0].url}", *words]] * options.rounds)
        push = ["opexport", f"--push={shards[0].url}", session]
        time_command(shards, "pushing the recording", [push])
        time_command(shards, "a push with nothing new", [push] * options.rounds)


if __name__ == "__main__":
    main()
