# SPDX-License-Identifier: GPL-2.0-or-later
"""Names for generated code, from a made-up runtime that knows its profile and from real ones."""
import os
import shutil
from pathlib import Path

from support import records
from support.harness import NOBODY, needs, needs_root, slow, workload
from support.recording import RecordingTest

CODE_START = 0x70000000
SCRIPT = """\
function heavy(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
function light(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
let sum = 0;
for (let i = 0; i < 4000; i++) sum += heavy(100) + light(100);
while (process.cpuUsage().user < 1e6) sum += heavy(600000) + light(200000);
console.log(process.pid);
"""
CLASS = """\
class Spin {
    static int heavy(int n, int s) { for (int i = 0; i < n; i++) s = s * s + i; return s; }
    static int light(int n, int s) { for (int i = 0; i < n; i++) s = s * s + i; return s; }
    public static void main(String[] words) {
        int s = 1;
        for (int i = 0; i < 40000; i++) s = light(100, heavy(100, s));
        for (int i = 0; i < 1000; i++) s = light(200000, heavy(600000, s));
        System.out.println(ProcessHandle.current().pid() + " " + s);
    }
}
"""


class JitTest(RecordingTest):
    def map_of(self, pid):
        """The path of the process's map, which is removed when the test ends."""
        path = Path(f"/tmp/perf-{int(pid)}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path

    def generated(self):
        return [row for row in self.rows() if row.image.startswith("anon")]

    def milliseconds_in(self, symbol):
        return sum(row["counts"][0]["weight"] for row in self.document("-l", "-t0")["rows"]
                   if row["symbol"] == symbol and row["image"].startswith("anon")) / 1e6


class MadeUpRuntime(JitTest):
    def run_runtime(self, *words, prepare=lambda path: None):
        shutil.rmtree(self.folder / "capture", ignore_errors=True)
        operf = self.start_command("operf", "-F", "4000", "--capture=capture", workload("jit"),
                                   *words)
        prepare(self.map_of(operf.stdout.readline()))
        _, said = operf.communicate("\n", timeout=120)
        self.assertEqual(operf.returncode, 0, said)

    def assert_named(self):
        """Only the samples between the two readings that enclose the change stay unnamed."""
        rows = self.generated()
        found = {row.symbol: row.samples for row in rows}
        self.assertEqual(len(found), len(rows), "one row for each function")
        # What ran just when the code changed may stay unnamed, but never gets the wrong name.
        self.assertLessEqual(self.milliseconds_in("first"), 300 * 1.05)
        self.assertLessEqual(self.milliseconds_in("second"), 100 * 1.05)
        captured = list(records.split((self.folder / "capture/records").read_bytes()))
        (earliest_ns, latest_ns), = (records.numbers(record, 9)[7:] for record in captured
                                     if record[4] == records.CODE and b"second" in record)
        samples = (records.numbers(each, 14) for each in captured if each[4] == records.SAMPLE)
        times = [fields[3] for fields in samples if fields[12] - CODE_START in range(8192)]
        self.assertEqual(found["first"], sum(time < earliest_ns for time in times))
        self.assertEqual(found["second"], sum(time >= latest_ns for time in times))
        self.assertEqual(sum(found.values()), len(times))
        self.assert_replay_is_the_same()

    def assert_unnamed(self, complaint):
        (row,) = self.generated()
        self.assertRegex(row.symbol, r"^anon \(tgid:\d+\)$")
        self.assertRegex(self.run_command("opreport", "-l").stderr, complaint)

    def test_a_map_whose_code_is_replaced(self):
        self.run_runtime("map")
        self.assert_named()

    def test_a_jitdump_whose_code_is_moved_and_replaced(self):
        self.run_runtime("jitdump")
        self.assert_named()
        self.assertEqual({row.symbol for row in self.generated()}, {"first", "second"})

    def test_code_is_not_named_by_a_map_that_was_replaced_or_is_from_before_an_exec(self):
        for story in ("new-map", "exec"):
            with self.subTest(story):
                self.run_runtime(story)
                first = self.milliseconds_in("first")
                self.assertTrue(150 < first <= 300 * 1.05, first)

    def test_code_in_a_memfd(self):
        self.run_runtime("map", "memfd")
        self.assert_named()

    def test_a_map_that_is_written_at_exit(self):
        self.run_runtime("late-map")
        self.assertEqual([row.symbol for row in self.generated()], ["first"])

    def test_unnamed_code_is_one_row_with_a_hint(self):
        self.run_runtime("silent")
        self.assert_unnamed("--perf-basic-prof")

    def test_a_map_that_an_earlier_process_left_is_not_used(self):
        def leave_old_map(path):
            path.write_text("".join(f"{start:x} 4000000 stale\n"
                                    for start in range(0x7f0000000000, 1 << 47, 1 << 26)))
            os.utime(path, (1, 1))
        self.run_runtime("silent", prepare=leave_old_map)
        self.assert_unnamed("--perf-basic-prof")

    @needs_root
    def test_another_users_map_is_refused(self):
        def give_away(path):
            path.touch(0o666)
            os.chown(path, NOBODY, NOBODY)
        self.run_runtime("silent", prepare=give_away)
        self.assert_unnamed(f"belongs to user {NOBODY}")

    def test_a_fifo_in_place_of_the_map_does_not_block(self):
        self.run_runtime("silent", prepare=os.mkfifo)
        self.assert_unnamed("no plain file")

    @needs_root
    @needs("unshare")
    def test_a_map_in_the_processs_own_namespaces(self):
        shutil.copy(workload("jit"), self.folder)
        self.record("--capture=capture", "unshare", "--mount", "--pid", "--fork", "sh", "-ec",
                    "mount -t tmpfs none /tmp; ./jit map")
        self.assert_named()


class RealRuntimes(JitTest):
    def assert_heavy_and_light(self, points):
        heavy, light = (sum(row.samples for row in self.generated() if name in row.symbol)
                        for name in ("heavy", "light"))
        self.assert_three_to_one(heavy, light, points)
        self.assertGreater(heavy + light, 0.9 * sum(row.samples for row in self.generated()))

    @needs("node")
    def test_node(self):
        (self.folder / "spin.js").write_text(SCRIPT)
        for flag in ("--perf-basic-prof", "--perf-prof"):
            with self.subTest(flag):
                self.map_of(self.record("node", "--no-turbo-inlining", flag, "spin.js").stdout)
                self.assert_heavy_and_light(points=8)

    @slow
    @needs("java", "javac")
    def test_jvm(self):
        (self.folder / "Spin.java").write_text(CLASS)
        self.run_command("javac", "Spin.java")
        done = self.record("java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
                           "-XX:-Inline", "-Xbatch", "-cp", ".", "Spin")
        self.map_of(done.stdout.split()[0])
        self.assert_heavy_and_light(points=5)
