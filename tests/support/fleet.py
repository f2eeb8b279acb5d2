# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests of the fleet share: two real shards, and a database on them for each test."""
import atexit
import collections
import contextlib
import functools
import itertools
import os
import sqlite3
from pathlib import Path

from . import clickhouse
from .harness import run_folder
from .sessions import CUT, Image, ReportTest, Session

# 2024-03-10 12:00:00 UTC.
NOON = 1710072000
DAY = 86400
NAMES = "main", "serve", "parse", "hash", "copy"
SERVER = Image("/srv/server", {name: (0x1000 * (at + 1), 0x100) for at, name in enumerate(NAMES)},
               identity="build-id:5e54e5")
LIBRARY = Image("/lib/libz.so", {"inflate": (0x500, 0x100)}, identity="build-id:11b2")

numbers = itertools.count()


@functools.cache
def shards(current):
    return clickhouse.start_cluster(run_folder() / ("chdb" if current else "clickhouse"),
                                    atexit.register, current=current)


def edit(folder, sql):
    with contextlib.closing(sqlite3.connect(folder / "profile.db")) as database, database:
        return database.execute(sql).fetchall()


def account(name):
    return {"OPSCOPE_FLEET_USER": name, "OPSCOPE_FLEET_PASSWORD": clickhouse.PASSWORD}


def serving(seed, seconds=3, scale=1, start=NOON, step=1, **options):
    """A server's session, whose counts differ with the seed and from slice to slice.

    `seconds` is the number of slices, each of which lasts for `step`.
    """
    session = Session(SERVER, start=start, **options)
    callers = SERVER.at("main", 4), SERVER.at("serve", 8)
    for second in range(seconds):
        session.add(scale * (40 + seed + second % 7), *callers, SERVER.at("parse", seed % 3),
                    comm="worker", cgroup="/web", tgid=7, tid=8, cpu=second % 2)
        session.add(scale * (20 + second % 5), *callers, SERVER.at("hash"), SERVER.at("hash", 2),
                    tgid=7, tid=7, cpu=0)
        session.add(scale * (10 + 2 * seed), SERVER.at("copy"), LIBRARY.at("inflate"), root=CUT,
                    tgid=9, tid=9, cpu=1)
        session.add(scale, (LIBRARY, 0x9000), tgid=9, tid=9, cpu=1).tick(step)
    return session


class FleetTest(ReportTest):
    """self.url is the first shard's. The sessions in self.data are what the fleet should hold."""

    current = False

    def setUp(self):
        super().setUp()
        settings = Path(os.environ["OPSCOPE_TEST_BUILD"], "config.h").read_text()
        if "define HAVE_CURL_CURL_H" not in settings:
            self.skipTest("built without libcurl")
        self.shards, self.database = shards(self.current), f"test{next(numbers)}"
        self.url = self.address(self.shards[0])
        for shard in self.shards:
            self.addCleanup(shard.query, f"DROP DATABASE IF EXISTS {self.database}")
        self.addCleanup(self.check_servers)
        self.create()

    def check_servers(self):
        """A server that dies fails only the test in which it did."""
        ended = [shard for shard in self.shards if shard.process.poll() is not None]
        reports = [f"status {shard.process.returncode}: {shard.last_words()}" for shard in ended]
        for shard in ended:
            shard.start()
            shard.wait()
        self.assertFalse(ended, "\n".join(reports))

    def create(self):
        self.init()

    def init(self, *words, **options):
        return "".join(self.run_command("opexport", f"--init-fleet={self.address(shard)}",
                                        "--cluster=fleet", *words, **options).stderr
                       for shard in self.shards)

    def on_shards(self, sql):
        """{0} in `sql` is the database."""
        return [shard.query(sql.format(self.database)) for shard in self.shards]

    def launch_options(self, env=None, **options):
        return super().launch_options({"no_proxy": "*", "TZ": "UTC", **(env or {})}, **options)

    def address(self, server):
        return f"{server.url}?database={self.database}"

    def push(self, *words, to=None, **options):
        url = self.address(to) if to else self.url
        return self.run_command("opexport", f"--push={url}", *words, **options).stderr

    def rows(self, table):
        return [shard.number(f"SELECT count() FROM {self.database}.{table}")
                for shard in self.shards]

    def stacks(self, *words):
        """Each stack's weight."""
        lines = self.run_command("opexport", "-f", "folded", "--value=weight", *words).stdout
        return collections.Counter({stack: int(weight) for stack, weight
                                    in (line.rsplit(" ", 1) for line in lines.splitlines())})

    def fleet_stacks(self, *words):
        return self.stacks(f"--fleet={self.url}", *words)

    def assert_fleet_has_all(self):
        self.assertEqual(self.fleet_stacks(), self.stacks("session:*"))
        self.assertEqual(self.counts("-l", f"--fleet={self.url}", "-mall"),
                         self.counts("-l", "session:*", "-mall"))
