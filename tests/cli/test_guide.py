# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs the commands of docs/guide.md, and checks that they answer its questions.

All of them run, with what each test's `changes` put in place of the reader's machine: a workload
plays PostgreSQL, and this machine plays the board, whose cross build is left to tests/vm.
"""
import re
import shutil
import time

from support.harness import SOURCE, CommandTest, needs, needs_root, slow
from support.recording import RecordingTest, spinner

GUIDE = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (SOURCE / "docs/guide.md").read_text(),
                        re.MULTILINE))
APP = SOURCE / "docs/examples/app.cpp"
SLOW_LINE = 1 + APP.read_text().partition("std::find")[0].count("\n")
ANNOTATED_SLOW_LINE = r"\d.*:\s+if \(std::find"
SERVERS_USER = 54329


def commands(section):
    """A command follows a prompt, and a loop goes on to its `done`."""
    return re.findall(r"^    \$ (for [\s\S]*?done$|.*)", GUIDE[section], re.MULTILINE)


class Sections(CommandTest):
    def test_each_has_commands_and_a_test(self):
        for section in GUIDE:
            self.assertTrue(commands(section), section)
            self.assertIn("test_" + section.lower().replace(" ", "_"), dir(Guide))


@needs_root
@needs("c++")
class Guide(RecordingTest):
    def follow(self, lines, changes=None, status=0):
        """Returns the last command's output, and keeps each in self.outputs."""
        self.outputs = {}
        for line in lines:
            command = line.removeprefix("sudo ")
            for old, new in (changes or {}).items():
                command = command.replace(old, new)
            self.outputs[line] = self.run_command(
                "sh", "-ec", command, status=status if line is lines[-1] else 0).stdout
        return self.outputs[lines[-1]]

    def answer(self, words):
        """The output of the first command that has those words."""
        return next(output for line, output in self.outputs.items() if words in line)

    def assert_first_row(self, words, pattern):
        self.assertRegex(re.search(r"^ *\d.*", self.answer(words), re.MULTILINE)[0], pattern)

    def build(self, path, *flags):
        (self.folder / path).parent.mkdir(exist_ok=True)
        self.run_command("c++", "-O2", "-g", *flags, "-o", path, APP)

    def own_daemon(self):
        """Keeps the daemon and its settings in the test's folder, and ends it afterwards."""
        self.opcontrol("--status", status=None)
        return {"opcontrol": f"opcontrol --config={self.folder}/daemonrc --session-dir={self.data}"}

    def test_a_slow_program(self):
        shutil.copy(APP, self.folder)
        self.follow(commands("A slow program"))
        self.assert_first_row("--by=line", rf"app\.cpp:{SLOW_LINE}\b")
        self.assertIn("count_distinct", self.answer("--focus"))
        self.assertRegex(self.answer("opannotate"), ANNOTATED_SLOW_LINE)
        self.assertTrue((self.folder / "profile.html").read_text().endswith("</html>\n"))
        self.assert_first_row("--diff", r" -\d.* -[5-9]\d\.\d.*\(total\)")
        self.assert_first_row("-l --charge", "make_words")

    def test_a_slow_server(self):
        server = self.folder / "server"
        (self.folder / "server.c").write_text("""#include <unistd.h>
            void await_client(void) { usleep(9000); }
            void work(void) { for (volatile int i = 0; i < 2000000; i++); }
            int main(void) { for (;;) await_client(), work(); }""")
        self.run_command("cc", "-o", server, "server.c")
        self.start_command(server, user=SERVERS_USER)
        self.follow(commands("A slow server"),
                    {"--user=postgres": f"--user={SERVERS_USER} -e CPU_CLOCK", "=30": "=0.5"})
        self.assert_first_row("OFF_CPU", "await_client")
        self.assert_first_row("--by=process", "server")
        self.assert_first_row("--hide-kernel", r"\bwork$")

    def test_a_spike_last_night(self):
        start, *reports = commands("A spike last night")
        cgroup = self.make_cgroup("container")
        began = time.strftime("%T")
        self.follow([start], self.own_daemon())
        self.run_command("sh", "-c", 'echo $$ >"$0"; exec "$1" 700', cgroup / "cgroup.procs",
                         spinner("burst"))
        self.opcontrol("--stop")
        # Other programs may have been busier, so the rows are those of the workload.
        self.follow(reports, {"02:10-02:15": f"{began}-", "opreport": "opreport comm:spinner"})
        for term in "time:last-10min", "time:02:10":
            self.assert_first_row(term, rf"{cgroup.name} +spinner \(\d+\).* burst")
        self.assertIn("spinner: burst", self.answer("--timeline"))

    @slow
    def test_a_gate_in_ci(self):
        self.build("old-build/app", "-DFIXED")
        self.build("new-build/app")
        self.assertIn("count_distinct", self.follow(commands("A gate in CI"), status=2))

    @slow
    def test_a_board(self):
        self.build("app")
        (self.folder / "sysroot").mkdir()
        self.follow(commands("A board"), {"--session-dir=/tmp/profile": "", **self.own_daemon(),
                                          "scp -r root@board:/tmp/profile .":
                                          f"cp -r {self.data} profile"})
        self.assertIn("count_distinct", self.answer("opreport"))
        self.assertRegex(self.answer("opannotate"), ANNOTATED_SLOW_LINE)
