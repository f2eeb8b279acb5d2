# SPDX-License-Identifier: GPL-2.0-or-later
"""Each kind of event, through operf and opcontrol."""
import re
from pathlib import Path

from support.harness import alone, needs_root, workload
from support.machine import EventsTest


@alone
class SampledEvents(EventsTest):
    def samples_in_touch(self, spec):
        """A counter on the CPU would share its periods with other programs' faults."""
        self.run_command("operf", "--per-task", "-e", spec, workload("touch_pages"), 10000)
        report = self.run_command("opreport", "-l").stdout
        return report, int(re.search(r"^ *(\d+) .* touch$", report, re.M)[1])

    def test_a_software_event(self):
        report, samples = self.samples_in_touch("FAULTS:100")
        self.assertIn("Counted page-faults events", report)
        self.assertAlmostEqual(samples, 100, delta=3)

    def test_a_pmu_in_sysfs(self):
        report, samples = self.samples_in_touch("software/config=2,config1=0/:100:0:0:1")
        self.assertIn("Counted software/config=2,config1=0/ events", report)
        self.assertAlmostEqual(samples, 100, delta=3)

    def test_a_users_file_on_two_kinds_of_core(self):
        """Page faults stand in for the event, and the software PMU for both PMUs."""
        self.machine("kind : y\n")
        self.pmu("big", 1, cpus="0")
        self.pmu("little", 1, cpus="1-8191")
        self.event_files("x/y", events="event:0x2 name:TOUCHES : Mine\n")
        self.write("own/cpu_types", "type:x/y\n\tmatch kind=y\n")
        report, samples = self.samples_in_touch("TOUCHES:100")
        self.assertEqual(report.count("Counted TOUCHES events (Mine;"), 1)
        self.assertAlmostEqual(samples, 100, delta=3)

    def test_a_pmu_that_only_counts_is_refused_before_the_command(self):
        if not Path("/sys/bus/event_source/devices/msr").exists():
            self.skipTest("needs the msr PMU")
        for spec in ("msr/tsc/", "tsc:100000"):
            self.assertRegex(self.refused("operf", "-e", spec, "touch", "ran", status=125),
                             "can only count.*ocount")
        self.assertRegex(self.refused("opcontrol", "--config=rc", "--event=msr/tsc/:100000"),
                         "can only count.*ocount")
        self.assertFalse((self.folder / "ran").exists())
        self.assertFalse((self.folder / "rc").exists())

    def test_a_refused_event_spares_the_earlier_profile(self):
        report, _ = self.samples_in_touch("page-faults:100")
        self.assertIn("did you mean page-faults",
                      self.refused("operf", "-e", "page-fualts:100", "true", status=125))
        self.assertEqual(self.run_command("opreport", "-l").stdout, report)

    @needs_root
    def test_one_that_is_found_out_only_by_the_kernel(self):
        real = Path("/sys/bus/event_source/devices/msr/type")
        if not real.exists():
            self.skipTest("needs the msr PMU")
        self.pmu("unheard_of", int(real.read_text()))
        self.assertRegex(self.refused("operf", "-e", "unheard_of//", "touch", "ran", status=125),
                         "can only count.*ocount")
        self.assertFalse((self.folder / "ran").exists())

    def test_opcontrol_saves_and_lists(self):
        for _ in range(2):
            self.run_command("opcontrol", "--config=rc", "--event=faults:7",
                             "--event=software/config=3,config1=0/:9")
        saved = (self.folder / "rc").read_text()
        self.assertIn("page-faults:7:0:1:1", saved)
        self.assertIn("software/config=3,config1=0/:9:0:1:1", saved)
        self.assertIn("CPU_CLOCK: (", self.run_command("opcontrol", "--list-events").stdout)
