# SPDX-License-Identifier: GPL-2.0-or-later
"""The installed commands on the module, as a user of an ARMv7 board would run them."""
import json
import re
from collections import Counter

from support.harness import SOURCE, slow

from . import coprocessors
from .guest import GuestTest, in_guest
from .test_events import OnCortexA15
from .test_module_stacks import SparseFrames


class CommandsTest(GuestTest):
    options = ()

    def report(self, name="report"):
        return json.loads(self.text(name))

    @staticmethod
    def samples_by(report, key, column=0):
        counts = Counter()
        for row in report["rows"]:
            counts[row[key]] += row["counts"][column]["samples"]
        return counts

    def assert_report_is_three_to_one(self, report, column=0):
        counts = self.samples_by(report, "symbol", column)
        self.assert_share(counts["heavy"], counts["heavy"] + counts["light"], 0.75)

    def assert_samples_are_on_the_loops(self, annotated):
        lines = [(int(samples), text) for samples, text
                 in re.findall(r"^ *(\d+) +[\d.]+ +:(.*)$", annotated, re.M)]
        heavy, light = (sum(samples for samples, text in lines if f"{name} loop" in text)
                        for name in ("heavy", "light"))
        self.assert_share(heavy, heavy + light, 0.75)
        self.assertGreater(heavy + light, 0.95 * sum(samples for samples, _ in lines))


class NoSettings:
    @in_guest("""
        opcontrol --start
        three_to_one_for 6000
        opcontrol --stop
        opcontrol --status >$OUT/state
        opreport -l --json >$OUT/report
        opannotate --source --search-dirs=/work image:/work/three_to_one >$OUT/annotated
        cp -r /var/lib/oprofile $OUT/session
    """)
    def test_main_job_in_the_guest_and_from_its_copy_on_the_host(self):
        self.assertIn(f"module ({self.backend} back end)", self.text("state"))
        self.assert_report_is_three_to_one(self.report())
        self.assert_samples_are_on_the_loops(self.text("annotated"))

        session = f"--session-dir={self.out}/session"
        on_host = json.loads(self.run_command("opreport", session, "-l", "--json").stdout)
        reports = on_host, self.report()
        self.assertEqual(*(self.samples_by(report, "image") for report in reports))
        # This machine may have a debug file of the guest's libc, which names more of it.
        self.assertEqual(*([row for row in report["rows"] if "/libc.so" not in row["image"]]
                           for report in reports))
        annotated = self.run_command("opannotate", session, "--source", "image:/work/three_to_one")
        self.assert_samples_are_on_the_loops(annotated.stdout)


class WithPmu:
    @in_guest("""
        opcontrol --event=CPU_CYCLES:100000
        opcontrol --callgraph=10
        opcontrol --start
        mount -t tmpfs scratch /mnt
        cp three_to_one /mnt
        /mnt/three_to_one 0.2
        opcontrol --stop
        eventually umount /mnt
        opcontrol --shutdown
        opreport -l --json >$OUT/report
        opexport --format=folded /mnt/three_to_one >$OUT/folded
        cp /var/lib/oprofile/samples/oprofiled.log $OUT/log
    """)
    def test_a_classic_script_with_call_graphs(self):
        self.assertIn(f"CPU_CYCLES:100000:0:1:1 through module ({self.backend}", self.text("log"))
        self.assertIn("would have swamped a CPU", self.text("log"))
        column, = self.report()["columns"]
        self.assertGreater(column["weight"], 1.2 * 100000 * column["samples"])
        self.assertRegex(self.text("folded"), r"_start;.*main;heavy \d+")

    @in_guest("""
        modprobe oprofile boot=1 boot_count=2000000
        three_to_one 0.4
        insmod optest.ko init_spin=100
        sleep 3
        opcontrol --start --capture=$OUT/capture
        opcontrol --shutdown
        opreport -l --json >$OUT/report
        opreport -l --json time:0-1 >$OUT/early
    """)
    def test_a_boot_and_a_modules_init_code_live_and_replayed(self):
        self.run_command("oprofiled", f"--replay={self.out}/capture", "--session-dir=again")
        replayed = json.loads(
            self.run_command("opreport", "--session-dir=again", "-l", "--json").stdout)
        for report in (self.report(), replayed):
            self.assertEqual([column["event"] for column in report["columns"]], ["CPU_CYCLES"])
            self.assertGreater(self.samples_by(report, "symbol")["heavy"], 60)
            row, = (row for row in report["rows"] if row["symbol"] == "optest_spin_at_load")
            self.assertEqual(row["image"], "optest.init")
            self.assertGreater(row["counts"][0]["samples"], 10)
        # The time line starts at the load, and the daemon's own start comes seconds later.
        early = self.samples_by(self.report("early"), "image")
        self.assertGreater(early["/work/three_to_one"], 100)
        self.assertFalse([image for image in early if "/opcontrol" in image], early)


class Armv7Board(WithPmu, SparseFrames, CommandsTest):
    """Under -icount it is a board of 1 GHz, whose daemon keeps up however busy the host is."""

    backend = "armv7"
    options = ("--backend=armv7", "--icount")

    @in_guest("""
        for state in unloaded loaded; do
            opcontrol --list-events >$OUT/$state.events
            fails ocount -e CPU_CYCLES true 2>$OUT/$state.ocount
            fails operf -d /tmp/data -e CPU_CYCLES true 2>$OUT/$state.operf
            operf -d /tmp/data true 2>$OUT/$state.default
            opcontrol --init
        done
        opcontrol --start --precise=best --event=CPU_CYCLES:1000000 >$OUT/best
        opcontrol --shutdown
        exec 3<$FS/buffer
        fails opcontrol --start --callgraph=8 2>$OUT/busy
    """)
    def test_the_commands_say_who_has_the_pmu(self):
        for state in ("unloaded", "loaded"):
            self.assertRegex(self.text(f"{state}.events"),
                             r"CPU_CYCLES: .*\n.*\n\tHere: can only be sampled, by opcontrol")
            for name in ("ocount", "operf", "default"):
                self.assertRegex(self.text(f"{state}.{name}"), "opcontrol")
                self.assertNotIn("virtual", self.text(f"{state}.{name}"))
        self.assertIn("Using source: module", self.text("best"))
        self.assertIn("the module or its PMU is in use", self.text("busy"))
        self.assertNotIn("perf_event", self.text("busy"))


class Armv7(NoSettings, coprocessors.WithCommands, OnCortexA15, CommandsTest):
    backend = "perf"
    options = ("--package=bash", f"--add={SOURCE / 'scripts'}")

    @in_guest("""
        opcontrol --start --capture=$OUT/capture
        /work/churn processes 500
        optest spin 300 0
        opcontrol --shutdown
        opreport -l --json >$OUT/report
        grep -r . $FS/stats >$OUT/stats
    """)
    def test_short_processes_and_a_late_module_live_and_replayed(self):
        report = self.report()
        symbols = self.samples_by(report, "symbol")
        received = sum(map(int, re.findall(r"sample_received:(\d+)", self.text("stats"))))
        losses = report["sessions"][0]["losses"]
        lost = sum(loss["samples"] for loss in losses)
        self.assertEqual(received, symbols.total() + lost)
        self.assertGreater(symbols["own_loop"], 100)
        # The daemon's threads lose a sample whenever they wake the watch. A slow host gives them
        # many more samples, and the loop none.
        unwatched = sum(loss["samples"] for loss in losses if loss["cause"] == "mapping-changed")
        images = self.samples_by(report, "image")
        in_user_space = sum(count for image, count in images.items() if image.startswith("/"))
        self.assertLessEqual(unwatched, 0.005 * in_user_space)
        self.assertLessEqual(lost - unwatched + images["[unknown]"], 0.005 * symbols["own_loop"])
        self.assertGreater(symbols["optest_spin"], 3)

        self.run_command("oprofiled", f"--replay={self.out}/capture", "--session-dir=again")
        replayed = json.loads(
            self.run_command("opreport", "--session-dir=again", "-l", "--json").stdout)
        self.assertEqual(self.samples_by(replayed, "image"), images)
        for symbol in ("optest_spin", "vector_swi"):
            self.assertEqual(self.samples_by(replayed, "symbol")[symbol], symbols[symbol])

    @in_guest("""
        opcontrol --start --source=perf --capture=$OUT/capture
        optest spin 1500 0
        opcontrol --shutdown
    """)
    def test_a_capture_of_perf_event_names_a_late_module_on_another_machine(self):
        self.run_command("oprofiled", f"--replay={self.out}/capture", "--session-dir=again")
        replayed = json.loads(
            self.run_command("opreport", "--session-dir=again", "-l", "--json").stdout)
        self.assertGreater(self.samples_by(replayed, "symbol")["optest_spin"], 3)

    @in_guest("""
        opcontrol --start --unwind=fp --callgraph=16
        calls
        opcontrol --stop
        opexport --format=folded >$OUT/folded
    """)
    def test_call_stacks_cross_from_user_space_into_the_kernel(self):
        self.assertRegex(self.text("folded"), r"main;outer;middle;leaf \d+")
        self.assertRegex(self.text("folded"), r"main;outer;middle;enter_kernel;.*vfs_read")

    @in_guest("""
        mkdir gone; cp three_to_one gone
        opcontrol --start --session-dir=$OUT/data
        gone/three_to_one 600 &
        is_copied() {
            opcontrol --dump
            for copy in $OUT/data/images/*; do cmp -s $copy three_to_one && return; done
            return 1
        }
        eventually is_copied
        rm -r gone
        opcontrol --reset
        if is_copied; then echo kept; fi >$OUT/copy
        kill $!
        opcontrol --shutdown
    """)
    def test_the_copy_of_a_running_program_that_was_deleted_outlives_a_reset(self):
        self.assertEqual(self.text("copy"), "kept\n")

    @in_guest("""
        trap 'echo 2 >/proc/sys/kernel/perf_event_paranoid' EXIT
        echo 3 >/proc/sys/kernel/perf_event_paranoid
        su user -c 'cd; operf true' || echo "status $?"
        su user -c 'bash scripts/demo' 2>$OUT/demo || echo "status $?"
    """)
    def test_operf_and_the_demo_name_the_setting_that_stops_a_user(self):
        self.assertEqual(self.text("stdout"), "status 125\nstatus 1\n")
        for name in ("stderr", "demo"):
            self.assertRegex(self.text(name), "(?s)perf_event_paranoid is 3.*sudo")


@slow
class Armv7Registers(NoSettings, CommandsTest):
    backend = "armv7"
    options = ("--backend=armv7",)

    @in_guest("""
        opcontrol --start --event=CPU_CYCLES:1000000 --event=SW_INCR:1000
        optest increment 50000 0
        opcontrol --stop
        opreport -l --json >$OUT/report
    """)
    def test_two_events(self):
        report = self.report()
        samples = {column["event"]: column["samples"] for column in report["columns"]}
        self.assertEqual(samples["SW_INCR"], 50)
        self.assertGreater(samples["CPU_CYCLES"], 50)


@slow
class Arm64(NoSettings, CommandsTest):
    target = "arm64"
    backend = "perf"


@slow
class X86(NoSettings, CommandsTest):
    target = "x86_64"


@slow
class Ppc64(NoSettings, CommandsTest):
    target = "ppc64le"
