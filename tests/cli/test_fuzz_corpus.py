# SPDX-License-Identifier: GPL-2.0-or-later
"""The fuzz targets without libFuzzer: on their seeds, and on the inputs that once broke them."""
import os
from pathlib import Path

from fuzz import seeds
from support.harness import SANITIZER_STATUS, SOURCE, CommandTest, needs, slow

CORPUS = SOURCE / "tests/fuzz/corpus"


class Corpus(CommandTest):
    def replay(self, target, paths, status=0):
        program = Path(os.environ["OPSCOPE_TEST_BUILD"]) / "tests/fuzz/replay"
        # As in scripts/fuzz, no small input may ask for much memory.
        bounded = f"exitcode={SANITIZER_STATUS}:max_allocation_size_mb=256"
        return self.run_command(program, target, *paths, status=status,
                                env={"ASAN_OPTIONS": bounded})

    def test_every_target_has_seeds(self):
        targets = self.replay("none", [], status=2).stderr.split(":")[1].split()
        self.assertCountEqual(targets, seeds.TARGETS)

    def test_seeds_are_accepted_and_an_empty_input_is_not(self):
        (self.folder / "empty").touch()
        for target in seeds.TARGETS:
            with self.subTest(target):
                paths = seeds.write(target, self.folder / target)
                self.assertEqual(self.replay(target, [*paths, self.folder / "empty"]).stdout,
                                 "".join(f"{path.name} accepted\n" for path in paths) +
                                 "empty refused\n")

    def test_findings(self):
        for folder in CORPUS.iterdir():
            with self.subTest(folder.name):
                paths = list(folder.iterdir())
                self.assertEqual(self.replay(folder.name, paths).stdout.count("\n"), len(paths))

    @slow
    @needs("clang")
    def test_libfuzzer_runs_each_target(self):
        done = self.run_command("env", "-u", "MAKEFLAGS", SOURCE / "scripts/fuzz", "--seconds=5",
                                timeout=1800)
        self.assertEqual(done.stdout.count("passed "), len(seeds.TARGETS))
