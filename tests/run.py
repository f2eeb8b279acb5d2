#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs the test suites and ends with 'N passed, N failed, N skipped'.

Use it through make, which builds and stages first:
    make check TEST_FLAGS='--suite=cli replay'
"""
import argparse
import os
import re
import subprocess
import sys
import time
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent


class Tally:
    def __init__(self):
        self.counts = {"passed": 0, "failed": 0, "skipped": 0}

    def add(self, outcome, name, note="", detail=""):
        self.counts[outcome] += 1
        print(f"{outcome:8}{name}{f' ({note})' if note else ''}", flush=True)
        if detail:
            print(detail, flush=True)

    def __str__(self):
        return ", ".join(f"{count} {outcome}" for outcome, count in self.counts.items())


class TallyingResult(unittest.TestResult):
    def __init__(self, tally):
        super().__init__()
        self.tally = tally
        self.started = time.monotonic()

    def startTest(self, test):
        super().startTest(test)
        self.started = time.monotonic()

    def addSuccess(self, test):
        self.tally.add("passed", test.id(), f"{time.monotonic() - self.started:.1f} s")

    def addError(self, test, err):
        super().addError(test, err)
        self.tally.add("failed", test.id(), detail=self.errors[-1][1])

    addFailure = addExpectedFailure = addError

    def addUnexpectedSuccess(self, test):
        self.tally.add("failed", test.id(), "marked as an expected failure")

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(subtest, err)

    def addSkip(self, test, reason):
        self.tally.add("skipped", test.id(), reason)


def run_unit_program(program, tally):
    done = subprocess.run([program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace", timeout=600, check=False,
                          env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"})
    cases = re.findall(r"^(not )?ok \d+ (# SKIP |- )(.*)$", done.stdout, re.MULTILINE)
    any_failed = False
    for refused, marker, case in cases:
        name = f"unit.{Path(program).name}.{case}"
        if "SKIP" in marker:
            tally.add("skipped", name, detail=done.stdout)
        elif refused:
            any_failed = True
            tally.add("failed", name, detail=done.stdout)
        else:
            tally.add("passed", name)
    if not cases or (done.returncode and not any_failed):
        tally.add("failed", f"unit.{Path(program).name}", f"exit {done.returncode}", done.stdout)


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def run_python_suite(name, wanted, tally):
    found = unittest.defaultTestLoader.discover(str(TESTS / name), top_level_dir=str(TESTS))
    unittest.TestSuite(t for t in flatten(found) if wanted(t.id())).run(TallyingResult(tally))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", required=True, help="where the commands are installed")
    parser.add_argument("--build", default=".", help="where the tests' own tools were built")
    parser.add_argument("--unit-program", action="append", default=[])
    parser.add_argument("--suite", action="append", required=True, choices=["unit", "cli", "vm"])
    parser.add_argument("--slow", action="store_true", help="also run the slow tests")
    parser.add_argument("patterns", nargs="*", help="run the tests whose name holds one of these")
    options = parser.parse_args()
    os.environ["OPSCOPE_TEST_PREFIX"] = options.prefix
    os.environ["OPSCOPE_TEST_BUILD"] = str(Path(options.build).resolve())
    os.environ["OPSCOPE_TEST_SLOW"] = "1" if options.slow else ""

    def wanted(name):
        return not options.patterns or any(pattern in name for pattern in options.patterns)

    tally = Tally()
    for suite in options.suite:
        if suite != "unit":
            run_python_suite(suite, wanted, tally)
        elif not options.unit_program:
            tally.add("skipped", "unit", "configure did not find cmocka")
        else:
            for program in options.unit_program:
                if wanted(f"unit.{Path(program).name}"):
                    run_unit_program(program, tally)
    print(tally)
    return 1 if tally.counts["failed"] or not tally.counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
