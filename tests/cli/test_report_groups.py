# SPDX-License-Identifier: GPL-2.0-or-later
"""--by, --diff and --ratio, on sessions whose counts are known."""
import json
import textwrap

from support.fleet import edit
from support.sessions import THREAD, Image, ReportTest, Session, event

FUNCTIONS = {name: (0x100 * (i + 1), 16) for i, name in enumerate("main scan sort log".split())}
DB, WEB = Image("/opt/db", FUNCTIONS), Image("/opt/web", FUNCTIONS)
LIBC = Image("/lib/libc.so", {"memcpy": (0x100, 16)})
CLOCK = event("CPU_CLOCK", 10 ** 6, timed=1)


class Groups(ReportTest):
    def setUp(self):
        super().setUp()
        db = {"application": DB, "cgroup": "/db"}
        (Session().add(50, DB.at("main"), DB.at("scan"), comm="reader", task=(7, 8, 0), **db)
         .add(2, DB.at("main"), DB.at("scan"), comm="db", task=(7, 8, 1), **db)
         .add(18, DB.at("main"), LIBC.at("memcpy"), comm="db", task=(7, 7, 1), **db)
         .add(10, DB.at("main"), DB.at("scan"), comm="db", task=(9, 9, 1), **db)
         .add(20, WEB.at("main"), LIBC.at("memcpy"), comm="web", cgroup="/web", task=(3, 3, 0))
         .write(self.data))

    def test_each_key(self):
        for key, expected in [("process", "70 db (7), 20 web (3), 10 db (9)"),
                              ("thread", "52 reader (8), 20 web (3), 18 db (7), 10 db (9)"),
                              ("comm", "50 reader, 30 db, 20 web"), ("cgroup", "80 /db, 20 /web"),
                              ("cpu", "70 0, 30 1"), ("application", "80 db, 20 web"),
                              ("image", "62 db, 38 libc.so"), ("file", "62 [db], 38 [libc.so]")]:
            rows = [line.split(None, 2) for line in self.report("-n", f"--by={key}").splitlines()]
            self.assertEqual(", ".join(f"{row[0]} {row[2]}" for row in rows), expected)
        self.assertEqual(self.counts("--by=process,cpu", "-i", "memcpy", key="group")[1],
                         ({"process": "/opt/db", "tgid": 7, "cpu": 1}, 18))

    def test_with_symbols(self):
        self.assertEqual(self.table("-l", "--by=cgroup,process"), textwrap.dedent("""\
            samples  %        cgroup  process  image name  symbol name
            52       52.0000  /db     db (7)   db          scan
            20       20.0000  /web    web (3)  libc.so     memcpy
            18       18.0000  /db     db (7)   libc.so     memcpy
            10       10.0000  /db     db (9)   db          scan
            """))

    def test_ids_and_the_start_of_a_containers_name_stay_on_a_narrow_screen(self):
        name = "docker-3f9c01aa" + "0" * 56 + ".scope"
        (Session().add(1, DB.at("scan"), cgroup=f"/system.slice/{name}", task=(4194000, 8, 0))
         .add(1, LIBC.at("memcpy"), application=Image("/opt/" + "long" * 9), task=(4194001, 9, 0))
         .write(self.data, "wide"))
        lines = self.report("-ln", "--by=cgroup,process", "--width=80", "session:wide").splitlines()
        self.assertEqual([line[18:] for line in lines],
                         ["docker-3f9c01aa00000...  db (4194000)              scan",
                          "(unknown)                longlonglong...(4194001)  memcpy"])

    def test_groups_are_the_roots_of_trees(self):
        def names(*words):
            return [line[width:] for line in self.report("-n", *words).splitlines()
                    for width in [48 if "--tree" in words else 30]]

        self.assertEqual(names("--tree", "--by=cgroup"),
                         ["/db", "`- main", "   |- scan", "   `- memcpy",
                          "/web", "`- main", "   memcpy"])
        self.assertEqual(names("--tree=callers", "--by=process", "-t", "15"),
                         ["db (7)", "|- scan", "|  main", "`- memcpy", "   main",
                          "web (3)", "`- memcpy", "   main"])

    def test_separated_threads_make_rows_and_no_columns(self):
        session = Session(separation=THREAD)
        for tid in range(1, 21):
            session.add(tid, DB.at("scan"), tgid=tid, tid=tid)
        session.write(self.data, "many")
        self.assertEqual(self.counts("--by=comm", "session:many", key="group"),
                         [({"comm": "demo"}, 210)])

    def test_the_hosts_of_runs(self):
        (Session().add(3, DB.at("scan")).tick().append_run(5).add(4, DB.at("scan")).tick()
         .write(self.data, "moved"))
        for key in "host", "process", "cgroup":
            self.assertIn(f"has no {key}", self.refusal("opreport", f"--by={key}", "session:moved"))
        edit(self.data / "samples/moved", "UPDATE runs SET host = 'h' || (wall_start_ns > 0)")
        self.assertEqual(self.counts("--by=host", "session:moved", key="group"),
                         [({"host": "h1"}, 4), ({"host": "h0"}, 3)])


class Diff(ReportTest):
    def record(self, name, program, runs, **costs):
        session = Session(program, events=[CLOCK], target="./db")
        for run in range(runs):
            if run:
                session.append_run(10 * run)
            for function, cost in costs.items():
                session.add(cost, program.at("main"), program.at(function))
            session.tick()
        session.write(self.data, name)

    def test_the_largest_change_comes_first(self):
        self.record("previous", DB, 1, scan=1000, sort=900, log=100)
        self.record("current", Image("/new/db", FUNCTIONS), 1, scan=1000, sort=30, main=40)
        done = self.run_command("opreport", "--diff")
        self.assertIn("one run does not show the noise", done.stderr)
        self.assertEqual(self.table("--diff"), textwrap.dedent("""\
            CPU_CLOCK in ms per run (runs: 1 old, 1 new); ~ within noise, ? not proven
                old     new  change       %   symbol name
             2000.0  1070.0  -930.0   -46.5   (total)
              900.0    30.0  -870.0   -96.7   sort
              100.0     0.0  -100.0    gone   log
                0.0    40.0   +40.0     new   main
             1000.0  1000.0    +0.0    +0.0   (smaller changes)
            """))
        for words, expected in [("-t0", "1000.0 1000.0 +0.0 +0.0~ scan"),
                                ("--total -i main", "2000.0 1070.0 -930.0 -46.5 main"),
                                ("--by=comm", "2000.0 1070.0 -930.0 -46.5 demo"),
                                ("--focus=sort", "900.0 30.0 -870.0 -96.7 sort"),
                                ("--tree", "1000.0 1000.0 +0.0 +0.0 `- scan")]:
            last = self.report("--diff", *words.split()).splitlines()[-1]
            self.assertEqual(last.split(), expected.split())

    def test_costs_are_per_run(self):
        self.record("previous", DB, 5, scan=400, sort=600)
        self.record("current", DB, 3, scan=400, sort=300)
        document = json.loads(self.report("--diff", "--json"))
        total, = document["diff"]["totals"]
        self.assertEqual((document["diff"]["per"], total["old"], total["change"]),
                         ("run", 1e9, -3e8))
        self.assertLess(total["noise"], 3e7)
        self.assertEqual([(row["symbol"], row["changes"][0]["new"]) for row in document["rows"]],
                         [("sort", 3e8)])
        self.assertNotIn("gate", document)

    def test_a_run_without_the_chosen_function_counts(self):
        for name, costs in ("previous", (400, 0, 0, 0)), ("current", (100, 100, 100, 100)):
            session = Session(DB, events=[CLOCK], target="./db")
            for run, cost in enumerate(costs):
                if run:
                    session.append_run(10 * run)
                if cost:
                    session.add(cost, DB.at("main"), DB.at("sort"))
                session.add(50, DB.at("main"), DB.at("scan")).tick()
            session.write(self.data, name)
        for choice in "--focus=sort", "--ignore=scan", "-isort":
            total, = json.loads(self.report("--diff", "--json", choice))["diff"]["totals"]
            self.assertEqual((total["old"], total["new"]), (1e8, 1e8), choice)

    def test_a_run_without_any_wait_counts(self):
        for name, waits in ("previous", (400, 0, 0, 0)), ("current", (100, 100, 100, 100)):
            session = Session(DB, events=[CLOCK, event("OFF_CPU", 0, timed=1)], target="./db")
            for run, wait in enumerate(waits):
                if run:
                    session.append_run(10 * run)
                if wait:
                    session.add(wait, DB.at("main"), DB.at("log"), event=1, weight=wait * 10 ** 6)
                session.add(50, DB.at("main"), DB.at("scan")).tick()
            session.write(self.data, name)
        for terms in [], ["event:OFF_CPU"]:
            total = json.loads(self.report("--diff", "--json", *terms))["diff"]["totals"][-1]
            self.assertEqual((total["old"], total["new"]), (1e8, 1e8))

    def test_one_side_has_no_waits(self):
        events = [CLOCK, event("OFF_CPU", 0, timed=1)]
        for name, recorded in ("busy", events), ("blind", events[:1]), ("waiting", events):
            session = Session(DB, events=recorded, target="./db")
            if name == "waiting":
                session.add(100, DB.at("main"), DB.at("log"), event=1, weight=10 ** 9)
            session.add(50, DB.at("main"), DB.at("scan")).write(self.data, name)
        for old, new, expected in (("busy", "waiting", "0.0 1000.0 +1000.0 new? log"),
                                   ("waiting", "busy", "1000.0 0.0 -1000.0 gone log")):
            sides = f"{{ session:{old} }} {{ session:{new} }}".split()
            self.assertEqual(self.report("--diff", *sides).splitlines()[-1].split(),
                             expected.split())
            for words in "-l", "-c", "--tree", "-l --confidence", "--diff --total", "--diff --json":
                self.assertNotRegex(self.report(*words.split(), *sides), r"\b(nan|inf)\b")
        self.assertIn("the new profile did not record OFF_CPU", self.refusal(
            "opreport", "--diff", *"{ session:waiting } { session:blind }".split()))

    def test_ranges_of_time_are_compared_per_second(self):
        session = Session(events=[CLOCK])
        for second in range(10):
            session.add(100, WEB.at("log"), comm="web").add(
                700 if second >= 8 else 50, DB.at("sort"), comm="db").tick()
        session.write(self.data)
        lines = self.table("--diff", "-l", "--by=comm", *"{ time:0-8 } { time:8-10 }".split())
        self.assertRegex(lines, r"per second \(8.0 s old, 2.0 s new\).*\n.*\n +150.0 +800.0 .*\n"
                                r" +50.0 +700.0 +\+650.0 +\+1300.0 +[\d.]+ +db +sort\n")


class Ratio(ReportTest):
    def test_instructions_per_cycle(self):
        (Session(DB, events=[event("INST_RETIRED", 50000), event()])
         .add(600, DB.at("scan")).add(100, DB.at("scan"), event=1)
         .add(100, DB.at("sort")).add(200, DB.at("sort"), event=1)
         .add(4, DB.at("log")).add(2, DB.at("log"), event=1).write(self.data))
        lines = self.table("-l", "--ratio").splitlines()
        self.assertEqual(lines[0], "ratio: INST_RETIRED per CPU_CYCLES, overall 1.17")
        self.assertEqual([line.split()[4:6] for line in lines[2:]],
                         [["3.00", "scan"], ["0.25", "sort"], ["-", "log"]])
        self.assertEqual(self.report("-n", "--ratio").split()[4], "1.17")
        rows = json.loads(self.report("-l", "--json", "--ratio=cpu_cycles/inst_retired"))["rows"]
        self.assertEqual(rows[1]["ratio"], 4)
        self.assertIn("two events", self.refusal("opreport", "--ratio", "event:CPU_CYCLES"))
        self.assertIn("INST_RETIRED, CPU_CYCLES", self.refusal("opreport", "--ratio=a/b"))
