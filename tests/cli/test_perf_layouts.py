# SPDX-License-Identifier: GPL-2.0-or-later
"""The layouts and the records of perf.data, on made-up files."""
import bz2
import gzip
import lzma
import os
import re
import signal
import struct

from support import perf_data as perf
from support.harness import NOBODY, needs, needs_root, workload
from support.images import AARCH64, ARM
from support.perf_data import Event, PerfWriter
from support.perf_test import BASE, PerfDataTest, address_of, three_to_one
from support.sessions import Binary

PID = 70
THREE_TO_ONE = {"heavy": 30, "light": 10}


class MadeUpTest(PerfDataTest):
    def setUp(self):
        super().setUp()
        self.binary = three_to_one()
        self.heavy, self.light = (address_of(self.binary, name) for name in THREE_TO_ONE)

    def writer(self, *events, **options):
        return PerfWriter(*events, **options).program(PID, self.binary, BASE)

    def usual(self, *events, **options):
        writer = self.writer(*events, **options).samples(30, PID, self.heavy).round()
        return writer.samples(10, PID, self.light, period=7).round()


class Layouts(MadeUpTest):
    def test_byte_orders_word_sizes_and_lengths_of_attributes(self):
        for options in ({"order": ">"}, {"order": ">", "word": 4, "attr_size": 80},
                        {"attr_size": 64}, {"attr_size": 400}):
            writer = self.usual(Event("cycles:p", precise=1), **options)
            for content in writer.as_file(), writer.as_pipe():
                with self.subTest(options=options, size=len(content)):
                    self.save(content)
                    report = self.document("-l", "perf.data")
                    column, = report["columns"]
                    self.assertEqual([column[key] for key in ("event", "weight", "precision")],
                                     ["cycles:p", 30070, 1])
                    self.assertEqual({row["symbol"]: row["counts"][0]["samples"]
                                      for row in report["rows"]}, THREE_TO_ONE)
                    self.assertEqual(report["sessions"][0]["runs"][0]["host"], "elsewhere")

    def test_both_kinds_of_compressed_record_with_records_that_reach_across(self):
        for kind in 81, 83:
            self.save(self.usual().compress(kind, 333).as_pipe() + b"[ perf record: Woken up ]\n")
            self.assertEqual(self.symbols(), THREE_TO_ONE)
            self.assertEqual(self.notes(), "")

    def test_events_are_told_apart_by_either_kind_of_id(self):
        for ids in perf.ID, perf.IDENTIFIER:
            fields = perf.IP | perf.TID | perf.TIME | ids
            writer = self.writer(Event("cpu_core/cycles/", config=4 << 32, fields=fields),
                                 Event("cpu_atom/cycles/", config=8 << 32, period=9,
                                       fields=fields | perf.CPU * (ids != perf.ID)),
                                 Event("dummy", type=1, config=9, fields=fields))
            self.save(writer.samples(3, PID, self.heavy).samples(2, PID, self.light, 1).as_file())
            self.assertEqual(self.totals(),
                             {"cpu_core/cycles/": (3, 3000), "cpu_atom/cycles/": (2, 18)})

    def test_a_leaders_sample_counts_for_each_member_that_has_moved(self):
        group = {"fields": perf.USUAL_FIELDS | perf.READ, "read_format": perf.GROUP_WITH_IDS}
        writer = self.writer(Event("cycles", **group), Event("misses", config=3, **group))
        for cycles, misses in (1000, 5), (2100, 5), (3000, 12):
            writer.samples(1, PID, self.heavy, rest=writer.words(2, cycles, 100, misses, 101))
        self.save(writer.as_file())
        self.assertEqual(self.totals(), {"cycles": (3, 3000), "misses": (2, 12)})

    def test_a_mapping_comes_before_the_samples_of_the_round_before(self):
        writer = PerfWriter().build_id(self.binary.path, self.binary.identity).name(PID, "program")
        late = perf.START_NS + 10**6
        writer.samples(1, PID, 1).round().samples(5, PID, self.heavy, time_ns=late + 5).round()
        writer.mapping(PID, BASE, self.binary.path, time_ns=late).round()
        self.save(writer.samples(1, PID, self.light, time_ns=late + 9).round().as_file())
        self.assertEqual(self.symbols(), {"heavy": 5, "light": 1, "[unknown]": 1})

    def test_a_round_that_is_too_large_to_hold_is_still_put_in_order(self):
        writer = PerfWriter(Event(fields=perf.USUAL_FIELDS | perf.RAW))
        raw = writer.pack("I", 60004) + bytes(60004)
        writer.samples(400, PID, self.heavy, time_ns=2 * perf.START_NS, rest=raw)
        self.save(writer.program(PID, self.binary, BASE).as_file())
        self.assertEqual(self.symbols(), {"heavy": 400})

    def test_losses_count_once_and_throttling_is_told(self):
        writer = self.usual().sideband(2, struct.pack("<QQ", 100, 6), PID)
        writer.sideband(5, bytes(24), PID).sideband(13, struct.pack("<Q", 2), PID)
        self.save(writer.sideband(13, struct.pack("<Q", 9), PID, time_ns=0).as_file())
        self.assertEqual({loss["cause"]: loss["samples"]
                          for loss in self.document()["sessions"][0]["losses"]},
                         {"perf-ring-full": 9, "hardware": 2})
        self.assertIn("throttled", self.notes())

    def test_what_is_passed_over_is_said_once(self):
        writer = self.writer(Event(fields=perf.USUAL_FIELDS | perf.RAW | perf.BRANCHES))
        rest = writer.pack("I4x", 4) + writer.words(1, 2, 3, 4)
        for _ in range(2):
            writer.samples(2, PID, self.heavy, rest=rest).add(71, writer.words(400000, 0, 0, 0, 0))
            writer.records.append(b"\xee" * 400000)
        self.save(writer.add(99, bytes(8)).samples(1, PID, self.light, rest=rest).as_file())
        self.assertEqual(self.symbols(), {"heavy": 4, "light": 1})
        self.assertEqual(self.notes(), "opreport: perf's recording also has branch stacks and raw "
                         "data and AUX traces, which opscope passes over\n")


class Flaws(MadeUpTest):
    def test_a_file_that_is_not_whole_gives_all_its_samples_and_says_so(self):
        writer = self.usual()
        whole, piped = writer.as_file(), writer.as_pipe()
        end = whole.index(writer.records[-2]) + len(writer.records[-2])
        damaged = whole[:end - 48] + bytes(8) + whole[end - 40:]
        for content, samples, note in (
                (writer.as_file(is_finished=False), 40, "perf was killed"),
                (whole[:end - 1], 39, "the copy is not whole"), (piped[:-9], 39, "is not whole"),
                (whole[:end + 20], 40, "cut off before its build ids"),
                (damaged, 39, f"damaged at byte {end - 48}")):
            with self.subTest(note):
                self.save(content)
                self.assertEqual(self.totals()["cycles"][0], samples)
                self.assertIn(note, self.notes())

    def test_a_sample_that_is_too_short_is_a_loss(self):
        self.save(self.usual().add(9, bytes(8)).as_file())
        self.assertRegex(self.notes(), "1 .*sample was lost.*damaged")

    def test_what_cannot_be_read_is_an_error_with_its_cause(self):
        whole = self.usual().as_file()
        for content, cause in ((whole[:12], "inside its header"), (whole[:120], "list of events")):
            self.save(content)
            self.assertRegex(self.run_command("opreport", "perf.data", status=1).stderr,
                             f"^opreport: perf.data: .*{cause}.*\n$")
        self.save(b"")
        self.assertIn("is empty", self.run_command("opreport", "perf.data", status=1).stderr)
        self.assertIn("perf.data.old: No such file",
                      self.run_command("opreport", "perf.data.old", status=1).stderr)
        self.assertEqual(self.conversions(), {})
        self.save(whole)
        for command, cause in (("cat perf.data", "perf record -o -"), ("true", "is empty")):
            self.assertIn(cause, self.run_command("sh", "-c", f"{command} | opimport -o out -",
                                                  status=1).stderr)

    def test_a_word_that_was_meant_as_a_recording_is_not_taken_for_an_image(self):
        whole = self.usual().as_file()
        for name, content, cause in (("run.data.gz", gzip.compress(whole), "'gzip -d'"),
                                     ("run.data.xz", lzma.compress(whole), "'xz -d'"),
                                     ("perf.data", bz2.compress(whole), "'bzip2 -d'"),
                                     ("run.data", b"", "is empty"),
                                     ("run.data", b"<html>Not found</html>", "does not start as")):
            self.save(content, name)
            self.assertIn(cause, self.run_command("opreport", name, status=1).stderr)
        for word, cause in (("typo.data", "No such file"), ("-", "opimport"),
                            ("/dev/stdin", "opimport")):
            self.assertIn(cause, self.run_command("opreport", word, status=1).stderr)

    def test_messages_name_the_file_and_perfs_options(self):
        self.save(self.usual().as_file(), "run.data")
        self.save(self.writer().as_file(), "stat.data")
        for words, said in (("stat.data", " stat.data has no samples: perf took none"),
                            ("--by=cpu run.data", " run.data has no cpu .*--sample-cpu"),
                            ("--by=cgroup --session-dir=run.data", " run.data has .*-cgroups"),
                            ("--tree run.data", "perf record --call-graph"),
                            ("--confidence -l run.data", " run.data has too few seconds"),
                            ("--diff run.data stat.data", "needs both sides"),
                            ("run.data time:100-200", "; run.data was recorded")):
            done = self.run_command("opreport", *words.split(), status=None)
            self.assertRegex(done.stderr, said)
            self.assertNotIn(".cache", done.stderr)
        self.assertRegex(self.report("--sessions", "run.data"), r"\nrun\.data ")

    @needs_root
    def test_roots_file_is_refused_with_the_remedy(self):
        self.save(self.usual().as_file(), "run.data").chmod(0o600)
        self.assertRegex(self.run_command("opreport", "run.data", user=NOBODY, status=1).stderr,
                         "run.data: Permission denied; .*sudo")


class Tasks(MadeUpTest):
    def applications(self):
        return {row["application"].rpartition("/")[2]: row["counts"][0]["samples"]
                for row in self.document()["rows"]}

    def test_tasks_that_were_running_keep_their_programs_and_names(self):
        writer = PerfWriter()
        for pid, name in (2, "kthreadd"), (5, "shell"), (PID, "server"):
            writer.fork(pid, 5 * (pid == PID), perf.USER | 1 << 13, time_ns=0)
            writer.name(pid, name, False, time_ns=0)
            if pid == 5:
                writer.mapping(5, 0x1000, "/bin/shell", time_ns=0)
        writer.mapping(PID, 0x200000, "/lib/libfirst.so.1", time_ns=0)
        writer.mapping(PID, BASE, "/bin/server", time_ns=0)
        writer.name(PID, "worker", False, tid=71, time_ns=0).samples(1, PID, 0x1010)
        writer.time_ns += 10**10
        writer.samples(1, PID, BASE).samples(4, PID, BASE, tid=71).fork(90, 2)
        self.save(writer.samples(3, 90, 2**63, misc=perf.KERNEL).as_file())
        self.assertEqual(self.applications(), {"server": 6, "no-vmlinux": 3})
        self.assertEqual(self.symbols("perf.data", "comm:worker", key="image"), {"server": 4})
        self.assertEqual(self.symbols(key="image")["[unknown]"], 1)

    def test_an_old_kernels_exec_is_told_from_a_new_name(self):
        writer = PerfWriter(Event(flags=[perf.SAMPLE_ID_ALL])).name(5, "sh", False, time_ns=0)
        writer.mapping(5, 0x1000, "/bin/sh", time_ns=0).fork(6, 5).fork(7, 5)
        writer.name(6, "script", False).mapping(6, BASE, "/bin/awk").samples(2, 6, BASE)
        writer.name(7, "daemon", False).mapping(7, BASE, "/lib/libz.so").samples(3, 7, BASE)
        self.save(writer.as_file())
        self.assertEqual(self.applications(), {"awk": 2, "sh": 3})


class Stacks(MadeUpTest):
    def test_frame_pointer_chains_are_taken(self):
        writer = self.writer(Event(fields=perf.USUAL_FIELDS | perf.CALLCHAIN))
        chain = writer.chain(perf.CHAIN_USER, self.heavy, address_of(self.binary, "main"), 0x10)
        self.save(writer.samples(2, PID, self.heavy, rest=chain).as_file())
        self.assertEqual(self.stacks(), {"[truncated];main;heavy": 2})

    def unwind_leaf(self, triplet, machine, mask, link, abi, base, signature=0):
        """heavy() has no frame, so its caller is in the link register, which the PC follows."""
        binary = Binary(workload("three_to_one", compiler=f"{triplet}-gcc"))
        code = self.run_command(f"{triplet}-objdump", "-d", binary.path).stdout
        returns = int(re.search(r"bl\s+\w+ <heavy>\n *(\w+):", code)[1], 16) + (abi == 1)
        pc = address_of(binary, "heavy", base) - 4
        registers = [0] * bin(mask).count("1")
        registers[link], registers[-1] = signature | base + binary.offset(returns), pc
        registers[link + (1 if abi == 2 else -1)] = 0x7f000000
        event = Event(fields=perf.USUAL_FIELDS | perf.CALLCHAIN | perf.REGISTERS | perf.STACK,
                      registers=mask)
        writer = PerfWriter(event, machine=machine).program(PID, binary, base)
        rest = writer.chain() + writer.stack_copy(abi, registers, bytes(8))
        self.save(writer.samples(2, PID, pc, rest=rest).as_file())
        self.assertEqual(self.stacks(), {"[truncated];main;heavy": 2})

    @needs(f"{AARCH64}-gcc")
    def test_a_copy_from_aarch64_is_unwound_with_its_signature_stripped(self):
        self.unwind_leaf(AARCH64, "aarch64", 2**33 - 1, 30, 2, 0x5500000000, 0x3a5 << 39)

    @needs(f"{ARM}-gcc")
    def test_a_copy_from_arm_is_unwound(self):
        self.unwind_leaf(ARM, "armv7l", 0xffff, 14, 1, 0x400000)


class Commands(MadeUpTest):
    def setUp(self):
        super().setUp()
        self.path = self.save(self.usual().as_file())

    def test_every_tool_takes_a_file_in_each_of_three_ways_and_converts_it_once(self):
        first = None
        for form in "perf.data", "--session-dir=perf.data", f"session:{self.path}":
            self.assertEqual(self.symbols(form), THREE_TO_ONE)
            first = first or self.conversions()
        self.assertRegex(self.run_command("opannotate", "-s", "perf.data").stdout,
                         r"heavy total: +30 ")
        self.assertEqual(self.stacks("session:perf.data"), THREE_TO_ONE)
        self.run_command("opgprof", "perf.data", self.binary.path)
        self.assertTrue((self.folder / "gmon.out").exists())
        self.run_command("oparchive", "-o", "archive", "perf.data")
        self.assertEqual(self.symbols("archive:archive"), THREE_TO_ONE)
        self.assertEqual((len(first), self.conversions()), (1, first))

    def test_a_file_that_is_written_again_is_converted_again(self):
        self.report("perf.data")
        self.path.write_bytes(self.writer().samples(40, PID, self.light).round().round().as_file())
        self.assertEqual(self.symbols(), {"light": 40})

    def test_old_conversions_are_dropped(self):
        for number in range(20):
            old = self.save(b"", f".cache/opscope/perf/old-{number}/samples/current/profile.db")
            os.utime(old.parents[2], (number, number))
        self.report("perf.data")
        self.assertEqual({name for name in self.conversions() if name.startswith("old")},
                         {f"old-{number}" for number in range(5, 20)})

    def test_two_files_or_a_file_and_a_session_are_compared(self):
        self.save(self.writer().samples(40, PID, self.light).as_file(), "new, b.data")
        self.run_command("opimport", "-o", "old", "perf.data")
        for old in "perf.data", "session:./old":
            self.assertRegex(self.report("-l", "{", old, "}", "{", "new, b.data", "}"),
                             r"40 +100\.0+ .*\+.*light")

    def test_costs_are_compared_if_the_events_differ_only_in_name(self):
        clock, task_clock = Event("cpu-clock:ppp", 1, 0), Event("task-clock", 1, 1)
        for old, new, status in ((clock, task_clock, 0), (Event("cycles:P"), Event(), 0),
                                 (clock, Event(), 1), (Event("a:b"), Event("a:c"), 1)):
            self.save(self.usual(old).as_file(), "old.data")
            self.save(self.usual(new).as_file(), "new.data")
            done = self.run_command("opreport", "--diff", "{", "old.data", "}", "{", "new.data",
                                    "}", status=status)
            self.assertEqual("costs cannot be compared" in done.stderr, bool(status))

    def start_import(self):
        """Returns once the converter waits for the rest of its input."""
        importer = self.start_command("env", "--default-signal", "setsid", "opimport", "-f", "-o",
                                      "out", "-")
        importer.stdin.buffer.write(self.usual().as_pipe())
        importer.stdin.flush()
        self.wait_until((self.folder / "out/samples/current/profile.db-wal").exists, "a session")
        return importer

    def test_ctrl_c_ends_the_perf_that_feeds_an_import_and_not_the_import(self):
        importer = self.start_import()
        os.killpg(importer.pid, signal.SIGINT)
        importer.stdin.buffer.write(b"".join(PerfWriter().samples(2, PID, self.light).records))
        self.assertIn("converted 42 samples", importer.communicate()[1])

    def test_an_import_that_is_ended_leaves_the_former_session(self):
        self.run_command("opimport", "-o", "out", "perf.data")
        importer = self.start_import()
        importer.terminate()
        self.assertEqual(importer.wait(), -signal.SIGTERM)
        self.assertEqual(list((self.folder / "out/samples").glob("current.*")), [])
        self.assertEqual(self.symbols("--session-dir=out"), THREE_TO_ONE)

    @needs_root
    def test_root_makes_no_cache_in_another_users_folder(self):
        theirs = self.folder / "theirs"
        theirs.mkdir()
        os.chown(theirs, NOBODY, NOBODY)
        self.report("perf.data", env={"XDG_CACHE_HOME": f"{theirs}/new/cache"})
        self.assertEqual((list(theirs.iterdir()), len(self.conversions())), ([], 1))

    def test_an_import_is_private_and_replaces_a_session_only_when_forced_and_able(self):
        self.save(self.usual().as_pipe(), "piped")
        self.assertIn("converted 40 samples", self.run_command(
            "sh", "-c", "cat piped | opimport -o out -").stderr)
        self.assertEqual((self.folder / "out").stat().st_mode & 0o077, 0)
        self.save(self.writer().samples(2, PID, self.light).as_file(), "other")
        self.assertIn("--force",
                      self.run_command("opimport", "-o", "out", "other", status=1).stderr)
        self.save(b"PERFILE2", "broken")
        self.run_command("opimport", "-f", "-o", "out", "broken", status=1)
        self.assertEqual(self.symbols("--session-dir=out"), THREE_TO_ONE)
        self.run_command("opimport", "-f", "-o", "out", "other")
        self.assertEqual(self.symbols("--session-dir=out", "session:*"), {"light": 2})

    def test_an_output_never_replaces_the_file(self):
        self.assertIn("is an input", self.run_command("opreport", "-o", "perf.data", "perf.data",
                                                      status=1).stderr)
