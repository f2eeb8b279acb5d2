# SPDX-License-Identifier: GPL-2.0-or-later
"""opreport --html, used in a real browser as people would use it."""
import json
import math
import re
from random import Random
from urllib.parse import parse_qsl, urlencode

from support.browser import Chromium, Firefox
from support.harness import needs, slow
from support.sessions import (CUT, KERNEL, Image, ReportTest, Session, build_demo, event,
                              shared_demo)

ROW_HEIGHT = 18
APP = Image("/opt/app", {name: (0x100 * (i + 1), 16)
                         for i, name in enumerate(["main", "alpha", "beta", "leaf"])})
LIBC = Image("/lib/libc.so", {"malloc": (0x100, 16), "read": (0x200, 16)})
LINUX = Image("vmlinux", {"schedule": (0x100, 16)}, kind=KERNEL)
WITH_WAITS = [event(), event("OFF_CPU", 0, timed=1)]
SIDES = "{", "session:old", "}", "{}"


def stack(names):
    return [image.at(name, 1) for name in names.split()
            for image in (APP, LIBC, LINUX) if name in image.symbols]


def phases():
    """alpha has the first two seconds, and beta the next two."""
    session = Session(APP)
    for _ in range(2):
        session.add(200, *stack("main alpha")).add(100, *stack("main alpha alpha leaf")).tick()
    for _ in range(2):
        session.add(150, *stack("main beta leaf")).add(50, *stack("beta"), root=CUT).tick()
    return session


def wait(session, seconds, names):
    return session.add(1, *stack(f"{names} read schedule"), event=1, weight=int(seconds * 1e9))


class PageTests:
    """For a ReportTest with a `browser_type`. All tests of a class share one browser."""

    @classmethod
    def setUpClass(cls):
        cls.browser = cls.browser_type()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.problems, [])

    def show(self, *words, scheme="light"):
        self.report("--html", "-o", "page.html", *words)
        self.browser.open(self.folder / "page.html", scheme)
        return self.browser

    def functions(self, *titles):
        """Each name's cells under the titles, or its self and total share, in the table's order."""
        at = self.browser.of_all("#functions th", "heading => heading.textContent").index
        return {row[at("Function")]: tuple(row[at(title)] for title in titles or ("Self", "Total"))
                for row in self.browser.rows("#functions")}

    def chosen(self):
        return self.browser.text("#function-name")

    def click_row(self, name):
        self.browser.click(f"#functions td.name[title={json.dumps(name)}]")

    def fragment(self):
        return dict(parse_qsl(self.browser.value("location.hash.slice(1)")))

    def view(self):
        """What a user sees of the choices that the URL holds."""
        page = self.browser
        return (page.of_all("select, #search", "control => control.value"),
                page.of_all("[aria-pressed=true]", "button => button.id"), self.chosen(),
                page.of_all("#timelines .range", "note => note.textContent"), self.widths())

    def widths(self):
        """For each row of the flame graph that is in sight, the percentage that is painted."""
        return self.browser.of_all("#flame canvas", f"""canvas => Array.from(
            {{ length: Math.floor(canvas.height / {ROW_HEIGHT}) }}, (_, row) => {{
                const painted = canvas.getContext("2d").getImageData(0, row * {ROW_HEIGHT} + 3,
                    canvas.width, 1).data.filter((value, i) => i % 4 == 3 && value);
                return Math.round(100 * painted.length / canvas.width);
            }})""")[0]

    def is_outlined(self):
        """Whether the dark outline of the present frame is in sight, and wide enough for a name."""
        return self.browser.of_all("#flame canvas", """canvas => {
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
            for (let at = 0, run = 0; at < data.length; at += 4) {
                run = data[at + 3] > 200 && data[at + 2] < 60 ? run + 1 : 0;
                if (run >= 40)
                    return true;
            }
            return false;
        }""")[0]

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
        page.click("#unzoom")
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
        page.press("Escape", *["Tab"] * 4, "ArrowDown", "ArrowDown", "ArrowDown")
        self.assertEqual(self.frame(), ("alpha", "60.00%"))
        page.press("ArrowRight", "Enter")
        self.assertEqual((self.frame(), page.text("#function-name")), (("beta", "30.00%"), "beta"))
        self.assertEqual(self.colour(0.1, 4), self.colour(0.9, 4))
        page.press("i", "ArrowUp")
        self.assertEqual(self.frame(), ("leaf", "30.00%"))
        page.press(*["Tab"] * 6, "ArrowDown", "Enter")
        self.assertEqual(page.text("#function-name"), "alpha")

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
        page = self.show(*SIDES)
        leanings = [red - blue for red, _, blue, _ in (self.colour(x, 3) for x in (.3, .8, .97))]
        self.assertTrue(leanings[0] > 80 and leanings[1] < -80 and abs(leanings[2]) < 20, leanings)
        self.assertEqual(self.functions("Change"), {
            "alpha": ("+30.00",), "beta": ("−30.00",), "leaf": ("~ +0.00",), "main": ("~ +0.00",)})
        page.press("o")
        self.assertEqual(self.click_frame(0.4, 3), ("beta", "60.00%"))

    def test_a_gate_shows_costs_and_too_little_data(self):
        for name, alpha, beta in ("old", 100, 20), ("current", 20, 20):
            (Session(APP, target="./app").add(alpha, *stack("main alpha"))
             .add(beta, *stack("main beta")).add(10, *stack("main leaf")).write(self.data, name))
        page = self.show("--fail-on-regression=5", *SIDES)
        self.assertEqual(self.functions("Cost", "Change"), {
            "alpha": ("−61.54", "−36.92"), "beta": ("? +0.00", "+24.62"),
            "leaf": ("? +0.00", "? +12.31"), "main": ("~ +0.00", "? +0.00")})
        self.assertIn("pass; −61.54% per run", page.text("#summary"))

    def test_names_and_source_stay_text(self):
        attack = "</script><img src=x onerror=\"document.title='run'\"><!--"
        demo = build_demo(self.folder / "<b>", sources={"mix.c": f"int mix(int x) {{ return x; }}"
                                                                 f" // {attack}\n"})
        odd = Image(f"/opt/{attack}", {"</script>": (0, 8), attack + "\x1b\udcff": (8, 8)})
        (Session(notes=attack).add(3, demo.library.at("mix")).add(2, (odd, 0))
         .add(1, (odd, 8), comm=attack, task=(7, 7, 0)).write(self.data))
        page = self.show()
        self.assertEqual(list(self.functions()), ["mix", "</script>", attack + r"\x1b\xff"])
        self.assertIn(attack, page.text("#source"))
        self.assertIn(attack, page.text("#summary"))
        search = attack + "&#%"
        page.open(self.folder / "page.html", fragment="#" + urlencode(
            {name: search for name in ("search", "zoom", "function", "event", "time")}))
        self.assertEqual((page.value("document.querySelector('#search').value"),
                          page.text("#matches")), (search, "no match"))
        page.press("/", "End", *["Backspace"] * 3)
        page.choose("#grouping", "By thread")
        self.assertEqual(self.fragment()["search"], attack)
        self.assertNotRegex(page.value("location.hash"), r"[<>\"' ]")
        self.assertIn(f"tid 7 {attack}", page.text("#calls"))
        self.assertEqual(page.of_all("img, main b", "element => element.tagName"), [])

    def test_the_url_and_the_history_hold_the_view(self):
        session = Session(APP, events=WITH_WAITS)
        for seconds in 0.1, 0.2, 0.3, 0.4:
            wait(wait(session.add(9, *stack("main leaf")), seconds, "main alpha"), 0.5, "main beta")
            session.tick()
        session.write(self.data)
        page = self.show()
        views = [self.view()]
        for step in (lambda: page.choose("#event", "OFF_CPU"), lambda: self.click_frame(0.1, 3),
                     lambda: page.drag("#timelines canvas", 0.3, 0.7), lambda: page.press("i"),
                     lambda: page.press("/", *"read")):
            step()
            self.assertNotIn(self.view(), views)
            views.append(self.view())
        self.assertLessEqual({"event": "OFF_CPU", "time": "1-3", "invert": "1",
                              "search": "read"}.items(), self.fragment().items())
        page.reload()
        self.assertEqual((self.view(), self.frame()), (views[-1], ("read", "33.33%")))
        for view in reversed(views[:-1]):
            page.go(-1)
            self.assertEqual(self.view(), view)
        page.go(2)
        self.assertEqual((self.view(), self.frame()), (views[2], ("alpha", "33.33%")))
        # The link still holds when the page is written anew with other functions.
        link = page.value("location.hash")
        session.add(5, *stack("main malloc")).write(self.data, "later")
        self.report("--html", "-o", "later.html", "session:later")
        page.open(self.folder / "later.html", fragment=link)
        self.assertEqual((self.frame(), self.widths()), (("alpha", "33.33%"), views[2][-1]))

    def test_invert_keeps_the_zoom_and_escape_undoes_each_step(self):
        phases().write(self.data)
        page = self.show()
        whole = self.widths()
        self.assertEqual(self.click_frame(0.3, 3), ("alpha", "60.00%"))
        zoomed = self.widths()
        page.click("#invert")
        self.assertEqual(self.frame(), ("alpha", "40.00%"))
        self.assertEqual(self.click_frame(0.9, 1), ("leaf", "20.00%"))
        page.press("Escape", "Escape")
        self.assertEqual((self.widths(), self.fragment().get("invert")), (zoomed, None))
        page.press("Escape")
        self.assertEqual(self.widths(), whole)
        page.press("i")
        self.assertEqual(self.click_frame(0.1, 1), ("leaf", "50.00%"))
        page.press("i")
        self.assertEqual(self.click_frame(0.5, 0), ("all", "100.00%"))
        page.press("i")
        self.click_frame(0.1, 1)
        page.press("i")
        self.assertEqual(self.click_frame(0.3, 3), ("alpha", "20.00%"))

    def test_names_get_the_room(self):
        name = "app::storage::Table<std::basic_string<char>, long>::find_or_insert(char const*)"
        image = Image("/opt/a-program-with-a-long-name", {"main": (0, 8), name: (8, 8)})
        for session, samples in ("old", 300), ("current", 600):
            (Session(image).add(samples, image.at("main"), image.at(name), LIBC.at("malloc"))
             .add(100, image.at("main")).write(self.data, session))
        page = self.browser
        self.addCleanup(page.resize, 1400, 900)
        for words in (), SIDES:
            self.show(*words)
            for width in 1280, 700, self.narrowest:
                page.resize(width, 900)
                with self.subTest(words=words, width=width):
                    for table in "#functions", "#calls":
                        self.assertGreater(page.of_all(f"{table} td.name", """cell =>
                            cell.offsetWidth / cell.closest(".scroll").clientWidth""")[0], 0.44)
                    self.assertIn("app::storage::Table<>::find_or_insert()", page.text("#calls"))
                    self.assertEqual(page.of_all("html, .card, #table-card .scroll", """
                        box => box.scrollWidth - box.clientWidth""").count(0), 8)
                    self.assertRegex(page.text("#functions thead"),
                                     r"(?s)Old.*New" if words else r"(?s)Self.*Total")

    def test_a_function_has_the_heat_of_its_own_program(self):
        demo = shared_demo()
        session = Session()
        for program, samples in (demo.program, 10), (APP, 90):
            session.add(samples, demo.library.at("mix"), application=program)
            session.add(samples, demo.program.on_line("turn", "twist.h:3"), application=program)
        session.write(self.data)
        page = self.show("--inline")
        for place, row in enumerate(page.rows("#functions")):
            if row[0] != "0.00%":
                page.click(f"#functions tbody tr:nth-child({place + 1})")
                self.assertEqual([line[:2] for listing in ("#source", "#assembly")
                                  for line in page.rows(listing) if len(line) > 1 and line[1]],
                                 [[row[0], row[0]]] * 2, row)
        self.assertEqual([row[0] for row in page.rows("#functions")][:4],
                         ["45.00%", "45.00%", "5.00%", "5.00%"])

    def test_a_malformed_search_finds_nothing(self):
        phases().write(self.data)
        page = self.show()
        page.press("/", *"/leaf/")
        self.assertEqual(list(self.functions()), ["leaf"])
        page.press("ArrowLeft", "(")
        page.drag("#timelines canvas", 0.1, 0.9)
        page.drag("#timelines canvas", 0.1, 0.3)
        self.assertEqual((page.text("#matches"), len(self.functions())),
                         ("not a regular expression", 3))
        self.assertNotIn("matches", page.text("#timelines"))

    def test_matches_and_rows_bring_their_frames_into_view(self):
        (Session(APP).add(9970, *stack("main leaf"))
         .add(20, *stack("main" + " alpha" * 60 + " malloc"))
         .add(10, *stack("main" + " beta" * 90 + " malloc")).write(self.data))
        page = self.show()
        whole = self.widths()
        page.press("/", *"mall")
        for key, share, place in ((None, "0.20%", 1), ("Enter", "0.10%", 2), ("Enter", "0.20%", 1),
                                  ("Shift+Enter", "0.10%", 2)):
            page.press(*filter(None, [key]))
            self.assertEqual((self.frame(), self.is_outlined()), (("malloc", share), True))
            self.assertRegex(page.text("#matches"), f"^0.30% .* {place} of 2$")
        page.click("#next")
        self.assertEqual(self.frame(), ("malloc", "0.20%"))
        page.press("Escape")
        self.assertNotIn("zoom", self.fragment())
        for inverted in False, True:
            self.click_row("beta")
            self.assertEqual((self.frame(), self.is_outlined()), (("beta", "0.10%"), True))
            self.click_row("leaf")
            self.assertEqual((self.frame(), self.is_outlined()), (("leaf", "99.70%"), True))
            if not inverted:
                self.assertEqual(self.widths(), whole)
            page.press("i")

    def test_the_chosen_function_follows_the_range_and_the_event(self):
        session = Session(APP, events=WITH_WAITS)
        wait(session.add(300, *stack("main alpha")), 0.1, "main leaf").tick()
        wait(session.add(200, *stack("main beta")), 0.3, "main beta").tick().write(self.data)
        page = self.show()
        for choose in lambda: self.click_row("alpha"), lambda: page.press("/", *"alp"):
            choose()
            page.click("#timelines canvas", 0.9)
            self.assertEqual(self.chosen(), "beta")
            page.press("Escape")
        page.press("Escape")
        self.assertEqual(self.chosen(), "alpha")
        page.choose("#event", "OFF_CPU")
        self.assertEqual(self.chosen(), "beta")
        self.assertEqual(self.functions("Own wait", "Total wait", "Self"), {
            "beta": ("300 ms", "300 ms", "0 ms"), "leaf": ("100 ms", "100 ms", "0 ms"),
            "main": ("0 ms", "400 ms", "0 ms"), "read": ("0 ms", "400 ms", "0 ms"),
            "schedule": ("0 ms", "400 ms", "400 ms")})
        self.assertEqual([(row[0], row[-1]) for row in page.rows("#sums") + page.rows("#calls")], [
            ("Own wait", "300 ms"), ("Total", "300 ms"), ("Callers", "Callers"), ("300 ms", "main"),
            ("Callees", "Callees"), ("300 ms", "read")])

    def test_waits_are_charged_as_in_the_text_report(self):
        lock = "std::mutex::lock()"
        image = Image("/opt/app", {"main": (0, 8), "serve": (8, 8), lock: (16, 8)})
        session = Session(image, events=WITH_WAITS[1:])
        for seconds, frames in ((3, [image.at("main"), image.at("serve"), image.at(lock)]),
                                (2, [image.at(lock)]), (1, [])):
            session.add(1, *frames, *stack("read schedule"), weight=seconds * 10 ** 9)
        session.write(self.data)
        self.show()
        charged = {row["symbol"]: (f"{row['counts'][0]['weight'] // 10 ** 9} s",)
                   for row in json.loads(self.report("-l", "--json"))["rows"]}
        self.assertEqual(charged, {"serve": ("3 s",), lock: ("2 s",), "read": ("1 s",)})
        self.assertEqual(self.functions("Own wait"),
                         {**charged, "main": ("0 ms",), "schedule": ("0 ms",)})

    def test_a_differential_explains_itself(self):
        for name, seconds, counts in (("old", 1, {"alpha": 100, "beta": 600, "malloc": 300}),
                                      ("current", 5, {"alpha": 400, "beta": 100, "leaf": 100})):
            session = Session(APP, events=[event("CPU_CLOCK", 1_000_000, timed=1)])
            for _ in range(seconds):
                for function, samples in counts.items():
                    session.add(samples // seconds, *stack(f"main {function}"))
                session.tick()
            session.write(self.data, name)
        page = self.show(*SIDES)
        self.assertEqual((page.text("#legend").split("\n"), self.chosen()),
                         (["share grewsameshrank"], "alpha"))
        self.assertRegex(page.text("#change-key"), r"~ within the noise, \? too little data")
        self.assertRegex(page.text("#warnings"), r"^The old profile is too short[^\n]*$")
        self.assertIn("old → current", page.text("#summary"))
        self.assertEqual(self.functions("Old", "New", "Old time", "New time")["beta"],
                         ("60.00%", "16.67%", "600 ms", "100 ms"))
        self.assertEqual(page.rows("#sums")[1],
                         ["Self", "10.00%", "100 ms", "66.67%", "400 ms", "+56.67"])
        self.assertEqual(page.rows("#calls")[1][::3], ["10.00%", "66.67%"])
        self.click_row("malloc")
        self.assertEqual((self.frame()[0], self.is_outlined(), self.fragment()["widths"]),
                         ("malloc", True, "old"))
        self.assertIn("only in the old profile", page.text("#function-about"))

    @slow
    def test_a_differential_opens_on_growth_though_a_fall_is_larger(self):
        for name, counts in ("old", (800, 100, 100)), ("current", (200, 450, 350)):
            session = Session(APP)
            for function, samples in zip(("alpha", "beta", "leaf"), counts):
                session.add(samples, *stack(f"main {function}"))
            session.lose("ring-full", 200).write(self.data, name)
        page = self.show(*SIDES)
        self.assertEqual((next(iter(self.functions("Change"))), self.chosen()), ("alpha", "beta"))
        self.assertRegex(page.text("#warnings"), r"(?s)Each profile is too short.*lost over 10%")

    def test_a_differential_where_one_side_has_no_waits(self):
        Session(APP, events=WITH_WAITS).add(5, *stack("main alpha")).write(self.data, "busy")
        (Session(APP, events=WITH_WAITS[::-1]).add(5, *stack("main leaf"), event=1)
         .add(1, *stack("main beta read schedule"), weight=10 ** 9).write(self.data, "waiting"))
        for old, new, lacking, times in (("busy", "waiting", "old", ("0 ms", "1 s")),
                                         ("waiting", "busy", "new", ("1 s", "0 ms"))):
            page = self.show("{", f"session:{old}", "}", "{", f"session:{new}", "}")
            page.choose("#event", "CPU_CYCLES")
            self.assertEqual(self.functions("Old", "New")["alpha" if old == "busy" else "leaf"],
                             ("100.00%", "0.00%"))
            page.choose("#event", "OFF_CPU")
            self.assertIn(f"The {lacking} profile has no samples of OFF_CPU",
                          page.text("#warnings"))
            self.assertEqual((self.chosen(), self.functions("Old wait", "New wait")["beta"],
                              self.widths()), ("beta", times, [100] * 6))
            self.assertNotIn("NaN", page.text("body"))

    def test_a_file_that_was_cut_short_says_so(self):
        phases().write(self.data)
        text, path, page = self.report("--html"), self.folder / "cut.html", self.browser
        for mark in "<header", "<style>", "class App", 'profile-part">', 'stacks-part">':
            path.write_text(text[:text.index(mark) + 30])
            page.visit(path.as_uri())
            self.assertIn("was cut short", page.text("body"), mark)
        path.write_text(text[:text.index('code-part">') + 30])
        page.open(path)
        self.assertIn("cut short, and lacks its source", page.text("#failure"))
        self.assertEqual(self.functions()["leaf"], ("50.00%", "50.00%"))

    def test_grouping_by_process_and_thread(self):
        session = Session(APP)
        for second in range(2):
            session.add(25, *stack("main alpha"), comm="server", task=(10, 10, second))
            session.add(10, *stack("main alpha leaf"), comm="worker", task=(10, 11, 0))
            session.add(15, *stack("main beta leaf"), comm="worker", task=(9, 12, 1)).tick()
        session.write(self.data)
        page = self.show()
        table = self.functions()
        for choice, frames, owners in (
                ("By process", [("pid 9", "30.00%"), ("pid 10 server", "70.00%")],
                 ["Processes", "pid 9", "pid 10 server"]),
                ("By thread", [("tid 12 worker", "30.00%"), ("tid 11 worker", "20.00%")],
                 ["Threads", "tid 12 worker", "tid 11 worker"]),
                ("By thread name", [("server", "50.00%"), ("worker", "50.00%")],
                 ["Thread names", "worker", "Callers"])):
            page.choose("#grouping", choice)
            self.assertEqual(self.functions(), table)
            for across, frame in zip((0.1, 0.9), frames):
                self.assertEqual(self.click_frame(across, 2 + (choice == "By thread")), frame)
                page.click("#unzoom")
            self.click_row("leaf")
            self.assertEqual([row[-1] for row in page.rows("#calls")][:3], owners)
        self.click_frame(0.1, 2)
        page.reload()
        self.assertEqual(self.click_frame(0.9, 4), ("alpha", "50.00%"))

    @slow
    def test_a_tenth_of_a_second_can_be_selected_in_two_minutes(self):
        random, session = Random(2), Session(APP)
        for tenth in range(1150):
            session.add(random.randrange(1, 9) + tenth // 100, *stack("alpha"))
            session.add(500 if tenth == 613 else 5, *stack("leaf" if tenth == 613 else "beta"))
            session.tick(0.1)
        session.write(self.data)
        page = self.show("--no-code")
        self.check_intervals()
        page.drag("#timelines canvas", 0.2, 0.9)
        self.check_intervals(page.text("#timelines .range").split(",")[0])
        page.open(self.folder / "page.html", fragment="#time=60-62")
        page.click("#timelines button")
        page.click("#timelines canvas", 13.5 / 20)
        self.assertEqual((page.text("#timelines .range").split(",")[0], self.chosen()),
                         ("time:61.3-61.4", "leaf"))
        self.assertEqual(self.fragment(), {"time": "61.3-61.4", "magnify": "60-62"})


@needs("chromium")
class Page(PageTests, ReportTest):
    browser_type = Chromium
    narrowest = 390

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


@slow
@needs("firefox-esr")
class PageInFirefox(PageTests, ReportTest):
    browser_type = Firefox
    narrowest = 500


class Options(ReportTest):
    def test_refusals_leave_an_older_page_alone(self):
        phases().write(self.data)
        (self.folder / "page.html").write_text("older")
        for words, said in ((["--json"], "does not go with"), (["-t", "1"], "--threshold"),
                            (["comm:absent"], "matches nothing")):
            self.assertIn(said, self.refusal("opreport", "--html", "-o", "page.html", *words))
        self.assertEqual((self.folder / "page.html").read_text(), "older")
        self.assertIn("needs --html", self.refusal("opreport", "--no-code"))
