# SPDX-License-Identifier: GPL-2.0-or-later
"""Reports do not show how a session is cut into segments, nor which of its sums they have read."""
import contextlib
import json
import random
import shutil
import sqlite3
from collections import Counter

from support.recording import RecordingTest, spinner
from support.sessions import CUT, RUNTIME, Image, ReportTest, Session, build_demo, output_of
from support.store import check_store

APP = Image("/opt/app", {f"f{number}": (0x1000 + number * 0x100, 0x100) for number in range(9)})
PYTHON = Image("[python]", kind=RUNTIME)


def count_rows(data, rows):
    with contextlib.closing(sqlite3.connect(data / "samples/current/profile.db")) as database:
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


class Segments(ReportTest):
    def folded(self, *terms):
        lines = self.run_command("opexport", "--format=folded", "--value=samples", *terms).stdout
        return {stack: int(samples) for stack, samples in map(str.split, lines.splitlines())}

    def test_any_range_of_a_long_session_has_its_own_stacks_and_functions(self):
        chance, session, truth = random.Random(2), Session(APP), []
        for _ in range(100):
            truth.append(Counter())
            for _ in range(30):
                names = ["f0", *chance.choices(list(APP.symbols), k=chance.randrange(1, 5))]
                samples, root = chance.randrange(1, 9), chance.choice([None, CUT])
                session.add(samples, *(APP.at(name, chance.randrange(3)) for name in names),
                            root=root)
                truth[-1][";".join(["app", *["[truncated]"] * (root == CUT), *names])] += samples
            session.tick(100)
        session.write(self.data)
        self.assertEqual(count_rows(self.data, "segments"), 4)
        for first, end in (0, 100), (3, 4), (5, 90), (85, 100), (97, 100):
            with self.subTest(first=first, end=end):
                terms = [f"time:{first * 100}-{end * 100}"] * (end - first < 100)
                stacks, functions = sum(truth[first:end], Counter()), Counter()
                for stack, samples in stacks.items():
                    functions[stack.rpartition(";")[2]] += samples
                self.assertEqual(self.folded(*terms), stacks)
                self.assertEqual(dict(self.counts("-l", *terms)), functions)

    def test_a_debug_file_that_came_late_splits_what_the_sums_had_joined(self):
        program = build_demo(self.folder / "build").program
        output_of("objcopy", "--only-keep-debug", program.path, f"{program.path}.debug")
        output_of("objcopy", "--strip-all", f"--add-gnu-debuglink={program.path}.debug",
                  program.path)
        spin, idle = program.symbols["spin"], program.symbols["idle"]
        start = min(spin[0], idle[0])
        program.symbols = {"demo+0x1": (start, max(sum(spin), sum(idle)) - start)}
        session = Session(program)
        for distance in range(10):
            session.add(3, (program, spin[0] + distance)).add(1, (program, idle[0] + distance))
        session.write(self.data)
        self.assertTrue(count_rows(self.data, "pieces WHERE kind = 'sums'"))
        self.assertEqual(self.counts("-l"), [("spin", 30), ("idle", 10)])
        shutil.copytree(self.data / "samples/current", self.data / "samples/copy")
        said = self.run_command("opreport", "-l", "session:*").stderr
        self.assertEqual(said.count("are copies of one session"), 1)

    def test_a_runtimes_frames_keep_their_files_and_lines(self):
        def job(line):
            return PYTHON, ("run", "/src/job.py", 10, line)

        other = PYTHON, ("run", "/src/other.py", 3, 4)
        (Session(APP).add(5, APP.at("f0"), job(12)).add(2, APP.at("f0"), job(14)).tick()
         .append_run(60).add(1, APP.at("f0"), other).add(4, APP.at("f0"), other, job(12))
         .write(self.data))
        self.assertEqual(self.folded(), {"app;f0;run": 8, "app;f0;run;run": 4})
        rows = json.loads(self.report("--json", "-l", "--details", "--debug-info"))["rows"]
        self.assertEqual(
            [(row["symbol"], row["file"], row["line"],
              [(part["line"], part["counts"][0]["samples"]) for part in row["details"]])
             for row in rows],
            [("run", "/src/job.py", 10, [(12, 9), (14, 2)]), ("run", "/src/other.py", 3, [(4, 1)])])


class TimeLine(RecordingTest):
    def test_a_short_run_has_slices_of_a_tenth_of_a_second(self):
        self.record(spinner("alpha"), 600)
        slices = check_store(self.data / "samples/current").slices
        self.assertGreaterEqual(len(slices), 6)
        for each in slices[1:-1]:
            self.assertEqual((each.start_ns % 10**8, each.end_ns - each.start_ns), (0, 10**8))
