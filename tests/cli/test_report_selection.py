# SPDX-License-Identifier: GPL-2.0-or-later
"""Profile specifications, and what the report tools say when there is little to report."""
import os
import shutil

from support.harness import NOBODY, needs_root
from support.sessions import Image, ReportTest, Session, event

APP = Image("/opt/app", {"work": (0x200, 64)})
TOOL = Image("/usr/bin/a,b", {"main": (0x100, 16)})
LIBRARY = Image("/lib/libm.so", {"sin": (0x10, 32)})


class Specifications(ReportTest):
    def setUp(self):
        super().setUp()
        for name in "current", "monday", "tuesday":
            (Session(events=[event(), event("RARE")])
             .add(1, APP.at("work"), comm="worker-1", cgroup="/system.slice/app.service")
             .add(2, LIBRARY.at("sin"), application=APP, comm="worker-2")
             .add(4, TOOL.at("main")).add(8, LIBRARY.at("sin"), application=TOOL)
             .write(self.data, name))

    def total(self, *words):
        return sum(row[1] for row in self.counts(*words, key="application"))

    def test_terms(self):
        for terms, total in [
                ("image:/opt/app", 3), ("image:/*p", 3), ("image:app", 3), ("/opt/app", 3),
                ("lib-image:*libm*", 10), ("/lib/libm.so", 10), ("image:/opt/app libm.so", 2),
                ("image-exclude:/lib/*", 5), ("image-exclude:/opt/app", 12), (r"image:*/a\,b", 12),
                ("lib-image:/opt/app,/usr/*", 5), ("/opt/app /usr/*", 15), ("comm:worker-?", 3),
                ("cgroup:*.service", 1), ("event:CPU_CYCLES tid:all", 15),
                ("session:monday,tuesday,monday", 30), ("session:* session-exclude:current", 30),
                ("session:./oprofile_data/samples/monday", 15), (f"session:{self.data}", 15)]:
            with self.subTest(terms):
                self.assertEqual(self.total(*terms.split()), total)

    def test_sums_over_sessions_share_their_rows(self):
        self.assertEqual(self.counts("-l", "session:*day", "image:app"), [("sin", 4), ("work", 2)])

    def test_a_relative_path_means_that_file(self):
        (self.folder / "app").touch()
        Session().add(1, Image(self.folder / "app", APP.symbols).at("work")) \
            .add(2, APP.at("work")).write(self.data, "local")
        self.assertEqual(self.total("session:local", "app"), 1)
        self.assertEqual(self.total("session:local", "./app"), 1)

    def test_a_term_that_matches_nothing_lists_what_there_is(self):
        for term, listed in [("image:/bin/ls", "/opt/app, /usr/bin/a,b"), ("lib-image:x", "libm"),
                             ("event:CYCLES", "are CPU_CYCLES"), ("event:RARE", "never fired"),
                             ("count:7", "100000"), ("cpu:0", "--separate-cpu"),
                             ("tid:1", "--separate-thread"), ("comm:x*", "worker-1, worker-2"),
                             ("imgae:app", "no known tag"),
                             ("session:friday", "current, monday, tuesday")]:
            with self.subTest(term):
                message = self.refusal("opreport", term)
                self.assertIn(f"'{term}' matches nothing", message)
                self.assertIn(listed, message)

    def test_one_idle_value_is_a_warning(self):
        self.assertIn("warning: 'image:nope' matches nothing",
                      self.run_command("opreport", "image:app,nope").stderr)

    def test_malformed(self):
        for words, cause in [("tid:x", "whole number"), ("image:", "needs a value"),
                             ("{ a", "COMMON"), ("{} {}", "COMMON"), ("{ a } { b } c", "COMMON"),
                             ("}", "COMMON"), ("archive:a archive:b", "once"),
                             ("archive:nowhere", "no directory"),
                             ("image:app comm:demo", "together"),
                             ("session-exclude:current", "leaves no session")]:
            with self.subTest(words):
                self.assertIn(cause, self.refusal("opreport", "-l", *words.split()))


class Diagnoses(ReportTest):
    def test_losses_and_notes_go_to_stderr(self):
        (Session(notes="the kernel was left out\n").add(75, APP.at("work")).lose("ring-full", 25)
         .lose("filtered", 1000).write(self.data))
        done = self.run_command("opreport", "-n")
        self.assertEqual(done.stdout, "       75 100.000 app\n")
        self.assertRegex(done.stderr, f"^opreport: using the session directory {self.data}\n"
                         r"opreport: warning: 25 samples were lost \(25% "
                         r".*ring-full.*--frequency.*\n"
                         "opreport: the kernel was left out\n$")

    def test_an_empty_profile_says_why(self):
        for name, session, options, cause in [
                ("short", Session(), {"seconds": 0.002}, "too short (2.0 ms)"),
                ("idle", Session(), {"seconds": 5}, "CPU_CYCLES never fired"),
                ("live", Session(), {"finished": False}, "still recording"),
                ("lost", Session().lose("ring-full", 9), {}, "were lost"),
                ("filtered", Session().lose("filtered", 9), {}, "--image")]:
            session.write(self.data, name, **options)
            self.play_recorder(name)
            for tool in ["opreport"], ["opannotate", "-s"], ["opgprof"], ["oparchive", "-l"]:
                with self.subTest(name=name, tool=tool):
                    self.assertIn(cause, self.refusal(*tool, f"session:{name}"))

    def test_a_wrong_directory(self):
        self.assertRegex(self.refusal("opreport", "--session-dir=typo"),
                         "typo, which does not exist.*--session-dir")
        (self.data / "samples" / "current").mkdir(parents=True)
        self.assertIn("nothing was recorded there", self.refusal("opreport"))

    def test_a_damaged_session(self):
        Session().add(1, APP.at("work")).write(self.data)
        os.truncate(self.data / "samples" / "current" / "profile.db", 1500)
        self.assertIn("samples/current", self.refusal("opreport"))

    @needs_root
    def test_no_permission(self):
        Session().add(1, APP.at("work")).write(self.data)
        self.assertEqual(self.counts("-l", user=NOBODY), [("work", 1)])
        for part in "samples/current/profile.db", "samples/current", "samples", ".":
            with self.subTest(part):
                (self.data / part).chmod(0o700)
                self.assertRegex(self.refusal("opreport", user=NOBODY), "denied.*sudo.*chmod")

    def test_a_copy_reports_alike(self):
        Session().add(1, APP.at("work")).write(self.data)
        shutil.copytree(self.data, self.folder / "a copy?")
        self.assertEqual(self.report("-l", "--session-dir", "a copy?"), self.report("-l"))
