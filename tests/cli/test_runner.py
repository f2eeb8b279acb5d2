# SPDX-License-Identifier: GPL-2.0-or-later
"""tests/run.py and the harness's own checks, on made-up suites."""
import sys
import textwrap

from support.harness import SOURCE, CommandTest, prefix

IMPORTS = """\
import os, pathlib, time, unittest
from support.harness import CommandTest, alone
"""


class Runner(CommandTest):
    def run_suite(self, *words, status, **modules):
        (self.folder / "cli").mkdir()
        (self.folder / "cli/__init__.py").touch()
        for name, text in modules.items():
            (self.folder / f"cli/{name}.py").write_text(IMPORTS + textwrap.dedent(text))
        return self.run_command(sys.executable, "-B", SOURCE / "tests/run.py", "--suite=cli",
                                f"--prefix={prefix()}", f"--tests={self.folder}", "--jobs=2",
                                *words, status=status).stdout

    def test_a_skip_counts_each_test_that_it_hides(self):
        said = self.run_suite(status=0, test_class="""
            class Runs(unittest.TestCase):
                def test_a(self): pass
            class Hidden(Runs):
                @classmethod
                def setUpClass(cls): raise unittest.SkipTest("no class")
                def test_b(self): pass
            """, test_module="""
            def setUpModule(): raise unittest.SkipTest("no module")
            class Hidden(unittest.TestCase):
                def test_a(self): pass
                def test_b(self): pass
                def test_c(self): pass
            """)
        self.assertIn("skipped cli.test_class.Hidden.test_b (no class)\n", said)
        self.assertTrue(said.endswith("\n1 passed, 0 failed, 5 skipped\n"), said)

    def test_a_module_that_is_not_imported_fails(self):
        said = self.run_suite(status=1, test_broken="import nothing_of_that_name",
                              test_skipped="raise unittest.SkipTest('all of it')")
        self.assertTrue(said.endswith("\n0 passed, 2 failed, 0 skipped\n"), said)

    def test_classes_run_together_unless_marked_alone(self):
        said = self.run_suite(status=0, test_pool="""
            class Meeting:
                def test_meets_the_other(self):
                    pathlib.Path(f"{type(self).__name__}.here").touch()
                    self.wait_until(lambda: len(list(pathlib.Path().glob("*.here"))) == 2, "both")
            class One(Meeting, CommandTest): pass
            class Other(Meeting, CommandTest): pass
            @alone
            class Lonely(unittest.TestCase):
                def test_meets_nobody(self):
                    os.mkdir("taken")
                    time.sleep(0.5)
                    self.assertFalse(list(pathlib.Path().glob("*.here")))
                    os.rmdir("taken")
            class Heir(Lonely): pass
            """)
        self.assertTrue(said.endswith("\n4 passed, 0 failed, 0 skipped\n"), said)

    def test_a_dead_worker_and_a_name_that_matches_nothing_fail(self):
        said = self.run_suite("Dies", "Absent", status=1, test_death="""
            class Dies(unittest.TestCase):
                def test_a(self): os._exit(0)
            """)
        self.assertRegex(said, "failed  Absent .*\nfailed  cli.test_death.Dies ")

    def test_a_sanitizers_report_from_the_background_fails(self):
        said = self.run_suite(status=1, test_reports="""
            from support.recording import RecordingTest
            class Unwatched(RecordingTest):
                def test_command(self):
                    self.start_command("sh", "-c", "echo first race >&2; exit 99").wait()
                def test_daemon(self):
                    self.opcontrol("--version")
                    (self.data / "samples").mkdir(parents=True)
                    (self.data / "samples/race.1").write_text("second race")
            """)
        self.assertRegex(said, "(?s)\nfirst race\n.*second race.*\n0 passed, 2 failed")
