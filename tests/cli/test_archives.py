# SPDX-License-Identifier: GPL-2.0-or-later
"""oparchive, OProfile's own sample files, and opimport."""
import json
import os
import shutil
import struct

from support.harness import alone, needs, needs_root
from support.sessions import (LEGACY_HEADERS, ReportTest, Session, build_demo, output_of,
                              shared_demo, usual_session, write_legacy_file)

USUAL = [("spin", 60), ("mix", 35), ("idle", 5)]
FILE_NAME = "CPU_CYCLES.100000.0.all.all.all"


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns)
            for path in folder.rglob("*") if path.is_file()}


class Archives(ReportTest):
    def listing(self, *words):
        done = self.run_command("opannotate", *words)
        self.assertNotIn("warning", done.stderr)
        return done.stdout.partition(" */\n")[2]

    @needs("arm-linux-gnueabihf-gcc")
    def test_an_arm_archive_needs_nothing_else(self):
        demo = build_demo(self.folder / "src", compiler=["arm-linux-gnueabihf-gcc"])
        program = demo.program
        Session(program, word_size=4).add(3, program.at("spin")).add(1, demo.library.at("mix")) \
            .write(self.data)
        for words in ["--only-keep-debug", "demo", "demo.debug"], \
                ["-S", "--add-gnu-debuglink=demo.debug", "demo"]:
            output_of("arm-linux-gnueabihf-objcopy", *words, cwd=demo.folder)
        before = self.listing("-as")
        self.assertRegex(before, r"(?s)elf32-littlearm.*int spin.*3 75.0000 :.*push")
        self.run_command("oparchive", "--sources", "-o", "made")
        shutil.rmtree(demo.folder)
        shutil.rmtree(self.data)
        (self.folder / "made").rename(self.folder / "moved")
        (self.folder / "moved").chmod(0o700)
        self.assertEqual(self.listing("-as", "archive:moved"), before)
        self.assertEqual(self.counts("-l", "--session-dir=/old/place", "archive:moved"),
                         [("spin", 3), ("mix", 1)])

    def test_debug_files_of_a_sysroot(self):
        demo = build_demo(self.folder / "src")
        usual_session(demo).write(self.data)
        build = demo.library.identity.split(":")[1]
        installed = self.folder / f"root/usr/lib/debug/.build-id/{build[:2]}/{build[2:]}.debug"
        installed.parent.mkdir(parents=True)
        for name, debug in ("demo", "demo.debug"), ("libmix.so", installed):
            output_of("objcopy", "--only-keep-debug", name, debug, cwd=demo.folder)
            output_of("objcopy", "-S", f"--add-gnu-debuglink={debug}", name, cwd=demo.folder)
        shutil.move(demo.folder, self.folder / "root" / str(demo.folder)[1:])
        self.run_command("oparchive", "--root=root", "-o", "made")
        shutil.rmtree(self.folder / "root")
        self.assertRegex(self.report("-lg", "archive:made"), r"(?s)demo\.c:5 .*mix\.c:1 ")

    def test_only_what_is_selected(self):
        demo = shared_demo()
        usual_session(demo).lose("ring-full", 4).write(self.data)
        self.assertEqual(self.run_command("oparchive", "-l", "-x", "-o", "made").stdout,
                         f"{self.data}/samples/current\n{demo.program.path}\n")
        self.assertFalse((self.folder / "made").exists())
        self.run_command("oparchive", "-x", "-o", "made")
        self.assertEqual(sorted(path.name for path in snapshot(self.folder / "made")),
                         ["demo", "profile.db"])
        self.assertEqual(self.counts("-l", "archive:made"), [("spin", 60), ("idle", 5)])
        self.assertIn("4 samples were lost", self.run_command("opreport", "archive:made").stderr)

    def test_two_builds_of_one_path(self):
        for name, flag in ("old", "-O0"), ("current", "-O1"):
            demo = build_demo(self.folder / "src", flag)
            Session().add(1, demo.program.at("spin")).write(self.data, name)
            self.run_command("oparchive", "-o", "made", f"session:{name}")
        shutil.rmtree(demo.folder)
        self.assertEqual(self.listing("-a", "archive:made", "session:*").count(" <spin>: "), 2)

    def test_an_archive_is_renewed_but_never_given_to_another_profile(self):
        usual_session(shared_demo()).write(self.data)
        self.run_command("oparchive", "-o", "made")
        usual_session(shared_demo()).write(self.data)
        self.run_command("oparchive", "-o", "made")
        self.assertIn("onto itself", self.refusal("oparchive", "-o", "made", "archive:made"))
        shutil.rmtree(self.data)
        usual_session(shared_demo()).write(self.data)
        self.assertIn("holds a session already", self.refusal("oparchive", "-o", "made"))
        self.assertEqual(self.counts("-l", "archive:made")[0], ("spin", 120))


@alone
class OldSessions(ReportTest):
    def path_of(self, *images, session="current", name=FILE_NAME):
        parts = [image if isinstance(image, str) else "{root}" + image.path for image in images]
        callee = f"/{{cg}}/{parts[2]}" if len(parts) > 2 else ""
        return self.data / "samples" / session / f"{parts[0]}/{{dep}}/{parts[1]}{callee}" / name

    def write_usual(self, demo, session="current", **layout):
        program = demo.program
        for image, counts in [(program, [("spin", 40), ("idle", 5), ("spin", 20)]),
                              (demo.library, [("mix", 35)])]:
            write_legacy_file(self.path_of(program, image, session=session),
                              [(image.offset(image.address(name)), n) for name, n in counts],
                              mtime=image.mtime_ns // 10**9, **layout)

    def write_calls(self, demo):
        program = demo.program
        for caller, image, callee, samples in [("main", program, "spin", 95),
                                               ("spin", demo.library, "mix", 35)]:
            key = program.offset(program.address(caller) + 9) << 32
            write_legacy_file(self.path_of(program, program, image),
                              [(key | image.offset(image.address(callee)), samples)])

    def test_every_version_word_size_and_byte_order(self):
        demo = shared_demo()
        for version, layout in LEGACY_HEADERS:
            for order in "<" if layout == "i386" else "<>":
                with self.subTest(version=version, layout=layout, order=order):
                    shutil.rmtree(self.data, ignore_errors=True)
                    self.write_usual(demo, version=version, layout=layout, order=order,
                                     cpu_type=48 if version == 0x13 else 60)
                    before = snapshot(self.data)
                    done = self.run_command("opreport", "-lw", f"--session-dir={self.data}")
                    self.assertEqual(done.stderr, "")
                    self.assertIn("CPU: ARM Cortex-A9, speed 800 MHz (estimated)\n", done.stdout)
                    self.assertIn(f"\n{demo.program.address('spin'):08x} 60 ", done.stdout)
                    self.assertEqual(snapshot(self.data), before)

    def assert_old_samples_are_kept(self, *recorder):
        self.write_usual(shared_demo())
        before = sorted(snapshot(self.data / "samples/current").values())
        self.run_command(*recorder)
        self.assertIn("kept as session:oprofile-1",
                      next(self.data.glob("samples/*.log")).read_text())
        self.assertEqual(sorted(snapshot(self.data / "samples/oprofile-1").values()), before)
        self.assertEqual(self.counts("-l", "session:oprofile-1"), USUAL)

    def test_operf_keeps_old_samples_however_often_it_runs(self):
        self.assert_old_samples_are_kept("operf", "true")
        for _ in range(2):
            self.run_command("operf", "true")
        compared = self.run_command("opreport", "-l", "{", "session:oprofile-1", "}",
                                    "{", "session:oprofile-1", "}")
        self.assertRegex(compared.stdout, r"\n60 .* spin\n")
        self.assertEqual(compared.stderr.count("using the session directory"), 1)

    @needs_root
    def test_the_daemon_keeps_old_samples(self):
        opcontrol = ("opcontrol", "--config=rc", f"--session-dir={self.data}")
        self.addCleanup(self.run_command, *opcontrol, "--shutdown")
        self.assert_old_samples_are_kept(*opcontrol, "--source=perf", "--start")

    def test_a_changed_or_missing_image_is_a_warning(self):
        demo = build_demo(self.folder / "src")
        self.write_usual(demo, version=0x11, layout="32", order=">")
        os.utime(demo.program.path, (1000, 1000))
        os.unlink(demo.library.path)
        warnings = self.run_command("opreport", "-l").stderr
        self.assertIn("demo was changed after it was sampled", warnings)
        self.assertIn(f"cannot find the image {demo.library.path}", warnings)
        self.assertEqual(self.counts("-l")[1], (demo.library.path, 35))

    def test_kernel_anonymous_memory_timer_and_losses(self):
        program = shared_demo().program
        name = "TIMER.0.0.7.8.1"
        write_legacy_file(self.path_of("{kern}/no-vmlinux", "{kern}/no-vmlinux", name=name),
                          [(0xc0001000, 2), (0xc0002000, 4)], cpu_type=4, is_kernel=1)
        write_legacy_file(self.path_of(program, "{anon:[vdso]}/7.0x7000.0x8000", name=name),
                          [(0x10, 3)], cpu_type=4)
        (self.data / "samples/current/stats/cpu1").mkdir(parents=True)
        (self.data / "samples/current/stats/cpu1/sample_lost_overflow").write_text("12\n")
        done = self.run_command("opreport", "-d", "tid:8", "cpu:1")
        self.assertIn("12 samples were lost", done.stderr)
        self.assertRegex(done.stdout, r"(?s)\nProfiling through timer interrupt\n.* 6 +66.6667 "
                         r".* /no-vmlinux\n"
                         r".*\[vdso\] \(tgid:7 range:0x7000-0x8000\)\n  00007010 3 ")
        self.assertIn("<timersetup", self.report("-X"))

    def test_columns_go_by_event_and_count_whatever_the_order_of_the_files(self):
        program = shared_demo().program
        for index, (event, samples) in enumerate([("B.9", 3), ("A.100", 2), ("A.20", 1)], 1):
            folder = f"{{anon:{index}}}/7.0x7000.0x8000"
            write_legacy_file(self.path_of(program, folder, name=f"{event}.0.all.all.all"),
                              [(0x10, samples)])
        self.assertRegex(self.report(), r"(?s)Counted A [^\n]* count 20\n"
                         r"Counted A [^\n]* count 100\nCounted B [^\n]* count 9\n"
                         r".*\n +1 +100\S* +2 +100\S* +3 +100\S* ")

    def test_a_damaged_file_costs_only_itself(self):
        demo = shared_demo()
        self.write_usual(demo)
        path = self.path_of(demo.program, demo.library)
        good = path.read_bytes()
        for content in [b"", good[:-1], good[:50], b"X" + good[1:], good[:4] + b"\x10" + good[5:],
                        good[:92] + struct.pack("<I", 129) + good[96:]]:
            path.write_bytes(content)
            done = self.run_command("opreport", "-n")
            self.assertEqual(done.stdout, "       65 100.000 demo\n")
            self.assertIn(str(path), done.stderr)

    def test_calls_survive_import_and_archiving(self):
        demo = build_demo(self.folder / "src")
        self.write_usual(demo)
        self.write_calls(demo)
        self.write_usual(demo, session="earlier")
        spin = json.loads(self.report("--json", "-c"))["rows"][0]
        self.assertEqual([(row["symbol"], row["counts"][0]["samples"])
                          for row in spin["callers"] + spin["callees"]],
                         [("main", 95), ("spin", 60), ("mix", 35)])
        graph, lines = self.report("-c"), self.report("-dg")
        self.run_command("opimport", "-o", "new", self.data)
        self.run_command("oparchive", "-o", "made")
        self.assertEqual(self.report("-dg", "--session-dir=new"), lines)
        self.assertIn("--force", self.refusal("opimport", "-o", "new", self.data))
        self.run_command("opimport", "-f", "-o", "new", self.data / "samples" / "earlier")
        shutil.rmtree(demo.folder)
        self.assertEqual(self.report("-c", "--session-dir=new"), graph)
        self.assertEqual(self.counts("-l", "--session-dir=new", "session:earlier"), USUAL)
        self.assertEqual(self.report("-dg", "archive:made"), lines)

    def test_calls_are_in_no_total_and_make_no_stack(self):
        demo = shared_demo()
        self.write_usual(demo)
        folded = self.run_command("opexport", "--format=folded").stdout
        self.write_calls(demo)
        self.assertEqual(self.counts("-l"), USUAL)
        self.assertEqual(self.run_command("opexport", "--format=folded").stdout, folded)
        rows = json.loads(self.report("--json", "-c", "--exclude-symbols=spin"))["rows"]
        self.assertEqual({row["symbol"]: [(other["symbol"], other["counts"][0]["samples"])
                                          for other in row["callers"] + row["callees"]]
                          for row in rows},
                         {"mix": [("spin", 35), ("mix", 35)], "idle": [("idle", 5)],
                          "main": [("spin", 95), ("main", 0)]})

    def test_an_old_archive(self):
        demo = build_demo(self.folder / "src")
        self.write_usual(demo)
        for folder in demo.folder, self.data:
            shutil.move(folder, self.folder / "old" / str(folder)[1:])
        self.assertEqual(self.counts("-l", f"--session-dir={self.data}", "archive:old"), USUAL)

    def test_importing_one_file_adds_to_the_output(self):
        program = shared_demo().program
        foreign, native = self.folder / "foreign", self.path_of(program, program)
        write_legacy_file(foreign, [(program.offset(program.address("idle")), 0xc0000000)],
                          version=0x11, layout="32", order=">")
        abi = self.folder / "abi"
        abi.write_text("sizeof_struct_opd_header 88\nlittle_endian 0\n")
        for _ in range(2):
            self.run_command("opimport", "-f", "-a", abi, "-o", native, foreign)
        self.assertEqual(native.read_bytes()[4:8], struct.pack("=I", 0x12))
        self.assertEqual(self.counts("-l"), [("idle", 0x180000000)])
        abi.write_text("little_endian 1\n")
        self.assertIn("abi:1:", self.refusal("opimport", "-a", abi, "-o", native, foreign))
        self.assertIn("is the input", self.refusal("opimport", "-o", foreign, foreign))
