# SPDX-License-Identifier: GPL-2.0-or-later
"""A session's database as SQLite itself sees it, without opscope's reader."""
import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path
from typing import NamedTuple


class Slice(NamedTuple):
    first: int
    last: int
    run: int
    start_ns: int
    end_ns: int
    grid_seconds: int
    samples: int


class Store(NamedTuple):
    slices: list
    # Of each run, up to where it is stored, on CLOCK_MONOTONIC.
    ends_ns: list
    # Samples, by the option that dropped them.
    dropped: dict
    version: int

    @property
    def samples(self):
        return sum(each.samples for each in self.slices)


def check_store(folder):
    """Fails unless it is sound and no time is in it twice. It reads a copy, to mend nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        for file in Path(folder).glob("profile.db*"):
            shutil.copyfile(file, Path(scratch, file.name))
        with contextlib.closing(sqlite3.connect(Path(scratch, "profile.db"))) as database:
            def rows(query):
                return database.execute(query).fetchall()

            assert rows("PRAGMA integrity_check") == [("ok",)], folder
            slices = [Slice(*row) for row in rows(
                "SELECT first_sequence, last_sequence, run, start_ns, end_ns, grid_seconds, samples"
                " FROM slices ORDER BY 1")]
            ends = [end for end, in rows("SELECT monotonic_start_ns + duration_ns FROM runs")]
            dropped = dict(rows("SELECT option, samples FROM dropped"))
            (version,), = rows("PRAGMA user_version")
    for earlier, later in zip(slices, slices[1:]):
        assert later.first == earlier.last + 1, (earlier, later)
        assert (earlier.run, earlier.end_ns) <= (later.run, later.start_ns), (earlier, later)
    return Store(slices, ends, dropped, version)
