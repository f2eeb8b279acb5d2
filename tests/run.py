#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs the test suites and ends with 'N passed, N failed, N skipped'.

A job is a unit program or a class of tests. The jobs that are marked @alone run first, one at a
time. A pool of worker processes then takes the others, slowest first.

Use it through make, which builds and stages first:
    make check TEST_FLAGS='--suite=cli replay'
"""
import argparse
import concurrent.futures
import functools
import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
import unittest
from pathlib import Path
from typing import NamedTuple


class Outcome(NamedTuple):
    verdict: str
    name: str
    note: str = ""
    detail: str = ""


class UnitProgram(NamedTuple):
    name: str
    path: str
    alone: bool = False

    @property
    def tests(self):
        return [self.name]

    def run(self):
        done = subprocess.run([self.path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True, errors="replace", timeout=600, check=False,
                              env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"})
        cases = re.findall(r"^(not )?ok \d+ (# SKIP |- )(.*)$", done.stdout, re.MULTILINE)
        outcomes = []
        for refused, marker, case in cases:
            verdict = "skipped" if "SKIP" in marker else "failed" if refused else "passed"
            outcomes.append(Outcome(verdict, f"{self.name}.{case}",
                                    detail="" if verdict == "passed" else done.stdout))
        if not cases or (done.returncode and all(each.verdict != "failed" for each in outcomes)):
            outcomes.append(Outcome("failed", self.name, f"exit {done.returncode}", done.stdout))
        return outcomes


class TestClass(NamedTuple):
    name: str
    folder: Path
    tests: list
    alone: bool

    def run(self):
        result = Outcomes(self.tests)
        tests = [discover(self.folder)[test] for test in self.tests]
        # A class whose set-up does the work of each test can then leave the others out.
        type(tests[0]).chosen_tests = {test.rpartition(".")[2] for test in self.tests}
        unittest.TestSuite(tests).run(result)
        return result.outcomes


class Outcomes(unittest.TestResult):
    """Collects the outcomes of one class's tests."""

    def __init__(self, tests):
        super().__init__()
        self.outcomes = []
        self.not_started = list(tests)
        self.started = time.monotonic()

    def startTest(self, test):
        super().startTest(test)
        self.not_started.remove(test.id())
        self.started = time.monotonic()

    def addSuccess(self, test):
        seconds = time.monotonic() - self.started
        self.outcomes.append(Outcome("passed", test.id(), f"{seconds:.1f} s"))

    def addError(self, test, err):
        super().addError(test, err)
        self.outcomes.append(Outcome("failed", test.id(), detail=self.errors[-1][1]))

    addFailure = addExpectedFailure = addError

    def addUnexpectedSuccess(self, test):
        self.outcomes.append(Outcome("failed", test.id(), "marked as an expected failure"))

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(subtest, err)

    def addSkip(self, test, reason):
        if test.id().startswith("unittest.loader."):
            self.outcomes.append(Outcome("failed", test.id(), "a skip on import hides how many "
                                         "tests there are; skip in setUpModule"))
        elif test.id().startswith(("setUpClass ", "setUpModule ")):
            self.outcomes += [Outcome("skipped", name, reason) for name in self.not_started]
        else:
            self.outcomes.append(Outcome("skipped", test.id(), reason))


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


@functools.cache
def discover(folder):
    """A suite's tests, by their names."""
    found = unittest.TestLoader().discover(str(folder), top_level_dir=str(folder.parent))
    return {test.id(): test for test in flatten(found)}


def find_jobs(options):
    def wanted(name):
        return (any(pattern in name for pattern in options.patterns or [""])
                and not any(pattern in name for pattern in options.leave_out))

    for suite in options.suite:
        if suite == "unit":
            programs = (UnitProgram(f"unit.{Path(path).name}", path)
                        for path in options.unit_program)
            yield from (program for program in programs if wanted(program.name))
            continue
        classes, folder = {}, options.tests / suite
        for name, test in discover(folder).items():
            if wanted(name):
                job = TestClass(name.rpartition(".")[0], folder, [],
                                getattr(test, "runs_alone", False))
                classes.setdefault(job.name, job).tests.append(name)
        yield from classes.values()


def run_timed(job):
    started = time.monotonic()
    return job.run(), time.monotonic() - started


class Run:
    """Prints and counts outcomes, and keeps each job's seconds for the order of the next run."""

    def __init__(self, label, seconds_file):
        self.label, self.seconds_file = label, seconds_file
        self.counts = {"passed": 0, "failed": 0, "skipped": 0}
        try:
            self.seconds = json.loads(seconds_file.read_text())
        except (OSError, ValueError):
            self.seconds = {}

    def add(self, outcome):
        self.counts[outcome.verdict] += 1
        note = f" ({outcome.note})" if outcome.note else ""
        print(f"{outcome.verdict:8}{self.label}{outcome.name}{note}", flush=True)
        if outcome.detail:
            print(outcome.detail, flush=True)

    def expected_seconds(self, job):
        """In a job that has never run, each test is taken for a second."""
        return self.seconds.get(job.name, len(job.tests))

    def run_together(self, pool, jobs):
        futures = {pool.submit(run_timed, job): job
                   for job in sorted(jobs, key=self.expected_seconds, reverse=True)}
        for future in concurrent.futures.as_completed(futures):
            name = futures[future].name
            if future.exception():
                outcomes = [Outcome("failed", name, repr(future.exception()))]
            else:
                outcomes, self.seconds[name] = future.result()
            for outcome in outcomes:
                self.add(outcome)

    def run_all(self, jobs, workers):
        # Unlike a forked worker, a spawned one runs the atexit handlers that end its servers.
        pool = concurrent.futures.ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
        try:
            for job in jobs:
                if job.alone:
                    self.run_together(pool, [job])
            self.run_together(pool, [job for job in jobs if not job.alone])
        except concurrent.futures.BrokenExecutor:
            self.add(Outcome("failed", "the remaining tests", "a worker died"))
        finally:
            pool.shutdown(cancel_futures=True)
        self.seconds_file.write_text(json.dumps(self.seconds, indent=0))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prefix", required=True, help="where the commands are installed")
    parser.add_argument("--build", type=Path, default=".",
                        help="where the tests' own tools were built")
    parser.add_argument("--tests", type=Path, default=Path(__file__).resolve().parent,
                        help="the folder that holds the suites")
    parser.add_argument("--unit-program", action="append", default=[])
    parser.add_argument("--suite", action="append", required=True, choices=["unit", "cli", "vm"])
    parser.add_argument("--slow", action="store_true", help="also run the slow tests")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)),
                        help="how many jobs run at a time (one for each CPU)")
    parser.add_argument("--label", default="", help="printed before each test's name")
    parser.add_argument("--leave-out", action="append", default=[], metavar="PATTERN",
                        help="do not run the tests whose name holds this")
    parser.add_argument("patterns", nargs="*", help="run the tests whose name holds one of these")
    options = parser.parse_intermixed_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def main():
    options = parse_options()
    os.environ["OPSCOPE_TEST_PREFIX"] = options.prefix
    os.environ["OPSCOPE_TEST_BUILD"] = str(options.build.resolve())
    os.environ["OPSCOPE_TEST_SLOW"] = "1" if options.slow else ""

    run, jobs = Run(options.label, options.build / "test-seconds.json"), list(find_jobs(options))
    lacks_cmocka = "unit" in options.suite and not options.unit_program
    if lacks_cmocka:
        run.add(Outcome("skipped", "unit", "configure did not find cmocka"))
    # Otherwise a renamed test would drop out of the parts of scripts/check that choose by name.
    for pattern in options.patterns:
        if not lacks_cmocka and not any(pattern in test for job in jobs for test in job.tests):
            run.add(Outcome("failed", pattern, "no test's name holds this"))
    run.run_all(jobs, options.jobs)
    print(", ".join(f"{count} {verdict}" for verdict, count in run.counts.items()))
    return 1 if run.counts["failed"] or not run.counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
