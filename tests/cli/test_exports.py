# SPDX-License-Identifier: GPL-2.0-or-later
"""opexport's formats, each through the program that is meant to read it."""
import functools
import json
import os
import re
from collections import Counter
from pathlib import Path

from support.harness import WORKLOADS, alone, needs, run_folder, workload
from support.sessions import (Binary, Image, ReportTest, Session, build_demo, event, output_of,
                              shared_demo)

GO_SOURCES = Path("/usr/share/gocode")
FLAME_GRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
ODD_NAMES = {"a;b c": (0x10, 16), "two\nlines\x1b[2J": (0x20, 16), "(1) \udcff": (0x30, 16)}


@functools.cache
def pprof():
    """Debian has Google's pprof only as source."""
    program = run_folder() / "pprof"
    output_of("go", "build", "-o", program, "github.com/google/pprof",
              env={**os.environ, "GO111MODULE": "off", "GOPATH": str(GO_SOURCES),
                   "GOCACHE": os.environ.get("GOCACHE", str(run_folder() / "go"))})
    return program


class ExportTest(ReportTest):
    def setUp(self):
        super().setUp()
        self.demo = shared_demo()

    def calls(self, **options):
        """mix 35, spin 40, and turn 25, all of which are in the inlined twist."""
        program = self.demo.program
        main, in_spin = program.at("main", 20), program.on_line("spin", "demo.c:7")
        return (Session(program, **options)
                .add(30, main, in_spin, self.demo.library.at("mix"), tgid=7, tid=8, cpu=0)
                .add(5, main, in_spin, in_spin, in_spin, self.demo.library.at("mix"))
                .add(25, main, in_spin, comm="worker", cgroup="/web")
                .add(15, main, program.at("spin"))
                .add(25, main, program.on_line("turn", "twist.h:3")))

    def export(self, form, *words):
        self.run_command("opexport", f"--format={form}", "-o", form, *words)
        return self.folder / form


@alone
class FoldedTest(ExportTest):
    def folded(self, *words):
        return self.run_command("opexport", "--format=folded", *words).stdout.splitlines()

    def test_stacks_that_read_alike_are_one_line(self):
        self.calls().write(self.data)
        self.assertEqual(self.folded(), [
            "demo;main;spin 40", "demo;main;spin;mix 30", "demo;main;spin;spin;spin;mix 5",
            "demo;main;turn 25"])
        self.assertEqual(self.folded("--inline")[-1], "demo;main;turn;twist 25")
        self.assertEqual(self.folded("comm:worker", "--value=weight"), ["demo;main;spin 2500000"])

    def test_flamegraph_pl_draws_the_same_totals(self):
        if not FLAME_GRAPH.exists():
            self.skipTest("needs libdevel-nytprof-perl")
        self.calls().write(self.data)
        drawn = Counter()
        for name, samples in re.findall(r"<title>(\w+) \((\d+) samples", self.run_command(
                "perl", FLAME_GRAPH, self.export("folded")).stdout):
            drawn[name] += int(samples)
        own = dict(self.counts("-l", "--merge=all"))
        self.assertEqual((drawn["all"], drawn["mix"], drawn["turn"]),
                         (sum(own.values()), own["mix"], own["turn"]))

    def test_names_cannot_break_a_line(self):
        odd = Image("/x;y", ODD_NAMES)
        Session().add(1, *map(odd.at, ODD_NAMES), (odd, 0x99)).write(self.data)
        self.assertEqual(self.folded(), [r"x:y;a:b c;two\x0alines\x1b[2J;(1) \xff;[x:y] 1"])

    def test_several_events_need_a_choice_and_rates_sum_by_weight(self):
        spin = self.demo.program.at("spin")
        (Session(events=(event(), event("MISSES", 10), event("MISSES", 1000)))
         .add(1, spin).add(2, spin, event=1).add(3, spin, event=2).write(self.data))
        self.assertIn("'event:MISSES'", self.refusal("opexport", "--format=folded"))
        self.assertEqual(self.folded("event:MISSES"), ["demo;spin 3020"])

    def test_a_recorded_clock_counts_nanoseconds(self):
        program = workload("three_to_one", "-fno-omit-frame-pointer")
        self.run_command("operf", "-g", "-e", "CPU_CLOCK:500000", program, "0.3")
        column, = json.loads(self.report("--json"))["columns"]
        self.assertEqual(sum(int(line.split()[-1]) for line in self.folded()), column["weight"])
        self.assertAlmostEqual(column["weight"] / column["samples"], 500000, delta=100000)

    def test_a_refusal_leaves_the_older_file(self):
        (self.folder / "old").write_text("kept")
        for words, reason in [([], "--format"), (["--format=svg"], "llvm-sample"),
                              (["--format=pprof", "--value=weight"], "holds both"),
                              (["--format=folded"], "no profile"),
                              (["--format=folded", "{", "a", "}", "{}"], "differentials")]:
            self.assertIn(reason, self.refusal("opexport", "--session-dir=.", "-o", "old", *words))
        self.assertEqual((self.folder / "old").read_text(), "kept")


@needs("go")
class PprofTest(ExportTest):
    def setUp(self):
        if not (GO_SOURCES / "src/github.com/google/pprof").exists():
            self.skipTest("needs golang-github-google-pprof-dev")
        super().setUp()

    def read(self, *words):
        done = self.run_command(pprof(), *words, self.folder / "pprof",
                                env={"PPROF_TMPDIR": str(self.folder)})
        self.assertEqual(done.stderr, "")
        return done.stdout

    def top(self, *words, values="samples"):
        """Each function's own and cumulative value."""
        rows = re.findall(r"(?m)^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.*)",
                          self.read("-top", f"-sample_index={values}", *words))
        return {name: (int(own), int(total)) for own, total, name in rows}

    def test_functions_lines_labels_and_mappings(self):
        self.calls().write(self.data)
        self.export("pprof")
        top = self.top("-noinlines")
        self.assertEqual({name: own for name, (own, _) in top.items() if own},
                         dict(self.counts("-l", "--merge=all")))
        self.assertEqual((top["main"], top["spin"]), ((0, 100), (40, 75)))
        self.assertEqual(self.top()["twist (inline)"], (25, 25))
        self.assertEqual(self.top("-lines")[f"spin {self.demo.folder}/demo.c:7"], (25, 60))
        for label, samples in ("cpu=^0$", 30), ("cgroup=web", 25), ("comm=worker", 25):
            self.assertEqual(self.top(f"-tagfocus={label}")["main"], (0, samples))
        self.assertRegex(self.read("-top"), "File: demo\nBuild ID: "
                         f"{self.demo.program.identity[9:]}\nType: CPU_CYCLES\n")
        self.assertIn(f"libmix.so {self.demo.library.identity[9:]} [FN][FL][LN][IN]",
                      self.read("-raw"))
        self.assertRegex(self.read("-sample_index=samples", "-disasm=spin"),
                         rf"15 +15 +{self.demo.program.address('spin'):x}: ")

    def test_disassembly_counts_no_other_image_and_never_depends_on_chance(self):
        """pprof picks a sample at random for the program's base, and nearly all are elsewhere."""
        program, library = self.demo.program, self.demo.library
        start = program.address("spin")
        twin = Image("/twin", {"twin": (start, 16), "low": (0x100, 200)})
        session = Session(program).add(3, program.at("spin")).add(7, library.at("mix"))
        for distance in range(100):
            session.add(1, twin.at("low", distance))
        session.add(50, twin.at("twin")).write(self.data)
        self.export("pprof")
        for function, image, samples, *words in ("spin", program, 3), \
                ("mix", library, 7, "-show=mix"):
            self.assertRegex(self.read("-sample_index=samples", f"-disasm={function}", *words),
                             rf"(?s) {samples} +{samples} \(flat, cum\).*"
                             rf" {samples} +{samples} +{image.address(function):x}: ")
        self.assertRegex(self.run_command("go", "tool", "pprof", "-sample_index=samples",
                                          "-disasm=spin", "pprof").stdout, r" 3 +3 \(flat, cum\)")

    def test_the_duration_is_that_of_the_chosen_time(self):
        session = Session(self.demo.program)
        for _ in range(5):
            session.add(1, self.demo.program.at("spin")).tick()
        session.write(self.data)
        self.export("pprof", "time:1-3")
        self.assertIn("Duration: 2s,", self.read("-top"))

    def test_the_duration_takes_in_idle_time_and_overlaps_once(self):
        session = Session(self.demo.program)
        for _ in range(5):
            session.add(1, self.demo.program.at("spin")).tick(.1).elapsed_ns += 9 * 10**8
        session.write(self.data)
        self.export("pprof", "time:1-3,2-4")
        self.assertIn("Duration: 3s,", self.read("-top"))

    def test_events_and_odd_names(self):
        odd = Image("/odd", {**ODD_NAMES, "_ZN1a1bEi": (0x40, 16)})
        session = Session(events=(event(), event("MISSES", 10))).add(2, odd.at("_ZN1a1bEi"))
        session.add(3, *map(odd.at, ODD_NAMES), event=1).write(self.data)
        self.export("pprof")
        self.assertEqual(self.top(), {"a::b(int)": (2, 2)})
        self.assertEqual(self.top(values="MISSES"), {
            r"(1) \xff": (30, 30), "a;b c": (0, 30), r"two\x0alines\x1b[2J": (0, 30)})


@needs("callgrind_annotate")
class CallgrindTest(ExportTest):
    def read(self, *words):
        done = self.run_command("callgrind_annotate", "--threshold=100", "--show-percs=no",
                                "--show=CPU_CYCLES_samples", *words, "callgrind")
        self.assertEqual(done.stderr, "")
        return done.stdout

    def functions(self, *words):
        rows = re.findall(r"(?m)^ *(\d+) +[^:\s]+:(.*) \[", self.read("--auto=no", *words))
        return {name: int(samples) for samples, name in rows if int(samples)}

    def test_costs_equal_the_report_and_recursion_counts_once(self):
        self.calls().write(self.data)
        self.export("callgrind")
        self.assertEqual(self.functions(), dict(self.counts("-l", "--merge=all")))
        self.assertEqual(self.functions("--inclusive=yes"),
                         {"main": 100, "spin": 75, "mix": 35, "turn": 25})
        self.assertRegex(self.read(), r"(?s)100 +PROGRAM TOTALS.*\n *25 +\twhile \(n--\)")
        self.export("callgrind", "--inline")
        self.assertEqual(self.functions(), {"spin": 40, "mix": 35, "twist": 25})

    def test_odd_names(self):
        odd = Image("/odd", ODD_NAMES)
        Session().add(3, *map(odd.at, ODD_NAMES)).write(self.data)
        self.export("callgrind")
        self.assertEqual(self.functions("--inclusive=yes"),
                         {"a;b c": 3, r"two\x0alines\x1b[2J": 3, r"(1) \xff": 3})


@needs("clang", "llvm-profdata")
class LlvmSampleTest(ExportTest):
    FLAGS = "-O2", "-g", "-fdebug-info-for-profiling"

    def test_lines_count_from_the_declaration_and_totals_equal_the_report(self):
        self.demo = build_demo(self.folder / "demo", compiler=("clang",))
        self.calls().write(self.data)
        self.assertEqual(self.export("llvm-sample").read_text().splitlines(), [
            "spin:40:15", " 1: 15", " 3: 25", "mix:35:35", " 0: 35", "turn:25:0", " 2: twist:25",
            "  2: 25"])
        shown = output_of("llvm-profdata", "show", "--sample", self.folder / "llvm-sample")
        self.assertEqual({name: int(total) for name, total
                          in re.findall(r"(?m)^Function: (\S+): (\d+),", shown)},
                         dict(self.counts("-l", "--merge=all")))

    def test_clang_applies_each_count_to_its_branch_of_one_line(self):
        program = Binary(workload("branches", *self.FLAGS, compiler="clang"))
        code = output_of("objdump", "--disassemble=choose", program.path)
        session = Session()
        for samples, callee in (900, "often"), (70, "seldom"):
            address = re.search(rf"(?m)^ *(\w+):.*<{callee}>", code)[1]
            session.add(samples, (program, int(address, 16)))
        session.write(self.data)
        remarks = self.run_command(
            "clang", *self.FLAGS, f"-fprofile-sample-use={self.export('llvm-sample')}",
            "-Rpass-analysis=sample-profile", "-c", WORKLOADS / "branches.c").stderr
        line = next(text for text in (WORKLOADS / "branches.c").read_text().splitlines()
                    if " ? " in text)
        for samples, callee in (900, "often"), (70, "seldom"):
            self.assertIn(f":{line.index(callee) + 1}: remark: Applied {samples} samples", remarks)

    def test_code_without_debug_information_is_refused(self):
        Session().add(5, Image("/gone", ODD_NAMES).at("a;b c")).write(self.data)
        self.assertIn("-fdebug-info-for-profiling",
                      self.refusal("opexport", "--format=llvm-sample"))
