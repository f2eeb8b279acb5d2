# SPDX-License-Identifier: GPL-2.0-or-later
"""Functions are found as people type them, and their names are shortened to fit."""
from support.sessions import Image, ReportTest, Session

SUM = ("long app::sum<int, std::pair<int, long> >"
       "(std::vector<int, std::allocator<int> > const&, int)")
# Each has its own power of two as samples, so a count tells which name a row has.
NAMES = [SUM, "app::sum(double, double)", "other::sum(char*)", "other::sum(char const*)",
         "app::checksum(std::vector<app::sum> const&)", "read", "read.cold",
         "io::File::read() const", "bool operator< <int>(A const&, A const&)",
         "(anonymous namespace)::Grid::operator()(int, int)", "main.(*Server).handle",
         "<app::Lexer as core::iter::Iterator>::next", "_ZN3app5twiceEi",
         "app::label[abi:cxx11](int) [clone .isra.0]",
         "run()::{lambda(int)#1}::operator()(int) const",
         "app::operator<<(std::ostream&, A const&)", "A::operator<(A const&) const",
         "A::operator&&(int)"]
APP = Image("/opt/app", {name: (16 * i, 16) for i, name in enumerate(NAMES)})


class Names(ReportTest):
    def setUp(self):
        super().setUp()
        session = Session()
        for i, name in enumerate(NAMES):
            session.add(1 << i, APP.at(name))
        session.write(self.data)

    def taken(self, *words):
        return sorted(samples.bit_length() - 1 for _, samples in self.counts("-l", *words))

    def test_names_as_typed(self):
        for typed, expected in [
                ("sum", [0, 1, 2, 3]), ("app::sum", [0, 1]), ("checksum,File::read", [4, 7]),
                (f"{SUM},sum(double,double),other::sum(char*)", [0, 1, 2]),
                ("app::sum(double\\, double),read", [1, 5]),
                ("app::sum<...>(...),::*.cold", [0, 6]),
                ("operator<,Grid::operator(),handle,next", [8, 9, 10, 11, 16]),
                ("operator<<,A::operator&&", [15, 17]),
                ("twice,label,operator()", [9, 12, 13, 14]), ("*sum", [0, 1, 2, 3, 4]),
                ("*alloc*,che?ksum,_ZN3app*", [4, 12])]:
            with self.subTest(typed):
                self.assertEqual(self.taken("-i", typed), expected)
        self.assertEqual(self.taken("-D", "none", "-i", "app::twice"), [12])
        self.assertEqual(self.taken("--focus=read"), [5, 6])

    def test_what_a_word_took_or_might_have_meant(self):
        self.assertIn("'sum' stands for app::sum, other::sum\n",
                      self.run_command("opreport", "-l", "-e", "sum").stderr)
        self.assertIn("'*check*' would match app::checksum\n",
                      self.refusal("opreport", "-l", "-i", "check"))

    def test_template_arguments_go_first(self):
        for room, expected in [
                (0, SUM), (72, "long app::sum<...>(std::vector<...> const&, int)"),
                (90, "long app::sum<int, std::pair<...> >(std::vector<int, std::allocator<int> >"
                 " const&, int)"),
                (45, "app::sum<...>(std::vector<...> const&, int)"), (20, "app::sum<...>(...)")]:
            shown = self.report("-ln", "-i", SUM, f"--width={room and room + 18}")[18:-1]
            self.assertEqual(shown, expected)

    def test_every_view_fits_and_its_names_can_be_pasted(self):
        for view in "-l", "-c", "--tree", "--total", "--by=image,comm":
            lines = self.report("-ln", view, "-t0", "--width=70").splitlines()
            self.assertLessEqual(max(len(line) for line in lines if "---" not in line), 70, view)
        shown = [line[18:] for line in self.report("-ln", "--width=38").splitlines()]
        self.assertEqual(self.taken(*[f"-i{name}" for name in shown]), list(range(len(NAMES))))
