# SPDX-License-Identifier: GPL-2.0-or-later
"""Groups of checks on the module, which test_module.py runs in several guests."""
import re
import statistics
from collections import Counter
from pathlib import Path

from .guest import in_guest, programs
from .stream import KERNEL, Anonymous, Cookie

THREE_TO_ONE = """
    record run -- sh -ec '. functions.sh; three_to_one_for ${SAMPLES:-6000}'
"""


class Sampling:
    @in_guest("load backend=$BACKEND; rate 1000; cat $FS/backend" + THREE_TO_ONE)
    def test_three_to_one(self):
        self.assertEqual(self.text("stdout"), self.backend + "\n")
        recording = self.recording()
        self.assert_three_to_one(recording)
        self.assertEqual({sample.cpu for sample in recording.samples}, {0, 1})
        for sample in recording.samples:
            if recording.function(sample.frames[0]) == "heavy":
                self.assertEqual((sample.cpu, sample.name, sample.application, sample.tid),
                                 (1, "three_to_one", sample.place, sample.tgid))

    @in_guest("""
        load backend=$BACKEND
        rate 1000
        put backtrace_depth 64
        for program in /work/calls*; do record ${program##*/} -- $program; done
        put backtrace_depth 2
        record shallow -- calls
        sort /proc/kallsyms | grep ' [tT] ' >$OUT/kallsyms
    """)
    def test_backtraces(self):
        for program in programs(self.target).glob("calls*"):
            with self.subTest(program.name):
                self.check_call_tree(self.recording(program.name))
        shallow = self.recording("shallow")
        self.assertEqual(max(len(sample.frames) for sample in shallow.samples), 3)

    def check_call_tree(self, recording):
        stacks = Counter()
        kernel_stacks = []
        for sample in recording.samples:
            in_kernel = [frame for frame in sample.frames if frame.place == KERNEL]
            self.assertEqual(sample.frames[:len(in_kernel)], in_kernel)
            names = [recording.function(frame) for frame in sample.frames[len(in_kernel):]]
            if names and names[0] in ("leaf", "middle", "enter_kernel"):
                stacks[" ".join(filter(None, names)).removesuffix(" _start")] += 1
                # The entry code gets the samples of all the time that it had interrupts off.
                if len(in_kernel) > 3 and names[0] == "enter_kernel":
                    kernel_stacks.append(in_kernel)
        expected = ["leaf middle outer main", "middle outer main", "enter_kernel middle outer main"]
        for stack in expected:
            self.assertGreater(stacks[stack], 2, stacks)
        # On x86, the first and last instructions of a function hide its caller.
        self.assertGreater(sum(stacks[stack] for stack in expected), 0.97 * stacks.total(), stacks)
        self.assertFalse([stack for stack in stacks if "middle middle" in stack])

        symbols = [line.split() for line in self.text("kallsyms").splitlines()]
        ranges = [range(int(symbol[0], 16), int(following[0], 16) + 1)
                  for symbol, following in zip(symbols, symbols[1:]) if symbol[2] == "vfs_read"]
        through_read = sum(any(frame.address in ranges[0] for frame in stack)
                           for stack in kernel_stacks)
        self.assertGreater(through_read, len(kernel_stacks) / 2)


class TimerToo:
    @in_guest("load timer=1; cat $FS/cpu_type; rate 1000" + THREE_TO_ONE)
    def test_timer_three_to_one(self):
        self.assertEqual(self.text("stdout"), "timer")
        self.assert_three_to_one(self.recording())


class Counters:
    @in_guest("""
        load backend=$BACKEND
        counter 0 0xff 1000000
        counter 2 0x11 1500000
        export SAMPLES=16000
    """ + THREE_TO_ONE)
    def test_two_events_have_a_profile_each(self):
        recording = self.recording()
        self.assert_three_to_one(recording, 0)
        self.assert_three_to_one(recording, 2)
        counts = Counter(sample.counter for sample in recording.samples)
        self.assertEqual(set(counts), {0, 2})
        self.assertGreater(counts[0], counts[2])

    @in_guest("""
        load backend=$BACKEND
        work='three_to_one 0.2; dd if=/dev/zero of=/dev/null bs=1M count=100'
        counter 0 0xff 1000000 0 1
        record user -- sh -c "$work"
        counter 0 0xff 1000000 1 0
        record kernel -- sh -c "$work"
    """)
    def test_kernel_and_user_flags(self):
        for name in ("user", "kernel"):
            modes = {sample.place == KERNEL for sample in self.recording(name).samples}
            self.assertEqual(modes, {name == "kernel"})

    @in_guest("""
        load backend=$BACKEND
        fails reader /dev/null true
        counter 0 0xff 1000000
        counter 1 0x11 0
        fails reader /dev/null true
        counter 1 0x11 1000000 0 0
        fails reader /dev/null true
        counter 1 0x12345 1000000
        fails reader /dev/null true
        put 1/enabled 0
        record run -- sh -ec '. functions.sh; three_to_one_for 100'
    """)
    def test_bad_counter_settings_are_refused(self):
        self.assertEqual(self.text("stderr").count("Invalid argument"), 4)
        self.assertRegex(self.text("dmesg"), "(?s)no counter was enabled.*needs a count.*0x12345")
        self.assertGreater(self.recording().count("heavy"), 0)


class KernelsPmu:
    @in_guest("""
        load_ready backend=perf
        cd /proc/sys/kernel
        trap 'echo 100000 >perf_event_max_sample_rate; echo 0 >perf_cpu_time_max_percent' EXIT
        echo 99 >perf_cpu_time_max_percent
        echo 1 >perf_event_max_sample_rate
        record run -- three_to_one 0.3
    """)
    def test_the_kernels_throttling_is_reported(self):
        self.assertGreater(self.recording().stat("throttled"), 0)
        self.assertIn("use a larger count", self.text("dmesg"))

    @in_guest("""
        load_ready backend=perf
        optest hog 7 0
        fails reader /dev/null true
        cat $FS/enable
        before=$(cat $FS/stats/cpu0/sample_received)
        taskset -c 0 three_to_one 0.1
        [ $(cat $FS/stats/cpu0/sample_received) = $before ]
        optest hog 0 0
        record run -- sh -ec '. functions.sh; three_to_one_for 100'
    """)
    def test_failure_on_the_second_cpu_stops_the_first(self):
        self.assertIn("Device or resource busy", self.text("stderr"))
        self.assertIn("no hardware counter is free for it on CPU 1", self.text("dmesg"))
        self.assertEqual(self.text("stdout"), "0\n")
        self.assertGreater(self.recording().count("heavy"), 0)


# The period is long, so that a busy host cannot delay an interrupt past the next one.
UPSET = """
    load backend=$BACKEND jitter=0
    if [ -d $FS/0 ]; then
        counter 0 0xff 50000000
        counter 1 0x11 50000000
    else
        put timer_period 50000000
    fi
    ln -sf three_to_one before
    ln -sf three_to_one after
    record run -- sh -ec '. functions.sh; taskset -c 1 before 1.2; {}; taskset -c 1 after 1.2'
"""


class Hotplug:
    def assert_rate_is_kept(self):
        samples = [sample for sample in self.recording().samples if sample.cpu == 1]

        def usual_gap(name, counter):
            times = [s.time for s in samples if (s.name, s.counter) == (name, counter)]
            self.assertGreater(len(times), 10, f"samples in {name}")
            return statistics.median(last - first for first, last in zip(times, times[4:]))

        for counter in (0,) if self.backend == "timer" else (0, 1):
            self.assertAlmostEqual(usual_gap("after", counter) / usual_gap("before", counter), 1,
                                   delta=0.15)

    @in_guest(UPSET.format("online 1 0; online 1 1"))
    def test_the_rate_is_kept_after_cpu_hotplug(self):
        self.assert_rate_is_kept()

    @in_guest("""
        load_ready backend=$BACKEND
        online 1 0
        record run -- sh -ec '. functions.sh; online 1 1; three_to_one_for 100'
    """)
    def test_a_cpu_that_was_offline_at_the_start_is_sampled(self):
        self.assertGreater(self.recording().count("heavy"), 3)


class Attribution:
    def assert_attributed(self, recording):
        in_user_space = sum(sample.place != KERNEL for sample in recording.samples)
        self.assertGreater(in_user_space, 100)
        self.assertLessEqual(sum(recording.losses.values()), 0.005 * in_user_space,
                             recording.losses)

    @in_guest("load_ready backend=$BACKEND; record run -- /work/churn processes 500")
    def test_short_lived_processes(self):
        recording = self.recording()
        self.assert_attributed(recording)
        seen = {sample.tgid for sample in recording.samples
                if recording.function(sample.frames[0]) == "own_loop"}
        self.assertGreater(len(seen), 100)

    @in_guest("""
        load backend=$BACKEND
        rate 1000
        record run -- churn mappings 2000
        record rearmed -- sh -ec '. functions.sh; await_samples 0 4500; churn mappings 2000'
        unload
        load backend=$BACKEND watch_mappings=never
        rate 1000
        record unwatched -- churn mappings 2000
    """)
    def test_thread_that_maps_and_unmaps(self):
        self.assert_attributed(self.recording())
        unwatched = self.recording("unwatched")
        lost = unwatched.losses["mapping-changed"]
        self.assertGreater(lost, 20)
        self.assertEqual(lost, unwatched.stat("sample_lost_mapping_changed"))
        self.assertLess(self.recording("rearmed").losses["mapping-changed"], lost / 4)

    @in_guest("""
        load_ready backend=$BACKEND
        record run -- churn libraries /work/first.so /work/second.so
    """)
    def test_libraries_that_share_an_address(self):
        recording = self.recording()
        self.assert_attributed(recording)
        self.assertEqual(len(set(re.findall("loaded at (.*)", recording.output))), 1)
        hits = Counter((Path(sample.place.path).name, recording.function(sample.frames[0]))
                       for sample in recording.samples
                       if recording.function(sample.frames[0]) in ("first_loop", "second_loop"))
        self.assertEqual(set(hits), {("first.so", "first_loop"), ("second.so", "second_loop")})
        self.assertGreater(min(hits.values()), 20)

    @in_guest("load_ready backend=$BACKEND; record run -s -- churn anonymous")
    def test_anonymous_code_of_a_process_that_has_gone(self):
        recording = self.recording()
        code = int(re.search("code at (.*)", recording.output)[1], 16)
        hits = [sample for sample in recording.samples if isinstance(sample.place, Anonymous)
                and code <= sample.frames[0].address < code + 128]
        self.assertGreater(len(hits), 10)
        self.assertEqual({(sample.place.name, sample.application.path) for sample in hits},
                         {("", "/work/churn")})

    @in_guest("""
        load_ready backend=$BACKEND
        mkdir /sys/fs/cgroup/box
        record run -s -- sh -ec '
            echo $$ >/sys/fs/cgroup/box/cgroup.procs
            cp three_to_one /tmp/program; /tmp/program 0.2
            cat churn >/tmp/program; /tmp/program anonymous
            rm /tmp/program; cp three_to_one /tmp/program; /tmp/program 0.2; rm /tmp/program'
        rmdir /sys/fs/cgroup/box
    """)
    def test_each_version_of_a_file_has_its_own_cookie(self):
        recording = self.recording()
        opened = {int(value): (int(inode), int(size)) for value, inode, size
                  in re.findall(r"cookie (\d+) (\d+) (\d+)", recording.output)}
        samples = [sample for sample in recording.samples if sample.place != KERNEL
                   and sample.name == "program"]
        first, overwritten, replaced = sorted({sample.application for sample in samples})
        self.assertEqual({first.path, overwritten.path, replaced.path}, {"/tmp/program"})
        self.assertEqual(first.inode, overwritten.inode)
        size = (programs(self.target) / "three_to_one").stat().st_size
        self.assertEqual(opened[replaced.value], (replaced.inode, size))
        self.assertEqual({sample.cgroup for sample in samples}, {"/box"})

    @in_guest("""
        load_ready backend=$BACKEND
        mount -t tmpfs scratch /mnt
        cp three_to_one /mnt
        record run -- sh -ec '
            /mnt/three_to_one 0.2
            for try in $(seq 100); do umount /mnt && exit; sleep 0.1; done
            false'
    """)
    def test_a_mount_is_let_go_while_sampling(self):
        places = {sample.place for sample in self.recording().samples}
        self.assertIn("/mnt/three_to_one",
                      [place.path for place in places if isinstance(place, Cookie)])

    @in_guest("""
        load_ready backend=$BACKEND
        record run -- sh -ec '. functions.sh; optest spin 300 0'
        grep optest_spin /proc/kallsyms
    """)
    def test_a_module_is_announced_before_its_samples(self):
        recording = self.recording()
        start = int(re.search(r"(\w+) t optest_spin\s", self.text("stdout"))[1], 16)
        hits = [index for index, sample in enumerate(recording.samples)
                if sample.place == KERNEL and start <= sample.frames[0].address < start + 256]
        self.assertGreater(len(hits), 3)
        self.assertEqual(len(recording.module_loads), 1)
        self.assertLessEqual(recording.module_loads[0], hits[0])


class Buffers:
    @in_guest("load timer=1; interface")
    def test_oprofilefs(self):
        self.assertEqual(self.text("stdout"), "all as documented\n")

    @in_guest("""
        load backend=$BACKEND
        rate 1000
        put buffer_size 2048
        put buffer_watershed 512
        put cpu_buffer_size 16
        put backtrace_depth 64
        record run -s -n 200 -- sh -c 'calls & churn processes 50; wait'
    """)
    def test_stalled_reader_and_tiny_buffers(self):
        recording = self.recording()
        self.assertGreater(len(recording.samples), 0)
        self.assertGreater(recording.stat("backtrace_aborted"), 0)
        for cause, statistic in (("event-buffer-full", "event_lost_overflow"),
                                 ("cpu-buffer-full", "sample_lost_overflow")):
            self.assertGreater(recording.losses[cause], 0, cause)
            self.assertEqual(recording.losses[cause], recording.stat(statistic))

    @in_guest("""
        load backend=$BACKEND
        rate 1000
        put buffer_size 2048
        put buffer_watershed 512
        put cpu_buffer_size 65536
        record run -s -- sh -ec '. functions.sh; three_to_one_for 2100'
    """)
    def test_backlog_waits_in_the_cpu_buffers(self):
        recording = self.recording()
        self.assertGreater((self.out / "run.stream").stat().st_size, 2048 * 8)
        self.assertEqual(recording.losses["event-buffer-full"], 0)

    @in_guest("""
        fails load backend=nonsense
        fails load watch_mappings=sometimes
        fails load timer=1 backend=perf
    """)
    def test_bad_parameters(self):
        self.assertRegex(self.text("dmesg"),
                         "(?s)no backend=nonsense.*watch_mappings must be.*contradicts")
