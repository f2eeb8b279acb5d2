# SPDX-License-Identifier: GPL-2.0-or-later
"""RISC-V: the module, the commands and whole stacks."""
import re
from collections import Counter

from support.harness import slow
from support.stacks import Stacks

from . import checks
from .guest import GuestTest, in_guest
from .stacks import WholeStacks, record_call_tree
from .test_commands import CommandsTest, NoSettings


class OnRiscv:
    target = "riscv64"
    series = "latest"
    backend = "perf"


@slow
class Module(OnRiscv, checks.Sampling, checks.TimerToo, GuestTest):
    @in_guest("""
        load backend=perf
        cat $FS/cpu_type
        for event in 0 11 0x10036 0xf0000; do
            counter 0 $event 1000000
            fails reader /dev/null true
        done
    """)
    def test_only_the_sbis_hardware_events_are_taken(self):
        self.assertEqual(self.text("stdout"), "riscv/sbi")
        self.assertEqual(self.text("stderr").count("Invalid argument"), 4)


@slow
class Commands(OnRiscv, NoSettings, CommandsTest):
    @in_guest("""
        ophelp -r
        ophelp --available >$OUT/available
        for source in module perf; do
            opcontrol --start --source=$source --event=CPU_CYCLES:2000000 --session-dir=/tmp/$source
            touch $OUT/table
            until awk '/ (heavy|light)$/ { n += $1 } END { exit n < 500 }' $OUT/table; do
                three_to_one 3
                opcontrol --dump
                opreport -l --session-dir=/tmp/$source >$OUT/table
            done
            rm $OUT/table
            opcontrol --shutdown
            opreport -l --json --session-dir=/tmp/$source >$OUT/$source
        done
    """)
    def test_cycles_by_name_through_both_sources(self):
        self.assertIn("RISC-V SBI standard events", self.text("stdout"))
        self.assertIn("\nDTLB_READ_MISS:", self.text("available"))
        self.assertNotIn("\nBUS_CYCLES:", self.text("available"))
        for source in ("module", "perf"):
            report = self.report(source)
            self.assertEqual(report["columns"][0]["event"], "CPU_CYCLES")
            counts = self.samples_by(report, "symbol")
            self.assert_share(counts["heavy"], counts["heavy"] + counts["light"], 0.75, points=6)

    @in_guest("""
        opcontrol --start --source=module --event=dTLB-load-misses:500
        page_toucher 20000
        opcontrol --stop
        opreport -l --json >$OUT/report
    """)
    def test_a_portable_cache_event_through_the_module(self):
        self.assertGreater(self.samples_by(self.report(), "symbol").total(), 10)

    @in_guest("""
        operf -e CPU_CLOCK -F 500 -d /tmp/stubs call_tree 2000 stubs
        opreport -l --json --session-dir=/tmp/stubs >$OUT/report
        opannotate --assembly --session-dir=/tmp/stubs image:/work/call_tree >$OUT/assembly
    """)
    def test_plt_names_and_assembly_without_objdump(self):
        self.assertGreater(self.samples_by(self.report(), "symbol")["strlen@plt"], 3)
        self.assertRegex(self.text("assembly"), r"\tjal\t(ra,)?\w+ <strlen@plt>")
        self.assertRegex(self.text("assembly"), r"(?m)^ *\d+ +[\d.]+ +: +\w+:\tauipc\tt3,")

    # Last, since after a count without a period QEMU delays the next overflow by the uptime.
    @in_guest("ocount -b -e CPU_CYCLES,INSTRUCTIONS,DTLB_WRITE_MISS page_toucher 5000")
    def test_z_counting(self):
        counts = dict(re.findall(r"(?m)^([A-Z_]+),(\d+),", self.text("stdout")))
        self.assertEqual(list(counts), ["CPU_CYCLES", "INSTRUCTIONS", "DTLB_WRITE_MISS"])
        self.assertGreater(min(map(int, counts.values())), 5000)


@slow
class CallStacks(OnRiscv, WholeStacks, GuestTest):
    """`call_tree` has no unwind tables here, and nor has the vdso."""

    options = ("--package=gzip",)

    @record_call_tree("call_tree_cfi")
    def test_whole_stacks_with_tables(self):
        self.assert_call_tree(self.stacks())

    @in_guest("""
        head -c 3000000 /dev/urandom >/tmp/noise
        touch $OUT/folded
        until [ $(awk '{ n += $NF } END { print n + 0 }' $OUT/folded) -gt 500 ]; do
            operf -g -e CPU_CLOCK -F 200 -d /tmp/gzip /usr/bin/gzip -9 -kf /tmp/noise
            opexport --session-dir=/tmp/gzip --format=folded --value=samples >>$OUT/folded
        done
    """)
    def test_debians_gzip(self):
        self.assert_complete(self.stacks())

    @in_guest("""
        touch $OUT/folded
        until [ $(awk '{ n += $NF } END { print n + 0 }' $OUT/folded) -gt 500 ]; do
            operf -g -e CPU_CLOCK -F 200 -d /tmp/lazy env LD_BIND_NOT=1 call_tree_cfi 2000 stubs
            opexport --session-dir=/tmp/lazy --format=folded --value=samples >>$OUT/folded
        done
    """)
    def test_lazy_binding_at_every_call(self):
        stacks = self.stacks()
        self.assert_call_tree(stacks, ["stubs"])
        self.assertGreater(stacks.matching(r";main;stubs;ld-linux[^;]*;ld-linux").total(), 100)

    @in_guest("""
        operf --unwind=fp --stack-size=8 -e CPU_CLOCK -F 500 -d /tmp/short calls
        operf --unwind=fp -e CPU_CLOCK -F 500 -d /tmp/fp calls
        for name in short fp; do
            opexport --session-dir=/tmp/$name --format=folded --value=samples >$OUT/$name
        done
    """)
    def test_the_link_register_in_the_kernels_chain_is_taken_for_no_caller(self):
        for name in ("short", "fp"):
            callers = Counter()
            for stack, count in Stacks.parse(self.text(name)).items():
                callers[" ".join(re.findall(r"\b(main|outer|middle|leaf)\b", stack))] += count
            self.assertEqual([own for own in callers if own not in "main outer middle leaf"], [])
        self.assertGreater(callers["main outer middle"], 20)
