# SPDX-License-Identifier: GPL-2.0-or-later
"""ophelp's options and layouts, event specifications, and the shipped numbers."""
import ctypes.util
import platform
import unittest

from support.machine import EventsTest

A15 = ("-c", "arm/armv7-ca15")


class Listing(EventsTest):
    def test_layout(self):
        self.event_files("x/y", events=(
            "event:0x1 counters:0,1 um:kind minimum:6000 name:SOME : Its description\n"
            f"event:0x2 counters:0,1,2 um:zero minimum:5 name:OTHER : {'word ' * 20}\n"
            "event:0x3 ext:ibs_op um:zero minimum:1 name:IBS : Third\n"), unit_masks=(
            "name:kind type:exclusive default:0x0\n\t0x0 Plain\n\t0x1 extra: fancy Named\n"))
        head, _, entries = self.ophelp("-c", "x/y").split("\n\n")
        self.assertEqual(head, 'oprofile: available events for CPU type "x/y"')
        self.assertEqual(entries, (
            "SOME: (counter: 0, 1)\n\tIts description (min count: 6000)\n"
            "\tUnit masks (default 0x0)\n\t----------\n\t0x00: Plain\n\t0x01: (name=fancy) Named\n"
            f"OTHER: (counter: all)\n\t{'word ' * 17}word\n\tword word (min count: 5)\n"
            "IBS: (ext: ibs_op)\n\tThird (min count: 1)\n"))
        events = self.listed("-c", "x/y")
        self.assertEqual([element.attrib for element in events["SOME"].iter()], [
            {"event_name": "SOME", "desc": "Its description", "counter_mask": "3",
             "min_count": "6000"},
            {"default": "0", "category": "exclusive"}, {"mask": "0", "desc": "Plain"},
            {"name": "fancy", "mask": "1", "desc": "Named"}])
        self.assertEqual(len(events["OTHER"]), 0)

    def test_cell_groups_and_the_timer(self):
        self.assertIn("\nGroup 0 :SPU_CYCLES: (counter: 0, 1, 2, 3)\n",
                      self.ophelp("-c", "ppc64/cell-be"))
        self.assertEqual(self.ophelp("-c", "timer", "-X"), "Using timer interrupt.\n")
        self.assertEqual(self.ophelp("-c", "timer", "-d"), "TIMER:0:0:1:1\n")

    def test_search(self):
        self.assertEqual(list(self.listed(*A15, "--search=TLB writes")),
                         ["L1D_TLB_REFILL", "L1D_TLB_REFILL_ST"])
        self.assertIn("no event mentions 'zebra'", self.refused("ophelp", "-s", "zebra"))

    def test_marks_agree_with_what_opens(self):
        self.assertRegex(self.ophelp(), r"\nCPU_CLOCK: .*\n.*\n\tHere: can be counted and sampled")
        available = self.listed("--available")
        for name in ("cycles", "instructions", "LLC-stores", "page-faults"):
            status = self.run_command("ocount", "-e", name, "true", status=None).returncode
            self.assertEqual(name in available, status == 0, name)

    def test_types_and_defaults(self):
        self.assertRegex(self.ophelp("--list-cpu-types"), "arm/armv7-ca15 +ARM Cortex-A15")
        self.assertEqual(self.ophelp(*A15, "-d"), "CPU_CYCLES:100000:0:1:1\n")
        self.assertEqual(self.ophelp("-c", "i386/arch_perfmon", "-d"),
                         "CPU_CLK_UNHALTED:100000:0:1:1\n")
        self.assertRegex(self.ophelp("-e", self.ophelp("-d").strip()), r"^(-|\d+) $")
        self.assertIn("--list-cpu-types", self.refused("ophelp", "-c", "vax/780"))
        self.assertRegex(self.ophelp("-v"), r"^ophelp: opscope \d")


class Specifications(EventsTest):
    def test_accepted(self):
        for words, counters in [
                (["CPU_CYCLES:100000"], "0"), (["CPU_CYCLES:0x100000000:0:0:0:extra"], "0"),
                (["inst_retired:500", "Cpu_Cycles:100000", "BR_PRED:0777"], "1 0 2"),
                (["BR_PRED:500:0:1:0,BR_PRED:500:0:0:1"], "1 2"),
                (["--callgraph=4", "BR_PRED:7500"], "1"), (["--callgraph=0", "BR_PRED:500"], "1"),
                (["-i", "BR_PRED", "CPU_CYCLES:1"], "1 0"),
                (["--callgraph=4", "page-faults:1", "cpu-clock:10000"], "- -")]:
            self.assertEqual(self.ophelp(*A15, "-e", *words), counters + " \n", words)

    def test_rejected(self):
        seven = [f"BR_PRED:{500 + i}" for i in range(7)]
        for words, cause in [
                (["CPU_CYLCES:100000"], "unknown event 'CPU_CYLCES'; did you mean CPU_CYCLES?"),
                (["page_faults:1"], "did you mean page-faults?"),
                (["qqqqqqqq:1"], "ophelp lists the events"), ([":5"], "it has no name"),
                (["BR_PRED"], "a count of at least 500"), (["BR_PRED:many"], "not 'many'"),
                (["BR_PRED:-1"], "not '-1'"), ([f"BR_PRED:{2**64 + 500}"], "below 2^63"),
                (["BR_PRED:499"], "below the minimum of 500"),
                (["--callgraph=1", "BR_PRED:499"], "below the minimum of 500"),
                (["BR_PRED:500:1"], "mask 0x1 is not allowed"),
                (["BR_PRED:500:0:2"], "kernel field must be 0 or 1"),
                (["cycles:u"], "write cycles:::0:1"),
                (["BR_PRED:500", "br_pred:500:0:1:1"], "BR_PRED is given twice"),
                (["TIMER", "BR_PRED:500"], "TIMER cannot go with"),
                (seven, "7 events, and the ARM Cortex-A15 can count them only on counters 1-6"),
                (["-r"], "cannot go together"), ([], "needs an event")]:
            self.assertIn(cause, self.refused("ophelp", *A15, "-e", *words))

    def test_case_must_be_unambiguous(self):
        power = ("-c", "ppc64/architected_events_v1")
        self.assertEqual(self.ophelp(*power, "-e", "CYCLES:100000"), "0 \n")
        self.assertIn("CYCLES or cycles", self.refused("ophelp", *power, "-e", "Cycles:100000"))

    def test_assignment_backtracks_and_names_only_the_clash(self):
        self.event_files("x/y", events="".join(
            f"event:0x1 counters:{counters} name:{name}\n" for name, counters in
            {"WIDE": "0,1,2", "PAIR": "0,1", "ZERO": "0", "APART": "3", "ONE": "1"}.items()))
        self.assertEqual(self.ophelp("-c", "x/y", "-e", "WIDE:1,PAIR:1,ZERO:1"), "2 1 0 \n")
        error = self.refused("ophelp", "-c", "x/y", "-e", "WIDE:1,APART:1,PAIR:1,ZERO:1,ONE:1")
        self.assertIn(": ZERO, PAIR and ONE clash", error)


class Encodings(EventsTest):
    def config(self, *words, **options):
        return int(self.encodings(*words, **options)[0]["config"], 16)

    def test_x86_event_select(self):
        self.event_files("i386/x", events="event:0x1d3 um:m name:A\n", unit_masks=(
            "name:m type:mandatory default:0x42\n\t0x42 extra:cmask=2,inv,pebs n\n"))
        self.assertEqual(self.config("-c", "i386/x", "A"), 0x1_02_80_42_d3)
        self.assertEqual(self.config("r1A2b"), 0x1a2b)

    @unittest.skipUnless(platform.machine() == "x86_64" and ctypes.util.find_library("pfm"),
                         "needs libpfm4 for x86")
    def test_x86_numbers_against_libpfm(self):
        intel = {"CPU_CLK_UNHALTED": "UNHALTED_CORE_CYCLES", "INST_RETIRED": "INSTRUCTION_RETIRED",
                 "LLC_REFS": "LLC_REFERENCES", "BR_INST_RETIRED": "BRANCH_INSTRUCTIONS_RETIRED",
                 "BR_MISS_PRED_RETIRED": "MISPREDICTED_BRANCH_RETIRED"}
        for cpu_type, pmu, renamed in [("i386/arch_perfmon", "ix86arch", intel),
                                       ("x86-64/generic", "amd64_fam10h_barcelona", {})]:
            for name in self.listed("-c", cpu_type):
                spec = f"{pmu}::{renamed.get(name, name)}"
                # libpfm4 puts the architectural name on a fixed counter, which has its own code.
                if name == "UNHALTED_REFERENCE_CYCLES":
                    spec = "nhm::CPU_CLK_UNHALTED:REF_P"
                theirs = self.config(spec, env={"LIBPFM_FORCE_PMU": spec.split(":")[0]})
                self.assertEqual(self.config("-c", cpu_type, name), theirs & 0xffff, name)

    @unittest.skipUnless(platform.machine() == "x86_64" and ctypes.util.find_library("pfm"),
                         "needs libpfm4 for x86")
    def test_libpfm_names_a_cpu_without_files_and_is_loaded_last(self):
        self.machine()
        self.env["LIBPFM_FORCE_PMU"] = "skl"
        self.assertIn("skl::MEM_LOAD_RETIRED", self.listed())
        self.assertEqual(self.config("mem_load_retired:l1_miss"), 0x08d1)
        self.assertIn("L1_MISS", self.refused("ophelp", "--encoding", "MEM_LOAD_RETIRED:nope"))
        for name, loads in (("MEM_LOAD_RETIRED:L1_MISS", True), ("cpu_clock", False)):
            log = self.run_command("ophelp", "--encoding", name, env={"LD_DEBUG": "files"}).stderr
            self.assertEqual("libpfm" in log, loads, name)
