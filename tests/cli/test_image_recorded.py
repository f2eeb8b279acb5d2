# SPDX-License-Identifier: GPL-2.0-or-later
"""Names from files, all the way from operf to opreport and opannotate."""
import json
import os
import re
import shutil

from support.debuginfod import SilentServer, serve
from support.harness import NOBODY, alone, needs, prefix
from support.images import ImageTest, build_id, symbol

# All its time goes to line 3, in the static function spin().
SPIN = """\
static __attribute__((noinline)) void spin(void)
{
    for (volatile unsigned i = 0; i < 150000000; i++) continue;
}
int main(void) { spin(); return 0; }
"""


@alone
class Recorded(ImageTest):
    def program(self, *flags):
        return self.compile(self.write("spin.c", SPIN), *flags)

    def record(self, program):
        return self.run_command("operf", "-F", "4000", program)

    def hottest(self, *flags, **options):
        """The name of the row that has most of the program's samples, and what was said."""
        done = self.run_command("opreport", "-l", "--json", *flags, "image:program", **options)
        rows = json.loads(done.stdout)["rows"]
        samples = [row["counts"][0]["samples"] for row in rows]
        self.assertGreater(samples[0], 0.9 * sum(samples))
        return rows[0]["symbol"], done.stderr

    def assert_located(self, **options):
        self.assertRegex(self.run_command("opreport", "-lg", **options).stdout, r"spin.c:\d .*spin")
        self.assertRegex(self.run_command("opannotate", "--source", **options).stdout,
                         r"(?m)^ *\d+ +[\d.]+ :    for \(volatile")

    def record_stripped(self, link):
        """Returns the debug file, which was nowhere to be found during the recording."""
        program = self.program()
        self.unnamed = f"program+{symbol(program, 'spin').address:#x}"
        debug = self.split_off_debug_file(program, link)
        (self.folder / "away").mkdir()
        debug = debug.rename(self.folder / "away" / debug.name)
        self.record(program)
        self.assertEqual(self.hottest()[0], self.unnamed)
        return debug

    @needs("ld.gold", "ld.lld")
    def test_every_linker(self):
        for flags in (["-no-pie"], ["-static"], ["-Wl,-z,noseparate-code"], ["-fuse-ld=gold"],
                      ["-fuse-ld=lld"], ["-fuse-ld=lld", "-no-pie"]):
            with self.subTest(flags):
                self.record(self.program(*flags))
                self.assertEqual(self.hottest()[0], "spin")
                self.assert_located()

    def test_32_bit_program(self):
        self.write("start.s", ".globl _start\n_start: call main\nmov %eax,%ebx\nmov $1,%eax\n"
                   "int $0x80\n")
        program = self.program("-m32", "-static", "-nostdlib", "start.s")
        try:
            self.run_command(program)
        except OSError:
            self.skipTest("this kernel runs no i386 programs")
        self.record(program)
        self.assertEqual(self.hottest()[0], "spin")
        self.assert_located()
        self.assertIn("elf32-i386", self.run_command("opannotate", "--assembly").stdout)

    def test_a_debug_file_installed_later_improves_the_report(self):
        shutil.copy(self.record_stripped(link=True), self.folder)
        self.assertEqual(self.hottest()[0], "spin")
        self.assert_located()

    def test_of_many_stripped_programs_those_with_a_late_debug_file_get_names(self):
        folders = [self.folder / str(number) for number in range(40)]
        self.write("spin.c", SPIN.replace("150000000", "10000000 + NUMBER"))
        for number, folder in enumerate(folders):
            folder.mkdir()
            program = self.compile("spin.c", f"-DNUMBER={number}")
            self.split_off_debug_file(program, True).rename(folder / "away")
            program.rename(folder / "program")
        self.run_command("operf", "-F", "20000", "sh", "-c",
                         "; ".join(f"{folder}/program" for folder in folders))
        for folder in folders[::3]:
            (folder / "away").rename(folder / "program.debug")
        folders[4].joinpath("program.debug").write_bytes((folders[5] / "away").read_bytes())
        done = self.run_command("opreport", "-lfn", "image:program")
        self.assertCountEqual(re.findall(r"(\S+)/program +spin$", done.stdout, re.MULTILINE),
                              map(str, folders[::3]))
        self.assertEqual(done.stderr.count("it is for another build"), 1, done.stderr)

    def test_a_debug_file_in_a_sysroot_serves_when_the_program_is_gone(self):
        debug = self.record_stripped(link=False)
        digits = build_id(debug)
        place = self.write(f"root/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug", "")
        shutil.copy(debug, place)
        (self.folder / "program").unlink()
        shutil.rmtree(next(self.folder.glob("*/images")))
        self.assertEqual(self.hottest("--root=root")[0], "spin")

    def test_a_debug_file_of_another_build_is_refused_with_a_message(self):
        self.record_stripped(link=True)
        self.compile("spin.c", "-O0", output="program.debug")
        name, said = self.hottest()
        self.assertEqual(name, self.unnamed)
        self.assertEqual(said.count("program.debug is ignored: it is for another build"), 1, said)

    @needs("debuginfod")
    def test_debuginfod(self):
        debug = self.record_stripped(link=False)
        shutil.copy(self.folder / "program", debug.parent)
        env = serve(self, debug.parent, build_id(debug))
        self.assertEqual(self.hottest(env=env)[0], "spin")
        self.assert_located(env=env)

    @needs("debuginfod")
    def test_a_silent_server_is_given_up_once_and_costs_nothing_that_others_have(self):
        # Reports read images in some order, so the served one is between two that no server has.
        programs = []
        for name in ("first", "program", "third"):
            source = SPIN.replace("150000000", f"2000000{len(programs)}")
            programs.append(self.compile(self.write("spin.c", source), output=name))
            debug = self.split_off_debug_file(programs[-1], False)
            (self.folder / f"{name}.away").mkdir()
            debug.rename(self.folder / f"{name}.away" / debug.name)
        self.run_command("operf", "--no-image-cache", "-F", "4000", "sh", "-c",
                         "./first; ./program; ./third")
        shutil.copy(programs[1], self.folder / "program.away")
        env = serve(self, self.folder / "program.away", build_id(programs[1]))
        silent = SilentServer(self)
        # Without its file, an image is asked for twice: as an executable, and as a debug file.
        programs[0].unlink()

        def report(*urls, cache):
            (self.folder / cache).mkdir(exist_ok=True)
            if os.geteuid() == 0:
                os.chown(self.folder / cache, NOBODY, NOBODY)
            done = self.run_command(
                "opreport", "-lg", "lib-image:*/first,*/program,*/third",
                env={**env, "DEBUGINFOD_URLS": " ".join(urls), "DEBUGINFOD_TIMEOUT": "1",
                     "DEBUGINFOD_CACHE_PATH": self.folder / cache})
            said = [line for line in done.stderr.splitlines() if "debuginfod" in line.lower()]
            self.assertEqual(len(said), 1, done.stderr)
            self.assertIn(f"server {silent.url} is not asked again", said[0])
            self.assertIn("did not answer in time", said[0])
            return silent.take_connections(), "spin.c:" in done.stdout

        self.assertEqual(report(silent.url, cache="empty"), (1, False))
        # One request and one probe, and the served file's request if that comes first.
        self.assertIn(report(silent.url, env["DEBUGINFOD_URLS"], cache="filled"),
                      [(2, True), (3, True)])
        for miss in (self.folder / "filled").glob("*/*"):
            if not miss.stat().st_size:
                miss.unlink()
        self.assertEqual(report(silent.url, cache="filled"), (1, True))

    def test_a_report_parses_no_image_itself(self):
        for command in "opannotate", "oparchive", "opexport", "opgprof", "opimport", "opreport":
            needed = self.run_command("objdump", "-p", prefix() / "bin" / command).stdout
            self.assertNotRegex(needed, r"NEEDED +lib(dw|elf|bfd|opcodes)", command)

    def test_a_symbolizer_that_ends_costs_a_report_only_the_lines(self):
        self.record(self.program())
        own = shutil.copytree(prefix(), self.folder / "prefix", symlinks=True,
                              copy_function=os.link)
        symbolizer = own / "libexec/opscope/opscope-reader"
        symbolizer.unlink()
        symbolizer.symlink_to(shutil.which("false"))
        done = self.run_command(own / "bin/opreport", "-lg", "image:program")
        self.assertRegex(done.stdout, r"no location.* spin")
        self.assertEqual(done.stderr.count("program, which may be damaged: the symbolizer ended"),
                         1, done.stderr)

    def test_a_broken_symbol_table_costs_one_warning(self):
        program = self.program()
        program.write_bytes(program.read_bytes()[:-100])
        said = self.record(program).stderr
        self.assertEqual(said.count(f"cannot read the symbols of {program}"), 1, said)
        self.assertRegex(self.hottest()[0], r"^program\+0x")
