# SPDX-License-Identifier: GPL-2.0-or-later
"""Recording whole call stacks, of programs whose call tree is known and of real ones."""
import contextlib
import ctypes
import os
import platform
import re
import shutil
import signal
import sys
import time
import unittest
from pathlib import Path

from support.harness import NOBODY, SOURCE, WORKLOADS, needs, needs_root, slow, workload
from support.recording import RecordingTest
from support.stacks import BUILD_FLAGS, PARTS, StackAssertions, Stacks

FRAME_POINTERS = "-fno-omit-frame-pointer"
NO_EH_FRAME = "-fno-asynchronous-unwind-tables"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())

on_x86 = unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
as_user = unittest.skipUnless(os.geteuid() == 0 and PARANOID == 2,
                              "needs root, and kernel.perf_event_paranoid=2")


def call_tree(*flags, **options):
    return workload("call_tree", *BUILD_FLAGS, *flags, **options)


def descendants(pid):
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in listing.read_text().split():
                yield int(child), Path(f"/proc/{child}/comm").read_text().strip()
                yield from descendants(child)


class StackTest(StackAssertions, RecordingTest):
    def folded(self, *words):
        return Stacks.parse(self.run_command("opexport", "--format=folded", *words).stdout)

    def record(self, *words, rate=2000, **options):
        super().record("-g", *words, rate=rate, **options)
        return self.folded("--value=samples")


class KnownTree(StackTest):
    def test_without_frame_pointers(self):
        stacks = self.record(call_tree(), 100, *PARTS)
        self.assert_call_tree(stacks)
        self.assertTrue(stacks.matching(r"^_start;.*;before_main;spin"))
        main = stacks.complete().matching(";main;")
        self.assertEqual(main, main.matching("^_start;"))

    @needs("clang")
    def test_from_clang_and_from_debug_frame_alone(self):
        self.assert_call_tree(self.record(call_tree(NO_EH_FRAME, compiler="clang"), 50, *PARTS))

    def test_statically_linked(self):
        self.assert_call_tree(self.record(call_tree("-static"), 50, *PARTS))

    @on_x86
    @unittest.skipUnless(Path("/usr/lib32/crt1.o").exists(), "needs libc6-dev-i386")
    def test_i386(self):
        program = call_tree("-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")
        self.assert_call_tree(self.record(program, 50, *PARTS), share=0.97)

    @on_x86
    def test_frame_pointers_take_over_where_tables_end_and_hand_back(self):
        program = call_tree("-O0", "-g0", NO_EH_FRAME, "-fno-unwind-tables")
        self.assert_call_tree(self.record(program, 50, *PARTS))

    @on_x86
    def test_code_with_neither_is_cut_and_not_guessed_at(self):
        program = call_tree("-g0", NO_EH_FRAME, "-fno-unwind-tables")
        stacks = self.record(program, 50, *PARTS)
        self.assert_none_invented(stacks)
        self.assertLess(stacks.complete_share(), 0.1)

    def test_through_generated_code(self):
        stacks = self.record(call_tree(), 200, "generated").matching("called_back")
        self.assert_complete(stacks, 1)
        self.assertEqual(stacks, stacks.matching(r"^_start;.*;main;generated;[^;]+;called_back"))

    def test_a_stack_beyond_the_copy_is_cut_and_twins_are_not_confused(self):
        stacks = self.record(call_tree(), 200, "twins", "huge_twins")
        self.assert_none_invented(stacks)
        for leaf in ("left_leaf", "right_leaf"):
            self.assertGreater(stacks.cut().matching(f"(descend;){{14}}{leaf}").total(), 100)
        self.assertFalse(stacks.matching("huge_twins.*_leaf"))

    def test_frame_pointers_lead_on_past_the_copy(self):
        stacks = self.record(call_tree(FRAME_POINTERS), 200, "huge_twins")
        self.assert_none_invented(stacks)
        leaves = stacks.matching("_leaf;spin")
        self.assertGreater(leaves.total(), 300)
        self.assertEqual(leaves, leaves.matching(";main;huge_twins;"))

    def test_a_handler_on_another_stack_leads_to_the_interrupted_function(self):
        stacks = self.record(call_tree(), 200, "other_stack")
        self.assert_none_invented(stacks)
        handled = stacks.matching("other_handler;spin")
        self.assertGreater(handled.total(), 300)
        self.assertEqual(handled, handled.matching(r"^\[truncated\];[^;]+;[^;]+;other_handler"))

    def test_the_dynamic_loader(self):
        stacks = self.record("sh", "-c", "for i in $(seq 150); do sleep 0; done", rate=4000)
        self.assert_complete(stacks.matching(r"ld-linux|(^|;)_?dl_"), 0.95, least=30)

    @needs_root
    def test_kernel_frames_are_on_top(self):
        stacks = self.record(call_tree(), 200, "system_calls")
        self.assertTrue(stacks.complete().matching(r";main;system_calls;\w*getppid;\w+;.*sys"))


class Settings(StackTest):
    def test_unwind_fp_keeps_the_callers_of_leaves(self):
        stacks = self.record("--unwind=fp", call_tree(FRAME_POINTERS), 100, "twins", "edges")
        self.assert_none_invented(stacks)
        for leaf, path in (("_leaf;spin", ";main;twins;"), ("tiny", ";main;edges;tiny")):
            self.assertGreater(stacks.matching(leaf).total(), 50)
            self.assertEqual(stacks.matching(leaf), stacks.matching(leaf).matching(path))

    def test_unwind_fp_without_frame_pointers_invents_nothing(self):
        stacks = self.record("--unwind=fp", call_tree(), 50, *PARTS)
        self.assert_none_invented(stacks)
        self.assertGreater(stacks.cut().matching("recurse").total(), 50)

    def test_stack_size(self):
        stacks = self.record("--stack-size=8192", call_tree(), 100, "twins", "deep")
        self.assertFalse(stacks.cut().matching("_leaf"))
        self.assertGreater(stacks.cut().matching(";recurse;spin").total(), 100)
        # The copy holds 512 return addresses, and the sample may be in one more.
        self.assertFalse(stacks.matching("(recurse;){514}"))

    def test_bad_values(self):
        for option, words in (("--unwind=dwarf", "auto or fp"),
                              ("--stack-size=2000000", "1048576")):
            self.assertIn(words, self.run_command("operf", option, "true", status=125).stderr)

    @needs_root
    def test_the_daemon_keeps_the_settings_and_the_depth(self):
        self.opcontrol("--callgraph=5", "--stack-size=4096", "--source=perf")
        self.opcontrol("--start")
        self.assertIn("Stack size: 4096", self.opcontrol("--status").stdout)
        self.run_command(call_tree(), 200, "twins")
        self.opcontrol("--stop")
        stacks = self.folded()
        self.assertTrue(stacks.matching(r"^\[truncated\];(descend;){4}left_leaf;spin$"))
        self.assertFalse(stacks.matching("(;[^;]+){7}").matching("descend"))


class Rings(StackTest):
    @needs_root
    def test_no_loss_at_4_khz_with_two_cpus_busy(self):
        program = call_tree()
        stacks = self.record("sh", "-c", f"{program} 700 huge_twins & {program} 700 twins; wait",
                             rate=4000)
        self.assert_none_lost()
        self.assertGreater(stacks.total(), 5000)

    @needs_root
    def test_no_loss_while_the_main_thread_stands_still(self):
        """With long chains and small copies too, whose samples vary most in size."""
        libc = ctypes.CDLL(None)
        for size in 1024, 65528:
            operf = self.start_command("operf", f"--stack-size={size}", "-F", "400",
                                       call_tree(FRAME_POINTERS), 2500, "deep")
            self.await_start(operf)
            for _ in range(2):
                time.sleep(0.5)
                self.assertEqual(libc.ptrace(PTRACE_SEIZE, operf.pid, 0, 0), 0)
                libc.ptrace(PTRACE_INTERRUPT, operf.pid, 0, 0)
                os.waitpid(operf.pid, 0)
                time.sleep(0.7)
                self.assertEqual(libc.ptrace(PTRACE_DETACH, operf.pid, 0, 0), 0)
            operf.communicate()
            self.assert_none_lost()
            self.assertGreater(self.folded("--value=samples").matching("recurse").total(), 800)

    @needs_root
    def test_each_sample_of_a_burst_counts_once_and_with_its_whole_stack(self):
        options = "-e", "page-faults:1", "--stack-size=4096", "--cpu-buffer-size=4096"
        self.run_command("operf", "--capture=capture", *options, workload("touch_pages"),
                         2000, 1500)
        self.assert_none_lost()
        self.assert_replay_is_the_same()
        touched = self.folded("--value=samples").complete().matching(";work;touch$").total()
        self.assertIn(touched, range(3500, 3504))

    @as_user
    def test_a_tight_limit_on_locked_memory_shrinks_the_copy_and_says_so(self):
        os.chown(self.folder, NOBODY, NOBODY)
        command = f"ulimit -l 0; operf -g -F 4000 {call_tree()} 200 twins"
        said = self.run_command("sh", "-c", command, user=NOBODY).stderr
        self.assertRegex(said, r"locked memory allows copies of only \d+ bytes.*ulimit -l")
        self.assert_complete(self.folded("--value=samples").matching("_leaf"), least=100)

    def record_while_the_symbolizers_stall(self, parts, meanwhile=()):
        """Returns what operf said. `meanwhile` is a command that is not profiled."""
        # Its rules have to be asked for.
        another = shutil.copy(call_tree(), self.folder)
        command = "echo; read go" + f"; {another} {parts}; echo; read go" * 2
        operf = self.start_command("operf", "-g", "-F", "4000", "sh", "-c",
                                   f"{call_tree()} 50 twins; {command}")
        operf.stdout.readline()

        def symbolizers():
            return [pid for pid, name in descendants(operf.pid) if name == "opscope-reader"]

        self.wait_until(lambda: len(symbolizers()) == 2, "the symbolizers of names and of rules")
        stalled = symbolizers()
        for pid in stalled:
            os.kill(pid, signal.SIGSTOP)
        print(file=operf.stdin, flush=True)
        operf.stdout.readline()
        if meanwhile:
            self.run_command(*meanwhile)
        print(file=operf.stdin, flush=True)
        operf.stdout.readline()
        for pid in set(stalled) & set(symbolizers()):
            os.kill(pid, signal.SIGCONT)
        return operf.communicate("\n")[1]

    @needs_root
    def test_other_programs_take_no_room_from_the_stacks_that_wait(self):
        said = self.record_while_the_symbolizers_stall("30 twins", (call_tree(), 500, "huge_twins"))
        self.assertNotIn("fell behind", said)
        self.assert_complete(self.folded("--value=samples").matching("spin$"), 1)

    @needs_root
    def test_a_recorder_that_falls_behind_keeps_flat_samples_and_says_so(self):
        said = self.record_while_the_symbolizers_stall("350 huge_twins")
        self.assertIn("fell behind, and kept some samples without their callers", said)
        self.assert_none_lost()
        self.assertGreater(self.folded("--value=samples").matching("spin$").total(), 2500)


class OffCpu(StackTest):
    @needs_root
    def test_sleeps_count_in_full_and_preemption_does_not(self):
        done = self.run_command("operf", "--off-cpu", workload("sleeper", *BUILD_FLAGS))
        took = {name: int(ns) for name, ns in map(str.split, done.stdout.splitlines())}
        stacks = self.folded("event:OFF_CPU")
        for nap, asked in (("long_nap", 300e6), ("short_nap", 100e6)):
            waited = stacks.matching(f"^_start;.*;main;timed;{nap};.*schedule").total()
            self.assertGreater(waited, 0.95 * asked)
            self.assertAlmostEqual(waited / took[nap], 1, delta=0.05)
        self.assertGreater(took["compute"], 150e6)
        self.assertFalse(stacks.matching(";compute(?!.*fault)"))
        self.assertGreater(stacks.matching(";never_wakes;").total(), 0.9 * sum(took.values()))
        self.assertLess(self.folded("event:CPU_CLOCK").matching("_nap").total(), 20e6)

    @needs_root
    def test_a_wait_whose_waking_was_lost_does_not_take_the_next_ones_time(self):
        operf = self.start_command("operf", "--off-cpu", "--cpu-buffer-size=32",
                                   workload("two_naps", *BUILD_FLAGS))

        def waited(nap):
            folded = self.run_command("opexport", "--format=folded", "event:OFF_CPU", status=None)
            return Stacks.parse(folded.stdout).matching(f";{nap};").total()

        operf.stdout.readline()
        self.wait_until(lambda: waited("first_nap"), "the first wait")
        operf.send_signal(signal.SIGSTOP)
        print(file=operf.stdin, flush=True)
        operf.stdout.readline()
        operf.send_signal(signal.SIGCONT)
        self.wait_until(lambda: waited("second_nap"), "the second wait")
        self.assertIn("may be short or missing", operf.communicate("\n")[1])

    def start_sleeper(self):
        sleeper = self.start_command(workload("sleeper", *BUILD_FLAGS), "forever")
        tasks = Path(f"/proc/{sleeper.pid}/task")
        self.wait_until(lambda: [(task / "stat").read_text().split()[2]
                                 for task in tasks.iterdir()] == ["S", "S"], "both to sleep")
        return sleeper.pid

    @needs_root
    def test_a_thread_that_was_asleep_at_the_start_shows_while_it_sleeps_on(self):
        self.start_command("operf", "--off-cpu", f"--pid={self.start_sleeper()}")

        def has_waited():
            folded = self.run_command("opexport", "--format=folded", "event:OFF_CPU", status=None)
            return Stacks.parse(folded.stdout).complete().matching(";never_wakes;").total() > 1e8

        self.wait_until(has_waited, "its whole stack")

    @needs_root
    def test_many_sleeping_threads_all_count_from_the_start(self):
        script = ("import threading\n"
                  "for _ in range(300): threading.Thread(target=threading.Event().wait).start()\n"
                  "print(flush=True); input()")
        sleeper = self.start_command(sys.executable, "-c", script)
        sleeper.stdout.readline()
        tasks = Path(f"/proc/{sleeper.pid}/task")
        self.wait_until(lambda: all((task / "stat").read_text().split()[2] == "S"
                                    for task in tasks.iterdir()), "all to sleep")
        operf = self.start_command("operf", "--off-cpu", "--separate-thread", "--stack-size=1024",
                                   f"--pid={sleeper.pid}")
        self.await_start(operf)
        operf.send_signal(signal.SIGINT)
        operf.communicate()
        waited = [column["weight"] for column in self.document("event:OFF_CPU")["columns"]]
        self.assertEqual(len(waited), 301)
        self.assertEqual(len(set(waited)), 1)

    @slow
    @needs_root
    def test_system_wide_sleepers_count_and_the_dead_do_not(self):
        self.start_sleeper()
        self.run_command("operf", "--off-cpu", "--system-wide", "sh", "-c", "sleep 0; sleep 1.2")
        stacks = self.folded("event:OFF_CPU")
        self.assertGreater(stacks.complete().matching(";never_wakes;").total(), 1.2e9)
        self.assertFalse(stacks.matching("do_task_dead"))

    @as_user
    def test_without_privilege_it_says_what_is_needed(self):
        os.chown(self.folder, NOBODY, NOBODY)
        said = self.run_command("operf", "--off-cpu", "true", user=NOBODY, status=125).stderr
        self.assertRegex(said, "--off-cpu.*sudo.*perf_event_paranoid=1")


class RealPrograms(StackTest):
    """As their makers ship them."""

    @needs("xz")
    def test_xz(self):
        (self.folder / "data").write_bytes(os.urandom(400000).hex().encode() * 2)
        self.assert_complete(self.record("xz", "-T2", "--block-size=800000", "data"))

    @needs("/usr/bin/python3")
    def test_python(self):
        """For long enough that its execve and its exit, which have no stack, are a small part."""
        self.assert_complete(self.record("/usr/bin/python3", WORKLOADS / "mixed.py", 240))

    @slow
    @needs("clang++")
    def test_clang_on_templates_that_nest_deeper_than_the_copy(self):
        stacks = self.record("clang++", "-O2", "-c", WORKLOADS / "containers.cpp")
        self.assert_complete(stacks, 0.97)
        self.assert_complete(Stacks(stacks - stacks.matching("Instantiat")))

    @slow
    @needs("node")
    def test_node(self):
        self.assert_complete(self.record("node", WORKLOADS / "mixed.js"))

    def build(self, compiler):
        objects = [f"{name}.o" for name in ("table", "text", "buffer", "error", "arena")]
        return self.record("make", "-j2", f"VPATH={SOURCE}/libop/base", f"CC={compiler}",
                           f"CFLAGS=-O2 -g -D_GNU_SOURCE -I{SOURCE}", *objects)

    @slow
    @needs("clang")
    def test_clang(self):
        self.assert_complete(self.build("clang"))

    @slow
    def test_gcc_build(self):
        self.assert_complete(self.build("gcc"), 0.98)

    @slow
    @needs("go")
    def test_go(self):
        shutil.copy(WORKLOADS / "mixed.go", self.folder)
        self.run_command("go", "build", "mixed.go", env={"GOCACHE": f"{self.folder}/cache"})
        stacks = self.record("./mixed").matching(re.escape("main.fibonacci"))
        self.assert_complete(stacks.matching(r"main\.fibonacci$"))
        self.assertEqual(stacks.complete(), stacks.complete().matching(r"main\.main;main\.fib"))
