# SPDX-License-Identifier: GPL-2.0-or-later
"""opreport --timeline and --sessions, and which notes a report gives."""
import calendar
import re

from support.sessions import KERNEL, UNKNOWN, Image, ReportTest, Session, build_demo, event

APP = Image("/opt/app", {"calm": (0x100, 16), "burst": (0x200, 16), "app+0x300": (0x300, 16)},
            identity="build-id:01")
IDLE = Image("[idle]", kind=UNKNOWN)
VMLINUX = Image("vmlinux", {"schedule": (0x100, 16)}, kind=KERNEL)
NOON = calendar.timegm((2030, 1, 31, 12, 0, 0))
UTC = {"TZ": "UTC"}
# A thousand samples a second are one CPU.
CLOCK = [event("CPU_CLOCK", 10 ** 6, timed=1)]


class Timeline(ReportTest):
    def server(self, seconds, spike=()):
        session = Session(APP, CLOCK, start=NOON)
        for second in range(seconds):
            burst = 1500 * (second in spike)
            session.add(100, APP.at("calm"))
            session.add(1900 - burst, VMLINUX.at("schedule"), application=IDLE)
            if burst:
                session.add(burst, APP.at("burst"))
            session.tick()
        return session

    def test_the_spike_is_shown_and_its_term_selects_it(self):
        self.server(150, spike=range(73, 77)).write(self.data)
        lines = self.table("--timeline", env=UTC).splitlines()
        self.assertEqual(len(lines), 1 + 15 + 2)
        self.assertRegex(lines[1], "^12:00:00 +0.10  # +100% app: calm$")
        self.assertRegex(lines[8], "^12:01:10 +0.70  #{9}-{11} +86% app: burst$")
        self.assertEqual(lines[-2],
                         "Spike: time:12:01:13-12:01:17 has 1.60 CPUs, against a usual 0.10")
        self.assertEqual(self.counts("-l", lines[-2].split()[1], "app", env=UTC),
                         [("burst", 6000), ("calm", 400)])
        self.assertIn("No stretch", self.report("--timeline", "time:last-1min"))

    def test_a_dip_does_not_end_the_spike(self):
        self.server(40, spike=(20, 21, 23, 24)).write(self.data)
        self.assertIn("time:12:00:20-12:00:25 ", self.report("--timeline", env=UTC))

    def test_a_pause_is_told_from_idle_time(self):
        session = self.server(2).tick(1).append_run(NOON + 4).add(500, APP.at("calm")).tick()
        session.write(self.data)
        self.assertEqual([line[:34].split() for line in
                          self.report("--timeline", "-n", env=UTC).splitlines()][1:],
                         [["12:00:01", "0.10", "####"], ["12:00:02", "0.00"],
                          ["12:00:03", "not", "recorded"], ["12:00:04", "0.50", "#" * 15]])

    def test_a_merged_slice_is_no_spike(self):
        session = Session(APP, CLOCK, start=NOON).add(6000, APP.at("calm")).tick(60)
        for _ in range(60):
            session.add(100, APP.at("calm")).tick()
        session.write(self.data)
        self.assertEqual(re.findall(r"(?m)^(\S+) +(\S+)", self.report("--timeline", "-n", env=UTC)),
                         [("12:00:00", "0.10"), ("12:01:00", "0.10")])


class Sessions(ReportTest):
    def test_they_are_listed_by_age(self):
        old = Session(APP, start=NOON, target="./app -x").add(5, APP.at("calm")).tick(2)
        old.append_run(NOON + 60).add(6, APP.at("calm")).tick(3).write(self.data, "old")
        Session(APP, start=NOON + 3600).add(7, APP.at("calm")).write(self.data, seconds=600,
                                                                     finished=False)
        (self.data / "samples/broken").mkdir()
        (self.data / "samples/broken/profile.db").write_text("no database " * 100)
        lines = [" ".join(line.split())
                 for line in self.report("--sessions", env=UTC).splitlines()]
        self.assertRegex(lines.pop(1), r"^broken \(.*damaged")
        self.assertEqual(lines, [
            "session started length runs samples of", "old 2030-01-31 12:00 5.0 s 2 11 ./app -x",
            "current 2030-01-31 13:00 10 min 1 7 (cut short) the whole system"])
        self.assertEqual(self.report("--sessions", "-n", "session:o*").count("\n"), 1)


class Notes(ReportTest):
    def said(self, *words):
        return self.run_command(*words, f"--session-dir={self.data}").stderr.splitlines()

    def test_only_images_that_matter_get_one(self):
        rare = Image("/opt/librare.so", {"rare": (0x100, 16)})
        (Session(APP, notes="/opt/librare.so is odd\n/opt/app is odd").add(900, APP.at("calm"))
         .add(95, VMLINUX.at("schedule")).add(5, rare.at("rare")).write(self.data))
        self.assertRegex("\n".join(self.said("opreport", "-lg")),
                         "^opreport: /opt/app is odd\n.*cannot find the image /opt/app;.*$")
        self.assertIn("image vmlinux", self.said("opreport", "-lg", "lib-image:vmlinux")[-1])
        self.assertRegex("\n".join(self.said("opreport", "-lg", "lib-image:librare.so")),
                         "(?s)librare.so is odd.*image /opt/librare.so")
        self.assertRegex("\n".join(self.said("opreport", "-lg", "--verbose=all")),
                         "(?s)librare.so is odd.*image vmlinux")

    def test_unnamed_functions_get_one_hint(self):
        other = Image("/opt/libz.so", identity="build-id:02")
        (Session(APP).add(60, APP.at("calm")).add(10, APP.at("app+0x300")).add(30, (other, 8))
         .write(self.data))
        hint, = self.said("opreport", "-l")
        self.assertIn("functions in libz.so, app have no names; install the debug package", hint)
        self.assertEqual(self.said("opreport", "-l", "-i", "calm") + self.said("opreport"), [])

    def test_missing_sources_get_one_line(self):
        demo = build_demo(self.folder / "demo")
        (Session(demo.program).add(5, demo.program.at("spin")).add(5, demo.library.at("mix"))
         .write(self.data))
        for source in "demo.c", "mix.c":
            (demo.folder / source).unlink()
        for words in ["opannotate", "-s"], ["opannotate", "-as"], ["oparchive", "--sources", "-oa"]:
            line, = self.said(*words)
            self.assertRegex(line, r"cannot find the source \S+ and 1 more")
