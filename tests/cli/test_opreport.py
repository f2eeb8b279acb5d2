# SPDX-License-Identifier: GPL-2.0-or-later
"""opreport's layouts and options, on sessions whose counts are known."""
import random
import textwrap
from collections import Counter
from pathlib import Path

from support.sessions import (ANONYMOUS, COMPLETE, CPU, CUT, FLAT, KERNEL, LIB, THREAD, Image,
                              ReportTest, Session, event, shared_demo, usual_session)

APP = Image("/opt/app", {"main": (0x100, 16), "work": (0x200, 64), "rest": (0x300, 16)})
TOOL = Image("/opt/tool", {"main": (0x100, 16)})
LIBRARY = Image("/lib/libm.so", {"sin": (0x10, 32)})
VMLINUX = Image("vmlinux", {"schedule": (0x40, 32)}, kind=KERNEL)
RULE = "-" * 79


def text(block):
    return textwrap.dedent(block).replace("RULE", RULE).replace("<TAB>", "\t")


class Layouts(ReportTest):
    def setUp(self):
        super().setUp()
        (Session(APP).add(40, APP.at("work", 8)).add(20, APP.at("work", 4))
         .add(35, LIBRARY.at("sin")).add(5, APP.at("rest")).write(self.data))

    def test_by_image(self):
        self.assertEqual(self.report(), text("""\
            CPU: ARM Cortex-A15, speed 1500 MHz (estimated), source perf
            Counted CPU_CYCLES events (Ticks; precision 0) with a unit mask of 0x00 \
(No unit mask) count 100000
            CPU_CYCLES:100000|
              samples|      %|
            ------------------
                  100 100.000 app
            <TAB>CPU_CYCLES:100000|
            <TAB>  samples|      %|
            <TAB>------------------
            <TAB>       65 65.0000 app
            <TAB>       35 35.0000 libm.so
            """))

    def test_by_symbol_needs_no_binary(self):
        self.assertEqual(self.table("-l"), text("""\
            samples  %        image name               symbol name
            60       60.0000  app                      work
            35       35.0000  libm.so                  sin
            5         5.0000  app                      rest
            """))

    def test_addresses_and_running_totals(self):
        self.assertEqual(self.table("-lwaf"), text("""\
            vma      samples  cum. samples  %        cum. %     image name               symbol name
            00000200 60       60            60.0000  60.0000    /opt/app                 work
            00000010 35       95            35.0000  95.0000    /lib/libm.so             sin
            00000300 5        100            5.0000  100.000    /opt/app                 rest
            """))

    def test_details_are_shares_of_their_symbol_or_of_all(self):
        self.assertEqual(self.table("-d", "-t", "50"), text("""\
            vma      samples  %        symbol name
            00000200 60       60.0000  work
              00000204 20       33.3333
              00000208 40       66.6667
            """))
        self.assertIn("  00000204 20       20.0000\n", self.table("-d%"))

    def test_symbol_filters_change_the_whole_and_thresholds_do_not(self):
        self.assertEqual(self.report("-ln", "-i", "work,rest"),
                         "60       92.3077  work\n5         7.6923  rest\n")
        self.assertEqual(self.report("-ln", "-e", "work,sin"), "5        100.000  rest\n")
        self.assertEqual(self.report("-ln", "-t", "35.5%"), "60       60.0000  work\n")
        self.assertIn("no sampled symbol is named 'wor'",
                      self.refusal("opreport", "-l", "-i", "wor"))

    def test_sorting(self):
        for words, expected in [("-r", "rest sin work"), ("-s symbol", "rest sin work"),
                                ("-s vma", "sin work rest"), ("-s image", "work rest sin"),
                                ("-f -s image,symbol", "sin rest work"),
                                ("-s app-name -r", "rest sin work")]:
            with self.subTest(words):
                self.assertEqual([row[0] for row in self.counts("-l", *words.split())],
                                 expected.split())

    def test_options_that_do_not_go_together(self):
        for words in ["-c -d", "-X -a", "-X -%", "-X --json", "-w", "-g", "-a", "-i a", "-e a",
                      "-s vma", "-l -%", "-m lib -x", "{ session:current } {}",
                      "-d { session:current } {}", "-X { session:current } {}", "-t 101", "-t nan",
                      "-t 5x", "-m cpus", "-s size", "-D fancy", "-R /nowhere", "--frobnicate"]:
            with self.subTest(words):
                self.assertRegex(self.refusal("opreport", *words.split()), r"\Aopreport: .+\n\Z")

    def test_output_file_is_left_alone_by_a_failure(self):
        self.assertEqual(self.report("-l", "-o", "out"), "")
        self.refusal("opreport", "-o", "out", "event:NONE")
        self.assertEqual((self.folder / "out").read_text(), self.report("-l"))


class Rows(ReportTest):
    def test_shares_follow_weight_and_the_count_is_the_mean_period(self):
        (Session(APP, events=[event(count=0, frequency=997, precise=2)])
         .add(10, APP.at("work"), weight=9000).add(30, APP.at("rest"), weight=3000)
         .write(self.data))
        self.assertIn("(Ticks; 997 Hz; precision 2) with a unit mask of 0x00 (No unit mask) "
                      "count 300\n", self.report())
        self.assertEqual(self.report("-ln", "count:300"),
                         "10       75.0000  work\n30       25.0000  rest\n")

    def test_extreme_numbers_and_long_names(self):
        far = Image("/a-name-that-is-wider-than-its-field", {"f": (1 << 40, 4)})
        Session(APP).add(1 << 33, far.at("f")).add(1, APP.at("rest")).write(self.data)
        self.assertEqual(self.report("-lnw"), text("""\
            0000010000000000 8589934592 100.000  a-name-that-is-wider-than-its-field f
            0000000000000300 1        1.2e-08  app                      rest
            """))

    def test_unknown_addresses_keep_every_view_at_one_total(self):
        bare = Image("/opt/bare")
        jit = Image("anon", kind=ANONYMOUS, tgid=7, segments=[(0x1000, 0x1000, 0x1000)])
        (Session(APP).add(9, APP.at("work")).add(4, APP.at("work", 64)).add(3, (APP, 1))
         .add(2, (bare, 5)).add(1, (jit, 0x1010)).write(self.data))
        self.assertEqual(self.counts("-l"), [("work", 9), ("(unknown)", 7), ("/opt/bare", 2),
                                             ("anon (tgid:7 range:0x1000-0x2000)", 1)])
        for view in [], ["-d"], ["-c"]:
            self.assertEqual(sum(row[1] for row in self.counts(*view, key="application")), 19)

    def test_many_rows_have_all_their_addresses_and_the_usual_order(self):
        generator = random.Random(1)
        names = {f"f{generator.randrange(10**6)}": (0x100 + 16 * i, 16) for i in range(60)}
        images = [Image(path, names) for path in ("/z/liba.so", "/a/libb.so")]
        session, truth = Session(), Counter()
        for _ in range(500):
            image, name = generator.choice(images), generator.choice(list(names))
            program, root = generator.choice((APP, TOOL)), generator.choice((FLAT, COMPLETE, CUT))
            session.add(1, image.at(name, generator.randrange(16)), application=program, root=root,
                        comm=generator.choice("ab"))
            truth[Path(image.path).name, Path(program.path).name, name] += 1
        session.write(self.data)
        rows = [[str(count), *key] for key, count in
                sorted(truth.items(), key=lambda item: (-item[1], item[0]))]
        for flags, wanted in (("-ln", rows), ("-lnr", rows[::-1])):
            self.assertEqual([line.split()[:1] + line.split()[2:]
                              for line in self.report(flags).splitlines()], wanted)

    def test_namesakes_stay_apart(self):
        old = Image("/opt/app", {"work": (0x200, 8)}, identity="build-id:11111111aa")
        new = Image("/opt/app", {"work": (0x200, 8)}, identity="build-id:22222222bb")
        session = Session().add(5, old.at("work")).add(3, new.at("work")).add(1, (new, 0x400))
        session.records.append(("name", session.number(new), 0x400, 8, "work"))
        session.write(self.data)
        self.assertEqual([line.split()[::2] for line in self.report("-ln").splitlines()],
                         [["5", "app@11111111"], ["3", "app@22222222"], ["1", "app@22222222"]])
        self.assertEqual(self.counts("-l", "image:/opt/app"),
                         [("work", 5), ("work", 3), ("work", 1)])

    def test_generations_of_jit_code_are_one_image(self):
        session = Session(APP)
        for generation, name in enumerate(["first", "second"]):
            code = Image("anon", {name: (0x1000, 16)}, kind=ANONYMOUS, tgid=7)
            code.generation = generation
            session.add(4 - generation, code.at(name)).add(1, (code, 0x2000))
        session.write(self.data)
        self.assertEqual(self.counts("-l"), [("first", 4), ("second", 3), ("(unknown)", 2)])
        self.assertEqual(self.counts("-m", "lib", key="application"), [("anon (tgid:7)", 9)])
        self.assertNotIn("--perf-basic-prof", self.run_command("opreport", "-l").stderr)

    def test_a_process_has_one_anonymous_image_and_one_row_for_each_name(self):
        session = Session(APP)
        for label, start, birth in ("anon", 0x1000, 5), ("[heap]", 0x8000, 5), ("anon", 0x1000, 6):
            code = Image(label, {"hot": (start + 8, 1)}, kind=ANONYMOUS, tgid=7,
                         segments=[(start, 0x1000, start)])
            code.mtime_ns = birth
            session.add(birth, code.at("hot"))
        session.write(self.data)
        self.assertEqual(self.counts("-l"), [("hot", 10), ("hot", 6)])
        self.assertEqual(self.counts("-l", key="address"), [("0x1008", 10), ("0x1008", 6)])
        self.assertEqual(self.counts("-m", "lib", key="application"),
                         [("anon (tgid:7)", 10), ("anon (tgid:7)", 6)])

    def test_unnamed_jit_code_is_one_row_a_process_with_one_hint(self):
        session = Session(Image("/usr/bin/java"))
        for tgid, generation in (7, 0), (7, 1), (8, 0):
            code = Image("anon", kind=ANONYMOUS, tgid=tgid)
            code.generation = generation
            session.add(1, (code, 0x1000)).add(1, (code, 0x2000))
        session.write(self.data)
        self.assertEqual(self.counts("-l"), [("anon (tgid:7)", 4), ("anon (tgid:8)", 2)])
        said = self.run_command("opreport", "-l", "{", "session:current", "}", "{}").stderr
        self.assertEqual((said.count("DumpPerfMapAtExit"), said.count("node")), (1, 0))

    def test_only_builds_that_are_shown_are_explained(self):
        session = Session(APP).add(90, APP.at("work"))
        for samples, digit in (9, "1"), (1, "2"):
            build = Image("/lib/libz.so", {"f": (0, 8)}, identity="build-id:" + digit * 10)
            session.add(samples, build.at("f"))
        session.write(self.data)
        for words, notes in ([], 2), (["-t", "5"], 1), (["-e", "f"], 0), (["lib-image:app"], 0):
            said = self.run_command("opreport", "-l", *words).stderr
            self.assertEqual(said.count("several builds"), notes, words)

    def test_idle_time_shows_without_separation(self):
        (Session(APP, separation=0).add(1, VMLINUX.at("schedule"))
         .add(3, VMLINUX.at("schedule"), application=Image("[idle]")).write(self.data))
        self.assertEqual(self.counts(key="application"), [("[idle]", 3), ("vmlinux", 1)])

    def test_names_are_inert(self):
        evil = Image("/opt/\x1b[2Jx\udcff", {"a\nb\x07": (0, 8)})
        Session(notes="no\x1b[1m").add(1, evil.at("a\nb\x07")).write(self.data)
        for view in [], ["-l"], ["-c"], ["-lg"], ["-X"], ["--json", "-l"], ["image:x"]:
            done = self.run_command("opreport", *view, status=None)
            self.assertNotRegex(done.stdout + done.stderr, "[\x1b\x07\udcff]")
        self.assertEqual(self.report("-ln"), "1        100.000  a\\x0ab\\x07\n")

    def test_demangling(self):
        name = "_Z4sizeRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
        Session().add(1, Image("/a", {name: (0, 8)}).at(name)).write(self.data)
        self.assertEqual(self.counts("-l", "-D", "none")[0][0], name)
        self.assertIn("size(std::__cxx11::basic_string<char, ", self.counts("-l", "-i", name)[0][0])
        self.assertRegex(self.counts("-l", "-D", "smart")[0][0], r"^size\((std::)?string const&\)")

    def test_separation_chooses_the_default_view(self):
        for name, separation in ("none", 0), ("lib", LIB):
            (Session(APP, separation=separation).add(8, APP.at("work")).add(4, LIBRARY.at("sin"))
             .add(2, VMLINUX.at("schedule")).add(1, LIBRARY.at("sin"), application=TOOL)
             .write(self.data, name))
        by_image = [("/opt/app", 8), ("/lib/libm.so", 5), ("vmlinux", 2)]
        for words, expected in [
                ("session:none", by_image), ("session:lib -m lib", by_image),
                ("session:lib --separate=none", by_image),
                ("session:lib", [("/opt/app", 12), ("vmlinux", 2), ("/opt/tool", 1)]),
                ("session:lib -x", [("/opt/app", 8), ("vmlinux", 2)]),
                ("session:none --separate=kernel", [("/opt/app", 14), ("/opt/tool", 1)])]:
            with self.subTest(words):
                self.assertEqual(self.counts(*words.split(), key="application"), expected)
        self.assertRegex(self.table("-l", "session:lib"),
                         "^samples  %        image name               app name                 sym")
        self.assertIn("\t        8 53.3333 app\n", self.table("-%", "session:lib"))

    def test_lines(self):
        demo = shared_demo()
        usual_session(demo).write(self.data)
        start, loop = demo.program.address("spin"), demo.program.on_line("spin", "demo.c:7")[1]
        self.assertEqual(self.table("-gd", "-i", "spin"), text(f"""\
            vma      samples  %        linenr info                 symbol name
            {start:08x} 60       100.000  demo.c:5                    spin
              {start:08x} 20       33.3333  demo.c:5
              {loop:08x} 40       66.6667  demo.c:7
            """))
        self.assertIn(f" {demo.folder}/mix.c:1 ", self.table("-lgf"))
        self.assertEqual([row[0] for row in self.counts("-l", "-s", "debug")],
                         ["spin", "idle", "mix"])


class Columns(ReportTest):
    def setUp(self):
        super().setUp()
        events = [event(), event("L1D_CACHE_REFILL", 5000), event("L1D_CACHE_REFILL", 5000, 2)]
        session = Session(APP, events=events, separation=LIB | THREAD | CPU)
        for samples, tgid, tid, cpu in (1, 10, 10, 0), (2, 10, 11, 0), (4, 10, 11, 1), (8, 9, 9, 1):
            session.add(samples, APP.at("work"), tgid=tgid, tid=tid, cpu=cpu)
        for index in 1, 2:
            session.add(16 * index, APP.at("rest"), event=index, tgid=9, tid=9, cpu=1)
        session.write(self.data)

    def test_events(self):
        self.assertEqual(self.table("-m", "all"), text("""\
            CPU_CYCLES:100000|L1D_CACHE_REFI...|
              samples|      %|  samples|      %|
            ------------------------------------
                   15 100.000        48 100.000 app
            """))
        self.assertEqual(self.table("-l", "-m", "tgid,cpu"), text("""\
            samples  %        samples  %        samples  %        symbol name
            15       100.000  0              0  0              0  work
            0              0  16       100.000  32       100.000  rest
            """))

    def test_each_axis_and_two_at_once(self):
        for merge, line, titles, samples in [
                ("tgid", "Samples on CPU 1", "cpu:0|cpu:1", (3, 12)),
                ("cpu", "Processes with a thread ID of 11", "tid:9|tid:10|tid:11", (8, 1, 6)),
                ("cpu,tid", "Processes with a thread group ID of 9", "tgid:9|tgid:10", (8, 7)),
                ("tid", "Processes with a thread group ID of 10 on CPU 1",
                 "tgid:9 cpu:1|tgid:10 cpu:0|tgid:10 cpu:1", (8, 3, 4))]:
            with self.subTest(merge):
                words = ["event:CPU_CYCLES", "-m", merge]
                shown = self.report(*words)
                self.assertIn(f"\n{line}\n", shown)
                self.assertIn("".join(f"{title:>17}|" for title in titles.split("|")), shown)
                self.assertEqual(self.counts("-l", *words), [("work", *samples)])

    def test_numeric_terms(self):
        for terms, samples in [("tid:11", 6), ("tgid:10 cpu:0", 3), ("tid:9,10 count:100000", 9),
                               ("unit-mask:0x2", 32), ("cpu:all event:all count:5000", 48)]:
            with self.subTest(terms):
                self.assertEqual(self.counts("-m", "all", *terms.split(), key="application"),
                                 [("/opt/app", samples)])


class Calls(ReportTest):
    def setUp(self):
        super().setUp()
        main, work = APP.at("main", 1), APP.at("work", 1)
        (Session(APP).add(60, main, work).add(35, main, work, LIBRARY.at("sin"))
         .add(5, main, APP.at("rest")).write(self.data))
        (Session(APP).add(6, main, work, work, work).add(1, main, work)
         .add(3, main, work, work, LIBRARY.at("sin")).write(self.data, "recursive"))

    def test_layout(self):
        self.assertEqual(self.table("-c"), text("""\
            samples  %        image name               symbol name
            RULE
              95       100.000  app                      main
            60       60.0000  app                      work
              60       63.1579  app                      work [self]
              35       36.8421  libm.so                  sin
            RULE
              35       100.000  app                      work
            35       35.0000  libm.so                  sin
              35       100.000  libm.so                  sin [self]
            RULE
              5        100.000  app                      main
            5         5.0000  app                      rest
              5        100.000  app                      rest [self]
            RULE
            0              0  app                      main
              95       95.0000  app                      work
              5         5.0000  app                      rest
              0              0  app                      main [self]
            RULE
            """))

    def test_a_recursive_call_counts_once_a_sample(self):
        self.assertEqual(self.report("-cn%", "-i", "work", "-x", "session:recursive"), text("""\
            RULE
              6        85.7143  work
              7        100.000  main
            7        100.000  work
              7        100.000  work [self]
              6        85.7143  work
            RULE
            """))

    def test_one_function_keeps_its_callees(self):
        self.assertIn("  35       36.8421  libm.so                  sin\n",
                      self.table("-c", "-i", "work"))

    def test_flat_samples_say_how_to_get_callers(self):
        Session().add(1, APP.at("work")).write(self.data, "flat")
        self.assertIn("--callgraph", self.run_command("opreport", "-c", "session:flat").stderr)

    def test_differential(self):
        shown = self.table("-c", "{", "session:recursive", "}", "{}")
        self.assertIn("60       60.0000  -14.2857  app                      work\n", shown)
        self.assertIn("  9        ---      ---       app                      work\n", shown)
        self.assertIn("  5         5.0000  +++       app                      rest\n", shown)


class Differentials(ReportTest):
    def test_rows_pair_by_name_across_builds(self):
        rebuilt = Image("/opt/app", {"work": (0x900, 8), "rest": (0x800, 8)}, identity="sha1:01")
        (Session(APP).add(50, APP.at("work")).add(47, LIBRARY.at("sin")).add(3, APP.at("main"))
         .write(self.data, "old"))
        (Session(rebuilt).add(120, rebuilt.at("work")).add(70, LIBRARY.at("sin"))
         .add(10, rebuilt.at("rest")).write(self.data))
        self.assertEqual(self.table("-l", "{", "session:old", "}", "{", "}"), text("""\
            samples  %        diff %    image name               symbol name
            120      60.0000  +20.0000  app                      work
            70       35.0000  -25.5319  libm.so                  sin
            10        5.0000  +++       app                      rest
            3        ---      ---       app                      main
            """))

    def test_two_programs_compare_with_each_other(self):
        Session().add(1, APP.at("main")).add(1, APP.at("work")).add(4, TOOL.at("main")) \
            .write(self.data)
        self.assertRegex(self.report("-ln", "{", "/opt/app", "}", "{", "/opt/tool", "}"),
                         r"^4 +100.000  \+100.0000 tool +main\n1 +--- +--- +app +work\n$")

    def test_unlike_columns_are_refused(self):
        Session().add(1, APP.at("main"), cpu=0).add(1, APP.at("main"), cpu=1).write(self.data)
        words = ["opreport", "-l", "{", "cpu:0", "}", "{}"]
        self.assertIn("--merge", self.refusal(*words))
        self.run_command(*words, "-m", "cpu")
