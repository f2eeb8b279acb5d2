# SPDX-License-Identifier: GPL-2.0-or-later
"""Events on an emulated PMU, and our files' numbers against libpfm4 and the kernel's headers."""
import json
import re

from support.harness import slow
from support.machine import encodings

from .guest import GuestTest, in_guest, kernel, targets

OWN_EVENT = """
    mkdir -p own/arm/armv7-ca15
    echo include:arm/armv7-ca15 >own/arm/armv7-ca15/events
    echo 'event:0x11 counters:1,2 um:zero minimum:500 name:MY_TICKS : Mine' \\
        >>own/arm/armv7-ca15/events
    export OPROFILE_EVENTS_DIR=$PWD/own
"""

# What libpfm4 has for each of its PMUs, in files of that name. The machine is hidden, since the
# codes that its own core lacks would be refused.
DUMP_LIBPFM = r"""
    export OPSCOPE_MACHINE_ROOT=/nonexistent
    for pmu in %s; do
        export LIBPFM_FORCE_PMU=$pmu
        ophelp --encoding $(ophelp -X -s $pmu:: | sed -n 's/.*event_name="\([^"]*\)".*/\1/p') \
            >$OUT/$pmu
    done
"""


class OnCortexA15:
    """For a guest that has the commands. QEMU's PMU counts cycles and little else."""

    def assert_sampled(self, name):
        report = self.text(name)
        self.assertRegex(report, r"Counted MY_TICKS events \(Mine")
        samples = {symbol: int(count) for count, symbol in
                   re.findall(r"^ *(\d+) .* (heavy|light)$", report, re.M)}
        self.assert_share(samples["heavy"], sum(samples.values()), 0.75, points=10)

    @in_guest(OWN_EVENT + """
    ophelp -s MY_TICKS >$OUT/listing
    ophelp -e CPU_CYCLES:100000 my_ticks:1000000 >$OUT/counters
    touch $OUT/perf
    until awk '/ (heavy|light)$/ { n += $1 } END { exit n < 500 }' $OUT/perf; do
        operf --append -d /tmp/by-perf -e MY_TICKS:1000000 three_to_one 1
        opreport -l --session-dir=/tmp/by-perf >$OUT/perf
    done
    opcontrol --config=/tmp/own.rc --session-dir=/tmp/by-module --source=module \\
        --event=MY_TICKS:1000000 --start
    three_to_one_for 800
    opcontrol --config=/tmp/own.rc --shutdown
    opreport -l --session-dir=/tmp/by-module >$OUT/module
    """)
    def test_an_event_in_a_users_file_is_listed_accepted_and_sampled(self):
        self.assertRegex(self.text("listing"), r'Cortex-A15"(.*\n)+MY_TICKS: \(counter: 1, 2\)\n'
                         r".*\n\tHere: can be counted and sampled")
        self.assertEqual(self.text("counters"), "0 1 \n")
        self.assert_sampled("perf")
        self.assert_sampled("module")


@slow
class OnTheEmulatedPmu(GuestTest):
    options = ()

    @in_guest("""
    ophelp -d >$OUT/default
    events=CPU_CYCLES
    for n in 1 2 3 4 5 6 7 8 9 10 11 12; do events=$events,r$(printf %0$((n + 1))x 17); done
    ocount --json -f $OUT/shared -e $events three_to_one 1
    """)
    def test_multiplexed_counts_are_scaled(self):
        """Thirteen spellings of cycles share seven counters, so each should give the same."""
        self.assertEqual(self.text("default"), "CPU_CYCLES:100000:0:1:1\n")
        report = json.loads(self.text("shared"))
        for row in report["counts"][1:]:
            self.assertLess(row["percent"], 90)
            self.assertAlmostEqual(row["count"] / row["raw"],
                                   row["enabled_ns"] / row["running_ns"], 3)
            self.assertAlmostEqual(row["count"] / report["counts"][0]["count"], 1, delta=0.25)

    @in_guest("""
    mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing
    ocount -b -e sched:sched_process_exec sh -c '/bin/true; /bin/true; /bin/true; :' >$OUT/count
    operf -d /tmp/traced -e sched:sched_process_exec:1 sh -c '/bin/true; /bin/true; :' 2>$OUT/operf
    opreport --session-dir=/tmp/traced >$OUT/report
    """)
    def test_tracepoints(self):
        self.assertEqual(self.text("count"), "sched:sched_process_exec,4,100.00\n")
        self.assertIn("Counted sched:sched_process_exec events", self.text("report"))
        self.assertRegex(self.text("operf"), r"\b3 samples")


@slow
class OnTheCortexA57(GuestTest):
    target = "arm64"
    options = ()

    @in_guest("""
    ocount -b -e CPU_CYCLES,armv8_pmuv3/config=3/ true >$OUT/unchecked
    ocount -e L1D_CACHE_REFILL true >$OUT/checked 2>&1 || true
    """)
    def test_a_code_that_the_kernel_opens_and_does_not_list_is_refused(self):
        """QEMU's core lacks the cache events, and says so in PMCEID0."""
        self.assertRegex(self.text("unchecked"), r"CPU_CYCLES,[1-9]\d*,100.00\n.*/,0,100.00\n")
        self.assertIn("no core of this machine has that event", self.text("checked"))


class NumberChecks(GuestTest):
    """libpfm4 has the tables of its own architecture only, so it is asked in a guest."""

    options = ("--package=libpfm4",)

    def ours(self, cpu_type):
        listing = self.run_command("ophelp", "-c", cpu_type).stdout
        names = re.findall(r"^(\w+): \(", listing, re.M)
        numbers = self.run_command("ophelp", "-c", cpu_type, *names).stdout.split()
        return dict(zip(names, map(int, numbers)))

    def libpfm(self, pmu):
        return {found["name"].split("::")[1]: int(found["config"], 16)
                for found in encodings(self.text(pmu))}

    def assert_agree(self, ours, theirs, at_least):
        shared = ours.keys() & theirs.keys()
        self.assertGreaterEqual(len(shared), at_least)
        self.assertEqual({name: ours[name] for name in shared},
                         {name: theirs[name] for name in shared})


@slow
class ArmNumbers(NumberChecks):
    @in_guest(DUMP_LIBPFM % "arm_ac7 arm_ac8 arm_ac9 arm_ac15 arm_ac53 arm_ac57")
    def test_numbers_against_libpfm(self):
        """Names differ, so those in common must agree, and libpfm4's numbers must all be ours."""
        for cpu_type, pmu in {"armv7-ca7": "arm_ac7", "armv7": "arm_ac8", "armv7-ca9": "arm_ac9",
                              "armv7-ca15": "arm_ac15", "armv8-ca53": "arm_ac53",
                              "armv8-ca57": "arm_ac57"}.items():
            with self.subTest(cpu_type):
                ours, theirs = self.ours(f"arm/{cpu_type}"), self.libpfm(pmu)
                del ours["CPU_CYCLES"], theirs["CPU_CYCLES"]
                # Cycles on an event counter, for which we have no second name.
                self.assertEqual(theirs.pop("CLOCK_CYCLES", 0x11), 0x11)
                self.assert_agree(ours, theirs, 0)
                self.assertGreater(len(theirs), 20)
                self.assertEqual({name: hex(number) for name, number in theirs.items()
                                  if number not in ours.values()}, {})

    @in_guest("true")
    def test_numbers_against_the_kernels_headers(self):
        sources = kernel.debian_kernel(targets.TARGETS[self.target], self.series).headers.parent
        header = next(sources.glob("*-common/arch/arm64/include/asm/perf_event.h")).read_text()
        defined = re.findall(r"ARMV8_(?:PMUV3|IMPDEF)_PERFCTR_(\w+)\s+(0x\w+)", header)
        theirs = {re.sub("_WR$", "_ST", re.sub("_RD$", "_LD", name)): int(number, 16)
                  for name, number in defined}
        self.assert_agree(self.ours("arm/armv8-ca57"), theirs, 85)
        self.assert_agree(self.ours("arm/armv8-ca53"), theirs, 35)
        a15 = self.ours("arm/armv7-ca15")
        del a15["CPU_CYCLES"]
        self.assert_agree(a15, theirs, 68)


@slow
class PowerNumbers(NumberChecks):
    target = "ppc64le"

    @in_guest(DUMP_LIBPFM % "power8")
    def test_numbers_against_libpfm(self):
        self.assert_agree(self.ours("ppc64/architected_events_v1"), self.libpfm("power8"), 48)
