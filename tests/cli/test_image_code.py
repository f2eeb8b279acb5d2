# SPDX-License-Identifier: GPL-2.0-or-later
"""Disassembly against objdump's own, and demangling against the source's spelling."""
import re
import shutil

from support.harness import needs, needs_root
from support.images import AARCH64, ARM, POWER, RISCV, ImageTest, output_of, symbol, symbols

NONE, NORMAL, SMART = range(3)
TEMPLATES = """\
#include <map>
#include <memory>
#include <ostream>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>
void a(std::vector<std::string> &) {}
void b(std::map<std::string, std::vector<int>>) {}
void c(std::set<int, std::greater<int>>, std::set<int, std::less<long>>) {}
void d(std::unordered_map<int, std::unique_ptr<std::wstring>> *, std::ostream &) {}
void e(std::pair<int, std::allocator<int>>) {}
std::string f() { return ""; }
struct S { void operator>>(std::vector<int>); S *operator->(); };
void S::operator>>(std::vector<int>) {}
S *S::operator->() { return this; }
"""


def plain(lines):
    """Without the names of targets, which objdump takes from the nearest symbol."""
    return [(address, re.sub(r"\b0x| <.*>", "", text)) for address, text in lines]


class Disassembly(ImageTest):
    def listing(self, program, function, **options):
        [code] = self.ask(program, ("code", function.offset, function.size), **options)
        return code

    def check(self, program, objdump, file_format):
        for name in ("work", "main"):
            code = self.listing(program, symbol(program, name))
            function = symbol(program, name)
            theirs = output_of(objdump, "-dz", "--no-show-raw-insn", program,
                               f"--start-address={function.address}",
                               f"--stop-address={function.address + function.size}")
            truth = [(int(address, 16), text)
                     for address, text in re.findall(r"(?m)^ *(\w+):\t(.*)$", theirs)]
            self.assertEqual(plain(code["lines"]), plain(truth))
            self.assertEqual((code["format"], code["section"]), (file_format, ".text"))
        self.assertRegex(str(code["lines"]), r" <work(\+0x8)?>")

    def test_x86(self):
        self.check(self.build(), "objdump", "elf64-x86-64")
        self.check(self.build("-m32", "-shared", "-fPIC", "-nostdlib", "-Wl,-Bsymbolic"),
                   "objdump", "elf32-i386")

    def test_native_code_needs_no_objdump_and_names_variables(self):
        program = self.build()
        code = self.listing(program, symbol(program, "work"), env={"PATH": str(self.folder)})
        self.assertIn(f"{symbol(program, 'sink').address:x} <sink>", str(code["lines"]))

    @needs(f"{ARM}-gcc")
    def test_arm_and_thumb(self):
        for mode in ("-marm", "-mthumb"):
            program = self.build(mode, "-funwind-tables", "-Wl,--no-merge-exidx-entries",
                                 compiler=f"{ARM}-gcc")
            self.check(program, f"{ARM}-objdump", "elf32-littlearm")
            stripped, work = self.stripped(program, strip=f"{ARM}-strip"), symbol(program, "work")
            self.assertEqual(plain(self.listing(stripped, work)["lines"][:8]),
                             plain(self.listing(program, work)["lines"][:8]))

    @needs(f"{AARCH64}-gcc")
    def test_aarch64(self):
        self.check(self.build(compiler=f"{AARCH64}-gcc"), f"{AARCH64}-objdump",
                   "elf64-littleaarch64")

    @needs(f"{POWER}-gcc")
    def test_powerpc(self):
        self.check(self.build(compiler=f"{POWER}-gcc"), f"{POWER}-objdump", "elf64-powerpcle")

    @needs(f"{RISCV}-gcc")
    def test_riscv(self):
        self.check(self.build(compiler=f"{RISCV}-gcc"), f"{RISCV}-objdump", "elf64-littleriscv")

    @needs(f"{ARM}-gcc", "x86_64-linux-gnu-objdump")
    def test_the_missing_package_is_named(self):
        program = self.build(compiler=f"{ARM}-gcc")
        code = self.listing(program, symbol(program, "work"), env={"PATH": str(self.folder)})
        self.assertIn("binutils-multiarch or binutils-arm-linux-gnueabihf", code["error"])

    def test_objdump_parameters(self):
        program = self.build()
        work = symbol(program, "work")
        self.assertIn("DWORD PTR", str(self.listing(program, work, flags=["-w-Mintel", "-w-S"])))
        self.assertIn("--nonsense", self.listing(program, work, flags=["-w--nonsense"])["error"])

    def test_objdump_credits_no_target_to_the_nearest_export(self):
        library = self.build("-shared", "-fPIC", "-Wl,-soname,libtwin.so")
        twin = [found for found in symbols(library) if found.name == "twin"][1]
        code = self.listing(self.stripped(library), symbol(library, "other"), flags=["-w-w"])
        self.assertIn(f"{twin.address:x} <libtwin.so+{twin.address:#x}>", str(code["lines"]))

    @needs_root
    @needs(f"{ARM}-gcc")
    def test_foreign_code_in_a_file_that_cannot_be_reopened(self):
        program = self.build(compiler=f"{ARM}-gcc")
        program.chmod(0o600)
        code = self.listing(program, symbol(program, "mark")._replace(size=2), flags=["-u"],
                            env={"ASAN_OPTIONS": "detect_leaks=0"})
        self.assertEqual([text for _, text in code["lines"]], ["nop"])

    def test_outside_the_code(self):
        self.assertIn("no code", self.ask(self.build(), ("code", 1 << 40, 4))[0]["error"])


class Demangling(ImageTest):
    def demangle(self, style, *names):
        return self.ask(shutil.which("true"), *(("demangle", style, name) for name in names))

    def test_normal(self):
        truth = {
            "_ZN2ns1fEPKci": "ns::f(char const*, int)",
            "_Z1fv.cold": "f() [clone .cold]",
            "_Znwm@plt": "operator new(unsigned long)@plt",
            "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
            "_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE":
                "std::rt::lang_start::{{closure}}",
            "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar",
            "_Z2000" + "x" * 2000 + "v": "x" * 2000 + "()",
            **{name: name for name in ("i", "main", "_start", "_Z", "_Z9shortv", "_R", "@")}}
        self.assertEqual(self.demangle(NORMAL, *truth), list(truth.values()))
        self.assertEqual(self.demangle(NONE, *truth), list(truth))

    @needs("g++")
    def test_smart(self):
        unit = self.compile(self.write("t.cc", TEMPLATES), "-c", compiler="g++")
        names = [line.split()[2] for line in output_of("nm", unit).splitlines() if " T " in line]
        self.assertCountEqual(self.demangle(SMART, *names), [
            "a(std::vector<std::string>&)",
            "b(std::map<std::string, std::vector<int> >)",
            "c(std::set<int, std::greater<int> >, std::set<int, std::less<long> >)",
            "d(std::unordered_map<int, std::unique_ptr<std::wstring> >*, std::ostream&)",
            "e(std::pair<int, std::allocator<int> >)",
            "f()", "S::operator>>(std::vector<int>)", "S::operator->()"])

    def test_depth_and_length_are_bounded(self):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        doubling = "_Z1f1pIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
        self.assertIn("p<p<int, int>, p<int, int> >", self.demangle(NORMAL, doubling[:20])[0])
        names = [doubling, "_Z1f" + "P" * 8000 + "i", "_Z1f" + "P" * 500000 + "i",
                 "_Z1f" + "1aI" * 2700, "_Z1fI" + "J" * 8000, "_RINvC1a1f" + "R" * 8000 + "uE"]
        self.assertEqual(self.demangle(SMART, *names), names)
