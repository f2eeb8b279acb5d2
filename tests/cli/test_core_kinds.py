# SPDX-License-Identifier: GPL-2.0-or-later
"""Cores that no emulator has, and counters that take turns, on made-up machines."""
import errno
import json
import os
import unittest

from support.fake_pmu import CACHE, HARDWARE, RAW, SOFTWARE, FakePmuTest
from support.harness import alone, needs, needs_root, prefix, workload
from support.machine import EventsTest, arm_cpuinfo

LITTLE, BIG = 8, 9
DUMMY = 9
COMMON = {"cpu_cycles": 0x11, "inst_retired": 0x08, "l1d_cache": 0x04}
# What each core has besides.
CORES = {"a53": ("0xd03", {"pc_write_retired": 0x0c, "ld_retired": 0x06}),
         "a55": ("0xd05", {"pc_write_retired": 0x0c, "ld_retired": 0x06, "br_retired": 0x21}),
         "a72": ("0xd08", {}), "a76": ("0xd0b", {"br_retired": 0x21, "cnt_cycles": 0x4004})}
needs_two_cpus = unittest.skipUnless({0, 1} <= os.sched_getaffinity(0), "needs CPUs 0 and 1")


class CoresTest(FakePmuTest):
    def core(self, name, number, cpus, codes):
        self.pmu(name, number, {"event": "config:0-15"},
                 {event: f"event={code:#06x}" for event, code in codes.items()}, cpus=cpus)

    def cortex(self, *names):
        """CPU 0 is of the first kind, and CPU 1 of the second."""
        self.machine(arm_cpuinfo(*(CORES[name][0] for name in names), architecture=8))
        for cpu, name in enumerate(names):
            self.core(f"armv8_cortex_{name}", LITTLE + cpu, cpu, {**COMMON, **CORES[name][1]})

    def codes(self, spec):
        return {int(found["cpus"]): (int(found["type"]), int(found["config"], 16))
                for found in self.encodings(spec)}


class SmallCounts(CoresTest):
    def test_a_count_that_would_swamp_a_cpu_is_raised_and_not_refused(self):
        self.cortex("a53", "a53")
        self.kernel_has(LITTLE, 0x11)
        self.kernel_has(BIG, 0x11)
        for spec, raised in (("CPU_CYCLES:100000", True), ("CPU_CYCLES:90000000", False)):
            self.write("machine/sys/devices/system/cpu/online", "0-1\n")
            said = self.run_command("operf", "-g", "-e", spec, "true").stderr
            self.assertEqual("could swamp a CPU" in said, raised, said)


class Apple(CoresTest):
    def setUp(self):
        super().setUp()
        self.machine(arm_cpuinfo("0x022", "0x023", architecture=8).replace("0x41", "0x61"))
        self.write("fake/host-only", "")
        for cpu, name in enumerate(("icestorm", "firestorm")):
            self.core(f"apple_{name}_pmu", LITTLE + cpu, cpu, {"cycles": 2, "instructions": 0x8c})

    def test_portable_events_get_apples_codes_or_the_kernels_choice(self):
        self.assertEqual(self.codes("cycles"), {0: (LITTLE, 2), 1: (BIG, 2)})
        self.assertEqual(self.codes("instructions"), {0: (LITTLE, 0x8c), 1: (BIG, 0x8c)})
        self.assertEqual(self.codes("branches"),
                         {0: (HARDWARE, LITTLE << 32 | 4), 1: (HARDWARE, BIG << 32 | 4)})

    def test_the_numbers_of_armv8_are_not_offered(self):
        self.assertIn("unknown event", self.refused("ophelp", "L1D_CACHE_REFILL"))
        self.assertNotIn("CPU_CYCLES", self.listed())

    def test_counting_leaves_guests_out(self):
        self.kernel_has(LITTLE, 2, (100, 10, 4))
        self.kernel_has(BIG, 2, (900, 10, 6))
        self.assertEqual(self.run_command("ocount", "-b", "true").stdout, "cycles,1000,100.00\n")
        self.assertEqual(self.opened(), {(LITTLE, 2, -1, 1), (BIG, 2, -1, 1)})

    @needs_two_cpus
    def test_sampling_takes_cycles_by_default(self):
        self.kernel_has(LITTLE, 2)
        self.kernel_has(BIG, 2)
        self.run_command("operf", workload("touch_pages"), 20000)
        self.assertIn("Counted cycles events", self.run_command("opreport").stdout)
        self.assertLessEqual({(LITTLE, 2, 0, 1), (BIG, 2, 1, 1)}, self.opened())

    def test_another_pmu_keeps_its_guests(self):
        (self.folder / "fake/host-only").unlink()
        self.kernel_has(LITTLE, 2)
        self.kernel_has(BIG, 2)
        self.counts("true")
        self.assertEqual(self.opened(), {(LITTLE, 2, -1, 0), (BIG, 2, -1, 0)})


class LackingCodes(CoresTest):
    def test_branches_are_what_each_core_has(self):
        self.cortex("a53", "a76")
        self.assertEqual(self.codes("branches"), {0: (LITTLE, 0x0c), 1: (BIG, 0x21)})
        self.assertEqual(self.codes("L1-dcache-loads"), {0: (LITTLE, 4), 1: (BIG, 4)})

    def test_both_kinds_count_the_same_thing_where_they_can(self):
        self.cortex("a55", "a76")
        self.assertEqual(self.codes("branches"), {0: (LITTLE, 0x21), 1: (BIG, 0x21)})

    def test_a_code_is_opened_only_on_the_cores_that_have_it(self):
        self.cortex("a53", "a72")
        for spec in ("branches", "PC_WRITE_RETIRED", "r0c"):
            self.assertEqual(self.codes(spec), {0: (LITTLE, 0x0c)})
        self.assertIn("no core of this machine", self.refused("ophelp", "bus-cycles"))

    def test_a_code_that_no_core_has_is_refused_though_it_would_open(self):
        self.cortex("a76")
        self.kernel_has(LITTLE, 6, (0, 10, 10))
        for spec in ("LD_RETIRED", "r06", "armv8_cortex_a76/event=6/", "r4005"):
            for command in ("ocount", "operf"):
                self.assertIn("no core of this machine has that event",
                              self.refused(command, "-e", spec, "true", status=125))
        self.assertRegex(self.ophelp("-s", "LD_RETIRED"), "Here: not available")
        self.assertEqual(self.opened(), set())
        self.assertEqual(self.counts("-e", "armv8_cortex_a76/config=6/", "true"), [("0", "100.00")])
        self.assertEqual([self.codes(spec)[0][1] for spec in ("r4004", "rc2", "SW_INCR")],
                         [0x4004, 0xc2, 0])

    def test_armv7_is_known_by_its_type_since_sysfs_lists_too_much(self):
        self.machine(arm_cpuinfo("0xc07", "0xc0f"))
        for cpu, name in enumerate(("a7", "a15")):
            self.core(f"armv7_cortex_{name}", LITTLE + cpu, cpu, {**COMMON, **CORES["a53"][1]})
        self.assertEqual(self.codes("LD_RETIRED"), {0: (LITTLE, 6)})
        self.assertEqual(self.codes("branches"), {0: (LITTLE, 0x0c), 1: (HARDWARE, BIG << 32 | 4)})

    def test_the_cortex_a9_has_no_count_of_instructions(self):
        self.machine(arm_cpuinfo("0xc09"))
        self.assertIn("no core of this machine", self.refused("ophelp", "INST_RETIRED"))
        self.assertEqual(self.ophelp("INS_RENAME"), f"{0x68}\n")

    def test_mistakes_in_the_list_of_lacking_codes(self):
        self.event_files("x/y", events="")
        for lacks, cause in (("0x40", "up to 6 bits"), ("0x3-0x1", "its lower number")):
            self.write("own/cpu_types", f"type:x/y lacks:{lacks}\n")
            self.assertIn(cause, self.refused("ophelp", "-r"))


@alone
class PartialEvents(CoresTest):
    def test_ocount_says_which_cpus_it_counted_on(self):
        self.cortex("a53", "a72")
        self.kernel_has(LITTLE, 0x0c, (500, 100, 40))
        self.kernel_has(SOFTWARE, DUMMY, (0, 100, 40), cpu=0)
        done = self.run_command("ocount", "--json", "-e", "branches", "true")
        row, = json.loads(done.stdout)["counts"]
        self.assertEqual((row["count"], row["percent"], row["only_cpus"]), (500, 40, "0"))
        self.assertIn("branches is counted only on CPU 0", done.stderr)

    def test_only_the_wait_for_a_counter_is_made_up_for(self):
        self.cortex("a53", "a72")
        self.kernel_has(LITTLE, 0x0c, (500, 100, 10))
        self.kernel_has(SOFTWARE, DUMMY, (0, 100, 40), cpu=0)
        self.assertEqual(self.counts("-e", "branches", "true"), [("2000", "10.00")])

    @needs_two_cpus
    def test_the_kernel_times_a_task_on_those_cpus_alone(self):
        """The counter ran for 1 ns and counted 1, so the estimate is the time on CPU 0."""
        self.cortex("a53", "a72")
        self.kernel_has(LITTLE, 0x0c, (1, 10**12, 1))
        self.addCleanup(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        for cpu in (0, 1):
            os.sched_setaffinity(0, {cpu})
            (estimate, _), (clock, _) = self.counts("-e", "branches,task-clock", "sh", "-c",
                                                    '"$0" 5000; :', workload("touch_pages"))
            self.assertAlmostEqual(int(estimate) / int(clock), 1 - cpu, delta=0.1)

    @needs("objdump")
    @needs_two_cpus
    def test_the_library_does_the_same(self):
        library, = prefix().glob("lib*/**/libopscope.so")
        sanitized = "libasan" in self.run_command("objdump", "-p", library).stdout
        program = workload("read_counter", f"-I{prefix()}/include", library,
                           f"-Wl,-rpath,{library.parent}",
                           *["-fsanitize=address,undefined"] * sanitized)
        self.cortex("a53", "a72")
        self.kernel_has(LITTLE, 0x0c, (500, 100, 10))
        self.kernel_has(SOFTWARE, DUMMY, (0, 100, 40), cpu=0)
        self.assertEqual(self.run_command(program, "branches").stdout, "2000 1 0\n")
        self.assertEqual(self.run_command(program, "r07").stdout, f"error {errno.EOPNOTSUPP}\n")

    def test_a_kind_of_core_that_its_driver_refuses_is_left_out(self):
        self.pmu("cpu_atom", 10, cpus="1")
        self.pmu("cpu_core", RAW, cpus="0")
        self.assertIn("cannot count", self.refused("ocount", "-e", "LLC-loads", "true", status=125))
        self.kernel_has(CACHE, RAW << 32 | 2)
        self.assertIn("LLC-loads is counted only on CPU 0",
                      self.run_command("ocount", "-e", "LLC-loads", "true").stderr)
        self.assertIn("LLC-loads", self.listed("--available"))


@alone
class Multiplexing(FakePmuTest):
    def test_a_count_is_scaled_and_its_share_of_time_shown(self):
        self.kernel_has(RAW, 1, (1000, 400, 100))
        self.assertRegex(self.run_command("ocount", "-e", "r1", "true").stdout,
                         r"\(scaled\)(.*\n)+\tr1 +4,000 +25.00\n")

    def test_an_event_that_never_got_a_counter_has_no_count(self):
        self.kernel_has(RAW, 1, (0, 400, 0))
        self.assertEqual(self.counts("-e", "r1", "true"), [("", "0.00")])
        self.assertIn("not counted", self.run_command("ocount", "-e", "r1", "true").stdout)

    @needs_root
    @needs_two_cpus
    def test_each_cpu_is_scaled_by_its_own_times_in_every_interval(self):
        for cpu in range(os.cpu_count()):
            self.kernel_has(RAW, 1, (0, 100, 100), (0, 200, 200), cpu=cpu)
        self.kernel_has(RAW, 1, (1000, 100, 25), (3000, 200, 75), cpu=0)
        self.assertEqual([count for count, _ in self.counts("-s", "-i", "1:2", "-e", "r1")],
                         ["4000", "4000"])

    @needs_root
    @needs_two_cpus
    def test_a_cpu_that_got_no_counter_is_made_up_for(self):
        self.kernel_has(RAW, 1, (1000, 100, 50), cpu=0)
        self.kernel_has(RAW, 1, (0, 100, 0), cpu=1)
        self.assertEqual(self.counts("-C", "0,1", "-e", "r1", "true"), [("4000", "25.00")])


class AmdCounters(EventsTest):
    EVENTS = [f"RETIRED_UOPS:{10000 + i}" for i in range(7)]

    def test_the_flag_decides_between_six_and_four(self):
        for family, flags, counters in ((25, "fpu perfctr_core perfctr_nb", 6), (16, "fpu", 4)):
            self.machine(f"processor : 0\nvendor_id : AuthenticAMD\ncpu family : {family}\n"
                         f"flags : {flags}\n")
            self.assertEqual(len(self.ophelp("-e", *self.EVENTS[:counters]).split()), counters)
            self.assertIn(f"only on counters 0-{counters - 1}",
                          self.refused("ophelp", "-e", *self.EVENTS[:counters + 1]))
