# SPDX-License-Identifier: GPL-2.0-or-later
"""The table that sets opscope beside perf, and perhaps beside an earlier commit of its own."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from bench.table import figure, fraction, print_heading, print_row
from bench.trees import PRESENT, Tree

PERF_NAME = "perf"


class Comparison:
    """Collects each tool's values by quantity, and prints a quantity as a row."""

    def __init__(self, rounds: int, earlier: Tree | None) -> None:
        self.rounds = rounds
        self.earlier = earlier
        self.trees = [earlier, PRESENT] if earlier else [PRESENT]
        self._values: dict[tuple[str, str], list[float]] = defaultdict(list)

    def turns(self, count: int) -> Iterator[Tree]:
        """Each tree that many times. The order alternates, so a drift in speed favours neither."""
        for number in range(count):
            yield from reversed(self.trees) if number % 2 else self.trees

    def rounds_of_trees(self) -> Iterator[tuple[list[Tree], bool]]:
        """For each round, the trees in order, and whether perf has a turn.

        The change between two trees does not depend on perf, which is slow. So perf then runs once.
        """
        for number in range(self.rounds):
            yield self.trees[::-1] if number % 2 else self.trees, number == 0 or not self.earlier

    def add(self, tool: str, quantity: str, value: float) -> None:
        self._values[tool, quantity].append(value)

    def print_heading(self) -> None:
        names = [tree.name for tree in self.trees]
        ratios = [f"{name} to perf" for name in names] + ["change"] if self.earlier else ["ratio"]
        print_heading("", *names, PERF_NAME, *ratios)

    def print_row(self, title: str, unit: str, quantity: str, perfs_quantity: str = "") -> None:
        ours = [self._values[tree.name, quantity] for tree in self.trees]
        perfs = self._values[PERF_NAME, perfs_quantity or quantity]
        cells = [figure(values, unit) if values else "" for values in (*ours, perfs)]
        cells += [fraction(median(values) / median(perfs)) if perfs else "" for values in ours]
        if self.earlier:
            before, after = median(ours[0]), median(ours[1])
            cells.append(f"{100 * (after / before - 1):+.1f}%" if before else "")
        print_row(title, *cells)
