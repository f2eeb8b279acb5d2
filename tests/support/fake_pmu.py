# SPDX-License-Identifier: GPL-2.0-or-later
"""Made-up machines whose hardware events open: tests/workloads/fake_pmu.c stands in for them."""
import struct

from .harness import preloading
from .machine import EventsTest

HARDWARE, SOFTWARE, CACHE, RAW = 0, 1, 3, 4


class FakePmuTest(EventsTest):
    def setUp(self):
        super().setUp()
        self.machine()
        self.write("fake/opened", "")
        self.env.update(preloading("fake_pmu"), FAKE_PMU=str(self.folder / "fake"))

    def kernel_has(self, pmu_type, config, *readings, cpu=None):
        """Each reading is (count, enabled, running). Without any, the event counts nanoseconds."""
        self.write(f"fake/{pmu_type}-{config:x}" + ("" if cpu is None else f"-{cpu}"),
                   b"".join(struct.pack("3Q", *reading) for reading in readings))

    def opened(self):
        """The (type, config, cpu, exclude_guest) of the hardware events that were opened."""
        rows = map(str.split, (self.folder / "fake/opened").read_text().splitlines())
        return {(int(kind), int(config, 16), int(cpu), int(host_only))
                for kind, config, cpu, host_only in rows}

    def counts(self, *words):
        """The (count, percent) of each row that `ocount -b` prints, as text."""
        lines = self.run_command("ocount", "-b", *words).stdout.splitlines()
        return [tuple(line.split(",")[-2:]) for line in lines if not line.startswith("timestamp")]
