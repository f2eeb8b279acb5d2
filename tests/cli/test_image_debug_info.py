# SPDX-License-Identifier: GPL-2.0-or-later
"""Lines and inline chains, wherever the debug information lives."""
import os
import shutil
import sys

from support.debuginfod import serve
from support.harness import SOURCE, needs, needs_root
from support.images import ImageTest, build_id, output_of, query_tool, section, symbol

DEAD = "volatile int dead_sink;\nvoid dead(void)\n{\n" + "    dead_sink++;\n" * 2000 + "}\n"
LOOP = "int main(int n, char **w) { volatile int s = 0; for (; n; n--) s += n; return s; }\n"
TEMPLATES = """\
#include <algorithm>
#include <map>
#include <vector>
int main(int count, char **words)
{
    std::vector<char *> all(words, words + count);
    std::map<int, int> seen;
    std::sort(all.begin(), all.end(), [&](char *a, char *b) { return seen[*a]++ < seen[*b]; });
    return seen.size();
}
"""


class Formats(ImageTest):
    def check(self, *flags, **options):
        with self.subTest(flags):
            program = self.build(*flags, **options)
            self.assert_chain(program, symbol(program, "mark").offset)
        return self.folder / "program"

    def test_gcc(self):
        for flags in (["-gdwarf-2"], ["-gdwarf-4"], ["-gdwarf-5"], ["-gdwarf-5", "-gdwarf64"],
                      ["-flto"]):
            self.check(*flags)

    @needs("clang")
    def test_clang_which_writes_no_aranges(self):
        for flags in (["-gdwarf-4"], ["-gdwarf-5"], ["-gdwarf-5", "-ffunction-sections"]):
            self.check(*flags, compiler="clang")

    def test_aranges_removed(self):
        program = self.build()
        self.run_command("objcopy", "-R", ".debug_aranges", program)
        self.assert_chain(program, symbol(program, "mark").offset)

    def test_compressed_sections(self):
        for method in ("zlib", "zlib-gnu", "zstd"):
            with self.subTest(method):
                program = self.build()
                plain = program.stat().st_size
                if self.run_command("objcopy", f"--compress-debug-sections={method}", program,
                                    status=None).returncode:
                    self.skipTest(f"objcopy lacks {method}")
                self.assertLess(program.stat().st_size, plain)
                self.assert_chain(program, symbol(program, "mark").offset)

    @needs("clang")
    def test_split_dwarf(self):
        for compiler in ("gcc", "clang"):
            for version in ("-gdwarf-4", "-gdwarf-5"):
                program = self.check("-gsplit-dwarf", "-ffunction-sections", version,
                                     compiler=compiler)
                self.assertEqual(len([dwo.unlink() for dwo in self.folder.glob("*.dwo")]), 2)
                frames, warning = self.ask(program, ("frames", symbol(program, "mark").offset),
                                           ("warning",))
                self.assertEqual([frame["line"] for frame in frames], [3])
                self.assertIn("main.dwo, which is missing", warning["error"])

    def test_fifo_in_place_of_a_dwo_file(self):
        program = self.build("-gsplit-dwarf")
        for dwo in list(self.folder.glob("*.dwo")):
            dwo.unlink()
            os.mkfifo(dwo)
        _, warning = self.ask(program, ("frames", symbol(program, "mark").offset), ("warning",))
        self.assertIn("main.dwo", warning["error"])

    @needs("ld.gold", "ld.lld")
    def test_dead_sequences_do_not_shadow_live_code(self):
        for linker in ("bfd", "gold", "lld"):
            for version in ("-gdwarf-4", "-gdwarf-5"):
                program = self.build()
                self.write("main.c", (self.folder / "main.c").read_text() + DEAD)
                self.compile("main.c", "other.c", version, "-ffunction-sections",
                             f"-fuse-ld={linker}", "-Wl,--gc-sections")
                self.assertNotIn(" dead\n", output_of("nm", program))
                self.assert_chain(program, symbol(program, "mark").offset)
                work = symbol(program, "work")
                *chains, start = self.ask(
                    program, *(("frames", work.offset + i) for i in range(work.size)),
                    ("frames", symbol(program, "_start").offset))
                self.assertLessEqual({chain[-1]["line"] for chain in chains}, {11, 12, 13, 14})
                self.assertEqual(start, [])

    def test_discriminators(self):
        program = self.compile(self.write("loop.c", LOOP), "-O0")
        main = symbol(program, "main")
        distances = range(main.size)
        theirs = output_of("addr2line", "-e", program, *(hex(main.address + i) for i in distances))
        truth = [int(line.partition("discriminator ")[2][:-1] or 0) for line in theirs.splitlines()]
        ours = self.ask(program, *(("frames", main.offset + i) for i in distances))
        self.assertEqual([frames[0]["discriminator"] for frames in ours], truth)
        self.assertGreater(len(set(truth)), 1)

    @needs("clang")
    def test_checksum(self):
        program = self.build("-gdwarf-5", compiler="clang")
        request = ("matches", symbol(program, "mark").offset)
        self.assertEqual(self.ask(program, request), [True])
        self.write("include/leaf.h", "edited\n")
        self.assertEqual(self.ask(program, request), [False])


@needs("llvm-symbolizer")
class Peer(ImageTest):
    def compare(self, path):
        return self.run_command(sys.executable, "-B", SOURCE / "tests/bench/symbolizer.py",
                                query_tool(), path).stdout

    def test_libc(self):
        libc = os.path.realpath(output_of("gcc", "-print-file-name=libc.so.6").strip())
        if not self.ask(libc, ("debug",))[0]:
            self.skipTest("needs libc6-dbg")
        self.assertRegex(self.compare(libc), r"\d{3} frames: same, with inlined frames")

    @needs("g++", "clang++")
    def test_optimized_templates(self):
        self.write("t.cc", TEMPLATES)
        for compiler in ("g++", "clang++"):
            with self.subTest(compiler):
                self.assertRegex(self.compare(self.compile("t.cc", "-O2", compiler=compiler)),
                                 r"\d{4} frames: same, with inlined frames")


class DebugFiles(ImageTest):
    def separate(self, *flags, link=True):
        self.program = self.build(*flags)
        self.mark = symbol(self.program, "mark").offset
        self.debug = self.split_off_debug_file(self.program, link)

    def move_debug_file(self, place):
        target = self.folder / place
        target.parent.mkdir(parents=True, exist_ok=True)
        self.debug = self.debug.rename(target)

    def by_build_id(self):
        digits = build_id(self.program)
        return f"root/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"

    def assert_found(self, **options):
        self.assert_chain(self.program, self.mark, **options)
        [found] = self.ask(self.program, ("symbol", self.mark), **options)
        self.assertEqual(found["name"], "work")

    def assert_not_found(self, warning, **options):
        frames, found, said, again = self.ask(self.program, ("frames", self.mark),
                                              ("symbol", self.mark), ("warning",), ("warning",),
                                              **options)
        self.assertEqual((frames, again), ([], None))
        self.assertRegex(found["name"], r"^program\+0x")
        self.assertRegex(said["error"] if said else "", warning)


class Installed(DebugFiles):
    def test_debug_link(self):
        for flag in ("-Wl,--build-id", "-Wl,--build-id=none"):
            self.separate(flag)
            self.assert_found()
            self.assertEqual(self.names(self.program, self.mark), ["work"])
            self.move_debug_file(".debug/program.debug")
            self.assert_found()
            self.move_debug_file(f"root/usr/lib/debug{self.folder}/program.debug")
            self.assert_not_found("^$")
            self.assert_found(flags=["-R", "root"])

    def test_build_id_folder(self):
        self.separate(link=False)
        self.move_debug_file(self.by_build_id())
        self.assert_found(flags=["-R", "root"])

    def test_another_build_is_refused(self):
        for flag in ("-Wl,--build-id", "-Wl,--build-id=none"):
            self.separate(flag)
            shutil.copy(self.build(flag, "-O0", output="later"), self.debug)
            self.assert_not_found("program.debug is ignored: it is for another build of")
            [warning] = self.ask(self.program, ("warning",), flags=["-r"])
            self.assertIn("another build", warning["error"])

    def test_a_stale_file_does_not_hide_the_right_one(self):
        self.separate()
        self.move_debug_file(".debug/program.debug")
        self.build("-O0", output="program.debug")
        self.assert_found()

    def test_fifo_in_place_of_the_debug_file(self):
        self.separate()
        self.debug.unlink()
        os.mkfifo(self.debug)
        self.assert_not_found("^$")

    @needs_root
    def test_after_dropping_privilege(self):
        self.separate()
        self.move_debug_file("private/bin/program.debug")
        self.program = self.program.rename(self.debug.with_name("program"))
        self.program.chmod(0o700)
        (self.folder / "private").chmod(0o700)
        self.assert_found(flags=["-u"], env={"ASAN_OPTIONS": "detect_leaks=0"})

    @needs("xz")
    def test_mini_debug_info(self):
        self.separate(link=False)
        self.run_command("objcopy", "--strip-all", "--keep-symbol=work", self.debug, "mini")
        self.run_command("xz", "mini")
        self.run_command("objcopy", "--add-section", ".gnu_debugdata=mini.xz", self.program)
        self.assertEqual(self.names(self.program, self.mark), ["work"])

        content = bytearray(self.program.read_bytes())
        content[section(self.program, ".gnu_debugdata").offset + 40] ^= 0xff
        self.program.write_bytes(content)
        self.assert_not_found("MiniDebugInfo of .* is damaged")

    @needs("dwz")
    def test_dwz(self):
        for link in ("shared.debug", f"{self.folder}/shared.debug"):
            program, sibling = self.build(), self.build("-no-pie", output="sibling")
            mark = symbol(program, "mark").offset
            self.run_command("dwz", "-m", "shared.debug", "-M", link, program, sibling)
            self.assertIn("alt indirect", output_of("readelf", "-wi", program))
            self.assert_chain(program, mark)
            shutil.copy(sibling, self.folder / "shared.debug")
            frames, warning = self.ask(program, ("frames", mark), ("warning",))
            self.assertEqual(frames, [])
            self.assertIn("another build", warning["error"])


@needs("debuginfod")
class Served(DebugFiles):
    def setUp(self):
        super().setUp()
        self.separate(link=False)
        self.move_debug_file("served/program.debug")
        shutil.copy(self.program, self.folder / "served")
        self.env = serve(self, self.folder / "served", build_id(self.program))

    def test_only_when_the_variable_is_set(self):
        self.assert_not_found("^$", env={**self.env, "DEBUGINFOD_URLS": ""})
        self.assertRegex(self.ask(self.program, ("symbol", self.mark), flags=["-r"],
                                  env=self.env)[0]["name"], r"^program\+0x")
        self.assertFalse((self.folder / "cache").exists())
        self.assert_found(env=self.env)

    def test_a_build_that_the_server_lacks_is_no_trouble(self):
        self.separate("-O0", link=False)
        self.assert_not_found("^$", env=self.env)

    def test_an_image_that_is_gone(self):
        flags = ["-i", f"build-id:{build_id(self.program)}"]
        self.program.unlink()
        self.assert_found(flags=flags, env=self.env)
        [code] = self.ask(self.program, ("code", self.mark, 1), flags=flags, env=self.env)
        self.assertEqual(code["lines"][0][1], "nop")

    @needs_root
    def test_without_the_right_to_write_the_cache(self):
        self.assert_found(flags=["-u"], env={**self.env, "ASAN_OPTIONS": "detect_leaks=0"})
        self.assertFalse((self.folder / "cache").exists())
