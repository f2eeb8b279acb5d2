# SPDX-License-Identifier: GPL-2.0-or-later
"""oprofiled --replay, on streams whose counts are known exactly."""
import shutil

from support.harness import NOBODY, needs, needs_root
from support.images import ARM
from support.recording import RecordingTest
from support.sessions import build_demo, shared_demo
from support.store import check_store
from support.streams import (COOKIE_SWITCH, CPU_SWITCH, CTX_SWITCH, IBS_FETCH, IBS_OP, KERNEL_ENTER,
                             LOSS, PERIOD, TIME, TRACE_BEGIN, TRACE_END, XEN_ENTER, StreamWriter)

PROGRAM, LIBRARY = 0x1a, 0x2b
# Word sizes, and whether they are big-endian.
FORMS = [(4, False), (4, True), (8, False), (8, True)]


class Replay(RecordingTest):
    def setUp(self):
        super().setUp()
        self.demo = shared_demo()
        self.cookies = self.folder / "cookies"
        self.cookies.write_text(f"1a {self.demo.program.path}\n2b {self.demo.library.path}\n")

    def offset(self, symbol):
        image = self.demo.library if symbol == "mix" else self.demo.program
        return image.offset(image.address(symbol))

    def begin(self, *form):
        """With a form, which may be another machine's, the stream itself vouches for the files."""
        stream = StreamWriter(*form)
        if form:
            stream.define(PROGRAM, self.demo.program.path).define(LIBRARY, self.demo.library.path)
        return stream.record(CPU_SWITCH, 0).task(7, 7, PROGRAM).image(PROGRAM)

    def replay(self, stream, *words, **options):
        shutil.rmtree(self.data, ignore_errors=True)
        (self.folder / "raw").write_bytes(stream.bytes)
        return self.run_command("oprofiled", "--replay=raw", "--cookies=cookies", *stream.options,
                                f"--session-dir={self.data}", *words, **options)

    def test_exact_counts_in_each_word_size_and_byte_order(self):
        for form in FORMS:
            with self.subTest(form):
                stream = self.begin(*form).samples(70, self.offset("spin"))
                stream.image(LIBRARY).samples(20, self.offset("mix"))
                stream.record(KERNEL_ENTER).samples(7, 0xc0001000)
                stream.record(CPU_SWITCH, 1).task(8, 8, PROGRAM).image(PROGRAM)
                self.replay(stream.samples(3, self.offset("idle")))
                self.assertEqual(self.samples_by("image", "symbol"), {
                    ("demo", "spin"): 70, ("libmix.so", "mix"): 20, ("demo", "idle"): 3,
                    ("no-vmlinux", "/no-vmlinux"): 7})

    def test_percentages_follow_weight(self):
        stream = self.begin().extended(PERIOD, "QII", 1000, 0, 0)
        stream.samples(30, self.offset("spin")).extended(PERIOD, "QII", 9000, 0, 0)
        self.replay(stream.samples(10, self.offset("idle")), "--event=CPU_CYCLES:100000")
        self.assertRegex(self.table("-l"), r"\n10 +75.0000 .*idle\n30 +25.0000 .*spin\n")

    def test_each_counter_has_its_event(self):
        stream = self.begin().samples(5, self.offset("spin")).samples(2, self.offset("spin"), 1)
        self.replay(stream.samples(1, 0, 2), "--event=cycles:100000", "--event=instructions:50000")
        self.assertEqual(self.counts("-l"), [("spin", 5, 2)])
        self.assertEqual(sum(self.losses().values()), 1)

    def test_threads_and_cpus_can_be_kept_apart(self):
        stream = self.begin().samples(5, self.offset("spin")).record(CPU_SWITCH, 3)
        stream.task(9, 7, PROGRAM).image(PROGRAM).samples(2, self.offset("idle"))
        self.replay(stream, "--separate=thread,cpu")
        self.assertEqual(self.samples_by("symbol", spec=["tid:9", "tgid:7", "cpu:3"]), {"idle": 2})

    def test_traces_the_hypervisor_and_skipped_records(self):
        for form in FORMS:
            with self.subTest(form):
                stream = self.begin(*form).record(TRACE_BEGIN).samples(1, self.offset("spin"))
                stream.samples(1, self.offset("main") + 8).record(TRACE_END)
                stream.record(IBS_FETCH, *range(7)).record(IBS_OP, *range(13))
                stream.extended(900, "QQ", 2**64 - 1, 2**64 - 1).samples(2, self.offset("idle"))
                self.replay(stream.record(XEN_ENTER).samples(4, 0x8000))
                self.assertEqual(self.samples_by("image", "symbol"), {
                    ("demo", "spin"): 1, ("demo", "idle"): 2, ("[hypervisor]", "[hypervisor]"): 4})
                self.assertEqual(sum(self.losses().values()), 2)

    def test_a_bad_stream_keeps_what_came_before_and_names_the_offset(self):
        for form in FORMS:
            for name, spoil in (("half a word", lambda s: s.bytes + b"\1"),
                                ("half a sample", lambda s: s.words(1).bytes),
                                ("a cut record", lambda s: s.record(CTX_SWITCH, 1).bytes),
                                ("no such code", lambda s: s.record(20, 0, 0).bytes),
                                ("too long", lambda s: s.record(TIME, s.escape - 1).bytes)):
                with self.subTest(name, form=form):
                    stream = self.begin(*form).samples(9, self.offset("spin"))
                    good = len(stream.bytes)
                    stream.bytes = spoil(stream)
                    self.assertIn(f"offset {good}:", self.replay(stream, status=1).stderr)
                    self.assertEqual(self.samples_by("symbol"), {"spin": 9})

    def test_a_file_that_is_no_stream(self):
        self.assertIn("no event stream", self.replay(StreamWriter().words(1, 2), status=1).stderr)

    def test_a_stream_longer_than_one_read(self):
        self.replay(self.begin(4).record(TRACE_END).words(self.offset("spin"), 0)
                    .record(COOKIE_SWITCH, PROGRAM).samples(300000, self.offset("spin")))
        self.assertEqual(self.samples_by("symbol"), {"spin": 300001})

    def test_an_unknown_cookie_keeps_its_samples(self):
        self.replay(self.begin().image(0x99).samples(6, 0x1000))
        self.assertEqual(self.samples_by("image"), {"[cookie 99]": 6})

    def assert_unnamed(self, done, reason):
        self.assertIn(reason, done.stderr)
        self.assertEqual([(row.image, row.symbol == "spin", row.samples) for row in self.rows()],
                         [("demo", False, 6)])
        self.assertNotIn("demo.c", self.run_command("opannotate", "--source", status=None).stdout)

    def test_another_file_at_the_sampled_path_gives_no_names(self):
        stream = StreamWriter().define(PROGRAM, self.demo.program.path, like=self.cookies)
        stream.task(7, 7, PROGRAM).image(PROGRAM).samples(6, self.offset("spin"))
        self.assert_unnamed(self.replay(stream), "not the one that was sampled")
        self.cookies.write_text("")
        self.assert_unnamed(self.replay(stream), "not the one that was sampled")

        copy = shutil.copy(self.demo.program.path, self.folder)
        self.cookies.write_text(f"1a {copy}\n")
        self.replay(stream)
        self.assertEqual(self.samples_by("symbol"), {"spin": 6})

    def test_nor_does_it_for_a_capture_that_has_no_identity_for_the_file(self):
        (self.folder / "manifest").write_text("opscope-capture 1\nword_size 8\n")
        (self.folder / "stream").write_bytes(self.begin().samples(6, self.offset("spin")).bytes)
        self.assert_unnamed(
            self.run_command("oprofiled", "--replay=.", f"--session-dir={self.data}"),
            "not the one that was sampled")

    @needs(f"{ARM}-gcc")
    def test_a_boards_stream_takes_names_only_from_files_for_its_machine(self):
        board = build_demo(self.folder / "board", compiler=(f"{ARM}-gcc",)).program
        stream = StreamWriter(4).task(7, 7, PROGRAM).image(PROGRAM)
        stream.samples(6, board.offset(board.address("spin")))
        self.assert_unnamed(self.replay(stream), "for another machine")
        self.cookies.write_text(f"1a {board.path}\n")
        self.replay(stream)
        self.assertEqual(self.samples_by("symbol"), {"spin": 6})

    def test_each_sample_stays_in_its_second_though_cpus_come_in_turn(self):
        """Batches are 100 ms long and straddle the seconds. CPU 2's come a second late."""
        start_ms = 5000
        (self.folder / "manifest").write_text(
            f"opscope-capture 1\nword_size 8\nwall_start_ns {1700000000 * 10**9}\n"
            f"monotonic_start_ns {start_ms * 10**6}\n")
        stream = self.begin(8)
        for drain_ms in range(50, 5100, 100):
            for cpu, end_ms in enumerate((drain_ms, drain_ms, drain_ms - 1000)):
                stream.record(CPU_SWITCH, cpu)
                for time_ms in range(max(end_ms - 100, 0), min(end_ms, 4000), 10):
                    stream.extended(TIME, "Q", (start_ms + time_ms) * 10**6)
                    stream.samples(1 + time_ms // 1000, self.offset("spin"))
                    if (cpu, time_ms) == (0, 3020):
                        stream.extended(LOSS, "QII", 7, 1, 0)
        (self.folder / "stream").write_bytes(stream.bytes)
        self.run_command("oprofiled", "--replay=.", f"--session-dir={self.data}")
        slices = check_store(self.data / "samples/current").slices
        self.assertEqual([each.samples for each in slices],
                         [samples for samples in (30, 60, 90, 120) for _ in range(10)])
        self.assertEqual([self.losses(f"time:{span}").total() for span in ("-3", "3-")], [0, 7])

    def test_tenths_of_a_second_give_way_to_seconds_after_two_minutes(self):
        (self.folder / "manifest").write_text(
            f"opscope-capture 1\nword_size 8\nwall_start_ns {1800000000 * 10**9}\n"
            f"monotonic_start_ns {10**9}\n")
        stream = self.begin(8)
        for half in range(238, 244):
            stream.extended(TIME, "Q", 10**9 + half * 5 * 10**8).samples(1, self.offset("spin"))
        (self.folder / "stream").write_bytes(stream.bytes)
        self.run_command("oprofiled", "--replay=.", f"--session-dir={self.data}")
        slices = check_store(self.data / "samples/current").slices
        self.assertEqual([(each.samples, each.end_ns - each.start_ns) for each in slices],
                         [(1, 10**8), (1, 10**8), (2, 10**9), (2, 5 * 10**8)])

    def test_cookie_files_as_people_save_them(self):
        path = shutil.copy(self.demo.program.path, self.folder / "my program")
        self.cookies.write_text(f"\ufeff# mine\r\n\r\n0x1A\t{path} ", newline="")
        self.replay(self.begin().samples(6, self.offset("spin")))
        self.assertEqual(self.samples_by("image", "symbol"), {("my program", "spin"): 6})

    def test_a_bad_cookie_file_is_refused_with_its_line(self):
        for text in ("1a /a\nxyz /b\n", "1a /a\n1a /b\n", "1a /a\n2b\n"):
            self.cookies.write_text(text)
            self.assertIn("cookies:2:", self.replay(self.begin(), status=1).stderr)

    @needs_root
    def test_it_needs_no_root(self):
        self.folder.chmod(0o777)
        self.replay(self.begin().samples(6, self.offset("spin")), user=NOBODY)
        self.assertEqual(self.samples_by("symbol", user=NOBODY), {"spin": 6})
