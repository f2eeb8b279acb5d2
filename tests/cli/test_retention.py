# SPDX-License-Identifier: GPL-2.0-or-later
"""--max-size and --keep over simulated weeks."""
import random
import re
import sys

from support.harness import needs_root, slow
from support.processes import SmallDiskTest
from support.recording import RecordingTest, spinner
from support.sessions import shared_demo
from support.store import check_store
from support.streams import TIME, StreamWriter

HOUR, DAY = 3600, 86400


@needs_root
class Limits(SmallDiskTest):
    def simulate(self, days, step, noise, *options):
        """Each hour has a thread of its own, with a known count, among ever new addresses."""
        demo, chance = shared_demo(), random.Random(1)
        stream = StreamWriter().define(1, demo.program.path).define(2, demo.library.path)
        for second in range(0, days * DAY, step):
            hour = second // HOUR
            symbol = demo.program.address(("spin", "idle")[hour % 2])
            stream.extended(TIME, "Q", (second + 1) * 10**9).task(hour + 1, 1, 1)
            stream.image(1).samples(hour % 7 + 1, demo.program.offset(symbol)).image(2)
            for _ in range(noise):
                stream.samples(1, (second // DAY + 1 << 24) + chance.randrange(5000))
        (self.folder / "raw").write_bytes(stream.bytes)
        done = self.run_command("oprofiled", "--replay=raw", f"--session-dir={self.data}",
                                "--separate-thread=1", *options, timeout=3600)
        self.assertNotIn("disk is full", done.stderr)
        fed = int(re.search(r"replayed (\d+) samples, 0 lost", done.stderr)[1])
        store = check_store(getattr(self, "disk", self.data) / "samples/current")
        self.assertEqual(self.samples_by("image", spec=["--merge=all"]).total(), store.samples)
        self.assertEqual(store.samples + sum(store.dropped.values()), fed)
        for hour in (days * 24 - 1, days * 24 - 4):
            self.assertEqual(self.samples_by("symbol", spec=[f"tid:{hour + 1}", "lib-image:*demo"]),
                             {("spin", "idle")[hour % 2]: (hour % 7 + 1) * HOUR // step})
        for option, samples in store.dropped.items():
            self.assertIn(f"were dropped, as {option} asked", done.stderr)
            self.assertRegex(self.run_command("opreport", "--merge=all").stderr,
                             f"{samples} samples from .* were dropped, as {option} asked")
        return store

    def test_30_days_fit_a_disk_of_the_size_given(self):
        self.mount("1m")
        store = self.simulate(30, HOUR, 1000, "--max-size=1M")
        self.assertEqual(list(store.dropped), ["--max-size"])
        self.assertGreater(store.dropped["--max-size"], store.samples, "too little was fed in")
        self.assertGreater(len(store.slices), 3 * 24, "too little was kept")

    @slow
    def test_30_busier_days_are_merged_and_dropped_under_both_limits(self):
        self.mount("2m")
        store = self.simulate(30, 300, 200, "--max-size=2M", "--keep=20d")
        self.assertGreater(store.dropped["--max-size"], store.samples)
        self.assertEqual({each.grid_seconds for each in store.slices} - {1, 60}, {3600})
        days = (store.slices[-1].end_ns - store.slices[0].start_ns) / 1e9 / DAY
        print(f"of {store.samples + sum(store.dropped.values())} samples, {store.samples} from "
              f"the last {days:.1f} days are kept", file=sys.stderr)
        self.assertGreater(days, 3)

    @slow
    def test_slices_are_merged_before_any_is_dropped(self):
        self.mount("1m")
        store = self.simulate(1, 15, 0, "--max-size=1M")
        self.assertEqual(store.dropped, {})
        self.assertIn(60, {each.grid_seconds for each in store.slices})

    @slow
    def test_keep_drops_only_what_is_older(self):
        self.mount("16m")
        store = self.simulate(30, HOUR, 20, "--keep=2d")
        self.assertEqual(len(store.slices), 48 + 1)

    @slow
    def test_nothing_is_dropped_unless_asked(self):
        self.mount("16m")
        self.assertEqual(self.simulate(40, HOUR, 0).dropped, {})


@needs_root
class Settings(RecordingTest):
    def test_limits_are_saved_shown_and_lifted(self):
        self.opcontrol("--max-size=1.5 GiB", "--keep=2w")
        self.assertIn("Max size: 1536M\nKeep: 14d\n", self.opcontrol("--status").stdout)
        for bad in ("--max-size=500", "--max-size=-1G", "--max-size=1e9", "--max-size=1,5G",
                    "--max-size=", "--keep=30", "--keep=6M", "--keep=0.1s"):
            with self.subTest(bad):
                self.assertIn("such as", self.opcontrol(bad, status=1).stderr)
        self.opcontrol("--max-size=none", "--keep=0")
        self.assertNotRegex(self.opcontrol("--status").stdout, "Max size|Keep")

    @slow
    def test_a_live_recording_keeps_its_last_seconds_with_their_names(self):
        done = self.record("--keep=1s", "sh", "-c", '"$0" 100; sleep 2; "$1" 100; "$0" 1',
                           spinner("alpha"), spinner("omega"))
        self.assertIn("were dropped, as --keep asked", done.stderr)
        symbols = self.samples_by("symbol")
        self.assertGreater(symbols["omega"], 0)
        self.assertLess(symbols["alpha"], 20)

    @slow
    def test_a_lower_limit_evicts_copies_but_not_those_of_a_saved_session(self):
        for name in ("alpha", "omega"):
            program = self.folder / name
            program.write_bytes(spinner(name).read_bytes() + bytes(300000 * len(name)))
            program.chmod(0o755)
            self.record("--append", program, 50)
            if name == "alpha":
                self.opcontrol("--save=kept")
                needed = set(self.data.glob("images/*"))
        self.assertIn("copied images were dropped",
                      self.record("--append", "--max-size=1M", "true").stderr)
        self.assertEqual(set(self.data.glob("images/*")), needed)
