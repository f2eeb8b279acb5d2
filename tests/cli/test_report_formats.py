# SPDX-License-Identifier: GPL-2.0-or-later
"""What other programs read: XML, JSON, gmon.out, and the text that converters parse."""
import json
import re
from fractions import Fraction
from math import ceil, floor
from pathlib import Path
from xml.etree import ElementTree

from support.harness import alone, needs, workload
from support.sessions import (Image, ReportTest, Session, build_demo, event, shared_demo,
                              usual_session)


def counts_of(element):
    return {count.get("class"): int(count.text) for count in element.findall("count")}


def calling_session(demo):
    program = demo.program
    main, spin = program.at("main", 5), program.at("spin", 5)
    return (Session(program).add(60, main, spin).add(35, main, spin, demo.library.at("mix"))
            .add(5, main, program.at("idle")))


class Xml(ReportTest):
    def document(self, *words):
        done = self.run_command("opreport", "-X", *words)
        self.assertEqual(done.stderr, "")
        self.assertTrue(done.stdout.startswith('<?xml version="1.0" ?>\n'))
        root = ElementTree.fromstring(done.stdout)
        self.names = {data.get("id"): data.get("name") for data in root.iter("symboldata")}
        return root

    def symbols(self, element, path="symbol"):
        return [(self.names[symbol.get("idref")], counts_of(symbol))
                for symbol in element.findall(path)]

    def test_what_eclipse_reads(self):
        demo = shared_demo()
        usual_session(demo).write(self.data)
        root = self.document("-dg", "event:CPU_CYCLES")
        self.assertEqual([child.tag for child in root],
                         ["options", "setup", "binary", "symboltable", "detailtable", "bytestable"])
        self.assertEqual(root.find("setup/eventsetup").attrib, {
            "id": "0", "eventname": "CPU_CYCLES", "unitmask": "0", "setupcount": "100000"})
        self.assertEqual(counts_of(root.find("binary")), {None: 65})
        self.assertEqual(self.symbols(root, "binary/symbol"),
                         [("spin", {None: 60}), ("idle", {None: 5})])
        self.assertEqual(self.symbols(root, "binary/module/symbol"), [("mix", {None: 35})])
        self.assertEqual({details.get("id") for details in root.iter("symboldetails")},
                         set(self.names))
        self.assertEqual([(data.get("line"), counts_of(data))
                          for data in root.find("detailtable/symboldetails")],
                         [("5", {"": 20}), ("7", {"": 40})])
        address, size = demo.program.symbols["spin"]
        code = Path(demo.program.path).read_bytes()[demo.program.offset(address):][:size]
        self.assertEqual(root.find("bytestable/bytes").text, "\n" + code.hex().upper())

    def test_the_hottest_binary_is_first_and_has_a_count_of_its_own(self):
        cold, hot, library = Image("/a"), Image("/b"), Image("/c<&\"\uffff\x01")
        Session().add(1, (cold, 0)).add(9, (library, 0), application=hot).write(self.data)
        first = self.document().find("binary")
        self.assertEqual((first.get("name"), counts_of(first)), ("/b", {None: 0}))
        self.assertEqual(first.find("module").get("name"), "/c<&\"\ufffd\\x01")

    def test_hidden_symbols_still_count_for_their_binary(self):
        usual_session(shared_demo()).write(self.data)
        binary = self.document("-t", "50").find("binary")
        self.assertEqual((counts_of(binary), self.symbols(binary, ".//symbol")),
                         ({None: 65}, [("spin", {None: 60})]))

    def test_threads_nest_and_cpus_and_events_are_classes(self):
        spin = shared_demo().program.at("spin")
        (Session(events=[event(), event("cpu/event=1/", mask=2)]).add(1, spin, tgid=5, tid=5, cpu=0)
         .add(2, spin, tgid=5, tid=6, cpu=1).add(4, spin, event=1, tgid=5, tid=6, cpu=1)
         .write(self.data))
        root = self.document("-d")
        self.assertEqual([each.attrib for each in root.iter("class")], [
            {"name": "c0", "cpu": "0", "event": "0"}, {"name": "c1", "cpu": "1", "event": "0"},
            {"name": "c2", "cpu": "1", "event": "1", "mask": "2"}])
        self.assertEqual(counts_of(root.find("process[@pid='5']")), {"c0": 1, "c1": 2, "c2": 4})
        symbol = root.find("process/thread[@tid='6']/module/symbol")
        detail = root.find(f".//detaildata[@id='{symbol.get('detaillo')}']")
        self.assertEqual((counts_of(symbol), counts_of(detail)), ({"c1": 2, "c2": 4},) * 2)

    def test_calls(self):
        calling_session(shared_demo()).write(self.data)
        root = self.document("-c")
        spin = root.find("binary/symbol")
        self.assertEqual(self.symbols(spin, "callers/symbol"), [("main", {None: 95})])
        self.assertEqual(self.symbols(spin, "callees/symbol[@self]"), [("spin", {None: 60})])
        self.assertEqual(self.symbols(root, "binary/module/symbol/callers/module/symbol"),
                         [("spin", {None: 35})])


class Json(ReportTest):
    def test_shape(self):
        demo = shared_demo()
        usual_session(demo).lose("ring-full", 3).write(self.data)
        report = json.loads(self.report("--json", "-dg", "-t", "50"))
        self.assertEqual((report["format"], report["version"], report["view"]),
                         ("opscope-report", 1, "details"))
        self.assertEqual(report["sessions"][0]["losses"][0]["samples"], 3)
        self.assertEqual(report["columns"], [{
            "event": "CPU_CYCLES", "count": 100000, "frequency": 0, "unit_mask": 0, "precision": 0,
            "kernel": True, "user": True, "weight_unit": "events", "tgid": None, "tid": None,
            "cpu": None, "samples": 100, "weight": 10000000, "stacks": 0, "complete_stacks": 0}])
        row, = report["rows"]
        self.assertEqual([detail["line"] for detail in row.pop("details")], [5, 7])
        self.assertEqual(row, {
            "application": demo.program.path, "image": demo.program.path, "symbol": "spin",
            "identity": demo.program.identity, "unknown": False, "line": 5,
            "address": hex(demo.program.address("spin")), "file": str(demo.folder / "demo.c"),
            "counts": [{"samples": 60, "weight": 6000000, "percent": 60}]})

    def test_differential_call_graph(self):
        demo = shared_demo()
        calling_session(demo).write(self.data)
        Session().add(1, demo.program.at("spin")).add(1, demo.program.at("turn")) \
            .write(self.data, "old")
        report = json.loads(self.report("--json", "-c", "{", "session:old", "}", "{}"))
        rows = {row["symbol"]: row for row in report["rows"]}
        self.assertEqual(rows["spin"]["counts"][0]["change"], 20)
        self.assertEqual(rows["spin"]["callers"][0]["old_counts"], [])
        self.assertEqual((rows["turn"]["counts"], rows["turn"]["old_counts"][0]["samples"]),
                         ([], 1))
        self.assertEqual(report["old"]["columns"][0]["samples"], 2)


@needs("gprof")
class Gprof(ReportTest):
    def flat_profile(self, image, *words):
        self.run_command("opgprof", *words)
        shown = self.run_command("gprof", "-b", "-p", image.path).stdout
        self.assertIn("Each sample counts as 1 samples", shown)
        rows = [line.split() for line in shown.splitlines() if re.match(r" *\d+\.\d+ ", line)]
        return {row[-1]: (float(row[2]), int(row[3]) if len(row) > 4 else 0) for row in rows}

    def test_histogram_and_arcs(self):
        demo = shared_demo()
        calling_session(demo).write(self.data)
        self.assertEqual(self.flat_profile(demo.program), {"spin": (60, 95), "idle": (5, 5)})
        self.assertEqual(self.flat_profile(demo.program, "-t", "10")["idle"][0], 0)
        self.assertEqual(self.flat_profile(demo.library, "lib-image:libmix.so"), {"mix": (35, 0)})

    def test_large_counts_and_the_edges_of_functions(self):
        program = shared_demo().program
        session = Session()
        names = {"spin": 200000, "idle": 30, "turn": 8, "main": 2}
        for name, samples in names.items():
            session.add(samples // 2, program.at(name))
            session.add(samples // 2, program.at(name, program.symbols[name][1] - 1))
        session.write(self.data)
        self.assertEqual(self.flat_profile(program), {name: (n, 0) for name, n in names.items()})

    @needs("arm-linux-gnueabihf-gcc")
    def test_a_32_bit_image(self):
        demo = build_demo(self.folder / "arm", compiler=["arm-linux-gnueabihf-gcc"])
        calling_session(demo).write(self.data)
        self.run_command("opgprof", "-o", "arm.out")
        self.assertRegex(self.run_command("arm-linux-gnueabihf-gprof", "-bp", demo.program.path,
                                          "arm.out").stdout, r" 60.00 +95 .* spin\n")

    def test_one_image_and_one_event(self):
        demo = shared_demo()
        usual_session(demo, separation=0, events=[event(), event("MISSES")]) \
            .add(1, demo.program.at("idle"), event=1).write(self.data)
        self.assertIn("one event", self.refusal("opgprof"))
        self.assertIn("libmix.so", self.refusal("opgprof", "event:CPU_CYCLES"))
        self.assertFalse((self.folder / "gmon.out").exists())


@alone
class Converters(ReportTest):
    @needs("op2calltree", "gprof")
    def test_a_real_recording(self):
        program = workload("three_to_one")
        self.run_command("operf", "-F", "4000", program, "0.5")
        samples = dict(self.counts("-l"))
        self.run_command("op2calltree", stdin=self.report("-gdf"))
        self.assertEqual(self.converted_samples(), sum(row[1] for row in self.counts("-l")))
        self.assertGreater(samples["heavy"], samples["light"])
        root = ElementTree.fromstring(self.report("-Xdg"))
        # The period varies, so XML shares the samples out by weight, in whole numbers.
        report = json.loads(self.report("-l", "--json"))
        whole, = report["columns"]
        heavy, = (row["counts"][0] for row in report["rows"] if row["symbol"] == "heavy")
        due = Fraction(whole["samples"] * heavy["weight"], whole["weight"])
        self.assertIn(counts_of(root.find("binary/symbol"))[None], (floor(due), ceil(due)))
        self.assertEqual(sum(int(count.text) for count in root.iterfind(".//symbol/count")),
                         whole["samples"])
        self.run_command("opgprof", program)
        self.assertRegex(self.run_command("gprof", "-bp", program).stdout,
                         r"(?s) heavy\n.* light\n")

    def converted_samples(self):
        costs = "".join(path.read_text() for path in self.folder.glob("oprof.out*"))
        return sum(map(int, re.findall(r"^(?:0x)?[\da-f]+ \d+ +(\d+)", costs, re.MULTILINE)))

    @needs("op2calltree")
    def test_op2calltree(self):
        usual_session(shared_demo()).add(2, (Image("/gone"), 8)).write(self.data)
        self.run_command("op2calltree", stdin=self.report("-gdf"))
        self.assertEqual(self.converted_samples(), 102)
