# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the images and the kernel of a perf.data file are found, and which are never used."""
import os
import platform
import re
import shutil
import time
from pathlib import Path

from support import debuginfod
from support import perf_data as perf
from support.harness import needs
from support.perf_data import PerfWriter
from support.perf_test import BASE, PerfDataTest, address_of, three_to_one
from support.sessions import Binary

PID = 70
TEXT, SHIFT, MODULE = 0xffffffff81000000, 0x2000000, 0xffffffffc0100000
KALLSYMS = (f"{TEXT:x} T _text\n{TEXT + 0x100:x} T _stext\n{TEXT + 0x200:x} T schedule\n"
            f"{TEXT + 0x300:x} t idle\n{TEXT + 0x400:x} T _etext\n{MODULE:x} t sync_fs\t[my_fs]\n")
KERNEL_ID = "build-id:" + "ab" * 20


class CacheTest(PerfDataTest):
    def cache(self, identity, name, content, top=".debug"):
        """As perf has laid out its cache since Linux 4.8, or without a name as before."""
        known = identity.removeprefix("build-id:")
        self.save(content, f"{top}/files/{known}/{name}".rstrip("/"))
        link = self.folder / top / ".build-id" / known[:2] / known[2:]
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"../../files/{known}")


class Images(CacheTest):
    """The path that was recorded has another build, whose heavy() lies at the same place."""

    def setUp(self):
        super().setUp()
        self.binary = three_to_one()
        self.content = Path(self.binary.path).read_bytes()
        self.path = self.folder / "bin/app"
        other = three_to_one("-Dheavy=wrong", "-Wl,--build-id=0x11223344")
        self.save(Path(other.path).read_bytes(), "bin/app")
        self.record(PerfWriter().program(PID, self.binary, BASE, self.path))

    def record(self, writer):
        self.save(writer.samples(3, PID, address_of(self.binary, "heavy")).as_file())

    def assert_named(self, *words, **options):
        self.assertEqual(self.symbols("perf.data", *words, **options), {"heavy": 3})
        self.assertIn("<heavy>", self.run_command("opannotate", "-a", "perf.data", *words,
                                                  **options).stdout)

    def test_another_build_is_refused_until_the_cache_has_the_right_one(self):
        self.assertEqual(self.symbols(), {"app": 3})
        self.assertIn("is another build; bring it with 'perf archive'", self.notes())
        self.cache(self.binary.identity, "elf", self.content)
        self.assert_named()

    def test_many_absent_images_cost_one_line_that_names_those_that_matter(self):
        writer = PerfWriter().program(PID, self.binary, 0x10000)
        for number in range(40):
            start = BASE + (number << 20)
            writer.mapping(PID, start, f"/far/lib{number}.so")
            writer.samples(1, PID, start, period=100 * number if number >= 35 else 1)
        self.save(writer.as_file())
        self.assertRegex(self.notes(), r"^opreport: samples in lib39.so, lib38.so, lib37.so and "
                                       r"2 more stay unnamed: .*--root\n$")
        self.assertEqual(self.notes("perf.data", "--verbose=sfile").count("stay unnamed"), 40)

    def test_an_old_cache_and_a_named_one(self):
        self.cache(self.binary.identity, "", self.content, "theirs")
        self.assert_named("--image-path=theirs")

    def test_a_stripped_file_has_its_debug_file_beside_it_in_the_cache(self):
        self.run_command("strip", "-o", "stripped", self.binary.path)
        self.cache(self.binary.identity, "elf", (self.folder / "stripped").read_bytes())
        self.save(self.content, f".debug/files/{self.binary.identity[9:]}/debug")
        self.assert_named()

    def test_a_sysroot(self):
        self.save(self.content, f"board{self.path}")
        self.assert_named("--root=board")

    @needs("bzip2")
    def test_an_archive_beside_the_file_or_named_and_an_import_keeps_it(self):
        self.cache(self.binary.identity, "elf", self.content, "theirs")
        self.run_command("tar", "-cjf", "sent.tar.bz2", "-C", "theirs", ".build-id", "files")
        shutil.rmtree(self.folder / "theirs")
        self.assert_named("--image-path=sent.tar.bz2")
        beside = (self.folder / "sent.tar.bz2").rename(self.folder / "perf.data.tar.bz2")
        self.assert_named()
        self.run_command("opimport", "-o", "out", "perf.data")
        beside.write_text("no archive")
        self.assertIn("<heavy>", self.run_command("opannotate", "-a", "--session-dir=out").stdout)
        self.assertIn("cannot unpack", self.run_command("opreport", "perf.data", status=1).stderr)

    @needs("bzip2")
    def test_a_link_in_one_archive_does_not_lead_the_next_one_outside(self):
        outside = self.folder / "outside"
        outside.mkdir()
        outside.chmod(0o777)
        (self.folder / "files").symlink_to(outside)
        self.run_command("tar", "-cjf", "first", "files")
        self.cache(self.binary.identity, "elf", self.content, "theirs")
        self.run_command("tar", "-cjf", "second", "-C", "theirs", ".build-id",
                         f"files/{self.binary.identity[9:]}/elf")
        self.assert_named("--image-path=first,second")
        self.assertEqual(list(outside.iterdir()), [])

    @needs("debuginfod")
    def test_debuginfod(self):
        served = self.save(self.content, "served/app").parent
        self.assert_named(env=debuginfod.serve(self, served, self.binary.identity[9:]))

    def test_a_short_build_id_that_old_perf_has_padded(self):
        self.binary = three_to_one("-Wl,--build-id=md5")
        writer = PerfWriter().name(PID, "app").mapping(PID, BASE, self.binary.path)
        self.record(writer.build_id(self.binary.path, self.binary.identity, tells_size=False))
        self.assert_named()

    def test_a_file_without_program_headers_as_old_perf_inject_wrote_them(self):
        content = bytearray(self.content)
        content[0x20:0x28], content[0x38:0x3a] = bytes(8), bytes(2)
        self.save(content, "bin/app")
        self.assertEqual(self.symbols(), {"heavy": 3})

    def test_a_mappings_own_build_id_comes_before_the_list(self):
        self.cache(self.binary.identity, "elf", self.content)
        writer = PerfWriter().name(PID, "app").build_id(self.path, "11223344")
        self.record(writer.mapping(PID, BASE, self.path, identity=self.binary.identity))
        self.assert_named()

    def test_without_a_build_id_only_the_sampled_inode_on_its_own_host_will_do(self):
        self.save(self.content, "bin/app")
        os.utime(self.path, (1, 1))
        inode, here = self.path.stat().st_ino, platform.node()
        for host, number, name in (here, inode, "heavy"), (here, 1, "app"), ("far", inode, "app"):
            self.record(PerfWriter(host=host).name(PID, "app").mapping(PID, BASE, self.path,
                                                                       inode=number))
            self.assertEqual(self.symbols(), {name: 3})

    def test_without_a_build_id_our_vdso_serves_only_our_boot_and_word_size(self):
        own = re.search(r"(?m)^(\w+)-(\w+) .*\[vdso\]$", Path("/proc/self/maps").read_text())
        start, end = (int(each, 16) for each in own.groups())
        other_word = 0x70000000 if start >> 32 else BASE
        for host, base, is_named in ((platform.node(), start, True), ("far", start, False),
                                     (platform.node(), other_word, False)):
            writer = PerfWriter(host=host, release=platform.release())
            writer.time_ns = time.monotonic_ns()
            writer.name(PID, "app").mapping(PID, base, "[vdso]", end - start)
            for address in range(base, base + end - start, 64):
                writer.samples(1, PID, address)
            self.save(writer.as_file())
            self.assertEqual(set(self.symbols()) != {"[vdso]"}, is_named, (host, base))

    def test_a_cached_copy_cannot_name_a_private_source(self):
        secret = self.save(b"the secret\n", "private/secret")
        secret.parent.chmod(0o700)
        self.save(f'#line 1 "{secret}"\nint main(void) {{ return 0; }}\n'.encode(), "evil.c")
        self.run_command("cc", "-g", "-o", "evil", "evil.c")
        evil = Binary(self.folder / "evil")
        self.cache(evil.identity, "elf", (self.folder / "evil").read_bytes())
        writer = PerfWriter().program(PID, evil, BASE, self.path)
        self.save(writer.samples(1, PID, address_of(evil, "main")).as_file())
        done = self.run_command("opannotate", "-s", "perf.data", status=None)
        self.assertIn("is private", done.stderr)
        self.assertNotIn("the secret", done.stdout)

    def test_a_perf_map_names_only_the_addresses_that_it_is_sure_of(self):
        writer = PerfWriter().name(PID, "vm").mapping(PID, 0x7000, "//anon")
        self.save(writer.samples(2, PID, 0x7010).samples(1, PID, 0x7110).as_file())
        self.save(b"7000 100 once\r\n7100 100 first\n7100 100 second\n", f"maps/perf-{PID}.map")
        self.assertNotIn("once", self.symbols())
        names = self.symbols("perf.data", "--image-path=maps")
        self.assertEqual((names["once"], names["first"], names["second"]), (2, 0, 0))


class Kernel(CacheTest):
    """The kernel lay SHIFT above its symbols."""

    def record(self, shift=SHIFT, size=0x400, identity=KERNEL_ID, module=None):
        writer = PerfWriter().kernel_mapping(TEXT + shift, size)
        writer.kernel_mapping(MODULE, 0x1000, "/lib/modules/1.2.3/my-fs.ko.xz")
        writer.build_id("[kernel.kallsyms]", identity, perf.KERNEL)
        if module:
            writer.build_id("/lib/modules/1.2.3/my-fs.ko.xz", module, perf.KERNEL)
        for count, address in (3, TEXT + shift + 0x210), (2, TEXT + shift + 0x310), (1, MODULE + 1):
            writer.samples(count, 0, address, misc=perf.KERNEL)
        self.save(writer.as_file())

    def test_without_symbols_the_modules_are_still_told_apart(self):
        self.record()
        self.assertEqual(self.symbols(), {"no-vmlinux": 5, "my_fs": 1})
        self.assertIn("--vmlinux or --kallsyms", self.notes())

    def test_the_caches_symbols_are_moved_and_never_name_a_module(self):
        self.record()
        self.report("perf.data")
        self.cache(KERNEL_ID, "kallsyms", KALLSYMS.encode())
        self.assertEqual(self.symbols(), {"schedule": 3, "idle": 2, "my_fs": 1})

    def test_a_given_file_names_the_modules_of_its_own_boot(self):
        self.save(b"\xef\xbb\xbf" + KALLSYMS.replace("\n", "\r\n").replace("\t", "  ").encode(),
                  "k")
        for shift, module in (0, "sync_fs"), (SHIFT, "my_fs"):
            self.record(shift)
            self.assertEqual(self.symbols("perf.data", "--kallsyms=k"),
                             {"schedule": 3, "idle": 2, module: 1})
        self.record(size=0x500)
        self.assertIn("k is of another kernel", self.notes("perf.data", "--kallsyms=k"))
        self.assertNotIn("schedule", self.symbols("perf.data", "--kallsyms=k"))

    def test_a_vmlinux_and_a_modules_file_must_have_the_build_id(self):
        labels = zip(("_text", "_stext", "schedule", "idle", "_etext"), range(0, 0x500, 0x100))
        self.save("".join(f".org {at}\n.globl {name}\n{name}: nop\n"
                          for name, at in labels).encode(), "vmlinux.s")
        self.save(b"void sync_fs(void) {}\n", "module.c")
        self.run_command("cc", "-nostdlib", "-static", "-e", "_text", "-Wl,--build-id", "-o",
                         "vmlinux", "vmlinux.s")
        self.run_command("cc", "-r", "-nostdlib", "-Wl,--build-id=0x12345678", "-o", "my_fs.ko",
                         "module.c")
        self.record()
        self.assertIn("vmlinux is another build", self.notes("perf.data", "--vmlinux=vmlinux"))
        self.record(identity=Binary(self.folder / "vmlinux").identity, module="12345678")
        self.assertEqual(self.symbols("perf.data", "--vmlinux=vmlinux"),
                         {"schedule": 3, "idle": 2, "my_fs": 1})
        self.assertEqual(self.symbols("perf.data", "--image-path=."),
                         {"schedule": 3, "idle": 2, "sync_fs": 1})
