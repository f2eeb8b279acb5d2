# SPDX-License-Identifier: GPL-2.0-or-later
"""PMUs in sysfs. Those that no emulator has are described by a tree that the test builds."""
import os
import re
import unittest
from pathlib import Path

from support.harness import alone, needs, needs_root, workload
from support.machine import HV_GPCI_FORMAT, EventsTest, arm_cpuinfo

SOFTWARE, PAGE_FAULTS = 1, 2
# No real PMU has this type, so the kernel answers that there is none.
ABSENT_TYPE = 30000
needs_msr = unittest.skipUnless(Path("/sys/bus/event_source/devices/msr").exists(),
                                "needs the msr PMU")


class Hypervisor(EventsTest):
    SPEC = ("hv_gpci/counter_info_version=3,offset=0,length=8,secondary_index=0,"
            "starting_index=0xffffffff,request=0x10/")

    def setUp(self):
        super().setUp()
        self.pmu("hv_gpci", ABSENT_TYPE, HV_GPCI_FORMAT, cpumask="0", events={
            "cycles_dispatched": "request=0x10,starting_index=?,counter_info_version=0x8,"
                                 "length=8,offset=0x18"})

    def configs(self, spec):
        found, = self.encodings(spec)
        return int(found["config"], 16), int(found["config1"], 16)

    def test_fields(self):
        self.assertEqual(self.configs(self.SPEC), (0xffffffff_00000010, 0x08_03_0000))
        self.assertEqual(self.configs("hv_gpci/offset=4056,length=8,secondary_index=0xffff/"),
                         (0, 4056 << 32 | 0x0800ffff))

    def test_listed_event_is_filled_in(self):
        self.assertIn("hv_gpci/cycles_dispatched,starting_index=?/", self.listed())
        for spec in ("cycles_dispatched,starting_index=5", "starting_index=5,cycles_dispatched"):
            self.assertEqual(self.configs(f"hv_gpci/{spec}/"), (5 << 32 | 0x10, 0x18_08080000))

    def test_mistakes(self):
        for spec, cause in [
                ("hv_gpci/cycles_dispatched/", "add starting_index=NUMBER"),
                ("hv_gpci/length=8,request=0x100000000/", "too wide for the field 'request'"),
                ("hv_gpci/length=256/", "8 bits hold up to 0xff"),
                ("hv_gpci/length=9/", "from 1 to 8"), ("hv_gpci/request=1/", "from 1 to 8"),
                ("hv_gpci/length=8,offset=4057/", "4 KiB"),
                ("hv_gpci/length=8,offset=0xffffffff/", "4 KiB"),
                ("hv_gpci/length=8,length=4/", "given twice"),
                ("hv_gpci/lenght=8/", "its fields are counter_info_version, length"),
                ("hv_gpci/length=x/", "not 'x'"), ("hv_gpci/length=8", "PMU/TERMS/"),
                ("hv_gpci/length=8/::0:1", "cannot tell kernel from user"),
                ("hv_24x7/length=8/", "no PMU named 'hv_24x7'; it has hv_gpci")]:
            self.assertIn(cause, self.refused("ocount", "-s", "-e", spec, "true", status=125))
        self.assertIn("--system-wide", self.refused("ocount", "-e", self.SPEC, "true", status=125))
        self.assertRegex(self.refused("ophelp", "-e", self.SPEC + ":1000"), "only count.*ocount")

    @needs("strace")
    def test_exact_attributes_reach_the_kernel(self):
        self.run_command("strace", "-v", "-o", "calls", "-e", "trace=perf_event_open",
                         "ocount", "-s", "-e", self.SPEC, "true", status=125,
                         env={"ASAN_OPTIONS": "detect_leaks=0"})
        first = next(line for line in (self.folder / "calls").read_text().splitlines()
                     if f"type={ABSENT_TYPE:#x}" in line)
        for expected in ("config=0xffffffff00000010,", "config1=0x8030000,", "config2=0,",
                         "sample_period=0,", "inherit=0,", "}, -1, 0, -1, "):
            self.assertIn(expected, first)
        self.assertIn("exclude_user=0", first)
        self.assertNotRegex(first, r"exclude_\w+=1")


class Sysfs(EventsTest):
    def test_split_fields_flags_and_later_configs(self):
        self.pmu("unit", 40,
                 {"event": "config:0-7,32-35", "edge": "config:18", "far": "config3:4-7"})
        found, = self.encodings("unit/event=0x1c2,edge,far=3,config2=7/")
        self.assertEqual(found, {"name": "unit/event=0x1c2,edge,far=3,config2=7/", "pmu": "unit",
                                 "type": "40", "config": "0x1000400c2", "config2": "0x7",
                                 "config3": "0x30"})

    def test_instances_of_one_pmu_count_together(self):
        for number in (0, 1):
            self.pmu(f"uncore_imc_{number}", 20 + number, {"event": "config:0-7"},
                     {"reads": "event=4"}, cpumask="0,8")
        for spec in ("uncore_imc/reads/", "reads", "UNCORE_IMC/READS/"):
            self.assertEqual([(found["type"], found["cpus"]) for found in self.encodings(spec)],
                             [("20", "0,8"), ("21", "0,8")])
        self.pmu("other", 30, events={"reads": "config=1"})
        self.assertIn("two PMUs have it", self.refused("ophelp", "--encoding", "reads"))

    def test_scale_and_unit(self):
        self.pmu("soft", SOFTWARE, {"event": "config:0-63"}, {
            "touched": f"event={PAGE_FAULTS}", "touched.scale": "2.5e-1", "touched.unit": "Quads"})
        self.assertEqual([name for name in self.listed() if "/" in name], ["soft/touched/"])
        rows = self.run_command("ocount", "-b", "-e", "soft/touched/,faults", "true").stdout.split()
        self.assertEqual(float(rows[0].split(",")[1]) * 4, int(rows[1].split(",")[1]))
        self.assertRegex(self.run_command("ocount", "-e", "touched", "true").stdout,
                         r"\d\.\d+ Quads")

    def test_a_spec_with_commas_is_one_csv_field(self):
        self.pmu("soft", SOFTWARE, {"event": "config:0-7", "unused": "config1:0"})
        self.assertRegex(self.run_command("ocount", "-be", "soft/event=2,unused=0/", "true").stdout,
                         r'^"soft/event=2,unused=0/",\d+,100.00$')

    def test_tracepoints(self):
        self.machine()
        self.assertIn("mount -t tracefs", self.refused("ophelp", "sched:sched_switch"))
        self.write("machine/sys/kernel/tracing/events/sched/sched_switch/id", "316\n")
        self.write("machine/sys/kernel/tracing/events/sched/enable", "0\n")
        found, = self.encodings("sched:sched_switch")
        self.assertEqual((found["type"], found["config"]), ("2", hex(316)))
        self.assertEqual(self.ophelp("-e", "SCHED:sched_switch:1:0:1:1"), "- \n")
        self.assertEqual(list(self.listed("-s", "sched:")), ["sched:sched_switch"])
        self.assertIn("did you mean sched:sched_switch?",
                      self.refused("ophelp", "-e", "sched:sched_swich:1"))

    def test_tracepoints_by_pattern(self):
        self.machine()
        for number, name in enumerate(("sched/sched_switch", "sched/sched_wakeup", "irq/entry")):
            self.write(f"machine/sys/kernel/tracing/events/{name}/id", f"{number}\n")
        self.run_command("opcontrol", "--config=rc", "--event=sched:*:5,*:ent?y")
        self.assertEqual(re.findall(r"CHOSEN_EVENTS_\d=(\w+:\w+:\d*)",
                                    (self.folder / "rc").read_text()),
                         ["sched:sched_switch:5", "sched:sched_wakeup:5", "irq:entry:"])
        self.assertIn("no tracepoint fits", self.refused("ophelp", "-e", "sched:x*"))

    @needs_root
    @needs_msr
    def test_msr_counts_and_does_not_sample(self):
        count = self.run_command("ocount", "-b", "-e", "msr/tsc/", "true").stdout.split(",")[1]
        self.assertGreater(int(count), 1000)
        self.assertRegex(self.ophelp("-s", "msr/tsc"), "Here: can only be counted")
        self.assertRegex(self.refused("ophelp", "-e", "msr/tsc/:100000"),
                         "can only count; use 'ocount -e msr/tsc/'")


@alone
class Hybrid(EventsTest):
    def summary(self, spec):
        return [(found["type"], found["config"], found["cpus"]) for found in self.encodings(spec)]

    def test_big_little_takes_each_kind_of_core_by_its_own_files(self):
        self.machine(arm_cpuinfo("0xc07", "0xc07", "0xc0f"))
        self.pmu("armv7_cortex_a7", 8, cpus="0-1")
        self.pmu("armv7_cortex_a15", 9, cpus="2")
        for spec in ("CPU_CYCLES", "cycles", "rff"):
            self.assertEqual(self.summary(spec), [("8", "0xff", "0-1"), ("9", "0xff", "2")])
        self.assertEqual(self.summary("PREFETCH_LINEFILL"), [("8", "0xc2", "0-1")])
        self.assertEqual(self.summary("VFP_SPEC"), [("9", "0x75", "2")])
        self.assertEqual(self.ophelp().count("\nCPU_CYCLES:"), 1)

    def test_intel_names_the_pmu_in_portable_events(self):
        self.pmu("cpu_atom", 10, cpus="4-7")
        self.pmu("cpu_core", 4, cpus="0-3")
        self.assertEqual(self.summary("instructions"),
                         [("0", "0xa00000001", "4-7"), ("0", "0x400000001", "0-3")])

    @needs_root
    @needs("taskset")
    @unittest.skipUnless({0, 1} <= os.sched_getaffinity(0), "needs CPUs 0 and 1")
    def test_both_kinds_are_reported_as_one(self):
        """Software events stand in for the two PMUs."""
        for cpu, name in enumerate(("big", "little")):
            self.pmu(name, SOFTWARE, events={"touches": f"config={PAGE_FAULTS}"}, cpus=cpu)
        script = 'taskset -c 0 "$0" 20000; taskset -c 1 "$0" 30000'
        rows = self.run_command("ocount", "-b", "-C", "0,1", "-e", "touches,page-faults", "sh",
                                "-c",
                                script, workload("touch_pages")).stdout.split()
        merged, plain = (int(row.split(",")[1]) for row in rows)
        self.assertGreaterEqual(merged, 50000)
        self.assertAlmostEqual(merged / plain, 1, delta=0.1)
