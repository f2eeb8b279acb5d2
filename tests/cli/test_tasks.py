# SPDX-License-Identifier: GPL-2.0-or-later
"""The ids of processes, threads and CPUs, in recordings that do not separate them."""
from support.recording import RecordingTest
from support.sessions import Session, shared_demo
from support.store import check_store
from support.streams import CPU_SWITCH, StreamWriter

PROGRAM = 0x1a


class Tasks(RecordingTest):
    def setUp(self):
        super().setUp()
        self.program = shared_demo().program
        self.stream = StreamWriter().define(PROGRAM, self.program.path)

    def sample(self, count, tgid, tid, cpu=0):
        self.stream.record(CPU_SWITCH, cpu).task(tid, tgid, PROGRAM).image(PROGRAM)
        self.stream.samples(count, self.program.offset(self.program.address("spin")))

    def replay(self):
        (self.folder / "raw").write_bytes(self.stream.bytes)
        self.run_command("oprofiled", "--replay=raw", *self.stream.options,
                         f"--session-dir={self.data}")

    def total(self, *spec):
        return sum(row.samples for row in self.rows(*spec))

    def test_they_select_and_make_no_columns(self):
        self.sample(1, 7, 7)
        self.sample(20, 7, 8, cpu=1)
        self.sample(300, 9, 9, cpu=1)
        self.replay()
        self.assertEqual([self.total(term) for term in ("tgid:7", "tid:8", "cpu:1")],
                         [21, 20, 320])
        for spec in ([], ["cpu:0,1"]):
            self.assertRegex(self.table("-l", *spec), r"\n321 +100.000 +(demo +)*spin\n")
        check_store(self.data / "samples" / "current")

    def test_of_too_many_threads_the_busiest_are_kept(self):
        for pid in range(100, 4300):
            self.sample(1, pid, pid)
        self.sample(5, 9000, 9000)
        self.sample(1, 9000, 9001)
        self.replay()
        self.assertEqual([self.total(*spec) for spec in ([], ["cpu:0"], ["tid:9000"],
                                                         ["tgid:9000"])], [4206, 4206, 5, 6])
        self.report("tid:9001", status=1)

    def test_busy_threads_leave_the_others_their_places(self):
        for pid in range(100, 4196):
            self.sample(1, pid, pid)
        for pid in range(9000, 9064):
            self.sample(10, pid, pid)
        self.replay()
        self.assertEqual([self.total(f"tid:{tid}") for tid in (4195, 9063)], [1, 10])

    def test_they_outlast_sums_merges_and_archives(self):
        session = Session(self.program)
        for run in range(12):
            for _ in range(4):
                session.add(1, self.program.at("spin"), task=(7, 7, 0))
                session.add(10, self.program.at("spin"), task=(8, 8, 1)).tick()
            session.append_run(10 * (run + 1))
        session.write(self.data)
        self.assertEqual((self.total(), self.total("tgid:7"), self.total("tgid:8")), (528, 48, 480))
        self.run_command("oparchive", "-o", "archive", "event:CPU_CYCLES")
        self.assertEqual(self.total("archive:archive", "tgid:8"), 480)
