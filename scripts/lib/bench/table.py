# SPDX-License-Identifier: GPL-2.0-or-later
"""Figures as Markdown tables: medians, spreads and ratios."""

import math
from collections.abc import Sequence
from statistics import median

Values = Sequence[float]


def figure(values: Values, unit: str, most_places: int = 3) -> str:
    """The median, and behind it the lowest and the highest."""
    def digits(value: float) -> str:
        places = 2 - math.floor(math.log10(abs(value))) if value else 0
        return f"{value:,.{min(max(places, 0), most_places)}f}"

    spread = f" ({digits(min(values))} to {digits(max(values))})" if len(values) > 1 else ""
    return f"{digits(median(values))} {unit}".strip() + spread


def fraction(ratio: float) -> str:
    return f"1/{1 / ratio:.0f}" if 0 < ratio < 0.21 else f"{ratio:.2f}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*("---" for _ in cells))
