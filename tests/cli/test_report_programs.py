# SPDX-License-Identifier: GPL-2.0-or-later
"""What naming a program or a library selects, however the session was separated."""
import gzip
import re
from xml.etree import ElementTree

from support.fleet import NOON, FleetTest
from support.sessions import (KERNEL, LIB, MODULE, WITH_KERNEL, Image, ReportTest, Session,
                              shared_demo)

LINUX = Image("vmlinux", {"vfs_read": (0x100, 64), "kthread": (0x200, 64)}, kind=KERNEL)
DRIVER = Image("e1000", {"poll": (0x10, 16)}, kind=MODULE)
OTHER = Image("/usr/bin/other", {"main": (0x100, 16)})
SEPARATIONS = {"none": 0, "lib": LIB, "kernel": LIB | WITH_KERNEL}


def machine(**options):
    """Each count is a power of two, so a sum tells which were taken. The demo has 1, 2 and 4."""
    demo = shared_demo()
    main, mix = demo.program.at("main", 20), demo.library.at("mix")
    return (Session(**options)
            .add(1, main, demo.program.at("spin")).add(2, main, mix)
            .add(4, main, LINUX.at("vfs_read"))
            .add(8, OTHER.at("main")).add(16, OTHER.at("main"), mix)
            .add(32, OTHER.at("main"), LINUX.at("vfs_read"))
            .add(64, LINUX.at("kthread")).add(128, LINUX.at("kthread"), DRIVER.at("poll")))


class Programs(ReportTest):
    def total(self, *words):
        return sum(samples for _, samples in self.counts("-l", *words))

    def test_terms_select_alike_under_each_separation(self):
        for name, separation in SEPARATIONS.items():
            machine(separation=separation).write(self.data, name)
            for terms, total in [
                    ("demo", 7), ("image:demo", 7), ("lib-image:demo", 1), ("demo other", 63),
                    ("-x demo", 1), ("image:demo lib-image:libmix.so", 2), ("libmix.so", 18),
                    ("demo image-exclude:vmlinux", 3), ("image-exclude:demo", 248),
                    ("--separate=none demo", 7), ("--separate=none -x demo", 1),
                    ("--merge=lib demo", 7)]:
                with self.subTest(separation=name, terms=terms):
                    self.assertEqual(self.total(f"session:{name}", *terms.split()), total)

    def test_without_separation_libraries_and_the_kernel_are_applications(self):
        machine(separation=0).write(self.data)
        self.assertEqual([row.split()[::2] for row in self.report("-n").splitlines()], [
            ["128", "e1000"], ["100", "vmlinux"], ["18", "libmix.so"], ["8", "other"],
            ["1", "demo"]])
        self.assertEqual(self.total("image:libmix.so"), 18)
        self.assertEqual(self.total("vmlinux"), 100)

    def test_each_view_is_that_of_a_separated_session(self):
        for name in "none", "kernel":
            machine(separation=SEPARATIONS[name]).write(self.folder / name)
        for command in (["opreport"], ["opreport", "-l"], ["opreport", "-d"], ["opreport", "-c"],
                        ["opreport", "--tree"], ["opreport", "--tree=callers"],
                        ["opannotate", "--assembly"], ["opexport", "--format=folded"],
                        ["opexport", "--format=callgrind"], ["opexport", "--format=llvm-sample"]):
            with self.subTest(command):
                plain, separated = (
                    self.run_command(*command, "--session-dir=.", "demo",
                                     cwd=self.folder / name).stdout for name in ("none", "kernel"))
                self.assertIn("libmix" if command == ["opreport"] else "mix", plain)
                self.assertEqual(plain, separated)

    def test_files_hold_all_of_the_program(self):
        machine(separation=0).write(self.data)
        document = ElementTree.fromstring(self.report("-X", "demo"))
        self.assertEqual(sum(int(each.text) for each in document.iterfind(".//symbol/count")), 7)
        self.assertIn("vfs_read", self.page_profile("demo"))
        self.run_command("opexport", "--format=pprof", "-o", "pprof", "demo")
        self.assertIn(b"vfs_read", gzip.decompress((self.folder / "pprof").read_bytes()))
        self.run_command("oparchive", "-o", "archive", "demo")
        self.assertEqual(self.total("archive:archive"), 7)
        self.run_command("opgprof", "-o", "named", "demo")
        self.run_command("opgprof", "-o", "own", "lib-image:demo")
        self.assertEqual((self.folder / "named").read_bytes(), (self.folder / "own").read_bytes())

    def test_notes_on_other_images_are_left_out(self):
        notes = ["the kernel throttled the sampling",
                 "samples in /usr/bin/other stay unnamed: it was overwritten",
                 f"stacks are truncated at {shared_demo().library.path}: it has no tables",
                 "cannot read /usr/bin/other.map"]
        machine(separation=0, notes="\n".join(notes)).write(self.data)
        for terms, shown in ("", "0123"), ("demo", "023"), ("lib-image:other", "013"):
            with self.subTest(terms):
                done = self.run_command("opreport", "-l", "--json", *terms.split())
                for text in done.stderr, done.stdout:
                    self.assertEqual("".join(str(i) for i in range(4) if notes[i] in text), shown)


class FleetPrograms(FleetTest):
    def test_a_program_has_all_of_its_samples(self):
        machine(separation=0, start=NOON).write(self.data)
        self.push()
        for view in "-l", "--tree":
            report = self.report(f"--fleet={self.url}", view, "demo")
            self.assertEqual(re.findall(r"(?m)^(\d+) .* vfs_read$", report), ["4"])
            self.assertEqual(report, self.report(view, "demo"))
