# SPDX-License-Identifier: GPL-2.0-or-later
"""What every test of the installed commands shares."""
import atexit
import functools
import math
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
WORKLOADS = SOURCE / "tests" / "workloads"
NOBODY = 65534

# A sanitizer's report must not pass for one of the commands' own exit codes.
SANITIZER_STATUS = 99
# By default ThreadSanitizer goes on after a race, and sleeps for a second at each exit.
TSAN_OPTIONS = f"exitcode={SANITIZER_STATUS}:halt_on_error=1:atexit_sleep_ms=0"

slow = unittest.skipUnless(os.environ.get("OPSCOPE_TEST_SLOW"), "slow: run scripts/check --slow")
needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root")


def alone(test_class):
    """No other test runs beside those of this class and its subclasses.

    It is for tests that measure shares or times, need every CPU, or sample the whole system, where
    they would see other tests' workloads under the same names.
    """
    test_class.runs_alone = True
    return test_class


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return unittest.skipIf(missing, f"needs {', '.join(missing)}")


def public_folder():
    folder = Path(tempfile.mkdtemp(prefix="opscope-test-")).resolve()
    folder.chmod(0o755)
    return folder


@functools.cache
def run_folder():
    """Holds what all tests of one run share."""
    folder = public_folder()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def prefix():
    """A copy of the installation that every user can reach."""
    return Path(shutil.copytree(os.environ["OPSCOPE_TEST_PREFIX"], run_folder() / "prefix",
                                symlinks=True))


@functools.cache
def workload(name, *flags, compiler="cc"):
    """Builds tests/workloads/NAME.c, or NAME if it has a suffix, once for each set of flags."""
    source = WORKLOADS / (name if "." in name else f"{name}.c")
    folder = Path(tempfile.mkdtemp(dir=run_folder()))
    folder.chmod(0o755)
    program = folder / source.stem
    subprocess.run([compiler, "-O1", "-g", "-D_GNU_SOURCE", "-pthread", "-o", program, source,
                    *flags], check=True)
    return program


def preloading(name):
    """The environment in which a command runs with that workload in front of the C library."""
    return {"LD_PRELOAD": workload(name, "-shared", "-fPIC"),
            "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:verify_asan_link_order=0"}


class CommandTest(unittest.TestCase):
    """Each test runs in a scratch folder of its own, self.folder."""

    maxDiff = None

    def setUp(self):
        self.folder = public_folder()
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)

    def launch_options(self, env=None, user=None, cwd=None):
        sanitizer = f"exitcode={SANITIZER_STATUS}"
        environment = {**os.environ, "PATH": f"{prefix()}/bin:{os.environ['PATH']}",
                       "ASAN_OPTIONS": sanitizer, "UBSAN_OPTIONS": sanitizer,
                       "TSAN_OPTIONS": TSAN_OPTIONS, "LC_ALL": "C",
                       "DEBUGINFOD_URLS": "", **(env or {})}
        account = {} if user is None else {"user": user, "group": user, "extra_groups": []}
        return {"env": environment, "cwd": cwd or self.folder, "encoding": "utf-8",
                "errors": "surrogateescape", **account}

    def run_command(self, *words, status=0, stdin="", timeout=120, **options):
        """Runs a command with ours first on PATH, and checks its status unless that is None."""
        done = subprocess.run([str(word) for word in words], input=stdin, capture_output=True,
                              timeout=timeout, check=False, **self.launch_options(**options))
        shown = f"{words}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        self.assertNotRegex(done.stderr, "Sanitizer|runtime error:", shown)
        if status is not None:
            self.assertEqual(done.returncode, status, shown)
        return done

    def start_command(self, *words, **options):
        """Starts a command that is killed, if need be, when the test ends."""
        process = subprocess.Popen([str(word) for word in words], stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   **self.launch_options(**options))
        self.addCleanup(self.end_command, process)
        return process

    def end_command(self, process):
        with process:
            process.kill()
            if process.wait() != SANITIZER_STATUS:
                return
            unread = ""
            if not process.stderr.closed:
                # The command's children may keep the pipe open.
                os.set_blocking(process.stderr.fileno(), False)
                unread = (process.stderr.buffer.read() or b"").decode(errors="replace")
        self.fail(f"a sanitizer ended {process.args}\n{unread}")

    def wait_until(self, condition, what, timeout=60):
        deadline = time.monotonic() + timeout
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"still waiting for {what}")
            time.sleep(0.05)

    def assert_share(self, part, whole, expected, points=3):
        """The share is within `points`, from enough samples to make that three sigmas."""
        self.assertGreater(whole, 0)
        sigma = 100 * math.sqrt(expected * (1 - expected) / whole)
        self.assertLessEqual(3 * sigma, points, f"{whole} samples are too few to tell")
        self.assertAlmostEqual(100 * part / whole, 100 * expected, delta=points)
