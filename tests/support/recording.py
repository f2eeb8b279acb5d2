# SPDX-License-Identifier: GPL-2.0-or-later
"""Recording on this machine, and reading the result as rows."""
import json
import os
import re
import shutil
import unittest
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from .harness import TSAN_OPTIONS, alone, workload
from .sessions import ReportTest

# All that a report may say while a session is saved, reset or begun under it.
NOTHING_YET = re.compile(
    r"^opreport: (there is no profile in \S+(, which holds no session;| yet;|: nothing was)"
    r"|\S+ has no samples: )", re.MULTILINE)

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
as_user = unittest.skipUnless(os.geteuid() == 0 and PARANOID == 2,
                              "needs root, and kernel.perf_event_paranoid=2")


class Row(NamedTuple):
    application: str
    image: str
    symbol: str
    samples: int


def _short(path):
    return re.sub(r"@[0-9a-f]{8}$", "", os.path.basename(path))


def spinner(name, *flags):
    """A program, or with -shared a library, that spends its time in a function of that name."""
    return workload("spinner", f"-DNAME={name}", "-fPIC", *flags)


@alone
class RecordingTest(ReportTest):
    """Whatever records, it records into self.data."""

    def record(self, *words, rate=4000, **options):
        return self.run_command("operf", "-F", rate, *words, **options)

    def await_start(self, operf):
        self.assertTrue(any("Profiler started" in line for line in operf.stderr))

    def assert_no_race_in_the_daemon(self):
        for report in self.data.glob("samples/race.*"):
            self.fail(report.read_text(errors="replace"))

    def opcontrol(self, *words, env=None, **options):
        if not getattr(self, "may_have_daemon", False):
            self.may_have_daemon = True
            self.addCleanup(self.assert_no_race_in_the_daemon)
            self.addCleanup(self.opcontrol, "--shutdown", status=None)
        # The daemon has no stderr, and its sandbox lets it write only in the session directory.
        env = {"TSAN_OPTIONS": f"{TSAN_OPTIONS}:log_path='{self.data}/samples/race'", **(env or {})}
        return self.run_command("opcontrol", f"--config={self.folder}/daemonrc",
                                f"--session-dir={self.data}", *words, env=env, **options)

    def daemon_pid(self):
        return int(re.match(r"Daemon \w+: pid (\d+)", self.opcontrol("--status").stdout)[1])

    def make_cgroup(self, name):
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        tops = ([top for _, top, kind, flags, *_ in mounts
                 if kind == "cgroup" and "perf_event" in flags] +
                [top for _, top, kind, *_ in mounts if kind == "cgroup2"])
        if not tops or not os.access(tops[0], os.W_OK):
            self.skipTest("cannot make cgroups here")
        cgroup = Path(tops[0]) / f"{self.folder.name}-{name}"
        cgroup.mkdir()
        self.addCleanup(cgroup.rmdir)
        return cgroup

    def document(self, *words, **options):
        return json.loads(self.report("--json", *words, **options))

    def rows(self, *words, **options):
        """Paths are cut to their last part, without the mark that tells builds apart."""
        return [Row(_short(row.get("application", "")), _short(row["image"]), row["symbol"],
                    sum(count["samples"] for count in row["counts"]))
                for row in self.document("-l", "--threshold=0", *words, **options)["rows"]]

    def samples_by(self, *fields, spec=(), **options):
        """A Counter. Its keys are tuples if there are several fields."""
        found = Counter()
        for row in self.rows(*spec, **options):
            key = tuple(getattr(row, field) for field in fields)
            found[key if len(key) > 1 else key[0]] += row.samples
        return found

    def losses(self, *words):
        found = Counter()
        for loss in self.document(*words)["sessions"][0]["losses"]:
            found[loss["cause"]] += loss["samples"]
        return found

    def assert_none_lost(self):
        """Apart from those that a busy kernel never took."""
        self.assertLessEqual(set(self.losses()), {"skipped"})

    def assert_replay_is_the_same(self, spec=(), **options):
        """Replays the folder `capture` in place of the session, and compares every stack."""
        def profile():
            return [sorted(self.run_command("opexport", "--format=folded", f"--value={value}",
                                            *spec).stdout.splitlines())
                    for value in ("samples", "weight")], self.losses(), sorted(self.rows(*spec))

        live = profile()
        self.assertTrue(live[0][0])
        shutil.rmtree(self.data)
        self.run_command("oprofiled", "--replay=capture", f"--session-dir={self.data}", **options)
        self.assertEqual(profile(), live)

    def assert_three_to_one(self, three, one, points=5):
        self.assert_share(three, three + one, 0.75, points)
