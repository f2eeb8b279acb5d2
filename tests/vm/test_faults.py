# SPDX-License-Identifier: GPL-2.0-or-later
"""The faults that need a machine of their own: its power, disk, CPUs, clock and sysctls.

The source is perf_event, and mostly each page fault is a sample, so the truth is known exactly.
"""
import json
import os
import random
import re
import signal
import subprocess
import time
from collections import Counter

from support.harness import WORKLOADS, slow
from support.processes import children, status_of
from support.store import check_store

from .guest import SCRIPT, GuestTest, host, in_guest, new_folder, targets

PAGES = 200
CUTS = 30
START = ("opcontrol --start --source=perf --event=page-faults:1:0:0:1 --separate=thread,cpu "
         "--image=/work/touch_pages")
ROUNDS = f"""
    mount -t ext4 /dev/vda /mnt && {START} --session-dir=/mnt/cut >/dev/null || exit
    while opcontrol --dump; do :; done &
    while /work/touch_pages {PAGES} && opcontrol --dump; do echo stored; done
"""


def cut_power(target, program, disk):
    """Yields the rounds that were acknowledged, each time that the disk is as a cut leaves it.

    A guest that is frozen has lost its memory for all that its disk can tell. The last cut is real.
    """
    chance, output = random.Random(1), disk.with_name("output")

    def rounds():
        assert vm.poll() is None, output.read_text()
        return output.read_text().count("stored\n")

    with output.open("w") as sink, subprocess.Popen(
            [SCRIPT, target.name, "--timeout=1800", "--append=norandmaps", f"--disk={disk}",
             f"--add={program}", "--", ROUNDS], stdout=sink, stderr=sink) as vm:
        try:
            acknowledged = 0
            for cuts_left in reversed(range(CUTS)):
                while rounds() == acknowledged:
                    time.sleep(0.05)
                time.sleep(chance.uniform(0, 0.5))
                acknowledged = rounds()
                if cuts_left:
                    qemu, = children(vm.pid, target.qemu[:15])
                    os.kill(qemu, signal.SIGSTOP)
                    while any(status_of(f"{qemu}/task/{task}")["State"][0] != "T"
                              for task in os.listdir(f"/proc/{qemu}/task")):
                        time.sleep(0.01)
                    yield acknowledged
                    os.kill(qemu, signal.SIGCONT)
        finally:
            vm.terminate()
    yield acknowledged


def recovered_session(disk):
    """Replays the journal in a copy of the disk, as a mount would."""
    folder = new_folder()
    copy = folder / "disk"
    host.run(["cp", "--sparse=always", disk, copy])
    checked = subprocess.run(["/sbin/e2fsck", "-p", "-E", "journal_only", copy], check=False,
                             capture_output=True)
    assert checked.returncode in (0, 1), checked
    host.run(["/sbin/debugfs", "-R", f"rdump /cut {folder}", copy])
    copy.unlink()
    return folder / "cut"


@slow
class Faults(GuestTest):
    @classmethod
    def extra_files(cls, _kernel):
        return [cls.program]

    @classmethod
    def setUpClass(cls):
        target, folder = targets.TARGETS[cls.target], new_folder()
        host.require_packages([*target.host_packages(), "e2fsprogs"])
        cls.program, disk = folder / "touch_pages", folder / "a disk, raw"
        host.run([target.compiler, "-O1", "-D_GNU_SOURCE", "-pthread", "-o", cls.program,
                  WORKLOADS / "touch_pages.c"])
        host.run(["/sbin/mkfs.ext4", "-q", "-b", "4096", disk, "256M"])
        cls.cuts = [(acknowledged, recovered_session(disk))
                    for acknowledged in cut_power(target, cls.program, disk)]
        cls.options = (f"--disk={disk}", "--cpus=3")
        super().setUpClass()

    def read(self, session_dir, *words):
        """The report, and its warnings."""
        done = self.run_command("opreport", f"--session-dir={session_dir}", "-l", "--json",
                                "--threshold=0", *words)
        return json.loads(done.stdout), done.stderr

    def touches(self, session_dir, field):
        """The samples in touch(), by thread or by CPU."""
        others = {"tid", "tgid", "cpu"} - {field}
        report, _ = self.read(session_dir, f"--merge={','.join(others - {'tgid'})}")
        found = Counter()
        for row in report["rows"]:
            if row["symbol"] == "touch":
                for column, count in zip(report["columns"], row["counts"]):
                    found[column[field]] += count["samples"]
        return +found

    def assert_rounds(self, session_dir, whole):
        """Only the thread that was at work when the rest was lost may have fewer."""
        threads = sorted(self.touches(session_dir, "tid").values(), reverse=True)
        self.assertEqual(threads[:whole], [PAGES] * whole)
        self.assertLessEqual(sum(samples != PAGES for samples in threads), 1)
        self.assertEqual(threads[0], PAGES)

    @in_guest(f"""
        mount -t ext4 /dev/vda /mnt
        {START} --session-dir=/mnt/cut
        touch_pages {3 * PAGES}
        opcontrol --shutdown
        cp -r /mnt/cut $OUT
        umount /mnt
    """)
    def test_a_power_cut_keeps_what_was_acknowledged_and_the_next_start_works(self):
        earlier = []
        for acknowledged, session_dir in self.cuts:
            store = check_store(session_dir / "samples/current")
            self.assertEqual(store.slices[:len(earlier)], earlier)
            # The last may have been written, and not yet declared safe.
            earlier = store.slices[:-1]
            self.assert_rounds(session_dir, acknowledged)
            self.assertIn(self.program.read_bytes(),
                          [copy.read_bytes() for copy in session_dir.glob("images/*")])

        resumed = self.out / "cut"
        self.assertEqual(check_store(resumed / "samples/current").slices[:len(store.slices)],
                         store.slices)
        self.assertEqual([run["finished"] for run in self.read(resumed)[0]["sessions"][0]["runs"]],
                         [False, True])
        self.assertEqual(self.touches(resumed, "tid").total(),
                         self.touches(self.cuts[-1][1], "tid").total() + 3 * PAGES)

    @in_guest(f"""
        trap 'opcontrol --shutdown || :; umount /mnt' EXIT
        mount -t ext4 -o errors=remount-ro /dev/vda /mnt
        {START} --session-dir=/mnt/daemon
        touch_pages {PAGES}
        opcontrol --dump
        mkfifo go
        operf -d /mnt/operf sh -c 'read -r _ <go; touch_pages 20000; echo finished' \\
            >$OUT/operf 2>&1 &
        exec 3>go
        eventually opreport --session-dir=/mnt/operf
        sync
        echo test >/sys/fs/ext4/vda/trigger_fs_error
        touch_pages {2 * PAGES}
        fails opcontrol --dump 2>$OUT/dump
        exec 3>&-
        wait $! || echo "status $?" >>$OUT/operf
        opcontrol --status >$OUT/state 2>&1
        opreport --session-dir=/mnt/daemon -l --merge=all >$OUT/report
        fails opcontrol --shutdown 2>$OUT/shutdown
        eventually umount /mnt
        mount -t ext4 /dev/vda /mnt
        {START} --session-dir=/mnt/daemon
        opcontrol --shutdown
        cp -r /mnt/daemon $OUT
    """)
    def test_a_disk_that_turns_read_only(self):
        self.assertRegex(self.text("dump"), "cannot write the session.*Read-only")
        self.assertRegex(self.text("state"), "(?s)Read-only.*in memory.*Daemon running")
        self.assertRegex(self.text("report"), rf"(?m)^ *{PAGES} .* touch$")
        lost = re.search(r"the last (\d+) samples are lost", self.text("shutdown"))
        self.assertAlmostEqual(int(lost[1]), 2 * PAGES + 20000, delta=50)
        self.assertEqual(self.text("operf").count("counting goes on in memory"), 1,
                         self.text("operf"))
        self.assertRegex(self.text("operf"), r"(?s)finished.*samples are lost.*status 125")
        self.assertEqual(self.touches(self.out / "daemon", "tid").total(), PAGES)

    @in_guest(f"""
        trap 'online 1 1; online 2 1' EXIT
        noted() {{ opcontrol --dump; grep -q "$1" $OUT/data/samples/oprofiled.log; }}
        online 1 0
        {START} --session-dir=$OUT/data
        taskset -c 0 touch_pages 100
        taskset -c 2 touch_pages 20
        online 2 0
        taskset -c 0 touch_pages 1
        online 2 1
        eventually noted 'CPU 2 came online'
        taskset -c 2 touch_pages 300
        online 1 1
        eventually noted 'CPU 1 came online'
        taskset -c 1 touch_pages 7
        opcontrol --shutdown
        online 1 0
        operf -d $OUT/own -e page-faults:1:0:0:1 --separate-cpu sh -c '
            . /work/functions.sh; online 2 0; online 2 1; taskset -c 2 touch_pages 50
            online 1 1; taskset -c 1 touch_pages 9'
        operf -d $OUT/brief sh -c '. /work/functions.sh; online 2 0; online 2 1'
    """)
    def test_a_gap_in_the_cpus_and_cpus_that_come_and_go(self):
        self.assertEqual(self.touches(self.out / "data", "cpu"), {0: 101, 1: 7, 2: 20 + 300})
        self.assertRegex(self.read(self.out / "data")[1],
                         "(?s)CPU 2 came online while.*CPU 1 came online while")
        self.assertEqual(self.touches(self.out / "own", "cpu"), {1: 9, 2: 50})
        self.assertIn("CPU 2 came online", self.read(self.out / "brief")[1])

    @in_guest(f"""
        noted() {{ grep -q "$1" $OUT/data/samples/oprofiled.log; }}
        date -s @1800000000
        {START} --session-dir=$OUT/data --keep=1d
        touch_pages {PAGES}
        date -s @$(($(date +%s) + 864000))
        eventually noted 'clock was set ahead'
        touch_pages {PAGES}
        date -s @$(($(date +%s) - 1728000))
        eventually noted 'clock was set back'
        touch_pages {PAGES}
        opcontrol --shutdown
    """)
    def test_a_stepped_clock_starts_a_run_and_expires_nothing(self):
        self.assert_rounds(self.out / "data", 3)
        report, warnings = self.read(self.out / "data")
        self.assertEqual([round((run["start_ns"] / 1e9 - 1800000000) / 86400)
                          for run in report["sessions"][0]["runs"]], [0, 10, -10])
        self.assertRegex(warnings, "(?s)clock was set ahead.*clock was set back")

    @in_guest("""
        cd /proc/sys/kernel
        most_samples() {
            echo 25 >perf_cpu_time_max_percent
            echo "$1" >perf_event_max_sample_rate
            echo 0 >perf_cpu_time_max_percent
        }
        trap 'most_samples 100000' EXIT
        operf -d $OUT/free -e CPU_CLOCK:1000000 three_to_one 0.5
        most_samples 100
        operf -d $OUT/throttled -e CPU_CLOCK:1000000 three_to_one 0.5
        operf -d $OUT/refused -F 1000 true 2>$OUT/refusal || echo "status $?" >>$OUT/refusal
        operf -d $OUT/default three_to_one 1
    """)
    def test_throttling_is_named_in_reports(self):
        self.assertNotIn("throttled the", self.read(self.out / "free")[1])
        self.assertRegex(self.read(self.out / "throttled")[1],
                         "throttled the sampling.*perf_event_max_sample_rate")
        self.assertRegex(self.text("refusal"), "(?s)max_sample_rate, which is 100.*status 125")
        self.assertEqual(self.read(self.out / "default")[0]["columns"][0]["frequency"], 100)
