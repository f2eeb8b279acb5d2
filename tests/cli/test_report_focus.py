# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing stacks and frames, total costs and tree depth, on sessions whose stacks are known."""
import gzip
import json
import re
import textwrap

from support.sessions import (CUT, KERNEL, RUNTIME, SOURCES, Image, ReportTest, Session, build_demo,
                              event, shared_demo)


def image(path, names, **options):
    return Image(path, {name: (0x100 * (i + 1), 16) for i, name in enumerate(names.split())},
                 **options)


APP = image("/opt/app", "main serve parse flush std::mutex::lock()")
LIBC = image("/lib/libc.so", "memcpy write start_thread")
LINUX = image("vmlinux", "sys_write schedule kthread", kind=KERNEL)
EVENTS = [event(), event("OFF_CPU", 0, timed=1)]
MS = 10 ** 6


def stack(names):
    return [next(each.at(name, 1) for each in (APP, LIBC, LINUX) if name in each.symbols)
            for name in names.split()]


class Stacks(ReportTest):
    def setUp(self):
        super().setUp()
        (Session(APP).add(40, *stack("main serve parse parse memcpy"))
         .add(10, *stack("main serve parse")).add(25, *stack("main serve flush write sys_write"))
         .add(15, *stack("main flush memcpy")).add(6, *stack("parse"), root=CUT)
         .add(4, *stack("kthread schedule")).write(self.data))

    def tree(self, *words):
        return [(row["depth"], row.get("symbol", "app"), row["counts"][0]["samples"],
                 *[count["samples"] for count in row.get("self_counts", ())])
                for row in json.loads(self.report("--json", *words))["rows"]]

    def test_focus_and_ignore(self):
        self.assertEqual(self.counts("-l", "--focus=flush"), [("sys_write", 25), ("memcpy", 15)])
        self.assertEqual(self.counts("-l", "--focus=parse,write", "--ignore=memcpy"),
                         [("sys_write", 25), ("parse", 16)])
        self.assertIn("--focus keeps 75.0% of CPU_CYCLES; 6.0% has cut stacks",
                      self.run_command("opreport", "--focus=serve").stderr)
        self.assertIn("keeps no sample", self.refusal("opreport", "--focus=absent"))

    def test_every_view_and_export_has_the_same_stacks(self):
        (Session(APP).add(25, *stack("main serve flush write sys_write"))
         .write(self.data, "expected"))
        chosen = "--focus=flush", "--ignore=memcpy"
        for words in ("opreport", "opreport -l", "opreport -d", "opreport -c", "opreport --tree",
                      "opreport -X", "opexport -f folded", "opexport -f callgrind"):
            with self.subTest(words):
                ours, theirs = [re.sub(r'title=".*?"|<options.*|cmd:.*', "",
                                       self.run_command(*words.split(), *more).stdout)
                                for more in (chosen, ["session:expected"])]
                self.assertEqual(ours, theirs)
        self.run_command("opexport", "-f", "pprof", "-o", "out", *chosen)
        self.assertNotIn(b"parse", gzip.decompress((self.folder / "out").read_bytes()))
        self.assertNotIn("parse", self.page_profile("--no-code", *chosen))

    def test_totals_count_a_recursion_once(self):
        self.assertEqual(self.table("--total", "-t50", "--separate=kernel"), textwrap.dedent("""\
            total    %        self     %        image name               symbol name
            90       90.0000  0              0  app                      main
            75       75.0000  0              0  app                      serve
            56       56.0000  16       16.0000  app                      parse
            55       55.0000  55       55.0000  libc.so                  memcpy
            """))
        self.assertEqual(self.counts("--sort=total")[0], ("main", 90))
        self.assertEqual(self.counts("--total", "--sort=self")[:2],
                         [("memcpy", 55), ("sys_write", 25)])
        self.assertEqual(self.report("-n", "--total", "-i", "flush").split(),
                         "40 40.0000 0 0 flush".split())

    def test_depth(self):
        self.assertEqual(self.tree("--tree", "--depth=1"),
                         [(0, "app", 100, 0), (1, "main", 90, 0), (1, "[truncated]", 6, 0),
                          (1, "kthread", 4, 0)])
        self.assertEqual(self.tree("--tree", "--depth=1", "--focus=serve")[2:],
                         [(2, "serve", 75, 0), (3, "parse", 50, 10), (3, "flush", 25, 0)])
        self.assertEqual(self.tree("--tree=callers", "--depth=1", "-i", "memcpy"),
                         [(0, "memcpy", 55), (1, "parse", 40), (1, "flush", 15)])

    def test_kernel_frames_leave_their_samples_to_the_caller(self):
        self.assertEqual(self.counts("-l", "--hide-kernel"),
                         [("memcpy", 55), ("write", 25), ("parse", 16), ("[kernel]", 4)])
        self.assertEqual(self.tree("--tree", "--hide-kernel", "--focus=sys_write")[-1],
                         (4, "write", 25, 25))
        self.assertEqual(self.counts("-l", "--charge=program"),
                         [("parse", 56), ("flush", 40), ("schedule", 4)])

    def test_options_that_do_not_go_together(self):
        for words in ("--depth=2", "--total -c", "--total --by=cpu", "--by=size", "--by=cpu -X",
                      "--diff -c", "--charge=me", "--focus="):
            with self.subTest(words):
                self.assertRegex(self.refusal("opreport", *words.split()), r"\Aopreport: .+\n\Z")


class Waits(ReportTest):
    def test_flat_views_charge_the_program(self):
        python = Image("[python]", kind=RUNTIME)
        session = Session(APP, events=EVENTS).add(7, *stack("main parse memcpy"))
        for weight, frames in [(50, stack("main flush write sys_write schedule")),
                               (30, stack("main serve std::mutex::lock() schedule")),
                               (15, stack("start_thread schedule")),
                               (5, [*stack("main"), (python, ("poll", "a.py", 1, 2)),
                                    *stack("flush schedule")])]:
            session.add(1, *frames, event=1, weight=weight * MS)
        session.write(self.data)

        def rows(*words):
            return {row["symbol"]: row["counts"][-1]["weight"] // MS
                    for row in json.loads(self.report("--json", *words))["rows"] if "symbol" in row}

        self.assertEqual(rows("-l"),
                         {"flush": 50, "serve": 30, "start_thread": 15, "poll": 5, "memcpy": 0})
        self.assertEqual(rows("-l", "--charge=sampled"), {"schedule": 100, "memcpy": 0})
        self.assertEqual(rows("-l", "--focus=sys_write"), {"flush": 50})
        self.assertEqual(rows("--tree=callers", "--depth=0", "event:OFF_CPU"), {"schedule": 100})

    def test_totals_beside_waits_fit_80_columns(self):
        (Session(APP, events=EVENTS).add(7, *stack("main parse"))
         .add(1, *stack("main flush schedule"), event=1, weight=8 * MS).write(self.data))
        self.assertEqual(self.table("--total", "--width=80").splitlines()[:2],
                         ["total %  self %   total ms self ms  symbol name",
                          "100.000        0  8        0        main"])
        self.assertLessEqual(max(map(len, self.table("--tree", "--width=80").splitlines())), 80)


class Lines(ReportTest):
    def setUp(self):
        super().setUp()
        self.demo = shared_demo()
        program = self.demo.program
        main, loop = program.on_line("main", "demo.c:15"), program.on_line("spin", "demo.c:7")
        (Session(program, events=EVENTS).add(50, main, loop, self.demo.library.at("mix"))
         .add(11, main, loop, (program, loop[1] + 1))
         .add(39, main, program.on_line("turn", "twist.h:3"))
         .add(1, main, loop, LIBC.at("write"), LINUX.at("schedule"), event=1, weight=8 * MS)
         .write(self.data))

    def margins(self, *words):
        listing = self.run_command("opannotate", *words).stdout
        return [(int(count), " ".join(text.partition("/*")[0].split()))
                for count, text in re.findall(r"(?m)^ *(\d+) +[\d.]+ :(.*)", listing)]

    def test_a_line_has_its_callees_and_its_inlined_code_once(self):
        loop, call = "while (n--) s += mix(n);", "return twist(n) + 1;"
        self.assertEqual(self.margins("-s", "--total", "event:CPU_CYCLES")[:2],
                         [(61, loop), (39, call)])
        listing = self.run_command("opannotate", "-s", "--total", "--context=0", "-t", "60",
                                   "event:CPU_CYCLES").stdout
        self.assertRegex(listing, r'demo.c"\n \* \n \* +100 100.000\n')
        self.assertEqual([text in listing for text in (loop, call, "mix.c")], [True, False, False])
        self.assertEqual([count for count, _ in self.margins("-a", "--total", "-i", "main",
                                                             "event:CPU_CYCLES")], [100])
        lines = self.counts("--by=line", "--total", "event:CPU_CYCLES", key="group")
        self.assertEqual([(group["line"], samples) for group, samples in lines],
                         [(15, 100), (7, 61), (1, 50), (13, 39), (3, 39)])

    def test_a_wait_is_on_the_line_that_blocked(self):
        self.assertEqual(self.margins("-s", "event:OFF_CPU"), [(8, "while (n--) s += mix(n);")])
        self.assertIn("turn total:     39", self.run_command("opannotate", "-s").stdout)

    def test_a_wait_in_a_system_header_is_on_the_line_of_its_call(self):
        header = '#line 1 "/usr/include/twist.h"\n' + SOURCES["twist.h"]
        program = build_demo(self.folder / "own", sources={"twist.h": header}).program
        (Session(program, events=EVENTS).add(1, program.on_line("turn", "twist.h:3"),
                                             LINUX.at("schedule"), event=1, weight=8 * MS)
         .write(self.data, "own"))
        self.assertEqual(self.margins("-s", "session:own"), [(8, "return twist(n) + 1;")])

    def test_the_page_misses_only_sources_that_matter(self):
        own = build_demo(self.folder / "own")
        (own.folder / "mix.c").unlink()
        for samples, is_missed in (1, False), (50, True):
            (Session(own.program).add(100, own.program.at("spin"))
             .add(samples, own.library.at("mix")).write(self.data, f"own{samples}"))
            said = self.run_command("opreport", "--html", f"session:own{samples}").stderr
            self.assertEqual("lacks 1 source file" in said, is_missed, said)

    def test_focus_in_listings_and_gmon(self):
        self.assertEqual(self.margins("-s", "--inline", "--focus=twist"),
                         [(39, "return n * n ^ 5;")])
        for name, words in ("all", []), ("part", ["--ignore=turn"]):
            self.run_command("opgprof", "-o", name, "event:CPU_CYCLES", *words)
        self.assertNotEqual((self.folder / "all").read_bytes(), (self.folder / "part").read_bytes())
