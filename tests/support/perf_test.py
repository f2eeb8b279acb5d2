# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests of perf.data files share."""
import json
from collections import Counter

from .harness import workload
from .sessions import Binary, ReportTest
from .stacks import Stacks

BASE = 0x550000000000


def three_to_one(*flags, **options):
    return Binary(workload("three_to_one", *flags, **options))


def address_of(binary, function, base=BASE):
    return base + binary.offset(binary.symbols[function][0]) + 4


class PerfDataTest(ReportTest):
    """The home folder, and so perf's cache and ours, is the test's own."""

    def launch_options(self, env=None, **options):
        return super().launch_options(
            {"HOME": str(self.folder), "XDG_CACHE_HOME": "", **(env or {})}, **options)

    def save(self, content, name="perf.data"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        return path

    def document(self, *words, **options):
        return json.loads(self.report("--json", "--threshold=0", *(words or ["perf.data"]),
                                      **options))

    def totals(self, *words):
        return {column["event"]: (column["samples"], column["weight"])
                for column in self.document(*words)["columns"]}

    def symbols(self, *words, key="symbol", **options):
        found = Counter()
        for row in self.document("-l", *(words or ["perf.data"]), **options)["rows"]:
            found[row[key].rpartition("/")[2]] += sum(each["samples"] for each in row["counts"])
        return found

    def stacks(self, *words):
        return Stacks.parse(self.run_command("opexport", "--format=folded", "--value=samples",
                                             *(words or ["perf.data"])).stdout)

    def notes(self, *words):
        return self.run_command("opreport", *(words or ["perf.data"])).stderr

    def conversions(self):
        return {path.name: (path / "samples/current/profile.db").stat().st_ino
                for path in (self.folder / ".cache/opscope/perf").iterdir()}
