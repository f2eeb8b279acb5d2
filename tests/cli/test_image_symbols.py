# SPDX-License-Identifier: GPL-2.0-or-later
"""Identities and the names of functions, against what readelf and objdump say."""
import hashlib
import re
import struct

from support.harness import needs
from support.images import (AARCH64, ARM, POWER, RISCV, ImageTest, build_id, output_of, section,
                            symbol, symbols)

ASSEMBLY = """\
    .text
    .macro function name, size, binding=globl
    .\\binding \\name
    .type \\name, %function
    .size \\name, \\size
\\name:
    .endm
    function outer, 48
    .skip 16
    function inner, 8
    .skip 16
label:
    .skip 32
    function __libc_read, 16
    function __read, 16
    function r, 16, local
    function read, 16, weak
    .skip 16
    function bare, 0
    .skip 16
    function last, 4
    .skip 16
"""
INDIRECT = """\
static int chosen(void) { return 7; }
static int (*pick(void))(void) { return chosen; }
__attribute__((visibility("hidden"))) int tuned(void) __attribute__((ifunc("pick")));
int main(void) { return tuned(); }
"""
COLD = """\
__attribute__((cold, noreturn)) void abort(void);
int main(int count, char **words) { if (count > 9) abort(); return 0; }
"""


class Identity(ImageTest):
    def test_build_id(self):
        program = self.build("-Wl,--build-id=0x00c0ffee")
        self.assertEqual(self.ask(program, ("identity",)), ["build-id:00c0ffee"])

    def test_hash_without_a_build_id(self):
        program = self.build("-Wl,--build-id=none")
        self.assertEqual(self.ask(program, ("identity",)),
                         ["sha1:" + hashlib.sha1(program.read_bytes()).hexdigest()])

    def test_another_build_is_refused(self):
        program = self.build()
        own = f"build-id:{build_id(program)}"
        self.ask(program, flags=["-i", own])
        [refusal] = self.ask(program, flags=["-i", "build-id:1234"], status=1)
        self.assertRegex(refusal["error"], f"another build .{own}.*build-id:1234")


class Translation(ImageTest):
    def check(self, *flags, **options):
        program = self.build(*flags, **options)
        mark = symbol(program, "mark")
        functions = [found for found in symbols(program) if found.name in ("work", "twin", "main")]
        self.assertEqual(len(functions), 4)
        for function in functions:
            expected = {"name": function.name, "offset": function.offset, "size": function.size}
            self.assertEqual(self.ask(program, ("symbol", function.offset),
                                      ("symbol", function.offset + function.size - 1),
                                      flags=["-r"]), [expected] * 2)
        self.assertEqual(self.names(program, mark.offset), ["work"])
        self.assertEqual(self.ask(program, ("address", mark.offset)), [mark.address])
        self.assert_chain(program, mark.offset)

    def check_kinds(self, *flags, **options):
        for kind in (["-pie", "-fPIE"], ["-no-pie"], ["-static"]):
            with self.subTest(kind):
                self.check(*flags, *kind, **options)

    def test_gnu_ld(self):
        self.check_kinds("-Wl,-z,separate-code")

    def test_gnu_ld_without_separate_code(self):
        self.check_kinds("-Wl,-z,noseparate-code")

    @needs("ld.gold")
    def test_gold(self):
        self.check_kinds("-fuse-ld=gold")

    @needs("ld.lld")
    def test_lld(self):
        self.check_kinds("-fuse-ld=lld")

    def test_two_code_segments(self):
        self.check("-Wl,--section-start=.text=0x900000", "-no-pie")

    @needs("clang", "ld.lld")
    def test_32_bit(self):
        self.check("-shared", "-nostdlib", "-fuse-ld=lld", "-fPIC",
                   compiler="clang --target=i686-linux-gnu")

    @needs(f"{ARM}-gcc")
    def test_arm_and_thumb(self):
        for mode in ("-marm", "-mthumb"):
            with self.subTest(mode):
                self.check(mode, compiler=f"{ARM}-gcc")

    @needs(f"{AARCH64}-gcc")
    def test_aarch64(self):
        self.check(compiler=f"{AARCH64}-gcc")

    @needs(f"{RISCV}-gcc")
    def test_riscv(self):
        self.check(compiler=f"{RISCV}-gcc")

    @needs(f"{POWER}-gcc")
    def test_ppc64le(self):
        self.check(compiler=f"{POWER}-gcc")

    @needs(f"{POWER}-gcc")
    def test_ppc64_descriptors(self):
        library = self.build("-mbig-endian", "-mabi=elfv1", "-fPIC", "-shared", "-nostdlib",
                             compiler=f"{POWER}-gcc")
        mark = symbol(library, "mark")
        self.assertGreaterEqual(symbol(library, "work").address, section(library, ".opd").address)
        self.assertEqual(self.names(library, mark.offset), ["work"])
        self.assert_chain(library, mark.offset)

    def test_embedded_image(self):
        program = self.build()
        host = self.folder / "host"
        host.write_bytes(b"x" * 5001 + program.read_bytes() + b"tail")
        mark = symbol(program, "mark")
        self.assert_chain(host, mark.offset, flags=["-e", "5001"])
        [found] = self.ask(host, ("symbol", mark.offset), flags=["-e", "5001"])
        self.assertEqual(found["name"], "work")

    def test_overlays_keep_their_own_names(self):
        self.write("a.s", "".join(f'.section .{name},"ax"\n.type {name},%function\n'
                                  f"{name}: .skip 16\n.size {name},16\n" for name in "ab"))
        self.write("a.ld", "PHDRS { a PT_LOAD; b PT_LOAD; } SECTIONS { "
                   ".a 0x1000 : AT(0x1000) { *(.a) } :a .b 0x1000 : AT(0x2000) { *(.b) } :b }")
        program = self.compile("a.s", "-nostdlib", "-static", "-Wl,-T,a.ld,--no-check-sections",
                               "-Wl,--build-id=none")
        first, second = symbol(program, "a"), symbol(program, "b")
        self.assertEqual(first.address, second.address)
        self.assertEqual(self.names(program, first.offset, second.offset), ["a", "b"])

    def test_kernel(self):
        self.write("head.s", ".text\n.skip 64\n.globl _stext, puts\n_stext: puts: ret\n")
        kernel = self.compile("head.s", self.build("-r", "-nostdlib", output="rest.o"), "-static",
                              "-nostdlib", "-Wl,-Ttext=0xffffffff81000000,-e,main")
        mark = symbol(kernel, "mark")
        distance = mark.address - symbol(kernel, "_stext").address
        self.assert_chain(kernel, distance, flags=["-k"])
        address, found = self.ask(kernel, ("address", distance), ("symbol", distance), flags=["-k"])
        self.assertEqual((address, found["name"]), (mark.address, "work"))
        [refusal] = self.ask(self.build(), flags=["-k"], status=1)
        self.assertIn("_stext", refusal["error"])

    @needs("xz")
    def test_module(self):
        self.write("first.s", '.text\n.skip 100\n.section .init.text,"ax"\n.skip 999\n')
        module = self.build("first.s", "-r", "-nostdlib", "-ffunction-sections",
                            "-falign-functions=64", output="module.ko")
        self.run_command("xz", "--keep", module)
        # With everything aligned to 64: 100 bytes of .text, both twins, then .text.work.
        distance = 256 + symbol(module, "mark").address
        for path in (module, f"{module}.xz"):
            self.assert_chain(path, distance, flags=["-m"])
            [found] = self.ask(path, ("symbol", distance), flags=["-m"])
            self.assertEqual((found["name"], found["offset"]), ("work", 256))


class Names(ImageTest):
    def test_sizes_nesting_labels_and_aliases(self):
        library = self.compile(self.write("a.s", ASSEMBLY), "-shared", "-nostdlib")
        start = symbol(library, "outer").offset
        truth = {0: "outer", 16: "inner", 23: "inner", 24: "outer", 33: "outer", 47: "outer",
                 48: None, 64: "read", 80: "bare", 95: "bare", 96: "last", 100: None}
        self.assertEqual(self.names(library, *(start + distance for distance in truth)),
                         list(truth.values()))
        self.assertEqual(self.names(self.stripped(library), start + 64, start + 84),
                         ["read", None])

    def test_a_section_number_too_large_for_a_symbol(self):
        filler = "".join(f'.section .filler{number},""\n' for number in range(0xff00))
        code = '.section .text.late,"ax"\nlate: .skip 8\n.size late, 8\n'
        module = self.compile(self.write("a.s", filler + code), "-c", "-g0")
        self.assertEqual(self.ask(module, ("symbol", 4), flags=["-m"]),
                         [{"name": "late", "offset": 0, "size": 8}])

    def test_versions_are_left_out(self):
        self.write("v.map", "V1 { }; V2 { global: free; local: *; } V1;")
        self.write("v.c", 'int impl(void) { return 1; } __asm__(".symver impl,free@@V2");'
                   '__asm__(".symver impl,fr@V1");')
        library = self.compile("v.c", "-shared", "-Wl,--version-script=v.map")
        self.assertEqual(self.names(library, symbol(library, "impl").offset), ["free"])

    def test_cold_part(self):
        program = self.compile(self.write("cold.c", COLD), "-O2")
        self.assertEqual(self.names(program, symbol(program, "main.cold").offset), ["main.cold"])

    def test_names_are_bytes(self):
        program = self.build()
        offset = symbol(program, "work").offset
        program.write_bytes(program.read_bytes().replace(b"work\0", b"\x1b\n\xff'\0"))
        self.assertEqual(self.names(program, offset), ["\x1b\n\xff'"])


class Stubs(ImageTest):
    def check(self, program, name, objdump="objdump"):
        """The stub is wherever main's first call, other than for its own address, leads."""
        code = output_of(objdump, "-d", "--disassemble=main", program)
        call = re.search(r"\t(?:call|blx?|jal|jalr\t\S+ #)\s+(\w+) <(?!main|__x86)", code)
        target = int(call[1], 16)
        text = section(program, ".text")
        offset = target - text.address + text.offset
        self.assertEqual(self.names(program, offset, offset + 5), [name] * 2)

    def test_x86_64(self):
        for flags in ([], ["-Wl,-z,now"], ["-no-pie"], ["-fcf-protection", "-Wl,-z,ibtplt"]):
            with self.subTest(flags):
                program = self.build(*flags)
                self.check(program, "puts@plt")
        self.assertEqual(self.names(program, section(program, ".plt.sec").offset,
                                    section(program, ".plt.got").offset,
                                    section(program, ".plt").offset),
                         ["puts@plt", "__cxa_finalize@plt", ".plt"])

    @needs("ld.gold", "ld.lld")
    def test_other_linkers(self):
        for flags in (["-fuse-ld=gold"], ["-fuse-ld=lld"], ["-fuse-ld=lld", "-Wl,-z,force-ibt"]):
            with self.subTest(flags):
                self.check(self.build(*flags), "puts@plt")

    def test_i386(self):
        self.check(self.build("-m32", "-shared", "-fPIC", "-nostdlib"), "puts@plt")

    def test_indirect_function(self):
        for kind in ("-pie", "-static"):
            with self.subTest(kind):
                self.check(self.compile(self.write("i.c", INDIRECT), kind), "tuned@plt")

    @needs(f"{ARM}-gcc")
    def test_arm(self):
        for flags in ([], ["-Wl,--long-plt"]):
            self.check(self.build(*flags, compiler=f"{ARM}-gcc"), "puts@plt", f"{ARM}-objdump")
        self.check(self.compile(self.write("i.c", INDIRECT), compiler=f"{ARM}-gcc"), "tuned@plt",
                   f"{ARM}-objdump")

    @needs(f"{AARCH64}-gcc")
    def test_aarch64(self):
        for flags in ([], ["-no-pie", "-Wl,-z,force-bti,-z,pac-plt"]):
            self.check(self.build(*flags, compiler=f"{AARCH64}-gcc"), "puts@plt",
                       f"{AARCH64}-objdump")

    @needs(f"{POWER}-gcc")
    def test_powerpc(self):
        self.check(self.build(compiler=f"{POWER}-gcc"), "puts@plt", f"{POWER}-objdump")

    @needs(f"{RISCV}-gcc")
    def test_riscv(self):
        narrow = ["-march=rv32gc", "-mabi=ilp32d", "-shared", "-fPIC", "-nostdlib"]
        for flags in ([], ["-no-pie"], narrow):
            self.check(self.build(*flags, compiler=f"{RISCV}-gcc"), "puts@plt", f"{RISCV}-objdump")
        self.check(self.compile(self.write("i.c", INDIRECT), compiler=f"{RISCV}-gcc"), "tuned@plt",
                   f"{RISCV}-objdump")


class Stripped(ImageTest):
    def check(self, original, stripped, label, base=0):
        for twin in (found for found in symbols(original) if found.name == "twin"):
            self.assertEqual(self.ask(stripped, ("symbol", twin.offset + 1), flags=["-r"]),
                             [{"name": f"{label}+{twin.address - base:#x}",
                               "offset": twin.offset, "size": twin.size}])

    def library(self, *flags, **options):
        return self.build("-shared", "-fPIC", "-Wl,-soname,libtwin.so.5", *flags, **options)

    def test_library(self):
        library = self.library()
        self.check(library, self.stripped(library), "libtwin.so.5")
        self.assertEqual(self.names(self.stripped(library), symbol(library, "mark").offset),
                         ["work"])

    def test_program_at_a_fixed_address(self):
        program = self.build("-no-pie", "-Wl,-Ttext-segment=0x500000")
        self.check(program, self.stripped(program), "program-stripped", 0x500000)

    def test_no_section_headers(self):
        program = self.build()
        content = bytearray(self.stripped(program).read_bytes())
        struct.pack_into("=Q", content, 0x28, 0)
        struct.pack_into("=HH", content, 0x3c, 0, 0)
        (self.folder / "bare").write_bytes(content)
        self.check(program, self.folder / "bare", "bare")

    def test_without_unwind_tables_nothing_goes_to_an_export(self):
        library = self.library("-fno-asynchronous-unwind-tables")
        twins = [found.offset for found in symbols(library) if found.name == "twin"]
        self.assertEqual(self.names(self.stripped(library), *twins), [None, None])

    @needs(f"{ARM}-gcc")
    def test_arm_index(self):
        library = self.library("-funwind-tables", "-Wl,--no-merge-exidx-entries",
                               compiler=f"{ARM}-gcc")
        self.check(library, self.stripped(library, strip=f"{ARM}-strip"), "libtwin.so.5")
