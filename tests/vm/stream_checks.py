# SPDX-License-Identifier: GPL-2.0-or-later
"""Checks on copied stacks, __init names and a boot's samples, as the stream shows them."""
import re
from collections import Counter

from .guest import in_guest
from .stream import BOOT_COUNTER, KERNEL

KB = 1024

WITH_STACKS = """
    load_ready backend=$BACKEND
    put backtrace_depth 64
    put stack_size 262144
    put buffer_size 2000000
    put buffer_watershed 1750000
"""


class CopiedStacks:
    def stacks_of(self, name, function="spin"):
        recording = self.recording(name)
        samples = [sample for sample in recording.samples
                   if recording.function(sample.frames[0]) == function]
        self.assertGreater(len(samples), 5)
        return recording, [sample.stack for sample in samples if sample.stack]

    @in_guest(WITH_STACKS + """
        for part in twins huge_twins sparse sparse_thread; do
            record $part -- sh -ec ". functions.sh; run_for 40 call_tree 100000 $part"
        done
    """)
    def test_a_copy_has_the_part_of_the_stack_that_is_in_use(self):
        red_zone = 128 * (self.target == "x86_64")
        for name, size, span in (("twins", range(8 * KB), range(8 * KB)),
                                 ("huge_twins", range(84 * KB, 96 * KB), range(96 * KB)),
                                 ("sparse", range(48 * KB), range(350 * KB, 360 * KB)),
                                 ("sparse_thread", range(48 * KB), range(350 * KB, 360 * KB))):
            recording, stacks = self.stacks_of(name)
            self.assertEqual(recording.stat("stack_lost"), 0)
            # before_main() spins too.
            stacks = [stack for stack in stacks if name == "twins" or stack.span() > 8 * KB]
            self.assertGreater(len(stacks), 5, name)
            for stack in stacks:
                self.assertIn(stack.size(), size, name)
                self.assertIn(stack.span(), span, name)
                self.assertIn(stack.pointer - stack.pieces[0][0], range(red_zone, red_zone + 8))
                files = {code.place.path.rpartition("/")[2] for code in stack.code
                         if code.place.path}
                self.assertLessEqual({"call_tree", "libc.so.6"}, files)

    @in_guest(WITH_STACKS + """
        put buffer_size 65536
        put buffer_watershed 0
        put cpu_buffer_size 512
        record run -s -- sh -ec '. functions.sh; run_for 200 call_tree 100000 huge_twins'
    """)
    def test_without_room_a_sample_keeps_its_address_and_loses_its_stack(self):
        recording, stacks = self.stacks_of("run")
        lost = sum(sample.has_lost_stack for sample in recording.samples)
        self.assertTrue(stacks)
        self.assertGreater(lost, 50)
        self.assertEqual(lost, recording.stat("stack_lost"))
        self.assertFalse([sample for sample in recording.samples if not sample.stack
                          and not sample.has_lost_stack and sample.place != KERNEL
                          and sample.name == "call_tree"])
        self.assertFalse(recording.losses.keys() & {"cpu-buffer-full", "event-buffer-full"})

    @in_guest(WITH_STACKS + """
        mount -t tmpfs scratch /mnt
        cp three_to_one /mnt
        record run -- sh -ec '. functions.sh; run_for 20 /mnt/three_to_one 100000
            eventually umount /mnt; run_for 20 three_to_one 100000'
    """)
    def test_the_reader_is_told_when_no_process_maps_a_file_and_at_the_stop(self):
        recording = self.recording()
        ends = {cookie.path: samples for cookie, samples in recording.ended_cookies.items()}
        self.assertLess(ends["/mnt/three_to_one"], len(recording.samples))
        self.assertEqual(ends["/bin/busybox"], len(recording.samples))
        self.assertEqual(recording.cookies, {})


class Loading:
    @in_guest("""
        load_ready backend=$BACKEND
        record run -- taskset -c 1 insmod optest.ko init_spin=300
    """)
    def test_a_modules_init_functions_are_named(self):
        if self.target == "ppc64le":
            self.skipTest("POWER's kernel never frees a module's __init code")
        names = Counter(sample.frames[0].function for sample in self.recording().samples)
        self.assertGreater(names["optest optest_spin_at_load"], 10)

    @in_guest("""
        load backend=$BACKEND boot=1 boot_count=4000000
        cat $FS/enable $FS/boot
        three_to_one_for 100
        optest spin 200 1
        grep -w optest_spin /proc/kallsyms
        rmmod optest
        : <$FS/buffer
        rate 250
        record run -- sh -ec '. functions.sh; three_to_one_for 100'
        cat $FS/boot
    """)
    def test_the_first_reader_gets_what_was_sampled_since_the_load(self):
        enabled, boot, symbol = self.text("stdout").splitlines()
        start, count = map(int, boot.split())
        self.assertEqual((enabled, count), ("0", 4000000))
        recording = self.recording_with_boot()
        early = [sample for sample in recording.samples if sample.counter == BOOT_COUNTER]
        self.assertEqual(recording.samples[:len(early)], early)
        self.assertGreaterEqual(min(sample.time for sample in early), start)
        self.assertEqual({sample.period for sample in early}, {count})
        for counter in (BOOT_COUNTER, 0):
            self.assertGreater(recording.count("heavy", counter), 30)
        # Another module could have come to lie where this one was.
        spin = int(symbol.split()[0], 16)
        addresses = [sample.frames[0].address for sample in early if sample.place == KERNEL]
        self.assertGreater(addresses.count(0), 5)
        self.assertFalse([address for address in addresses if 0 <= address - spin < 128])

    @in_guest("""
        load backend=$BACKEND boot=1 boot_buffer_size=2048
        three_to_one_for 3500
        rate 250
        record run -- true
        unload
        load backend=$BACKEND boot=1
        unload
        fails load boot=1 boot_count=5
    """)
    def test_a_boot_that_outgrows_its_buffer_counts_its_losses(self):
        recording = self.recording_with_boot()
        self.assertGreater(len(recording.samples) + recording.losses.total(), 3500)
        self.assertGreater(recording.losses["event-buffer-full"], 0)
        self.assertIn("boot_count must be from", self.text("dmesg"))


class RealTime:
    @in_guest("""
        load_ready backend=$BACKEND
        echo -1 >/proc/sys/kernel/sched_rt_runtime_us
        trap 'kill $hog; echo 950000 >/proc/sys/kernel/sched_rt_runtime_us' EXIT
        taskset -p 1 $$
        churn real_time 1 &
        hog=$!
        eventually grep -q '^policy *: *1' /proc/$hog/sched
        exec 3<$FS/buffer
        put enable 1
        await_samples 1 50
        put enable 0
        # There, the task starves RCU, which the kernel needs to let go of a tracepoint's probe.
        grep -q PREEMPT_RT /proc/version || exec 3<&-
        grep State /proc/$hog/status
    """)
    def test_a_cpu_that_a_real_time_task_keeps_holds_up_no_start_or_stop(self):
        self.assertRegex(self.text("stdout"), r"State:\s+R")


class TrueWeights:
    """Under -icount a cycle is an instruction and a nanosecond, so the truth is known."""

    @in_guest("""
        load backend=$BACKEND
        rate 50000
        put backtrace_depth 64
        put stack_size 65536
        put buffer_size 2000000
        put buffer_watershed 1750000
        cost loop
        record run -- cost loop
    """)
    def test_a_period_that_would_swamp_the_cpu_is_stretched_with_true_weights(self):
        recording = self.recording()
        bare, sampled = (int(re.search(r"^cost (\d+)", text, re.M)[1])
                         for text in (self.text("stdout"), recording.output))
        weight = sum(sample.period or 20000 for sample in recording.samples
                     if sample.name == "cost")
        self.assertGreater(max(recording.periods), 20000)
        self.assertLess(sampled, 1.34 * bare)
        # Only the armv7 back end keeps its own handler from being counted.
        self.assertTrue(0.99 * bare < weight < 1.01 * sampled, (bare, weight, sampled))
