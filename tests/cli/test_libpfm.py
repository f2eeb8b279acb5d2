# SPDX-License-Identifier: GPL-2.0-or-later
"""Events from libpfm4: its masks, its modifiers, and which of the kernel's PMUs they go to.

The expected configs are those of Intel's event select register: the event in bits 0-7, the mask in
8-15, invert in 23 and the counter mask in 24-31.
"""
import json
import re
import unittest
from pathlib import Path

from support.fake_pmu import RAW, FakePmuTest
from support.harness import workload

LIBRARY = Path("/usr/lib/x86_64-linux-gnu/libpfm.so.4")
needs_libpfm = unittest.skipUnless(
    LIBRARY.exists() and Path("/usr/include/perfmon/pfmlib.h").exists(),
    "needs libpfm4 for x86-64, and its headers")
OFFCORE = "OFFCORE_RESPONSE_0"


@needs_libpfm
class Masks(FakePmuTest):
    def setUp(self):
        super().setUp()
        self.env["LIBPFM_FORCE_PMU"] = "skl"

    def configs(self, *specs):
        return [(int(found["config"], 16), int(found.get("config1", "0"), 16))
                for found in self.encodings(*specs)]

    def test_an_event_without_a_default_is_refused_with_its_masks(self):
        self.env["LIBPFM_FORCE_PMU"] = "icx"
        for command in ("ocount", "operf"):
            self.assertRegex(self.refused(command, "-e", "icx::INST_RETIRED", "true", status=125),
                             r"no default unit mask.*STALL_CYCLES.*ANY_P")
        self.assertIn("no default unit mask", self.refused("ophelp", "icx::INST_RETIRED:100000"))
        self.assertEqual(self.configs("icx::INST_RETIRED:ANY_P"), [(0xc0, 0)])

    def test_the_listing_agrees(self):
        self.env["LIBPFM_FORCE_PMU"] = "icx"
        self.kernel_has(RAW, 0x18001c0)
        self.assertRegex(self.ophelp("-s", "icx::INST_RETIRED"), (
            r"\nicx::INST_RETIRED: .*\n.*\n\tHere: can .*\n\tModifiers: e, i, c=N.*\n"
            r"\tUnit masks \(no default"))
        masks = self.listed()["icx::INST_RETIRED"].find("unit_masks")
        self.assertNotIn(masks.get("default"), [mask.get("mask") for mask in masks])

    def test_a_default_may_be_a_mask_of_each_group(self):
        self.assertEqual(self.ophelp("-u", OFFCORE), "ANY_REQUEST+ANY_RESPONSE\n")
        self.assertEqual(self.configs(OFFCORE), [(0x1b7, 0x18007)])

    def test_several_masks_and_modifiers_in_each_spelling(self):
        for between in ":+.":
            self.assertEqual(self.configs(
                f"{OFFCORE}:" + between.join(("DMND_RFO", "L3_HITM", "snp_hitm")),
                "skl::UOPS_ISSUED:" + between.join(("ANY", "c=2", "i"))),
                [(0x1b7, 2 | 1 << 18 | 1 << 36), (0x280010e, 0)])
        self.assertEqual(self.configs("MEM_LOAD_RETIRED.L1_MISS", "UOPS_ISSUED:c=1",
                                      "MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=64"),
                         [(0x8d1, 0), (0x100010e, 0), (0x1cd, 64)])

    def test_mistakes(self):
        for spec, cause in [("UOPS_ISSUED:ANY:mg", "named 'mg'.*modifiers are e, i, c=N"),
                            ("UOPS_ISSUED:ANY:c=300", "invalid event attribute value"),
                            ("MEM_LOAD_RETIRED:c=1", "no default unit mask"),
                            ("MEM_LOAD_RETIRED:L1_HIT:L1_MISS", "invalid combination"),
                            ("UOPS_ISSUED:ANY:u:1:1", "either as u and k or")]:
            self.assertRegex(self.refused("ophelp", "--encoding", spec), cause)

    def test_modes_follow_the_masks(self):
        self.kernel_has(RAW, 0x200010e)
        for spec in ("UOPS_ISSUED:ANY:c=2:u", "UOPS_ISSUED:ANY:c=2:0:1"):
            row, = json.loads(self.run_command("ocount", "--json", "-e", spec, "true").stdout)[
                "counts"]
            self.assertEqual([row[key] for key in ("event", "mask_name", "kernel", "user")],
                             ["UOPS_ISSUED.c=2", "ANY", False, True])

    def test_a_saved_event_means_the_same(self):
        specs = (f"{OFFCORE}:100003:DMND_RFO:L3_HITM:SNP_HITM", "skl::UOPS_ISSUED:ANY:c=2:i:u")
        self.run_command("opcontrol", "--config=saved", "--session-dir=session",
                         *(f"--event={spec}" for spec in specs))
        saved = re.findall(r"[\w:.=+]+:[01]:[01]", (self.folder / "saved").read_text())
        saved = [re.sub(r"^CHOSEN_EVENTS_\d+=", "", spec) for spec in saved]
        self.assertEqual(saved, [f"{OFFCORE}:100003:DMND_RFO+L3_HITM+SNP_HITM:1:1",
                                 "skl::UOPS_ISSUED.c=2.i=1::ANY:0:1"])
        self.assertEqual(self.ophelp(*saved).split(), [str(0x1b7), str(0x280010e)])

    def test_a_session_keeps_modified_events_apart(self):
        self.kernel_has(RAW, 0x10e)
        self.kernel_has(RAW, 0x180010e)
        self.run_command("operf", "-e", "UOPS_ISSUED:100000:ANY,UOPS_ISSUED:100000:ANY:c=1:i",
                         workload("touch_pages"), 20000)
        self.assertEqual(re.findall(r"Counted (\S+) events", self.run_command("opreport").stdout),
                         ["UOPS_ISSUED", "UOPS_ISSUED.c=1.i=1"])

    def test_masks_that_a_session_cannot_tell_apart_are_refused(self):
        self.assertIn("give them different counts", self.refused(
            "ophelp", "-e", "UOPS_RETIRED:1000:STALL_CYCLES,UOPS_RETIRED:1000:CORE_STALL_CYCLES"))

    def test_a_mask_that_the_files_lack_comes_from_libpfm(self):
        self.machine("vendor_id : GenuineIntel\ncpu family : 6\n")
        self.assertEqual(self.configs("BR_INST_RETIRED", "BR_INST_RETIRED:NEAR_CALL"),
                         [(0xc4, 0), (0x2c4, 0)])
        self.assertIn("(NEAR_CALL)", self.refused("ophelp", "--encoding", "BR_INST_RETIRED:NEAR"))


class MasksInFiles(FakePmuTest):
    def test_names_of_a_bitmask_are_joined(self):
        self.event_files("i386/x", events="event:0x1 um:any name:A\nevent:0x1 um:one name:B\n",
                         unit_masks="".join(
                             f"name:{name} type:{kind} default:0x1\n\t0x1 extra: a\n"
                             "\t0x4 extra: b\n\t0x8 extra:inv c\n"
                             for name, kind in (("any", "bitmask"), ("one", "exclusive"))))
        self.assertEqual(self.ophelp("-c", "i386/x", "-u", "A:1:a+b", "A:1:b:a:0:1"), "5\n5\n")
        for spec in ("A:1:a+c", "B:1:a+b"):
            self.assertIn("cannot go with another", self.refused("ophelp", "-c", "i386/x", spec))


@needs_libpfm
class NewerLibrary(FakePmuTest):
    def library_has(self, *pmus):
        (self.folder / LIBRARY.name).symlink_to(workload("newer_libpfm", "-shared", "-fPIC"))
        self.env.update(LD_LIBRARY_PATH=str(self.folder), REAL_LIBPFM=str(LIBRARY),
                        FAKE_LIBPFM=" ".join(pmus))

    def where(self, spec):
        return [(found["pmu"], int(found["type"])) for found in self.encodings(spec)]

    def test_pmus_that_our_headers_lack_are_found(self):
        self.library_has("future skl 4")
        self.assertIn("future::MEM_LOAD_RETIRED", self.listed())
        self.assertEqual(self.where("future::MEM_LOAD_RETIRED:L1_MISS"), [("cpu", RAW)])

    def test_each_kind_of_core_counts_once_and_only_masks_that_it_has(self):
        self.library_has("architected ix86arch 4", "big skl 4", "small glm 10")
        self.pmu("cpu_core", RAW, cpus="0")
        self.pmu("cpu_atom", 10, cpus="1")
        self.assertEqual(self.where("UNHALTED_CORE_CYCLES"), [("cpu_core", RAW), ("cpu_atom", 10)])
        self.assertEqual(self.where("BR_INST_RETIRED:NEAR_CALL"), [("cpu_core", RAW)])
        self.assertEqual(self.where("BR_INST_RETIRED:IND_CALL"), [("cpu_atom", 10)])

    def test_a_core_of_arm_gets_only_its_own_codes(self):
        self.library_has("arm_ac72 skl 4", "arm_unheard glm 4")
        self.pmu("armv8_cortex_a53", 8, cpus="0")
        self.pmu("armv8_cortex_a72", 9, cpus="1")
        self.assertEqual(self.where("arm_ac72::UOPS_ISSUED"), [("armv8_cortex_a72", 9)])
        self.assertIn("which kind of core", self.refused("ophelp", "arm_unheard::UOPS_ISSUED"))

    def test_all_instances_of_a_device_count_together(self):
        self.library_has("unc_imc0 skl 20", "unc_imc1 skl 21", "unc_ha skl 22")
        for name, number in (("uncore_imc_0", 20), ("uncore_imc_1", 21), ("uncore_ha", 22)):
            self.pmu(name, number, cpumask="0")
        self.assertEqual(self.where("UOPS_ISSUED"), [("uncore_imc_0", 20), ("uncore_imc_1", 21)])
        self.assertEqual(self.where("unc_imc1::UOPS_ISSUED"), [("uncore_imc_1", 21)])
