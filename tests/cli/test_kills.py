# SPDX-License-Identifier: GPL-2.0-or-later
"""SIGKILL at random moments, for each of a recording's processes."""
import contextlib
import json
import os
import random
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from support.harness import needs_root, slow, workload
from support.processes import broker_of, children, has_ended, symbolizers_of
from support.recording import RecordingTest
from support.store import check_store

RATE = 199
TARGETS = ("recorder", "broker", "symbolizer", "all", "opcontrol")


def kill(*pids):
    for pid in filter(None, pids):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@needs_root
class Kills(RecordingTest):
    def strike(self, recorder, target, chance):
        """Returns once nothing of the recording is left."""
        broker, symbolizers = broker_of(recorder), symbolizers_of(recorder)
        if target == "symbolizer":
            kill(*symbolizers)
            time.sleep(chance.uniform(0, 0.3))
            self.assertFalse(has_ended(recorder))
        struck_ns = time.monotonic_ns()
        if target == "broker" and broker:
            # operf outlives its broker until the command has ended.
            kill(broker, *children(recorder, "ticker"))
        else:
            kill(recorder, *([broker, *symbolizers] if target == "all" else []))
        self.wait_until(lambda: all(map(has_ended, filter(None, [recorder, broker, *symbolizers]))),
                        "each process to end")
        return struck_ns

    def check_session(self, data, before):
        """Earlier slices are as they were, and a report has exactly what the slices have."""
        if not (data / "samples/current/profile.db").exists():
            self.assertIsNone(before)
            return None, {}
        store = check_store(data / "samples/current")
        if before:
            self.assertEqual(store.slices[:len(before.slices)], before.slices)
        done = self.run_command("opreport", f"--session-dir={data}", "-l", "--json", "--merge=all",
                                status=0 if store.samples else 1)
        if not store.samples:
            self.assertIn("no samples", done.stderr)
            return store, {}
        rows = json.loads(done.stdout)["rows"]
        self.assertEqual(sum(row["counts"][0]["samples"] for row in rows), store.samples)
        return store, {row["symbol"]: row["counts"][0]["samples"] for row in rows}

    def kill_operf(self, lane, targets):
        """Each fault is a sample, so the truth is known exactly."""
        chance, data, store, counted = random.Random(lane), self.folder / f"operf{lane}", None, 0
        for turn, target in enumerate(targets):
            times = self.folder / f"times{lane}-{turn}"
            operf = self.start_command("operf", "--append", "-d", data, "-e", "page-faults:1:0:0:1",
                                       workload("ticker"), times)
            at_start = turn % 4 == 3
            if not at_start:
                self.wait_until(times.exists, "the command")
            time.sleep(chance.uniform(0, 0.1 if at_start else 2.5))
            struck_ns = self.strike(operf.pid, target, chance)
            ticks = [int(line) for line in times.read_text().split()] if times.exists() else []
            store, symbols = self.check_session(data, store)
            added, counted = symbols.get("tick", 0) - counted, symbols.get("tick", 0)
            self.assertLessEqual(added, len(ticks))
            if added:
                stored_ticks = sum(tick <= store.ends_ns[-1] for tick in ticks)
                self.assertAlmostEqual(added, stored_ticks, delta=1)
            yield max(struck_ns - ticks[added], 0) / 1e9 if added < len(ticks) else 0

    def kill_daemon(self, lane, targets):
        chance, data, store = random.Random(lane), self.folder / f"daemon{lane}", None
        opcontrol = ("opcontrol", f"--config={data}.rc", f"--session-dir={data}")
        start = (*opcontrol, "--start", "--source=perf", f"--frequency={RATE}", "--no-image-cache")
        self.addCleanup(self.run_command, *opcontrol, "--shutdown", status=None)
        for target in targets:
            if target == "opcontrol":
                starter = self.start_command(*start)
                time.sleep(chance.uniform(0, 0.2))
                starter.kill()
                starter.communicate()
            self.run_command(*start)
            dumped_ns = time.monotonic_ns()
            # A slice without a sample is not stored.
            time.sleep(10 / RATE)
            self.run_command(*opcontrol, "--dump")
            time.sleep(chance.uniform(0, 2.5))
            # A commit is under way more often than chance would have it.
            dumper = self.start_command(*opcontrol, "--dump") if target == "all" else None
            time.sleep(chance.uniform(0, 0.03))
            struck_ns = self.strike(int((data / "lock").read_text()), target, chance)
            if dumper:
                dumper.communicate()
            store, _ = self.check_session(data, store)
            self.assertGreaterEqual(store.ends_ns[-1], dumped_ns)
            for each in store.slices:
                seconds = (each.end_ns - each.start_ns) / 1e9
                # The varied rate is up to 12% above the one asked for.
                most = 1.1 * 1.12 * RATE * seconds + 5
                self.assertLess(each.samples, os.cpu_count() * most, each)
            yield max(struck_ns - store.ends_ns[-1], 0) / 1e9

    def run_lanes(self, lanes):
        """Returns the seconds that each kill cost."""
        workload("ticker")
        self.run_command("operf", "--version")
        with ThreadPoolExecutor(len(lanes)) as pool:
            return sorted(cost for costs in pool.map(list, lanes) for cost in costs)

    def test_each_process_once(self):
        self.run_lanes([self.kill_operf(1, ("recorder", "all")), self.kill_operf(2, ["symbolizer"]),
                        self.kill_operf(3, ["broker"]), self.kill_daemon(4, ["opcontrol"])])

    @slow
    def test_200_kills(self):
        chance = random.Random(0)
        costs = self.run_lanes(
            [self.kill_operf(lane, chance.choices(TARGETS[:4], k=25)) for lane in range(6)]
            + [self.kill_daemon(lane, chance.choices(TARGETS, k=25)) for lane in range(6, 8)])
        print(f"{len(costs)} kills cost: median {statistics.median(costs):.2f} s, 95th percentile "
              f"{costs[len(costs) * 95 // 100]:.2f} s, most {costs[-1]:.2f} s", file=sys.stderr)
        # A busy machine delays single commits, but half of all kills come early in their second.
        self.assertLess(statistics.median(costs), 1)
