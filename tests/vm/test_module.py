# SPDX-License-Identifier: GPL-2.0-or-later
"""The module on each target, seen through tests/vm/programs/reader.c."""
import re
import statistics

from support.harness import slow

from . import checks, coprocessors
from .guest import GuestTest, host, in_guest, nmi_pmu
from .stream_checks import CopiedStacks, Loading, RealTime, TrueWeights

ARMV7_PMU = ("--no-commands", "--backend=armv7")


class Armv7Registers(checks.Sampling, checks.Counters, checks.Hotplug, checks.Attribution,
                     checks.Buffers, CopiedStacks, Loading, RealTime, coprocessors.Interface,
                     GuestTest):
    backend = "armv7"
    options = ARMV7_PMU

    @in_guest("""
        load
        cat $FS/backend $FS/cpu_type
        ls $FS >$OUT/files
        counter 0 0xff 1000000
        counter 3 0x08 5000 0 1
        record run -- cp $FS/pmu_registers $OUT/running
        cp $FS/pmu_registers $OUT/stopped
        fails su user -c "cat $FS/pmu_registers"
    """)
    def test_counters_and_their_registers(self):
        self.assertEqual(self.text("stdout"), "armv7\narm/armv7-ca15")
        self.assertEqual(re.findall(r"^\d+$", self.text("files"), re.M), list("0123456"))
        for cpu in ("cpu0", "cpu1"):
            running, stopped = ({name: int(value, 16) for name, value
                                 in re.findall(rf"{cpu} (\w+) (\w+)", self.text(file))}
                                for file in ("running", "stopped"))
            self.assertEqual(len(running), 7 + 2 * 6)
            self.assertEqual((running["control"] & 1, stopped["control"] & 1), (1, 0))
            for register in ("enable", "interrupt_enable"):
                self.assertEqual((running[register], stopped[register]), (0x80000004, 0))
            self.assertEqual(running["counter3_event"], 0x80000008)
            self.assertEqual(running["counter3_value"], 2**32 - 5000)

    @in_guest("""
        load backend=armv7
        counter 1 0 1000
        counter 6 0 7
        record run -- sh -ec '. functions.sh
            optest increment 20500 0; optest power_down 1 0; optest increment 500 0
            optest increment 4999 1'
    """)
    def test_software_increments_are_exact_even_across_a_power_down(self):
        samples = self.recording().samples
        for counter, period in ((1, 1000), (6, 7)):
            for cpu, increments in ((0, 21000), (1, 4999)):
                self.assertEqual(sum((s.counter, s.cpu) == (counter, cpu) for s in samples),
                                 increments // period)

    @in_guest(checks.UPSET.format("optest power_down 1 1"))
    def test_the_rate_is_kept_after_a_power_down(self):
        self.assert_rate_is_kept()

    @in_guest(checks.UPSET.format("optest power_down 0 1"))
    def test_without_the_restore_a_power_down_ends_sampling(self):
        self.assertRaisesRegex(AssertionError, "samples in after", self.assert_rate_is_kept)

    @in_guest("load backend=armv7; counter 0 0xff 100; record run -- true")
    def test_a_period_that_would_hang_the_cpu_is_stretched_and_reported(self):
        recording = self.recording()
        self.assertGreater(recording.stat("throttled"), 0)
        self.assertGreater(max(recording.periods), 100)
        self.assertIn("use a larger count", self.text("dmesg"))

    @in_guest("load backend=armv7; counter 0 0x08 100000; fails reader /dev/null true")
    def test_counter_0_takes_only_cycles(self):
        self.assertIn("counter 0 counts only cycles", self.text("dmesg"))


@slow
class Armv7Perf(checks.Sampling, checks.TimerToo, checks.Counters, checks.KernelsPmu, RealTime,
                GuestTest):
    backend = "perf"

    @in_guest("fails load backend=armv7; load; cat $FS/backend")
    def test_armv7_gives_way_to_the_kernels_driver(self):
        self.assertIn("Device or resource busy", self.text("stderr"))
        self.assertIn("the kernel's own driver has the PMU", self.text("dmesg"))
        self.assertEqual(self.text("stdout"), "perf\n")


@slow
class Armv7Spi(GuestTest):
    """A Cortex-A7 whose device tree lists an interrupt for each CPU, which nothing raises."""

    options = (*ARMV7_PMU, "--cpu=cortex-a7", "--pmu-interrupt=spi")

    @in_guest("fails load backend=armv7; load; cat $FS/backend")
    def test_1_a_silent_pmu_is_reported_and_the_timer_used(self):
        self.assertIn("No such device or address", self.text("stderr"))
        self.assertIn("armv7: the PMU counts but never interrupts", self.text("dmesg"))
        self.assertEqual(self.text("stdout"), "timer\n")

    @in_guest("""
        optest wire 0 0
        fails load backend=armv7
        optest wire 1 1
        load
        rate 1000
        cat $FS/backend $FS/cpu_type
        [ -d $FS/4 ] && [ ! -d $FS/5 ]
    """ + checks.THREE_TO_ONE)
    def test_2_once_wired_each_cpu_gets_its_own(self):
        self.assertIn("never interrupts on CPU 1", self.text("dmesg"))
        self.assertEqual(self.text("stdout"), "armv7\narm/armv7-ca7")
        recording = self.recording()
        self.assert_three_to_one(recording)
        self.assertEqual({sample.cpu for sample in recording.samples}, {0, 1})


@slow
class Arm64(checks.Sampling, checks.TimerToo, checks.Hotplug, GuestTest):
    target = "arm64"
    series = "6.12"
    backend = "perf"


class NoPmuInterrupt:
    complaint = ""

    @in_guest("fails load backend=perf; load; cat $FS/backend")
    def test_the_timer_is_the_fallback(self):
        self.assertIn(self.complaint, self.text("dmesg"))
        self.assertEqual(self.text("stdout"), "timer\n")


@slow
class X86(checks.Sampling, NoPmuInterrupt, GuestTest):
    target = "x86_64"
    complaint = "the kernel has no PMU"


class X86WithNmis(checks.Sampling, CopiedStacks, GuestTest):
    target = "x86_64"
    series = "latest"
    backend = "perf"
    extra_files = staticmethod(nmi_pmu)

    @in_guest("""
        for watch in auto never; do
            load watch_mappings=$watch
            cat $FS/sees_user_space
            unload
        done
    """)
    def test_without_the_watch_it_says_that_it_is_blind_to_user_space(self):
        self.assertEqual(self.text("stdout"), "1\n0\n")


@slow
class X86WithNmisInFull(checks.TimerToo, checks.Attribution, checks.Buffers, Loading, RealTime,
                        coprocessors.Interface, X86WithNmis):
    hardened = True


@slow
class X86OnRt(checks.Attribution, checks.Hotplug, checks.Buffers, CopiedStacks, Loading, RealTime,
              X86):
    series = "rt"


@slow
class X86OnRt61(CopiedStacks, X86):
    series = "6.1-rt"


@slow
class ManyCpusWithNmis(GuestTest):
    target = "x86_64"
    series = "latest"
    options = ("--no-commands", "--cpus=8")
    extra_files = staticmethod(nmi_pmu)

    @in_guest("""
        load backend=perf watch_mappings=always
        rate 100
        record alone -- taskset -c 7 churn processes 100
        for cpu in $(seq 0 6); do taskset -c $cpu three_to_one 100000 & done
        record crowded -- taskset -c 7 churn processes 100
        killall three_to_one
    """)
    def test_the_watch_searches_no_other_cpus_samples(self):
        for name in ("alone", "crowded"):
            recording = self.recording(name)
            own = sum(sample.cpu == 7 for sample in recording.samples)
            searched = recording.stat("watch_entries_searched")
            print(f"{name}: {searched} entries searched, {own} of {len(recording.samples)} samples")
            self.assertGreater(recording.count("own_loop"), 10)
            # Newest first, a search meets each entry about once: a sample, its time and its task.
            self.assertIn(searched, range(1, 4 * own))


@slow
class HybridX86(NoPmuInterrupt, GuestTest):
    target = "x86_64"
    series = "latest"
    # The number is that of X86_FEATURE_HYBRID_CPU.
    options = ("--no-commands", f"--append=setcpuid={18 * 32 + 15}")
    complaint = "this CPU has two kinds of core"
    extra_files = staticmethod(nmi_pmu)


@slow
class Arm64WithoutPmuv3(NoPmuInterrupt, GuestTest):
    """As on Apple's cores, reading a PMUv3 register is an undefined instruction here."""

    target = "arm64"
    series = "latest"
    options = ("--no-commands", "--cpu=cortex-a57,pmu=off")
    complaint = "this CPU has no PMUv3"


def emulates_power_pmu_interrupts():
    host.require_packages(["qemu-system-ppc"])
    version = host.run(["qemu-system-ppc64", "--version"])
    return int(re.search(r"version (\d+)", version)[1]) >= 10


@slow
class Ppc64(checks.Sampling, NoPmuInterrupt, GuestTest):
    target = "ppc64le"
    complaint = "perf: the PMU counts but never interrupts"

    def setUp(self):
        if "fallback" in self.id() and emulates_power_pmu_interrupts():
            self.skipTest("this QEMU's PMU does interrupt")
        super().setUp()


class JitterCheck:
    """With -icount the guest's time is exact, so the gaps between samples show the jitter."""

    SCRIPT = """
        for jitter in 0 1; do
            load backend={} jitter=$jitter
            {}
            record jitter$jitter -- sleep 4
            unload
        done
    """

    def check_jitter(self):
        for name, least, most in (("jitter0", 0, 0.005), ("jitter1", 0.05, 0.1)):
            times = [sample.time for sample in self.recording(name).samples]
            gaps = [(last - first) / 20e6 for first, last in zip(times, times[1:])]
            self.assertAlmostEqual(statistics.mean(gaps), 1, delta=0.03)
            self.assertTrue(least <= statistics.stdev(gaps) <= most, statistics.stdev(gaps))


@slow
class PerfJitter(JitterCheck, TrueWeights, GuestTest):
    backend = "perf"
    options = ("--no-commands", "--icount")

    @in_guest(JitterCheck.SCRIPT.format("perf", "counter 0 0xff 20000000"))
    def test_perf(self):
        self.check_jitter()


@slow
class Jitter(JitterCheck, TrueWeights, GuestTest):
    backend = "armv7"
    options = (*ARMV7_PMU, "--icount")

    @in_guest(JitterCheck.SCRIPT.format("armv7", "counter 0 0xff 20000000"))
    def test_armv7(self):
        self.check_jitter()

    @in_guest(JitterCheck.SCRIPT.format("timer", "put timer_period 20000000"))
    def test_the_timer(self):
        self.check_jitter()


@slow
class Armv7RegistersOn612(Armv7Registers):
    series = "6.12"


@slow
class Armv7RegistersWithLockdep(Armv7Registers):
    debug_kernel = True


@slow
class Armv7PerfOn612(checks.Attribution, checks.Hotplug, Armv7Perf):
    series = "6.12"


@slow
class Arm64On61(checks.Counters, checks.KernelsPmu, checks.Attribution, checks.Buffers, Arm64):
    series = "6.1"


@slow
class X86On612(checks.Attribution, checks.Hotplug, checks.Buffers, coprocessors.Interface, X86):
    series = "6.12"
    hardened = True


@slow
class Ppc64On612(checks.Attribution, checks.Buffers, Ppc64):
    series = "6.12"


@slow
class Armv7RegistersOnLatest(Armv7Registers):
    series = "latest"


@slow
class Arm64OnLatest(checks.Attribution, CopiedStacks, Loading, Arm64):
    series = "latest"


@slow
class Ppc64OnLatest(checks.Sampling, checks.TimerToo, checks.Attribution, Loading, GuestTest):
    """Its samples are NMIs while the kernel has interrupts off."""

    target = "ppc64le"
    series = "latest"
    backend = "perf"
