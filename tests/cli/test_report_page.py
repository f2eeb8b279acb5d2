# SPDX-License-Identifier: GPL-2.0-or-later
"""opreport --html, used in a real browser as people would use it."""
import json
import math
import re
from random import Random

from support.browser import Browser
from support.harness import needs
from support.sessions import CUT, Image, ReportTest, Session, build_demo, event, shared_demo

ROW_HEIGHT = 18
APP = Image("/opt/app", {name: (0x100 * (i + 1), 16)
                         for i, name in enumerate(["main", "alpha", "beta", "leaf"])})


def stack(names):
    return [APP.at(name, 1) for name in names.split()]


def phases():
    """alpha has the first two seconds, and beta the next two."""
    session = Session(APP)
    for _ in range(2):
        session.add(200, *stack("main alpha")).add(100, *stack("main alpha alpha leaf")).tick()
    for _ in range(2):
        session.add(150, *stack("main beta leaf")).add(50, *stack("beta"), root=CUT).tick()
    return session


@needs("chromium")
class Page(ReportTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.problems, [])

    def show(self, *words, scheme="light"):
        self.report("--html", "-o", "page.html", *words)
        self.browser.open(self.folder / "page.html", scheme)
        return self.browser

    def functions(self):
        """Each name's self and total share, in the table's order."""
        return {row[5]: (row[0], row[3]) for row in self.browser.rows("#functions")}

    def click_frame(self, across, depth):
        self.browser.click("#flame canvas", across, (depth + 0.5) * ROW_HEIGHT)
        return self.frame()

    def frame(self):
        return self.browser.text("#frame-name"), self.browser.text("#frame-share").split()[0]

    def colour(self, across, depth):
        return self.browser.of_all("#flame canvas", f"""canvas => [...canvas.getContext('2d')
            .getImageData({across} * canvas.width, {depth * ROW_HEIGHT + 2}, 1, 1).data]""")[0]

    def test_summary_table_and_calls(self):
        phases().lose("ring-full", 10).write(self.data)
        page = self.show()
        summary = dict(page.of_all("#summary div", "entry => entry.innerText.split('\\n')"))
        names = "Machine", "Events", "Duration", "Lost", "Whole stacks"
        self.assertEqual([summary[name] for name in names], [
            "ARM Cortex-A15", "CPU_CYCLES every 100,000", "4 s", "10 (0.99%)", "90.0%"])
        self.assertEqual(list(self.functions().items()), [
            ("leaf", ("50.00%", "50.00%")), ("alpha", ("40.00%", "60.00%")),
            ("beta", ("10.00%", "40.00%")), ("main", ("0.00%", "90.00%"))])
        page.click("#functions th:nth-child(4) button")
        self.assertEqual(list(self.functions()), ["main", "alpha", "leaf", "beta"])
        page.click("#functions th:nth-child(4) button")
        page.click("#functions tbody tr:nth-child(3)")
        self.assertEqual([row[::2] for row in page.rows("#calls")], [
            ["Callers"], ["60.00%", "main"], ["20.00%", "alpha"],
            ["Callees"], ["20.00%", "alpha"], ["20.00%", "leaf"]])
        self.assertEqual(page.value("performance.getEntriesByType('resource').length"), 0)

    def test_zoom_inversion_and_search(self):
        phases().write(self.data)
        page = self.show()
        self.assertEqual(self.click_frame(0.05, 2), ("[truncated]", "10.00%"))
        self.assertEqual(self.click_frame(0.9, 3), ("beta", "10.00%"))
        page.click("#unzoom")
        self.assertEqual(self.click_frame(0.9, 3), ("beta", "30.00%"))
        page.click("#invert")
        self.assertEqual(self.click_frame(0.25, 1), ("leaf", "50.00%"))
        self.assertEqual(self.click_frame(0.9, 2), ("alpha", "20.00%"))
        before = self.colour(0.9, 2)
        page.press("/", *"ALP")
        self.assertEqual((page.text("#matches").split()[0], list(self.functions())),
                         ("60.00%", ["alpha"]))
        self.assertNotEqual(self.colour(0.9, 2), before)
        page.press("Escape", *"/^(beta|leaf)/")
        self.assertEqual(page.text("#matches").split()[0], "60.00%")

    def test_by_keyboard_alone(self):
        phases().write(self.data)
        page = self.show()
        page.press("Tab", "Tab", "Tab", "End", "Shift+ArrowLeft")
        self.assertIn("time:2-4, 400 samples", page.text("#timelines .soft"))
        page.press("Escape", "Tab", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowDown")
        self.assertEqual(self.frame(), ("alpha", "60.00%"))
        page.press("ArrowRight", "Enter")
        self.assertEqual((self.frame(), page.text("#function-name")), (("beta", "30.00%"), "beta"))
        self.assertEqual(self.colour(0.1, 4), self.colour(0.9, 4))
        page.press("i", "ArrowDown")
        self.assertEqual(self.frame(), ("leaf", "50.00%"))
        page.press(*["Tab"] * 6, "ArrowDown", "Enter")
        self.assertEqual(page.text("#function-name"), "alpha")

    def test_light_and_dark(self):
        phases().write(self.data)
        page = self.show(scheme="dark")
        brightness = []
        for _ in range(2):
            background = page.value("getComputedStyle(document.body).backgroundColor")
            brightness.append((int(re.findall(r"\d+", background)[1]), self.colour(0.5, 0)[1]))
            page.press("t")
        (dark_page, dark_frame), (light_page, light_frame) = brightness
        self.assertTrue(dark_page < 128 < light_page and dark_frame < light_frame, brightness)

    def check_intervals(self, *words):
        def shown(count):
            low, high = count["interval"]
            return f"{math.floor(100 * low) / 100:.2f}–{math.ceil(100 * high) / 100:.2f}"

        rows = json.loads(self.report("-l", "--json", "--confidence", *words))["rows"]
        self.assertEqual({row[5]: row[1] for row in self.browser.rows("#functions")},
                         {row["symbol"]: shown(row["counts"][0]) for row in rows})

    def test_a_dragged_range_has_the_intervals_of_the_text_report(self):
        random, level = Random(1), 100
        for name in "other", "current":
            session = Session(APP)
            for _ in range(40):
                level = abs(level + random.randrange(-20, 21)) + 1
                session.add(level, *stack("alpha")).add(random.randrange(290, 310), *stack("beta"))
                session.add(1, *stack("leaf")).tick()
            session.write(self.data, name)
        page = self.show()
        self.check_intervals()
        for start, end, term in (0.26, 0.74, "time:10-30"), (0.14, 0.08, "time:3-6"):
            page.drag("#timelines canvas", start, end)
            self.assertIn(term, page.text("#timelines .soft"))
            self.check_intervals(term)
        self.show("session:*")
        self.check_intervals("session:*")

    def test_code_is_one_click_from_a_frame(self):
        demo = shared_demo()
        program, main = demo.program, demo.program.at("main", 8)
        (Session(program).add(20, main, program.on_line("spin", "demo.c:7"))
         .add(50, main, program.on_line("spin", "demo.c:7"), demo.library.at("mix"))
         .add(30, main, program.on_line("turn", "twist.h:3")).write(self.data))
        page = self.show("--inline")

        def heated(selector):
            return [row for row in page.rows(selector) if len(row) > 1 and row[1]]

        self.click_frame(0.3, 3)
        self.assertEqual(heated("#source"),
                         [["20.00%", "70.00%", "7", "\twhile (n--) s += mix(n);"]])
        self.assertEqual([row[:3] for row in heated("#assembly")],
                         [["20.00%", "70.00%", f"{program.on_line('spin', 'demo.c:7')[1]:x}"]])
        self.assertIn("ret", page.text("#assembly"))
        page.press("Escape")
        self.assertEqual(self.click_frame(0.9, 4), ("twist [inlined]", "30.00%"))
        self.assertEqual(heated("#source"), [["30.00%", "30.00%", "3", "\treturn n * n ^ 5;"]])
        self.assertEqual(page.text("#assembly-note"), "inlined into turn")
        self.show("--no-code")
        self.assertEqual(page.rows("#source") + page.rows("#assembly"), [])

    def test_a_differential_is_red_and_blue(self):
        for name, alpha, beta in ("old", 300, 600), ("current", 600, 300):
            (Session(APP).add(alpha, *stack("main alpha")).add(beta, *stack("main beta"))
             .add(100, *stack("main leaf")).write(self.data, name))
        page = self.show("{", "session:old", "}", "{}")
        leanings = [red - blue for red, _, blue, _ in (self.colour(x, 3) for x in (.3, .8, .97))]
        self.assertTrue(leanings[0] > 80 and leanings[1] < -80 and abs(leanings[2]) < 20, leanings)
        self.assertEqual({row[7]: row[0] for row in page.rows("#functions")}, {
            "alpha": "+30.00", "beta": "−30.00", "leaf": "~ +0.00", "main": "~ +0.00"})
        page.press("o")
        self.assertEqual(self.click_frame(0.4, 3), ("beta", "60.00%"))

    def test_a_gate_shows_costs_and_too_little_data(self):
        for name, alpha, beta in ("old", 100, 20), ("current", 20, 20):
            (Session(APP, target="./app").add(alpha, *stack("main alpha"))
             .add(beta, *stack("main beta")).add(10, *stack("main leaf")).write(self.data, name))
        page = self.show("--fail-on-regression=5", "{", "session:old", "}", "{}")
        self.assertEqual({row[8]: row[:2] for row in page.rows("#functions")}, {
            "alpha": ["−61.54", "−36.92"], "beta": ["? +0.00", "+24.62"],
            "leaf": ["? +0.00", "? +12.31"], "main": ["~ +0.00", "? +0.00"]})
        self.assertIn("pass; −61.54% per run", page.text("#summary"))

    def test_each_event_has_its_view(self):
        (Session(APP, events=[event(), event("OFF_CPU", 0, timed=1)]).add(5, *stack("main alpha"))
         .add(1, *stack("main beta"), event=1, weight=300_000_000).write(self.data))
        page = self.show()
        page.press("Tab", "ArrowDown")
        self.assertEqual([(row[5], row[2]) for row in page.rows("#functions")],
                         [("beta", "300 ms"), ("main", "0 ms")])

    def test_names_and_source_stay_text(self):
        attack = "</script><img src=x onerror=\"document.title='run'\"><!--"
        demo = build_demo(self.folder / "<b>", sources={"mix.c": f"int mix(int x) {{ return x; }}"
                                                                 f" // {attack}\n"})
        odd = Image(f"/opt/{attack}", {"</script>": (0, 8), attack + "\x1b\udcff": (8, 8)})
        (Session(notes=attack).add(3, demo.library.at("mix")).add(2, (odd, 0)).add(1, (odd, 8))
         .write(self.data))
        page = self.show()
        self.assertEqual(list(self.functions()), ["mix", "</script>", attack + r"\x1b\xff"])
        self.assertIn(attack, page.text("#source"))
        self.assertIn(attack, page.text("#summary"))
        self.assertEqual(page.of_all("img, main b", "element => element.tagName"), [])


class Options(ReportTest):
    def test_refusals_leave_an_older_page_alone(self):
        phases().write(self.data)
        (self.folder / "page.html").write_text("older")
        for words, said in ((["--json"], "does not go with"), (["-t", "1"], "--threshold"),
                            (["comm:absent"], "matches nothing")):
            self.assertIn(said, self.refusal("opreport", "--html", "-o", "page.html", *words))
        self.assertEqual((self.folder / "page.html").read_text(), "older")
        self.assertIn("needs --html", self.refusal("opreport", "--no-code"))
