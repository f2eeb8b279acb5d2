# SPDX-License-Identifier: GPL-2.0-or-later
"""opannotate's listings, and how it finds images and sources."""
import os
import re
import shutil

from support.harness import needs, needs_root
from support.sessions import (KERNEL, SOURCES, Binary, Image, ReportTest, Session, build_demo,
                              event, output_of, shared_demo, usual_session)

BLANK = " " * 15 + ":"
HOT_LINE = "    40 40.0000 :\twhile (n--) s += mix(n);\n"


def margin_total(listing):
    return sum(map(int, re.findall(r"^ *(\d+) +[\d.]+ :", listing, re.MULTILINE)))


class AnnotateTest(ReportTest):
    def annotate(self, *words, **options):
        """The listing after its first comment, and the warnings."""
        done = self.run_command("opannotate", f"--session-dir={self.data}", *words, **options)
        return done.stdout.partition(" */\n")[2], done.stderr

    def own_demo(self, *flags, **options):
        demo = build_demo(self.folder / "src", *flags, **options)
        usual_session(demo).write(self.data)
        return demo

    def assert_annotates(self, *words, **options):
        listing, warnings = self.annotate("-s", *words, **options)
        self.assertEqual(warnings, "")
        self.assertIn(HOT_LINE, listing)


class Listings(AnnotateTest):
    def setUp(self):
        super().setUp()
        self.demo = shared_demo()
        usual_session(self.demo).write(self.data)

    def test_source(self):
        lines = [BLANK + line for line in SOURCES["demo.c"].splitlines(keepends=True)]
        lines[4] = "    20 20.0000 :{ /* spin total:     60 60.0000 */\n"
        lines[6] = HOT_LINE
        lines[9] = ("     5  5.0000 :int idle(int n) { return n + sink; }"
                    " /* idle total:      5  5.0000 */\n")
        title = '/* \n * Total samples for file : "{}"\n * \n *     {}\n */\n\n\n'.format
        self.assertEqual(self.annotate("--source"), (
            title(self.demo.folder / "demo.c", "65 65.0000") + "".join(lines) +
            title(self.demo.folder / "mix.c", "35 35.0000") +
            "    35 35.0000 :int mix(int x) { return x * 31 + 7; }"
            " /* mix total:     35 35.0000 */\n", ""))
        self.assertRegex(self.run_command("opannotate", "-s").stdout,
                         r"\A/\* \n \* Command line: opannotate -s \n( \* .*\n)+ \* Counted CPU_")

    def test_two_columns_and_inlined_headers(self):
        inlined = self.demo.program.on_line("turn", "twist.h:3")
        (Session(events=[event(), event("MISSES")]).add(3, inlined)
         .add(1, self.demo.program.at("idle"), event=1).write(self.data, "two"))
        listing, _ = self.annotate("-s", "session:two")
        self.assertIn("\n     3 100.000     0       0   :\treturn n * n ^ 5;\n", listing)
        self.assertIn("\n" + " " * 31 + ":{ /* turn total:      3 100.000     0       0 */",
                      listing)

    def test_context(self):
        listing, _ = self.annotate("-s", "--context=1", "-t", "50")
        self.assertEqual([line[16:].split(" /* ")[0] for line in listing.splitlines()[7:]],
                         ["/* ... line 4 */", *SOURCES["demo.c"].splitlines()[3:11]])
        listing, _ = self.annotate("-a", "--context=0")
        self.assertEqual(len(re.findall(r":\t", listing)), 4)
        self.assertEqual(margin_total(listing), 100)

    def test_filters(self):
        for mode in "-s", "-a":
            for words, total in [("--include-file=*/mix.c", 35), ("--exclude-file=mix.c", 65),
                                 ("-e spin", 40), ("-x", 65),
                                 ("-t 36", 65 if mode == "-s" else 60)]:
                with self.subTest(mode=mode, words=words):
                    self.assertEqual(margin_total(self.annotate(mode, *words.split())[0]), total)

    def test_assembly_is_objdumps(self):
        program = self.demo.program
        for words in [], ["-M", "intel"]:
            dump = output_of("objdump", "-d", "--no-show-raw-insn", "--disassemble=spin", *words,
                             program.path)
            listing, _ = self.annotate("-a", "-i", "spin", "--objdump-params=" + " ".join(words))
            self.assertEqual(re.findall(r"^.{15}:( +\w+:\t.*)", listing, re.MULTILINE),
                             re.findall(r"^ +\w+:\t.*", dump, re.MULTILINE))
        self.assertRegex(listing, rf"\n0+{program.address('spin'):x} <spin>: "
                         r"/\* spin total:     60 100.000 \*/\n    20 33.3333 : ")
        self.assertIn(f"    40 66.6667 :  {program.on_line('spin', 'demo.c:7')[1]:x}:\t", listing)

    def test_source_between_instructions(self):
        self.assertIn(f"{BLANK}\twhile (n--) s += mix(n);\n    40 40.0000 : ",
                      self.annotate("-as")[0])

    def test_samples_without_code_still_count(self):
        gone = Image("/nowhere/lib.so", {"f": (0, 8)}, identity="build-id:00")
        usual_session(self.demo).add(7, gone.at("f")).add(2, (self.demo.program, 1)) \
            .write(self.data, "more")
        listing, warnings = self.annotate("-a", "session:more")
        self.assertEqual(margin_total(listing), 109)
        self.assertRegex(warnings,
                         r"\A.*demo have no names.*\n.*/nowhere/lib.so.*--image-path.*\n\Z")
        self.assertIn("9 of 109 samples have no source line",
                      self.annotate("-s", "session:more")[1])

    def test_refusals(self):
        for words in ["", "-a -o x", "-s -b /x", "-s --objdump-params=-l", "-s --context=-1",
                      "-s -o x --context=1", "-s { a } {}", "-s -t 99", "-a -t 99",
                      "-s --include-file=x", "-a --objdump-params=--no-such-option"]:
            with self.subTest(words):
                self.refusal("opannotate", *words.split())


class Images(AnnotateTest):
    def test_another_build_is_refused_and_the_right_one_found(self):
        demo = self.own_demo()
        kept = shutil.copytree(demo.folder, self.folder / "root" / str(demo.folder)[1:])
        shutil.copy(demo.folder / "libmix.so", demo.folder / "demo")
        listing, warnings = self.annotate("-s")
        self.assertNotIn("while", listing)
        self.assertIn(demo.program.identity.split(":")[1], warnings)
        self.assertIn("(no location information)   demo", self.report("-lg"))
        self.assert_annotates("--image-path", f"/nowhere,{kept}")
        self.assert_annotates("--root=root")
        (self.data / "images").mkdir()
        shutil.copy(kept / "demo", self.data / "images" / demo.program.identity.replace(":", "-"))
        self.assert_annotates()

    def test_without_debug_information(self):
        demo = self.own_demo()
        output_of("strip", demo.program.path, demo.library.path)
        self.assertIn("build with -g", self.refusal("opannotate", "-s"))
        self.assertEqual(margin_total(self.annotate("-a")[0]), 100)

    def test_a_late_debug_file_names_the_unknown(self):
        demo = build_demo(self.folder / "src")
        frame, demo.program.symbols = demo.program.at("spin", 1), {}
        Session().add(3, frame).write(self.data)
        output_of("objcopy", "--only-keep-debug", "demo", "../demo.debug", cwd=demo.folder)
        output_of("objcopy", "-S", "--add-gnu-debuglink=../demo.debug", "demo", cwd=demo.folder)
        self.assertEqual(self.counts("-l"), [(demo.program.path, 3)])
        shutil.move(self.folder / "demo.debug", demo.folder)
        self.assertEqual(self.counts("-l"), [("spin", 3)])

    def test_a_runs_vmlinux_serves_the_kernel(self):
        (self.folder / "k.c").write_text("void _stext(void) {}\nint schedule(void) { return 3; }\n")
        output_of("cc", "-g", "-nostdlib", "-static", "-Wl,-e,_stext,--build-id", "-o", "vmlinux-9",
                  "k.c", cwd=self.folder)
        built = Binary(self.folder / "vmlinux-9")
        place = built.address("schedule") - built.address("_stext"), built.symbols["schedule"][1]
        kernel = Image("vmlinux", {"schedule": place}, kind=KERNEL, identity=built.identity)
        Session(vmlinux=built.path).add(4, kernel.at("schedule")).write(self.data)
        self.assertIn("     4 100.000 :int schedule", self.annotate("-s")[0])

    @needs("clang", "ld.lld", "aarch64-linux-gnu-objdump")
    def test_foreign_code(self):
        (self.folder / "f.c").write_text("int f(int x)\n{\n\treturn x * 31;\n}\n")
        for target, kind, mnemonic in [
                ("armv7-linux-gnueabihf", "elf32-littlearm", r"bx\tlr"),
                ("thumbv7-linux-gnueabihf", "elf32-littlearm", r"bx\tlr"),
                ("aarch64-linux-gnu", "elf64-littleaarch64", "ret"),
                ("powerpc-linux-gnu", "elf32-powerpc", "blr"),
                ("i386-linux-gnu", "elf32-i386", "ret")]:
            with self.subTest(target):
                output_of("clang", f"--target={target}", "-g", "-O1", "-nostdlib", "-shared",
                          "-fuse-ld=lld", "-Wl,--build-id", "-o", target, "f.c", cwd=self.folder)
                Session(word_size=4).add(2, Binary(self.folder / target).at("f")) \
                    .write(self.data, target)
                listing, warnings = self.annotate("-as", f"session:{target}")
                self.assertEqual(warnings, "")
                self.assertRegex(listing, rf"(?s)format {kind}\n.*return x \* 31;.*:\t{mnemonic}")

    @needs_root
    def test_root_reaches_private_files(self):
        demo = self.own_demo()
        for path in self.folder, demo.folder, *demo.folder.iterdir():
            path.chmod(0o700)
        self.assert_annotates()
        self.assertEqual(margin_total(self.annotate("-a", "--objdump-params=-w")[0]), 100)
        self.annotate("-s", "-o", "out")
        listing = self.folder / "out" / str(demo.folder)[1:] / "demo.c"
        self.assertEqual(listing.stat().st_mode & 0o777, 0o600)

    @needs_root
    def test_images_are_parsed_without_privilege(self):
        self.own_demo()
        (self.folder / "seen").touch()
        (self.folder / "seen").chmod(0o666)
        for name in "objdump", f"{os.uname().machine}-linux-gnu-objdump":
            (self.folder / name).write_text(f"#!/bin/sh\nid -u >{self.folder}/seen\nexit 1\n")
            (self.folder / name).chmod(0o755)
        self.run_command("sh", "-c", 'PATH=$PWD:$PATH opannotate -a --objdump-params=-w',
                         status=None)
        self.assertNotEqual(int((self.folder / "seen").read_text()), 0)

    @needs_root
    def test_a_reports_symbolizer_is_confined(self):
        self.own_demo()
        (self.folder / "seen").touch()
        (self.folder / "seen").chmod(0o666)
        # While objdump runs, the report's other child is the symbolizer.
        for name in "objdump", f"{os.uname().machine}-linux-gnu-objdump":
            (self.folder / name).write_text(
                "#!/bin/sh\nread -r _ _ _ report _ </proc/$PPID/stat\n"
                'grep -ls "^PPid:.$report$" /proc/[0-9]*/status | xargs grep -ls opscope-reader |'
                f" xargs cat >{self.folder}/seen\nexit 1\n")
            (self.folder / name).chmod(0o755)
        self.run_command("sh", "-c", 'PATH=$PWD:$PATH opannotate -a --objdump-params=-w',
                         status=None)
        self.assertRegex((self.folder / "seen").read_text(),
                         r"(?s)Uid:\t655[0-2]\d\t.*CapPrm:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2\n")


class Sources(AnnotateTest):
    def test_a_missing_source_is_named_once_and_can_be_found(self):
        demo = self.own_demo()
        (self.folder / "moved" / "src").mkdir(parents=True)
        shutil.move(demo.folder / "demo.c", self.folder / "moved" / "src")
        for mode in "-s", "-as":
            listing, warnings = self.annotate(mode)
            self.assertRegex(warnings, rf"\A.*{demo.folder}/demo.c.*--search-dirs\n\Z")
            self.assertEqual(margin_total(listing), 100)
        self.assert_annotates("-d", "moved")
        self.assert_annotates("-d", "moved/src")
        (demo.folder / "demo.c").write_text("another file\n")
        self.assert_annotates("-d", "moved", "-b", f"{self.folder}/")

    def test_prefix_maps(self):
        demo = self.own_demo(f"-fdebug-prefix-map={self.folder}/src=.")
        self.assert_annotates()
        shutil.rmtree(self.data)
        self.own_demo(f"-fdebug-prefix-map={self.folder}/src=/build/x-1.0")
        self.assert_annotates(cwd=demo.folder)

    def test_an_edited_source(self):
        demo = self.own_demo()
        (demo.folder / "demo.c").write_text("short\n")
        listing, warnings = self.annotate("-s")
        self.assertIn("demo.c is newer than", warnings)
        self.assertIn("    40 40.0000 :/* line 7, past the end of the file */", listing)

    @needs("clang")
    def test_a_checksum_outranks_the_time(self):
        demo = self.own_demo("-gdwarf-5", compiler=["clang"])
        (demo.folder / "demo.c").touch()
        self.assert_annotates()
        (demo.folder / "demo.c").write_text("\n" + SOURCES["demo.c"])
        os.utime(demo.folder / "demo.c", (1, 1))
        listing, warnings = self.annotate("-s")
        self.assertIn("checksum differs", warnings)
        self.assertRegex(listing, r"40 40.0000 :/\* line 7\b")

    def test_line_ends_and_encodings(self):
        odd = SOURCES["demo.c"].encode().replace(b"sink;\n", b"sink; /* \xe9 \x1b[1m */\n", 1)
        for ending in b"\r\n", b"\r":
            with self.subTest(ending):
                shutil.rmtree(self.data, ignore_errors=True)
                self.own_demo(sources={"demo.c": b"\xef\xbb\xbf" + odd.replace(b"\n", ending)})
                listing, _ = self.annotate("-s")
                self.assertIn(HOT_LINE, listing)
                self.assertIn(f"{BLANK}#include", listing)
                self.assertIn("sink; /* \\xe9 \\x1b[1m */\n", listing)

    def test_a_fifo_is_no_source(self):
        demo = self.own_demo()
        (demo.folder / "demo.c").unlink()
        os.mkfifo(demo.folder / "demo.c")
        self.assertIn("not a regular file", self.annotate("-s", timeout=60)[1])


class OutputDirectory(AnnotateTest):
    def test_lines_keep_their_numbers_and_a_listing_can_be_renewed(self):
        demo = self.own_demo()
        for _ in range(2):
            self.assertEqual(self.annotate("-s", "-o", "out"), ("", ""))
        lines = (self.folder / "out" / str(demo.folder)[1:] / "demo.c").read_text().splitlines(True)
        self.assertEqual(lines[6], HOT_LINE)
        self.assertIn("Total samples for file", lines[len(SOURCES["demo.c"].splitlines()) + 1])

    def test_no_source_is_overwritten(self):
        demo = self.own_demo(f"-fdebug-prefix-map={self.folder}/src=.")
        shutil.copytree(demo.folder, self.folder / "copy")
        for target in "src", "copy":
            self.assertIn("in the way", self.refusal("opannotate", "-s", "-o", target))
            self.assertEqual((self.folder / target / "demo.c").read_text(), SOURCES["demo.c"])

    def test_neither_dots_nor_links_lead_out(self):
        self.own_demo(f"-fdebug-prefix-map={self.folder}/src=../../escaped")
        self.annotate("-s", "-d", "src", "-o", "a/b/out")
        self.assertEqual([path.parent for path in self.folder.glob("a/**/demo.c")],
                         [self.folder / "a/b/out/escaped"])
        for name in "linked", "elsewhere":
            (self.folder / name).mkdir()
        (self.folder / "linked" / "escaped").symlink_to(self.folder / "elsewhere")
        self.refusal("opannotate", "-s", "-d", "src", "-o", "linked")
        self.assertEqual(list((self.folder / "elsewhere").iterdir()), [])
