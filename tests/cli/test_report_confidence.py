# SPDX-License-Identifier: GPL-2.0-or-later
"""Intervals, and differentials beyond the noise."""
import json
import re
from collections import Counter
from random import Random

from support.harness import alone, slow, workload
from support.sessions import Image, ReportTest, Session
from support.simulation import APP, Process, binomial, coverage, session_of

SIDES = "{", "session:old", "}", "{", "session:new", "}"
MANY = Image("/opt/many", {f"f{i}": (0x100 * (i + 1), 16) for i in range(200)})


def steady(hot, seconds=10, rate=1000):
    session = Session(APP)
    for _ in range(seconds):
        session.add(hot, APP.at("hot")).add(rate - hot, APP.at("rest")).tick()
    return session


class Intervals(ReportTest):
    def interval(self, *words):
        rows = json.loads(self.report("-l", "--json", "--confidence", *words))["rows"]
        return next(row for row in rows if row["symbol"] == "hot")["counts"][0]["interval"]

    def check_coverage(self, processes, runs):
        for seed, process in enumerate(processes):
            random = Random(seed)
            session_of([list(process.counts(random)) for _ in range(runs)]) \
                .write(self.data, str(seed))
            covered = coverage(self.report("-l", "--json", "--confidence", f"session:{seed}"),
                               process.truth())
            print(f"{process}: {covered:.1f}% covered")
            with self.subTest(process):
                self.assertTrue(93 <= covered < 99.5, f"covered {covered}% of the time")

    def test_coverage(self):
        self.check_coverage([Process(10, 1, 1, .05, .05), Process(30, 1, 1, .2, .02)], 600)

    @slow
    def test_coverage_of_many_kinds(self):
        self.check_coverage([
            Process(1, 1, 1, .2, .2), Process(10, 1, 1, .2, .2), Process(10, 1, 1, .001, .001),
            Process(10, .3, .3, .22, .18), Process(10, .3, .3, .6, .1), Process(30, 1, 1, .6, .1),
            Process(60, 3, 3, .6, .1), Process(60, .5, 4, .8, .05), Process(120, 5, 5, .3, .05),
        ], 1000)

    def test_steady_samples_get_the_binomial_interval(self):
        # Wilson's interval for 81 of 263, from Newcombe, Statistics in Medicine 17 (1998).
        steady(81, 1, 263).write(self.data)
        self.assertEqual([round(end, 2) for end in self.interval()], [25.53, 36.62])
        steady(200).write(self.data, "long")
        self.assertEqual([round(end, 1) for end in self.interval("session:long")], [19.2, 20.8])

    def test_sessions_are_the_batches_when_there_are_several(self):
        for name, hot in ("a", 100), ("b", 200), ("c", 300):
            steady(hot).write(self.data, name)
        low, high = self.interval("session:a,b,c")
        self.assertTrue(low < 10 and high > 40, (low, high))

    def test_a_session_without_selected_samples_changes_nothing(self):
        session = Session(APP)
        for hot in (900, 900, 100, 900, 100, 100):
            session.add(hot, APP.at("hot")).add(1000 - hot, APP.at("rest")).tick()
        session.write(self.data, "phases")
        Session(MANY).add(9, MANY.at("f1")).write(self.data, "other")
        self.assertEqual(self.interval("session:other,phases", "image:app"),
                         self.interval("session:phases"))

    def test_layouts(self):
        steady(200).write(self.data)
        self.assertEqual(self.table("-l", "--confidence"),
                         "samples  %        95% interval   symbol name\n"
                         "8000     80.0000   79.20-80.78   rest\n"
                         "2000     20.0000   19.22-20.80   hot\n")
        self.assertEqual(self.table("--confidence").splitlines()[1:], [
            "  samples|      %| 95% interval|", "-" * 32, "    10000 100.000  99.96-100.00 app"])
        for view, shares in ("-d", 2), ("-c", 1), ("--tree", 2), ("--tree=callers", 2):
            shown = self.table("--confidence", *{"-d": ["-%"]}.get(view, []), view)
            self.assertEqual(shown.count("19.22-20.80"), shares, shown)

    def test_a_short_recording_is_said_to_be_one(self):
        steady(200, 2).write(self.data)
        self.assertIn("too few seconds", self.run_command("opreport", "--confidence").stderr)

    def test_tenths_of_a_second_do_not_make_it_a_long_one(self):
        for tenths in 30, 40:
            session = Session(APP)
            for _ in range(tenths):
                session.add(20, APP.at("hot")).add(80, APP.at("rest")).tick(.1)
            session.write(self.data, str(tenths))
            said = self.run_command("opreport", "--confidence", f"session:{tenths}").stderr
            self.assertEqual("too few seconds" in said, tenths == 30)


class Changes(ReportTest):
    def test_only_changes_beyond_the_noise_are_marked(self):
        for name, counts in ("old", (2000, 3000, 5000, 0, 2)), ("new", (2600, 3040, 4300, 60, 0)):
            session = Session(MANY)
            for number, samples in enumerate(counts):
                if samples:
                    session.add(samples, MANY.at(f"f{number}"))
            session.write(self.data, name)
        for view in "-l", "-c", "--tree=callers":
            marks = re.findall(r"(?m)^\d.* (\S+) +(f\d)$",
                               self.table(view, "--confidence", "-t0", *SIDES))
            self.assertEqual({name: mark[:3] for mark, name in marks},
                             {"f0": "+30", "f1": "~", "f2": "-13", "f3": "+++", "f4": "~"})

    def test_many_symbols_do_not_make_false_alarms(self):
        random, alarms = Random(1), 0
        for pair in range(20):
            session = Session(MANY)
            for _ in "old", "new":
                for name in MANY.symbols:
                    session.add(binomial(random, 10000, .005), MANY.at(name))
                session.tick()
            session.write(self.data, str(pair))
            report = self.report("-l", "--json", "--confidence", f"session:{pair}",
                                 "{", "time:0-1", "}", "{", "time:1-2", "}")
            alarms += '"significant": true' in report
        self.assertLessEqual(alarms, 2)

    def test_too_little_data_is_not_called_noise(self):
        steady(200).write(self.data, "old")
        steady(200).add(3000, MANY.at("f0")).tick().write(self.data, "new")
        done = self.run_command("opreport", "-l", "--confidence", *SIDES)
        self.assertRegex(done.stdout, r"(?m)^3000 +23.0769 +\S+ +\? .* f0$")
        self.assertNotIn("~", done.stdout)
        self.assertIn("too little data", done.stderr)
        rows = json.loads(self.report("-l", "--confidence", "--json", *SIDES))["rows"]
        self.assertEqual({row["differences"][0]["finding"] for row in rows}, {"too-little-data"})

    def test_a_short_recording_proves_no_tiny_change(self):
        for seconds, mark in (1, "~"), (10, r"\+\+\+"):
            for side, extra in ("old", 0), ("new", 30):
                session = Session(APP)
                for _ in range(seconds):
                    session.add(10000 // seconds, APP.at("rest"))
                    if extra:
                        session.add(extra // seconds, APP.at("hot"))
                    session.tick()
                session.write(self.folder / str(seconds), side)
            self.assertRegex(self.table("-l", "--confidence", f"--session-dir={seconds}", *SIDES),
                             rf"(?m) {mark} +hot$")

    def test_heavy_loss_proves_no_change(self):
        steady(200).write(self.data, "old")
        steady(300).lose("ring-full", 30000).write(self.data, "new")
        self.assertEqual(self.table("-l", "--confidence", *SIDES).count(" ? "), 2)


@alone
class Recordings(ReportTest):
    def record(self, name, percent):
        """10,000 samples."""
        self.run_command("operf", f"--session-dir={self.folder / name}", "--frequency=20000",
                         workload("growing"), percent, 500, timeout=600)
        return "{", f"session:{self.folder / name}", "}"

    @slow
    def test_false_alarms_are_rare_and_growth_is_caught(self):
        seen = Counter()
        for pair in range(20):
            old, same, grown = (self.record(f"{pair}-{name}", percent) for name, percent in
                                (("old", 20), ("same", 20), ("grown", 26)))
            calm, alarm = (self.run_command("opreport", "--json", "--fail-on-regression=3", *old,
                                            *new, status=None) for new in (same, grown))
            for done, expected in (calm, 0), (alarm, 2):
                if done.returncode != expected:
                    print(done.stderr)
            seen[f"the same program exits {calm.returncode}"] += 1
            seen["false alarms"] += calm.returncode == 2 or '"significant": true' in calm.stdout
            seen["caught"] += alarm.returncode == 2 and "regression: suspect " in alarm.stderr
        print(dict(seen))
        self.assertLessEqual(seen["false alarms"], 1)
        self.assertGreaterEqual(seen["caught"], 19)
