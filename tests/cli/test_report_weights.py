# SPDX-License-Identifier: GPL-2.0-or-later
"""Shares follow weight, also in formats that have room for only one number."""
import re
from xml.etree import ElementTree

from support.harness import needs
from support.sessions import Image, ReportTest, Session, event, shared_demo

RATE = event("page-faults", count=0, frequency=997)
FIXED = event(count=100)


class Weights(ReportTest):
    def write_uneven(self, name, sampled):
        """By weight spin has 90% and idle 10%, and by samples they have 25% and 75%."""
        program = shared_demo().program
        (Session(program, events=[sampled])
         .add(25, program.on_line("spin", "demo.c:7"), weight=9000)
         .add(75, program.at("idle"), weight=1000).write(self.data, name))

    def xml_counts(self, *words):
        document = ElementTree.fromstring(self.report("-X", *words))
        names = {each.get("id"): each.get("name") for each in document.iter("symboldata")}
        return {names[each.get("idref")]: int(each.find("count").text)
                for each in document.iter("symbol")}

    def test_xml(self):
        for name, sampled in ("rate", RATE), ("fixed", FIXED):
            self.write_uneven(name, sampled)
            self.assertEqual(self.xml_counts(f"session:{name}"), {"spin": 90, "idle": 10})

    def exported(self, *words):
        return self.run_command("opexport", *words).stdout

    def test_folded(self):
        for name, sampled in ("rate", RATE), ("fixed", FIXED):
            self.write_uneven(name, sampled)
            words = "--format=folded", f"session:{name}"
            self.assertEqual(self.exported(*words), "demo;idle 1000\ndemo;spin 9000\n")
            self.assertEqual(self.exported(*words, "--value=samples"),
                             "demo;idle 75\ndemo;spin 25\n")

    def test_llvm_sample(self):
        self.write_uneven("current", FIXED)
        for words, spin, idle in (([], 90, 10), (["--value=samples"], 25, 75),
                                  (["--value=weight"], 9000, 1000)):
            totals = re.findall(r"(?m)^(\w+):(\d+):", self.exported("-f", "llvm-sample", *words))
            self.assertEqual(dict(totals), {"spin": str(spin), "idle": str(idle)})

    @needs("gprof")
    def test_gmon_keeps_light_samples(self):
        program = shared_demo().program
        session = Session(program, events=[FIXED]).add(1, program.at("idle"), weight=600)
        for distance in range(0, 20, 2):
            session.add(1, program.at("spin", distance), weight=40)
        session.write(self.data)
        self.run_command("opgprof")
        flat = self.run_command("gprof", "-bp", program.path).stdout
        self.assertEqual(re.findall(r"(?m)^ *([\d.]+) .* (idle|spin)$", flat),
                         [("60.00", "idle"), ("40.00", "spin")])

    def test_light_samples_add_up_and_the_total_stays(self):
        app = Image("/opt/app", {"light": (0x100, 64), "heavy": (0x200, 8), "rare": (0x300, 8)})
        session = Session(app, events=[RATE]).add(2, app.at("heavy"), weight=1000)
        for distance in range(50):
            session.add(1, app.at("light", distance), weight=10)
        session.add(1, app.at("rare"), weight=1).write(self.data)
        self.assertEqual(self.xml_counts("-d"), {"heavy": 35, "light": 18})
