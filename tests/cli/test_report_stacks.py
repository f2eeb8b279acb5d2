# SPDX-License-Identifier: GPL-2.0-or-later
"""Trees, cut stacks, inlined frames and waiting, on sessions whose stacks are known."""
import json
import textwrap

from support.sessions import CUT, Image, ReportTest, Session, event, shared_demo

APP = Image("/opt/app", {name: (0x100 * (i + 1), 16)
                         for i, name in enumerate(["start", "main", "work", "rest", "leaf"])})


def stack(names):
    return [APP.at(name, 1) for name in names.split()]


class Trees(ReportTest):
    def setUp(self):
        super().setUp()
        (Session(APP).add(50, *stack("start main work")).add(20, *stack("start main work leaf"))
         .add(15, *stack("start main rest leaf")).add(5, *stack("start main"))
         .add(10, *stack("work leaf"), root=CUT).write(self.data))

    def rows(self, *words):
        return [(row["depth"], row.get("symbol", row["application"]), row["counts"][0]["samples"])
                for row in json.loads(self.report("--json", *words))["rows"]]

    def test_top_down(self):
        self.assertEqual(self.table("--tree", "/opt/app"), textwrap.dedent("""\
            total    %        self     %        symbol name
            100      100.000  0              0  app
            90       90.0000  0              0  |- start
            90       90.0000  5         5.0000  |  main
            70       70.0000  50       50.0000  |  |- work
            20       20.0000  20       20.0000  |  |  leaf
            15       15.0000  0              0  |  `- rest
            15       15.0000  15       15.0000  |     leaf
            10       10.0000  0              0  `- [truncated]
            10       10.0000  0              0     work
            10       10.0000  10       10.0000     leaf
            """))

    def test_callers(self):
        self.assertEqual(self.table("--tree=callers", "-i", "leaf"), textwrap.dedent("""\
            samples  %        symbol name
            45       100.000  leaf
            30       66.6667  |- work
            20       44.4444  |  |- main
            20       44.4444  |  |  start
            20       44.4444  |  |  app
            10       22.2222  |  `- [truncated]
            10       22.2222  |     app
            15       33.3333  `- rest
            15       33.3333     main
            15       33.3333     start
            15       33.3333     app
            """))

    def test_every_view_has_one_total_and_states_the_complete_stacks(self):
        for view in [], ["-l"], ["-d"], ["-c"], ["--tree"], ["--tree=callers"], ["-l", "--inline"]:
            report = json.loads(self.report("--json", *view))
            self.assertEqual(sum(row["counts"][0]["samples"] for row in report["rows"]
                                 if not row.get("depth")), 100, view)
            self.assertEqual(report["columns"][0]["complete_stacks"], 90)
            self.assertIn("; 90.0% of stacks complete)", self.report(*view))

    def test_a_cut_stack_is_called_by_truncated(self):
        work, = json.loads(self.report("--json", "-c", "-i", "work"))["rows"]
        self.assertEqual([(row["symbol"], row["counts"][0]["samples"]) for row in work["callers"]],
                         [("[truncated]", 10), ("main", 70)])

    def test_a_threshold_hides_branches_and_changes_no_count(self):
        self.assertEqual(self.rows("--tree", "-t", "20"), [
            (0, "/opt/app", 100), (1, "start", 90), (2, "main", 90), (3, "work", 70),
            (4, "leaf", 20)])
        self.assertEqual(self.rows("--tree=callers", "-t", "30")[4:], [(0, "leaf", 45),
                                                                       (1, "work", 30)])
        self.assertIn("50       50.0000  `- ", self.table("--tree=callers", "-t", "30"))
        self.assertIn("70.0000  50       50.0000", self.table("--tree", "-t", "30"))

    def test_tiny_branches_are_hidden_unless_asked_for(self):
        Session(APP).add(999, *stack("main work")).add(1, *stack("main rest")).write(self.data, "s")
        done = self.run_command("opreport", "--tree", "session:s")
        self.assertEqual(("rest" in done.stdout, "--threshold=0" in done.stderr), (False, True))
        self.assertIn("rest", self.report("--tree", "-t0", "session:s"))

    def test_programs_that_share_a_stack_stay_apart(self):
        (Session().add(3, *stack("main work"), application=Image("/bin/a"))
         .add(1, *stack("main work"), application=Image("/bin/b")).write(self.data, "two"))
        self.assertEqual(self.rows("--tree", "session:two"), [
            (0, "/bin/a", 3), (1, "main", 3), (2, "work", 3),
            (0, "/bin/b", 1), (1, "main", 1), (2, "work", 1)])

    def test_recursion_counts_a_sample_once(self):
        (Session(APP).add(6, *stack("main work rest work rest work"))
         .add(4, *stack("main work work work")).write(self.data, "deep"))
        work, = json.loads(self.report("--json", "-c", "-i", "work", "session:deep"))["rows"]
        shares = {role: {(row["symbol"], "self" in row): row["counts"][0]["percent"]
                         for row in work[role]} for role in ("callers", "callees")}
        self.assertEqual(shares, {
            "callers": {("main", False): 100, ("rest", False): 60, ("work", False): 40},
            "callees": {("work", True): 100, ("rest", False): 60, ("work", False): 40}})

    def test_a_very_deep_stack_stays_narrow(self):
        Session(APP).add(1, *stack("work rest " * 2048)).write(self.data, "deep")
        for view in "--tree", "--tree=callers":
            lines = self.report("-n", view, "session:deep").splitlines()
            self.assertEqual(len(lines), 4097)
            self.assertLess(max(map(len, lines)), 50)

    def test_differential(self):
        (Session(APP).add(35, *stack("start main work")).add(65, *stack("start rest"))
         .write(self.data, "old"))
        shown = self.table("--tree", "{", "session:old", "}", "{}")
        self.assertRegex(shown, r"70 +70.0000 +\+100.0000 +50 .* work\n")
        self.assertRegex(shown, r"65 +--- +--- .* rest\n")
        self.assertRegex(shown, r"15 +15.0000 +\+\+\+ .* rest\n")

    def test_refusals(self):
        for words, said in ((["--tree=up"], "callers"), (["--tree", "-c"], "does not go with"),
                            (["--inline"], "needs --symbols"), (["--tree", "-X"], "--tree")):
            self.assertIn(said, self.refusal("opreport", *words))


class Inlined(ReportTest):
    def setUp(self):
        super().setUp()
        program = shared_demo().program
        main = program.at("main", 8)
        (Session(program).add(7, main, program.on_line("turn", "twist.h:3"))
         .add(3, main, program.at("turn")).write(self.data))

    def test_symbols(self):
        self.assertEqual(self.counts("-l"), [("turn", 10)])
        self.assertIn("100.0% of stacks complete", self.run_command("opannotate", "-s").stdout)
        self.assertEqual([line.split()[::2] + line.split()[3:] for line in
                          self.report("-lgn", "--inline").splitlines()],
                         [["7", "twist.h:1", "[inlined]", "twist", "[inlined]"],
                          ["3", "demo.c:12", "turn"]])

    def test_calls_and_trees(self):
        twist, = json.loads(self.report("--json", "-c", "--inline", "-i", "twist"))["rows"]
        self.assertEqual((twist["inlined"], twist["callers"][0]["symbol"]), (True, "turn"))
        self.assertEqual(self.counts("--tree", "--inline", key="depth"),
                         [(0, 10), (1, 10), (2, 10), (3, 7)])
        self.assertRegex(self.report("--tree=callers", "--inline"),
                         r"7 .* twist \[inlined\]\n7 .* turn\n7 .* main\n")

    def test_an_image_that_is_gone_keeps_its_frames(self):
        Session(APP).add(2, *stack("main work")).write(self.data, "gone")
        done = self.run_command("opreport", "--tree", "--inline", "session:gone")
        self.assertEqual((done.stdout.count(" work\n"), done.stderr.count("/opt/app;")), (1, 1))


class Waiting(ReportTest):
    def test_off_cpu_is_shown_as_time(self):
        (Session(APP, events=[event(), event("OFF_CPU", 0, timed=1)]).add(5, *stack("main work"))
         .add(1, *stack("main rest"), event=1, weight=300_400_000)
         .add(50, *stack("main leaf"), event=1, weight=99_600_000).write(self.data))
        self.assertEqual(self.table("-l", "event:OFF_CPU"), textwrap.dedent("""\
            ms       %        symbol name
            300      75.1000  rest
            100      24.9000  leaf
            """))
        self.assertRegex(self.table(), r"OFF_CPU\|\n.* ms\|      %\|\n-+\n +5 100.000 +400 100.000")
        self.assertRegex(self.table("--tree"), r"total ms.*self ms(.*\n)*0 .* 300 +75.1000 .* rest")
