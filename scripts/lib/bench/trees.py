# SPDX-License-Identifier: GPL-2.0-or-later
"""The builds of opscope that are measured: the present tree, and perhaps an earlier commit."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.meter import BUILD, WORK, Job, Words
from vm.host import JOBS, SOURCE, Failure, run


@dataclass(frozen=True)
class Tree:
    """Each tree keeps its own sessions, so two trees can use one name for a recording."""

    name: str
    source: Path
    build_folder: Path

    def build(self) -> None:
        self.build_folder.mkdir(parents=True, exist_ok=True)
        if not (self.source / "configure").exists():
            run(["autoreconf", "--install"], self.source)
        if not (self.build_folder / "Makefile").exists():
            run([self.source / "configure", f"--prefix={self.build_folder / 'install'}"],
                self.build_folder)
        run(["make", JOBS, "install"], self.build_folder)

    def program(self, name: str) -> Path:
        return self.build_folder / "install" / "bin" / name

    def session(self, name: str) -> Path:
        return WORK / f"{name}-{self.name}"

    def operf(self, name: str, hz: int, *options: str) -> Words:
        shutil.rmtree(self.session(name), ignore_errors=True)
        return [self.program("operf"), "-d", self.session(name), "-e", f"CPU_CLOCK:{10**9 // hz}",
                *options, "--"]

    def command(self, program: str, name: str, *options: str) -> Words:
        return [self.program(program), f"--session-dir={self.session(name)}", *options]

    def warm_up(self) -> None:
        """All trees share root's copy of kallsyms, and may have to replace one another's."""
        Job([*self.operf("warm", 1000), "true"]).finish()


PRESENT = Tree("opscope", SOURCE, BUILD)


def unpack(commit: str) -> Tree:
    """The commit's files, in the build folder. They and their build are kept for the next run."""
    try:
        name = run(["git", "rev-parse", "--verify", "--short", "--end-of-options",
                    f"{commit}^{{commit}}"], SOURCE).strip()
    except Failure as failure:
        raise Failure(f"cannot find the commit '{commit}': {failure}") from failure
    folder = BUILD / "against" / name
    if not (folder / "source").exists():
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "partial").mkdir(parents=True)
        run(["bash", "-o", "pipefail", "-c", 'git archive "$0" | tar -x -C "$1"', name,
             folder / "partial"], SOURCE)
        (folder / "partial").rename(folder / "source")
    return Tree(name, folder / "source", folder / "build")
