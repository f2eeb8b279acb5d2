# SPDX-License-Identifier: GPL-2.0-or-later
"""A recording's memory, while short processes come and go."""
import statistics
import sys
import time
from pathlib import Path

from support.harness import needs_root, slow, workload
from support.processes import broker_of, status_of, symbolizers_of
from support.recording import RecordingTest


@needs_root
class Churn(RecordingTest):
    def resident_after(self, operf, processes):
        """Kilobytes, of the recorder, the broker and the symbolizers together."""
        print(processes, file=operf.stdin, flush=True)
        self.assertEqual(operf.stdout.readline(), "done\n")
        # One reading may fall into a compaction, which takes most of a megabyte for a moment.
        readings = []
        for _ in range(11):
            pids = operf.pid, broker_of(operf.pid), *symbolizers_of(operf.pid)
            readings.append(sum(int(status_of(pid)["VmRSS"][0]) for pid in pids))
            time.sleep(0.1)
        return statistics.median(readings)

    def check_level(self, first, total, *options):
        operf = self.start_command("operf", *options, workload("churn"))
        self.await_start(operf)
        if "libasan" in Path(f"/proc/{operf.pid}/maps").read_text(encoding="utf-8"):
            self.skipTest("AddressSanitizer holds on to what is freed")
        early, late = self.resident_after(operf, first), self.resident_after(operf, total - first)
        errors = operf.communicate()[1]
        self.assertEqual(operf.returncode, 0, errors)
        print(f"resident: {early} KiB after {first} processes, {late} KiB after {total}",
              file=sys.stderr)
        self.assertLess(late, 1.1 * early)
        self.assertGreater(self.samples_by("symbol", spec=["--merge=all"])["main"], total // 20)

    def test_with_the_default_settings(self):
        self.check_level(10_000, 100_000)

    @slow
    def test_300000_processes_by_default(self):
        self.check_level(100_000, 300_000)

    @slow
    def test_300000_processes_with_a_profile_for_each_thread(self):
        self.check_level(100_000, 300_000, "--separate-thread", "--frequency=4000")
