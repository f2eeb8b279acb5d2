# SPDX-License-Identifier: GPL-2.0-or-later
"""The grammar of events, unit_masks, event_mappings and cpu_types."""
import os

from support.harness import prefix
from support.machine import EventsTest, arm_cpuinfo

MASKS = """\
name:zero type:mandatory default:0x0
\t0x0 No unit mask
name:state type:bitmask default:0x3
\t0x1 Shared
\t0x2 Modifié
name:named type:exclusive default:quiet
\t0x1 extra: plain
\t0x1 extra:cmask=10,inv,edge quiet Cycles # without <any> & "all"
"""
EVENTS = """\
# A comment
event:0x10 counters:0,1 um:state minimum:500 name:LINES : Lines à la carte
event:0x11 counters:1 um:named minimum:6000 name:STALLS : Stalls
"""


def line(name, number=1, tags="um:zero"):
    return f"event:{number:#x} {tags} minimum:500 name:{name} : Text\n"


class Grammar(EventsTest):
    def test_oddities_of_upstream_files(self):
        self.event_files("x/y", unit_masks=MASKS, events=(
            "name:first\tevent:0X1F\tcounters:0\tum:zero\tminimum:1 : Name first\n"
            "  # An indented comment\n\n"
            "event:0x200401ec um:zero minimum:1 name:1st(a-b) :Glued text\n"
            "event:0x2 counters:cpuid um:zero minimum:1 filter:3 name:empty :\n"
            "event:0x2 um:zero minimum:1 name:bare\n"
            "event:0xf000 ext:ibs_fetch um:zero minimum:1 name:IBS : A: b # c\n"
            f"event:0x3 um:zero minimum:1 name:long : {'word ' * 500}end"))
        events = self.listed("-c", "x/y")
        self.assertEqual({name: event.get("desc")[-10:] for name, event in events.items()},
                         {"first": "Name first", "1st(a-b)": "Glued text", "empty": "", "bare": "",
                          "IBS": "A: b # c", "long": "d word end"})
        self.assertEqual(self.ophelp("-c", "x/y", "first", "1st(a-b)"), f"31\n{0x200401ec}\n")
        self.assertEqual(self.ophelp("-c", "x/y", "-e", "IBS:9", "first:9"), "ibs_fetch 0 \n")

    def test_files_as_people_save_them(self):
        self.event_files("x/y", events=EVENTS, unit_masks=MASKS)
        expected = self.ophelp("-c", "x/y")
        self.assertIn("Lines à la carte", expected)
        for name, save in {
                "crlf": lambda text: text.replace("\n", "\r\n"),
                "cr": lambda text: text.replace("\n", "\r"),
                "bom": lambda text: "\ufeff" + text,
                "spaces": lambda text: text.replace("\t", "    "),
                "no-break spaces": lambda text: text.replace("\t", "\xa0\xa0"),
                "no indent": lambda text: text.replace("\t", ""),
                "trailing blanks": lambda text: text.replace("\n", " \t\n"),
                "no final newline": str.rstrip,
                "latin-1": lambda text: text.encode("latin-1")}.items():
            with self.subTest(name):
                self.event_files("x/y", events=save(EVENTS), unit_masks=save(MASKS))
                self.assertEqual(self.ophelp("-c", "x/y"), expected)
        self.event_files("x/y", events=EVENTS.encode("utf-16"))
        self.assertRegex(self.refused("ophelp", "-c", "x/y"), "x/y/events .*UTF-16")

    def test_errors_give_file_line_and_cause(self):
        header = "name:a type:exclusive default:0x1\n"
        for file, text, number, cause in [
                ("events", "event:10 name:A : x", 2, "must be 0x"),
                ("events", "event:0x100000000 name:A : x", 2, "32 bits"),
                ("events", "event:0x1 name:A colour:red : x", 2, "'colour:red' is not one of"),
                ("events", "event:0x1 name:A name:B : x", 2, "'name:' is repeated"),
                ("events", "event:0x1 : x", 2, "needs 'name:'"),
                ("events", "event:0x1 name:A.B : x", 2, "may hold no"),
                ("events", "event:0x1 name:A um:nope : x", 2, "no set named 'nope'"),
                ("events", "event:0x1 name:A um:state,named : x", 2, "cannot be merged"),
                ("events", "event:0x1 name:A counters:0,x : x", 2, "decimal number"),
                ("events", "include:no/such", 2, "no events directory has no/such/events"),
                ("events", "include:../own/x/y", 2, "no events directory has"),
                ("unit_masks", "\t0x1 Orphan", 2, "belongs to no set"),
                ("unit_masks", "name:a type:odd", 2, "not 'odd'"),
                ("unit_masks", header + "name:b type:bitmask\n\t0x1", 2, "'a' has no masks"),
                ("unit_masks", header + "\t0x2 Two", 2, "default of 'a'"),
                ("unit_masks", header + "\t0x1 extra:fast n", 3, "not 'fast'"),
                ("unit_masks", header + "\t0x1 x\n" * 65, 67, "at most 64"),
                ("unit_masks", "name:a type:mandatory\n\t0x1\n\t0x2", 2, "exactly one"),
                ("event_mappings", "event:0x10 mmcr0:0x1", 2, "needs 'mmcr1:'")]:
            with self.subTest(text):
                self.event_files("x/y", **{"events": EVENTS, "unit_masks": MASKS,
                                           "event_mappings": "", file: f"# First\n{text}\n"})
                self.assertRegex(self.refused("ophelp", "-c", "x/y"),
                                 f"^ophelp: [^:]*/own/x/y/{file}:{number}: .*{cause}")

    def test_includes_nest_and_reach_our_files(self):
        self.event_files("x/top", events=line("BEFORE") + "include:x/middle\n" + line("AFTER"))
        self.event_files("x/middle", events="include:ppc64/cell-be\n")
        self.assertEqual(list(self.listed("-c", "x/top")),
                         ["BEFORE", "CYCLES", "SPU_CYCLES", "AFTER"])

    def test_include_cycle(self):
        self.event_files("x/a", events="include:x/b\n")
        self.event_files("x/b", events="\ninclude:x/a\n")
        self.event_files("x/self", events="include:x/self\n")
        self.assertIn("x/b/events:2: include cycle: x/a <- x/b <- x/a",
                      self.refused("ophelp", "-c", "x/a"))
        self.assertIn("include cycle", self.refused("ophelp", "-c", "x/self"))

    def test_own_directory_replaces_or_extends_ours(self):
        ours = list(self.listed("-c", "arm/armv7-ca15"))
        self.event_files("arm/armv7-ca15", events=line("MINE"))
        self.assertEqual(list(self.listed("-c", "arm/armv7-ca15")), ["MINE"])
        self.event_files("arm/armv7-ca15", events="include:arm/armv7-ca15\n" + line("MINE"))
        self.assertEqual(list(self.listed("-c", "arm/armv7-ca15")), [*ours, "MINE"])
        self.assertIn("OPROFILE_EVENTS_DIR",
                      self.refused("ophelp", env={"OPROFILE_EVENTS_DIR": "absent"}))

    def test_masks(self):
        self.event_files("x/y", events=EVENTS, unit_masks=MASKS)
        for option, spec, expected in [
                ("-u", "LINES:500", 3), ("-u", "LINES:500:0x2", 2), ("-u", "LINES:500::0:1", 3),
                ("-u", "STALLS:6000", "quiet"), ("-u", "STALLS:6000:PLAIN", "plain"),
                ("-E", "STALLS:6000:plain", 1),
                ("-E", "STALLS:6000", 0x10 << 24 | 1 << 23 | 1 << 22 | 1 << 18)]:
            self.assertEqual(self.ophelp("-c", "x/y", option, spec), f"{expected}\n", spec)
        for spec, cause in [("LINES:500:4", "any OR of 0x1, 0x2"), ("LINES:500:0", "not allowed"),
                            ("STALLS:6000:1", "give one by name: plain, quiet"),
                            ("STALLS:6000:loud", "no unit mask is named 'loud'")]:
            self.assertIn(cause, self.refused("ophelp", "-c", "x/y", "-e", spec))

    def test_merged_sets_and_repeated_names(self):
        self.event_files("x/y", events=line("A", 1, "um:state,more") + line("B", 2, "um:state")
                         + line("B", 3, "um:more"),
                         unit_masks=MASKS + "name:more type:bitmask default:0x10\n\t0x10 More\n")
        self.assertEqual(self.ophelp("-c", "x/y", "-u", "A:500", "A:500:0x12"), "19\n18\n")
        self.assertEqual(self.ophelp("-c", "x/y", "B", "B:500:0x10"), "2\n3\n")

    def test_mappings_and_groups(self):
        self.event_files("ppc64/x", events=line("A_GRP1", 1) + line("B_GRP1", 2) + line("C", 3),
                         event_mappings="".join(
                             f"event:0X{number} mmcr0:0X10 mmcr1:0X{mmcr1} mmcra:0X2\n"
                             for number, mmcr1 in ((1, "F" * 16), (2, "F" * 16), (3, 0))))
        check = ("ophelp", "-c", "ppc64/x", "-e", "A_GRP1:500")
        self.assertEqual(self.ophelp("-c", "ppc64/x", "A_GRP1"),
                         f"1 mmcr0:16 mmcr1:{2**64 - 1} mmcra:2\n")
        self.assertEqual(self.run_command(*check, "B_GRP1:500").stdout, "0 1 \n")
        self.assertIn("A_GRP1 and C are of different groups", self.refused(*check, "C:500"))
        self.assertIn("same kernel and user", self.refused(*check, "B_GRP1:500:0:0:1"))

    def test_text_stays_text(self):
        self.event_files("x/y", events="event:0x1 name:A\x1b[2J : <b>&\x07\uffff\n")
        self.assertNotRegex(self.ophelp("-c", "x/y"), "[\x1b\x07]")
        self.assertEqual(self.listed("-c", "x/y")["A\\x1b[2J"].get("desc"), "<b>&\\x07\ufffd")

    def test_a_fifo_is_refused(self):
        self.event_files("x/y", unit_masks="")
        os.mkfifo(self.folder / "own/x/y/events")
        self.assertIn("x/y/events", self.refused("ophelp", "-c", "x/y"))


class CheckFiles(EventsTest):
    def test_our_files_are_clean(self):
        done = self.run_command("ophelp", "--check-files", prefix() / "share/opscope/events")
        self.assertEqual(done.stderr, "")
        for cpu in "armv7 armv7-ca5 armv7-ca7 armv7-ca9 armv7-ca15 armv8-ca53 armv8-ca57".split():
            self.assertRegex(done.stdout, rf"arm/{cpu}: \d\d events")

    def test_every_problem_is_told_once(self):
        self.event_files("x/base", events="event:1 name:A\n" + line("B") + "junk\n",
                         unit_masks=MASKS)
        self.event_files("x/top", events="include:x/base\n" + line("C"))
        self.write("own/cpu_types", "match a=b\n")
        done = self.run_command("ophelp", "--check-files", "own", status=1)
        self.assertEqual(done.stdout, "x/base: 1 event\nx/top: 2 events\n")
        for place in ("base/events:1:", "base/events:3:", "cpu_types:1:",
                      "unit_masks:3: warning: no event uses the set 'state'", "found 3 errors"):
            self.assertEqual(done.stderr.count(place), 1, done.stderr)

    def test_any_level_of_a_directory(self):
        self.event_files("x/base", events=line("A"))
        self.event_files("x/top", events="include:x/base\n")
        self.assertEqual(self.ophelp("--check-files", "own/x/top/"), "x/top: 1 event\n")
        self.assertEqual(self.ophelp("--check-files=own/x"), "x/base: 1 event\nx/top: 1 event\n")
        (self.folder / "empty").mkdir()
        self.assertIn("holds no files", self.refused("ophelp", "--check-files", "empty"))
        self.assertIn("No such file", self.refused("ophelp", "--check-files", "absent"))


class Detection(EventsTest):
    def test_shipped_rules(self):
        for cpuinfo, expected in [
                (arm_cpuinfo("0xc0f"), "ARM Cortex-A15"), (arm_cpuinfo("0xc08"), "ARM Cortex-A8"),
                (arm_cpuinfo("0xd03", architecture=8), "ARM Cortex-A53"),
                (arm_cpuinfo("0xd4f", architecture=8), "ARMv8 architectural events"),
                ("processor : 0\n\nprocessor : 1\n\nCPU implementer : 0x41\nCPU part : 0xc09\n",
                 "ARM Cortex-A9"),
                ("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 94\n",
                 "Intel Architectural Perfmon"),
                ("processor : 0\nisa : rv64imafdc_zicntr\n", "RISC-V SBI standard events"),
                ("cpu : POWER10 (architected)\ncpu MHz : 1\n", "IBM Power Architected Events V1")]:
            self.machine(cpuinfo)
            self.assertEqual(self.ophelp("-r"), expected + "\n")

    def test_a_known_type_is_found_once_it_has_files(self):
        self.machine("vendor_id : GenuineIntel\ncpu family : 6\nmodel name : x\nmodel : 94\n")
        self.event_files("i386/skylake", events=line("cpu_clk_unhalted", 0x3c))
        self.assertEqual(self.ophelp("-r"), "Intel Skylake microarchitecture\n")

    def test_a_new_cpu_takes_data_only(self):
        self.machine("processor : 0\nisa : rv64gc\nmvendorid : 0x489\n")
        self.event_files("riscv/u74", events=line("TICKS") + line("B", 2) + line("C", 3))
        self.write("own/cpu_types", "type:riscv/u74 counters:2 cycles:TICKS : SiFive U74\n"
                                    "\tmatch isa=RV32*|RV64*; mvendorid=1161\n")
        self.assertEqual(self.ophelp("-r"), "SiFive U74\n")
        self.assertEqual(self.ophelp("-c", "riscv/u74", "-d"), "TICKS:100000:0:1:1\n")
        self.assertIn("clash", self.refused("ophelp", "-e", "TICKS:500,B:500,C:500"))

    def test_riscvs_events_reach_the_kernel_as_its_portable_ones(self):
        self.machine("processor : 0\nisa : rv64gc\n")
        self.pmu("cpu", 4)
        own_masks = MASKS[MASKS.index("name:state"):]
        self.event_files("riscv/sbi", unit_masks="include:riscv/sbi\n" + own_masks,
                         events="include:riscv/sbi\n" + line("OWN", 0x20000, "um:state"))

        def codes(*names):
            return [(found["type"], found["config"]) for found in self.encodings(*names)]

        twins = {"CPU_CYCLES": "cycles", "INSTRUCTIONS": "instructions",
                 "BRANCH_MISSES": "branch-misses", "REF_CPU_CYCLES": "ref-cycles",
                 "STALLED_CYCLES_BACKEND": "stalled-cycles-backend", "OWN": "r3",
                 "L1D_READ_ACCESS": "L1-dcache-loads", "LL_WRITE_MISS": "LLC-store-misses",
                 "ITLB_READ_MISS": "iTLB-load-misses"}
        self.assertEqual(codes(*twins), codes(*twins.values()))
        self.assertIn("500", self.refused("ophelp", "-e", "iTLB-load-misses:499"))

    def test_an_unknown_cpu_is_not_fatal(self):
        self.machine("processor : 0\nmodel name : Abacus 9000\n")
        self.assertEqual(self.ophelp("-r"), "Abacus 9000\n")
        self.assertLessEqual({"cycles", "CPU_CLOCK", "page-faults"}, set(self.listed()))
        self.assertRegex(self.run_command("ocount", "-b", "-e", "faults", "true").stdout,
                         r"^page-faults,\d+,100.00$")
