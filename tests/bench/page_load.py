#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Usage: page_load.py PAGE [ROUNDS]. How long a page of opreport --html takes to open."""
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.browser import Chromium  # noqa: E402


def open_once(page):
    """In a new browser, so that nothing is cached. The CPU time holds on a busy machine too."""
    browser = Chromium()
    try:
        browser.ask("Performance.enable")
        graphs, code = browser.open(page)
        metrics = {each["name"]: each["value"]
                   for each in browser.ask("Performance.getMetrics")["metrics"]}
        return graphs, code, metrics["ThreadTime"], metrics["ProcessTime"]
    finally:
        browser.close()


def main():
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    rounds = [open_once(Path(sys.argv[1]).resolve()) for _ in range(int((sys.argv[2:] or [5])[0]))]
    titles = ("until the graphs show", "until the code shows", "CPU of the page's thread",
              "CPU of the page's process")
    for title, seconds in zip(titles, zip(*rounds)):
        print(f"{title}: {statistics.median(seconds):.2f} s "
              f"({min(seconds):.2f} to {max(seconds):.2f})")


if __name__ == "__main__":
    main()
