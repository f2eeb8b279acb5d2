# SPDX-License-Identifier: GPL-2.0-or-later
"""opreport --fail-on-regression, on sessions whose costs are known."""
import json
import re
from collections import Counter
from random import Random

from support.harness import alone, slow
from support.sessions import (ANONYMOUS, UNKNOWN, Image, ReportTest, Session, event,
                              write_legacy_file)
from support.simulation import binomial

PASS, REGRESSION, UNDECIDED = 0, 2, 3
SIDES = "{", "session:old*", "}", "{", "session:new*", "}"
NAMES = "parse", "render", "store", "parse_fast", *(f"f{i}" for i in range(40))
APP = Image("/opt/app", {name: (0x100 * (i + 1), 16) for i, name in enumerate(NAMES)})
UNSAMPLED = Image("[unsampled]", kind=UNKNOWN), 0
CLOCK = event("CPU_CLOCK", 0, frequency=1000, timed=1)
MS = 10 ** 6
NOON = 1_800_000_000
EVEN = {"parse": 2000, "render": 2000, "store": 2000}
JITTER = 1, 1.01, .99, 1.02, .98


def scaled(costs, factor):
    return {name: ms * factor for name, ms in costs.items()}


def spend(session, costs, seconds=1):
    """A slice in which each function takes so many milliseconds, at a sample for each."""
    for name, ms in costs.items():
        if round(ms):
            place = UNSAMPLED if name == "unsampled" else APP.at(name)
            session.add(round(ms), place, weight=round(ms * MS))
    return session.tick(seconds)


def recording(target="./app", start=NOON, **options):
    return Session(APP, **{"events": [CLOCK], **options}, target=target, start=start)


def appended(runs, start=NOON, step=100, **options):
    session = spend(recording(start=start, **options), runs[0])
    for number, costs in enumerate(runs[1:], 1):
        spend(session.append_run(start + number * step), costs)
    return session


def repeated(costs, count):
    return [scaled(costs, JITTER[i % len(JITTER)]) for i in range(count)]


class GateTest(ReportTest):
    def setUp(self):
        super().setUp()
        self.cases = 0

    def store(self, old, new):
        """Each side is a session or a list of them. Earlier ones are left behind."""
        self.cases += 1
        self.data = self.folder / str(self.cases)
        for side, sessions in ("old", old), ("new", new):
            listed = sessions if isinstance(sessions, list) else [sessions]
            for number, session in enumerate(listed):
                session.write(self.data, f"{side}{number}", seconds=0)

    def gate(self, status, *words, points=5, sides=SIDES):
        return self.run_command("opreport", f"--session-dir={self.data}",
                                f"--fail-on-regression={points}", *words, *sides, status=status)

    def judge(self, status, old, new, runs=(5, 5), **options):
        self.store(appended(repeated(old, runs[0])), appended(repeated(new, runs[1]), NOON + 50))
        return self.gate(status, **options)

    def totals(self, status, *words, **options):
        """What the costs are per, and the old and the new one in milliseconds."""
        gate = json.loads(self.gate(status, "--json", *words, **options).stdout)["gate"]
        return gate["per"], *(round(gate["totals"][0][side] / MS) for side in ("old", "new"))


def marks(table):
    return {name: mark for mark, name in re.findall(r"(?m)^\d+ +\S+ +\S+ +(\S+) .*?(\w+)$", table)}


class Verdicts(GateTest):
    def test_a_cheaper_function_does_not_fail_the_others(self):
        for runs in (1, 1), (5, 5):
            done = self.judge(PASS, EVEN, {**EVEN, "parse": 500}, runs)
            self.assertEqual(marks(done.stdout), {"parse": "-75.0000", "render": "~", "store": "~"})

    def test_a_dearer_function_is_named_in_points_of_the_old_total(self):
        for runs in (1, 1), (5, 5), (5, 1), (1, 5):
            done = self.judge(REGRESSION, EVEN, {**EVEN, "parse": 4100}, runs)
            self.assertIn("regression: parse in app grew from 33.33% to 68.33% of the old total"
                          " of CPU_CLOCK, by 35.00 points", done.stderr)
            self.assertNotIn("render", done.stderr)
        self.gate(REGRESSION, "--threshold=50", points=34)
        self.gate(PASS, points=36)

    def test_a_uniform_slowdown_fails_only_with_several_runs_a_side(self):
        for runs in (2, 2), (3, 14):
            self.assertIn("regression: the total of CPU_CLOCK grew by 20",
                          self.judge(REGRESSION, EVEN, scaled(EVEN, 3), runs).stderr)
        for runs in (1, 1), (5, 1), (1, 5):
            done = self.judge(UNDECIDED, EVEN, scaled(EVEN, 3), runs)
            self.assertIn("machine could look the same", done.stderr)
            self.assertEqual(set(marks(done.stdout).values()), {"?"})
        self.judge(UNDECIDED, {"parse": 5000}, {"parse": 15000}, (1, 1))

    def test_small_growths_add_up(self):
        many = {f"f{i}": 200 for i in range(40)}
        said = self.judge(REGRESSION, many, scaled(many, 1.2)).stderr
        self.assertEqual(re.findall("regression: (.*) grew", said), ["the total of CPU_CLOCK"])

    def test_a_modest_slowdown_needs_runs_in_turns(self):
        old, new = repeated(EVEN, 5), repeated(scaled(EVEN, 1.1), 5)
        self.store(appended(old), appended(new, NOON + 50))
        self.gate(REGRESSION)
        self.store(appended(old), appended(new, NOON + 1000))
        self.assertIn("record the two sides in turns", self.gate(UNDECIDED).stderr)

    def test_an_improvement_on_a_slower_machine_is_no_regression(self):
        self.judge(UNDECIDED, EVEN, scaled({**EVEN, "parse": 500}, 1.6), (1, 1))

    def test_one_run_allows_for_a_function_that_waits_for_memory(self):
        self.judge(UNDECIDED, EVEN, {**EVEN, "store": 3500}, (1, 1))
        self.judge(REGRESSION, EVEN, {**EVEN, "store": 2800})
        self.judge(REGRESSION, EVEN, {**EVEN, "store": 2800, "parse": 1200}, (1, 1))
        self.judge(UNDECIDED, {**EVEN, "parse": 1000}, {**EVEN, "parse": 200, "store": 2800},
                   (1, 1))

    def test_one_lucky_run_does_not_outweigh_a_regression(self):
        self.judge(UNDECIDED, {**EVEN, "store": 6000}, {**EVEN, "parse": 3000, "store": 3000},
                   (1, 1))

    def test_work_that_moves_is_no_regression(self):
        rest = {"render": 2000, "store": 2000}
        for new in {**rest, "parse_fast": 2000}, {**rest, "render": 4000}:
            self.judge(PASS, EVEN, new)
        said = self.judge(PASS, EVEN, {**EVEN, "parse": 100, "parse_fast": 600}).stderr
        self.assertIn("outweighed by gains elsewhere: parse_fast", said)
        self.judge(REGRESSION, EVEN, {**rest, "parse_fast": 4000})

    def test_a_total_that_fell_by_less_than_the_limit_does_not_fail(self):
        for runs in (1, 1), (5, 5):
            self.judge(UNDECIDED, EVEN, {**EVEN, "parse": 1000, "store": 2820}, runs)

    def test_unsampled_work_fails_only_if_it_adds_to_the_total(self):
        long_tasks = {**EVEN, "unsampled": 300}
        short_tasks = {**EVEN, "parse": 500, "unsampled": 1800}
        self.judge(PASS, long_tasks, short_tasks)
        self.judge(PASS, short_tasks, long_tasks)
        self.assertIn("[unsampled] in app grew",
                      self.judge(REGRESSION, long_tasks, {**EVEN, "unsampled": 700}).stderr)
        self.judge(REGRESSION, long_tasks, {**long_tasks, "parse": 2400})

    def test_a_new_function_fails_even_if_it_runs_in_one_phase(self):
        self.store(spend(spend(recording(), EVEN), EVEN),
                   spend(spend(spend(recording(), EVEN), {"f0": 3600}), EVEN))
        self.assertEqual(marks(self.gate(REGRESSION).stdout)["f0"], "+++")

    def test_runs_that_differ_widely_decide_nothing(self):
        wild = [scaled(EVEN, factor) for factor in (1, 1.4, .7)]
        self.store(appended(wild), appended(wild))
        self.assertIn("from run to run", self.gate(UNDECIDED).stderr)

    def test_too_few_samples_says_how_many_would_do(self):
        few = {"parse": 200, "render": 800}
        said = self.judge(UNDECIDED, few, few, (1, 1), points=2).stderr
        needed = int(re.search(r"takes about (\d+) ", said)[1])
        for factor, status in (1, PASS), (.8, UNDECIDED):
            more = scaled(few, factor * needed / 1000)
            self.judge(status, more, more, (1, 1), points=2)

    def test_a_handful_of_samples_decides_nothing(self):
        for new in "parse", "render":
            self.judge(UNDECIDED, {"parse": 3}, {new: 3}, (1, 1))

    def test_json_has_the_verdict_and_each_cost(self):
        self.judge(UNDECIDED, EVEN, scaled(EVEN, 2), (1, 1))
        report = json.loads(self.gate(UNDECIDED, "--json").stdout)
        self.assertEqual((report["gate"]["verdict"], report["gate"]["limit"]),
                         ("too-little-data", 5))
        cost, = report["rows"][0]["costs"]
        self.assertEqual((cost["old"], cost["new"], round(cost["points"]), cost["finding"]),
                         (2000 * MS, 4000 * MS, 33, "too-little-data"))

    def test_refusals(self):
        self.store(spend(recording(), EVEN), spend(recording(events=[event()]), EVEN))
        self.assertIn("counted CPU_CLOCK and the new one CPU_CYCLES", self.gate(1).stderr)
        self.assertIn("--include-symbols", self.gate(1, "-i", "parse").stderr)
        for points in "0", "-1", "nan", "two", "", "101":
            self.assertIn("percentage points", self.gate(1, points=points).stderr)
        self.assertIn("needs a differential", self.gate(1, sides=()).stderr)
        self.assertIn("no profile", self.gate(1, "--session-dir=.").stderr)


class MissingSamples(GateTest):
    @staticmethod
    def lossy(fraction, cause="ring-full", costs=None):
        session = recording().lose(cause, round(6000 * fraction))
        return spend(session, scaled(costs or EVEN, 1 - fraction))

    def test_heavy_loss_on_either_side_decides_nothing(self):
        whole = spend(recording(), EVEN)
        for sides in ((whole, self.lossy(.78)), (self.lossy(.78), whole),
                      (whole, self.lossy(.78, costs={**EVEN, "parse": 1000, "store": 3000}))):
            self.store(*sides)
            done = self.gate(UNDECIDED, points=100)
            self.assertIn("lost 78% of its CPU_CLOCK samples", done.stderr)
            self.assertEqual(set(marks(done.stdout).values()), {"?"})

    def test_light_loss_is_noise(self):
        self.store([self.lossy(.08)] * 5, appended(repeated(EVEN, 5)))
        self.gate(UNDECIDED)
        self.gate(PASS, points=15)
        self.store(self.lossy(.01), spend(recording(), {**EVEN, "parse": 5000}))
        self.gate(REGRESSION)

    def test_filtered_samples_are_no_loss(self):
        self.store(spend(recording(), EVEN), spend(recording().lose("filtered", 9000), EVEN))
        self.gate(PASS)

    def test_a_command_that_was_cut_short_does_not_pass(self):
        self.store(spend(recording(), EVEN), [])
        spend(recording(), scaled(EVEN, .5)).write(self.data, "new", finished=False)
        self.assertIn("cut short", self.gate(UNDECIDED).stderr)

    def test_a_run_with_uncounted_losses_does_not_pass(self):
        for note in ("the kernel throttled the sampling",
                     "processes started or mapped code faster than that could be followed",
                     "cycles was counted for 0% of the time; it has next to no samples"):
            self.store(spend(recording(), EVEN), spend(recording(notes=note), EVEN))
            self.assertIn("new profile lacks an unknown number", self.gate(UNDECIDED).stderr)

    def test_other_notes_are_no_loss(self):
        for note in "the kernel is not sampled", "its weights are scaled to the whole":
            self.store(spend(recording(), EVEN), spend(recording(notes=note), EVEN))
            self.gate(PASS)


class Costs(GateTest):
    @staticmethod
    def busy(session, seconds, costs=None):
        for _ in range(seconds):
            spend(session, costs or EVEN)
        return session

    def test_runs_count_alike_in_one_session_or_many(self):
        self.store([spend(recording(), EVEN)] * 2 + [appended([EVEN] * 3)], appended([EVEN] * 17))
        self.assertEqual(self.totals(PASS), ("run", 6000, 6000))

    def test_weight_counts_and_not_samples(self):
        faster = recording(events=[event("CPU_CLOCK", 0, frequency=4000, timed=1)])
        for name, ms in EVEN.items():
            faster.add(4 * ms, APP.at(name), weight=ms * MS)
        self.store(spend(recording(), EVEN), faster.tick())
        self.assertEqual(self.totals(PASS), ("run", 6000, 6000))

    def test_a_step_of_the_clock_makes_no_second_run(self):
        for step in -500, 500:
            split = spend(recording(uptime=70), scaled(EVEN, 1.5))
            spend(split.append_run(NOON + 1 + step, uptime=71.01), scaled(EVEN, 1.5))
            self.store(appended(repeated(EVEN, 5)), split)
            self.assertEqual(self.totals(UNDECIDED), ("run", 6000, 18000))
        twice = spend(spend(recording(uptime=70), EVEN).append_run(NOON + 1.01, uptime=71.01), EVEN)
        self.store(spend(recording(), EVEN), twice)
        self.assertEqual(self.totals(PASS), ("run", 6000, 6000))

    def test_all_but_commands_are_judged_per_second(self):
        for target in "", "pid 7", "pid 7,8":
            self.store(self.busy(recording(target), 5), self.busy(recording(target), 20))
            self.assertEqual(self.totals(PASS), ("second", 6000, 6000))
        self.store(self.busy(recording("pid --all"), 5), self.busy(recording("pid --all"), 20))
        self.assertEqual(self.totals(UNDECIDED), ("run", 30000, 120000))

    def test_idle_seconds_count_and_pauses_between_runs_do_not(self):
        idle = self.busy(recording(""), 5)
        idle.elapsed_ns += 10 * 10 ** 9
        self.busy(self.busy(idle, 2).append_run(NOON + 1000), 3)
        self.store(self.busy(recording(""), 5), idle)
        self.assertEqual(self.totals(None), ("second", 6000, 3000))

    def test_time_ranges_are_judged_per_second(self):
        self.store(self.busy(self.busy(recording(), 10), 20, {**EVEN, "store": 5000}), [])
        for old, new in ("0-10", "10-"), ("2.4-6.7", "11.6-29.2"), ("1-3,2-5,8-10", "12-14,20-99"):
            sides = "session:old0", "{", f"time:{old}", "}", "{", f"time:{new}", "}"
            self.assertEqual(self.totals(REGRESSION, sides=sides), ("second", 6000, 9000))

    def test_a_time_range_counts_its_idle_edges(self):
        session = self.busy(recording(""), 4)
        session.elapsed_ns += 6 * 10 ** 9
        self.store(self.busy(session, 4), [])
        sides = "session:old0 { time:0-4 } { time:7-13 }".split()
        self.assertEqual(self.totals(None, sides=sides), ("second", 6000, 3000))

    def test_idle_edges_count_by_tenths_where_the_slices_are_tenths(self):
        session = recording("")
        for _ in range(5):
            spend(session, {"parse": 80}, .1).elapsed_ns += 900 * MS
        self.store(session, [])
        sides = "session:old0 { time:0.98-3.98 } { time:0.7-3.7 }".split()
        self.assertEqual(self.totals(None, sides=sides), ("second", 80, 80))

    def test_one_short_run_proves_no_more_in_finer_slices(self):
        def run(seconds, store):
            session = recording("")
            for _ in range(10 * seconds):
                spend(session, {"parse": 200, "render": 200, "store": store}, .1)
            return session

        for seconds, status in (2, UNDECIDED), (5, REGRESSION):
            self.store(run(seconds, 200), run(seconds, 280))
            self.gate(status)

    def test_time_ranges_that_take_whole_runs_are_judged_per_run(self):
        self.store(appended(repeated(EVEN, 5) + repeated(scaled(EVEN, 2), 5)), [])
        sides = "session:old0 { time:0-450 } { time:450- }".split()
        self.assertEqual(self.totals(REGRESSION, sides=sides), ("run", 6000, 12000))

    def test_a_burst_in_a_service_is_too_little_data(self):
        self.store(self.busy(recording(""), 10),
                   self.busy(spend(self.busy(recording(""), 4), {**EVEN, "f0": 18000}), 5))
        self.assertEqual(marks(self.gate(UNDECIDED).stdout)["f0"], "?")

    def test_each_event_is_judged_over_the_runs_that_have_it(self):
        def with_faults(faults):
            return spend(recording(events=[CLOCK, event("page-faults", 1)])
                         .add(faults, APP.at("store"), event=1), EVEN)

        self.store([with_faults(900)] * 2 + [spend(recording(), EVEN)] * 3, [with_faults(900)] * 2)
        self.gate(PASS)
        self.store([with_faults(900)] * 2, [with_faults(1800)] * 2)
        said = self.gate(REGRESSION).stderr
        self.assertEqual(set(re.findall(r"regression: .*total of (\S+?),? ", said)),
                         {"page-faults"})

    def test_threads_and_generated_code_pair_across_runs(self):
        def script(pid, ms):
            code = Image("anon", {"JS:hot": (0x1000, 16)}, kind=ANONYMOUS, tgid=pid)
            return spend(recording().add(ms, code.at("JS:hot"), weight=ms * MS, tgid=pid, tid=pid),
                         EVEN)

        self.store([script(pid, 1000) for pid in (1, 2, 3)], [script(pid, 1000) for pid in (4, 5)])
        self.gate(PASS)
        self.store([script(pid, 1000) for pid in (1, 2, 3)], [script(pid, 2400) for pid in (4, 5)])
        self.assertRegex(self.gate(REGRESSION).stderr, "regression: JS:hot .* by 20.00 points")

    def test_builds_in_two_folders_pair_by_file_name(self):
        libraries = (Image(f"/{side}/libwork.so", {"work": (0, 16)}) for side in ("old", "new"))
        self.store(*(spend(recording().add(9000, library.at("work"), weight=9000 * MS), EVEN)
                     for library in libraries))
        self.assertEqual(set(marks(self.gate(PASS).stdout).values()), {"~"})

    def test_a_session_of_oprofile_is_one_run(self):
        for name, samples in ("old1", 5000), ("old2", 5010), ("new1", 9000), ("new2", 9010):
            write_legacy_file(self.data / "samples" / name / "{root}/opt/app/{dep}/{root}/opt/app" /
                              "CPU_CYCLES.100000.0.all.all.all", [(0x100, samples)])
        self.assertEqual(self.totals(REGRESSION)[0], "run")


@alone
class NoisyMachine(GateTest):
    """The speed wanders by 7% over several runs, and each function's by 3% from run to run."""

    @staticmethod
    def simulate(random, plan):
        speed = random.gauss(0, .07)
        for costs in plan:
            speed = .8 * speed + random.gauss(0, .042)
            yield {name: binomial(random, 100000, ms * (1 + speed) * random.gauss(1, .03) / 100000)
                   for name, ms in costs.items()}

    def statuses(self, new, runs, in_turns, trials):
        random, seen = Random(1), Counter()
        for _ in range(trials):
            if in_turns:
                done = list(self.simulate(random, [EVEN, new] * runs))
                self.store(appended(done[::2]), appended(done[1::2], NOON + 50))
            else:
                done = list(self.simulate(random, [EVEN] * runs + [new] * runs))
                self.store(appended(done[:runs]), appended(done[runs:], NOON + 100 * runs))
            seen[self.gate(None).returncode] += 1
        print(f"{new}, {runs} a side{', in turns' * in_turns}: {dict(sorted(seen.items()))}")
        self.assertNotIn(1, seen)
        return seen

    @slow
    def test_false_alarms_are_rare(self):
        for runs, in_turns in (1, False), (2, False), (5, False), (5, True):
            self.assertLessEqual(self.statuses(EVEN, runs, in_turns, 100)[REGRESSION], 5)

    @slow
    def test_improvements_pass_and_regressions_fail(self):
        for runs in 1, 5:
            self.assertEqual(self.statuses({**EVEN, "parse": 500}, runs, True, 20)[REGRESSION], 0)
            self.assertEqual(self.statuses({**EVEN, "parse": 5000}, runs, True, 20)[REGRESSION], 20)
        self.assertEqual(self.statuses(scaled(EVEN, 1.3), 5, True, 20)[REGRESSION], 20)
        self.assertEqual(self.statuses(scaled(EVEN, 3), 1, True, 20)[UNDECIDED], 20)
