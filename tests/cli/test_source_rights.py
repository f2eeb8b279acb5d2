# SPDX-License-Identifier: GPL-2.0-or-later
"""Debug information can name any file, which is read only with the image builder's rights."""
import base64
import gzip
import os
import re
import shutil
import struct

from support import debuginfod
from support.harness import needs, needs_root
from support.sessions import Binary, ReportTest, Session, output_of

ALICE, MALLORY = 61001, 61002
SECRET = "made-up secret"


@needs_root
class SourceRights(ReportTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))
        self.private = self.folder / "private"
        self.private.mkdir(0o700)
        self.secret = self.private / "notes"
        self.secret.write_text(f"{SECRET}\n" * 3)

    def build(self, owner, named=None, name="program", line=1):
        mapped = [f"-fdebug-prefix-map={self.folder}=."] if named else []
        (self.folder / "p.c").write_text(
            f'#line {line} "{named or self.secret}"\nint main(void) {{ return 0; }}\n')
        output_of("cc", "-g", "-Wl,--build-id", *mapped, "-o", name, "p.c", cwd=self.folder)
        os.chown(self.folder / name, owner, owner)
        return Binary(self.folder / name)

    def record(self, owner, named=None):
        program = self.build(owner, named)
        Session(program).add(5, program.at("main")).write(self.data)
        return program

    def page(self, *words, **options):
        packed = re.search(r'id="code-part">(.*?)<', self.report("--html", *words, **options))[1]
        return gzip.decompress(base64.b64decode(packed)).decode()

    def shows(self, *words, **options):
        return SECRET in self.run_command("opannotate", "-s", *words, **options).stdout

    def test_no_output_has_what_the_builder_cannot_read(self):
        program = self.record(MALLORY)
        for owner, shown in (MALLORY, False), (0, True):
            os.chown(program.path, owner, owner)
            self.run_command("oparchive", "--sources", "-o", "archive")
            self.run_command("opannotate", "-s", "-o", "listings", status=0 if shown else 1)
            self.assertEqual([self.shows(), self.shows("-a"), SECRET in self.page(),
                              any(self.folder.glob("archive/**/notes")),
                              any(self.folder.glob("listings/**/notes"))], [shown] * 5)

    def test_the_warning_names_the_reason_and_a_remedy_that_works(self):
        self.record(MALLORY)
        for words in ["opannotate", "-s"], ["opreport", "--html"]:
            self.assertRegex(self.run_command(*words).stderr,
                             f"notes is closed to user {MALLORY}.*--search-dirs")
        self.assertTrue(self.shows("--search-dirs=private"))

    def test_no_detour_leads_there(self):
        sources = self.folder / "sources"
        sources.mkdir()
        (sources / "link").symlink_to(self.secret)
        inner = self.private / "inner"
        inner.mkdir()
        shutil.copy(self.secret, inner / "near")
        for named in "link", "../private/notes", "/nowhere/near", "/proc/self/cwd/near":
            with self.subTest(named):
                shutil.rmtree(self.data, ignore_errors=True)
                program = self.record(MALLORY, named)
                for owner in MALLORY, 0:
                    os.chown(program.path, owner, owner)
                    self.assertEqual(self.shows(f"--search-dirs={sources}",
                                                f"--session-dir={self.data}", cwd=inner), not owner)

    def test_the_builders_own_files_and_access_lists_count(self):
        self.record(MALLORY)
        # The owner, the named user, the group, the mask and all others.
        for named, others, shown in (1, 0, True), (0, 5, False):
            entries = (1, 7, 0), (2, named, MALLORY), (4, 0, 0), (16, 5, 0), (32, others, 0)
            os.setxattr(self.private, "system.posix_acl_access", struct.pack("<I", 2) +
                        b"".join(struct.pack("<HHI", *entry) for entry in entries))
            self.assertEqual(self.shows(), shown)
        os.chown(self.private, MALLORY, MALLORY)
        self.assertTrue(self.shows())

    def test_a_user_is_protected_like_root(self):
        program = self.record(MALLORY)
        os.chown(self.private, ALICE, ALICE)
        for owner, group, mode, shown in [(MALLORY, MALLORY, 0o755, False),
                                          (ALICE, ALICE, 0o775, True), (ALICE, ALICE, 0o777, False),
                                          (ALICE, MALLORY, 0o775, False)]:
            os.chown(program.path, owner, group)
            os.chmod(program.path, mode)
            self.assertEqual(self.shows(user=ALICE), shown, (owner, group, oct(mode)))

    def test_a_debug_file_has_a_builder_too(self):
        self.record(0)
        for words in ["--only-keep-debug", "program", "program.debug"], \
                ["-S", "--add-gnu-debuglink=program.debug", "program"]:
            output_of("objcopy", *words, cwd=self.folder)
        self.assertTrue(self.shows())
        os.chown(self.folder / "program.debug", MALLORY, MALLORY)
        self.assertFalse(self.shows())

    def test_an_archive_gets_no_private_file_that_is_named_as_a_debug_file(self):
        self.record(MALLORY)
        shutil.copy("/bin/true", self.private / "elf")
        (self.folder / "program.debug").symlink_to(self.private / "elf")
        output_of("objcopy", "-S", "--add-gnu-debuglink=program.debug", "program", cwd=self.folder)
        os.chown(self.folder / "program", MALLORY, MALLORY)
        self.assertIn("debug file is left out", self.run_command("oparchive", "-o", "made").stderr)
        self.assertEqual([path.name for path in self.folder.glob("made/**/program*")], ["program"])

    def test_archiving_does_not_make_root_the_builder(self):
        program = self.record(MALLORY)
        self.run_command("oparchive", "-o", "archive")
        self.assertFalse(self.shows("archive:archive"))
        os.chown(program.path, 0, 0)
        self.assertTrue(self.shows("archive:archive"))
        self.run_command("oparchive", "--sources", "-o", "whole")
        with open(program.path, "r+b") as original:
            original.seek(9)
            original.write(b"x")
        self.assertFalse(self.shows("archive:archive"))
        self.assertTrue(self.shows("archive:whole"))

    def test_caching_does_not_make_root_the_builder(self):
        program = self.record(MALLORY)
        (self.data / "images").mkdir()
        shutil.copy(program.path, self.data / "images" / program.identity.replace(":", "-"))
        os.unlink(program.path)
        self.assertFalse(self.shows())
        self.private.chmod(0o755)
        self.assertTrue(self.shows())

    @needs("debuginfod")
    def test_a_download_may_be_anyones(self):
        program = self.record(0)
        served = self.folder / "served"
        served.mkdir()
        shutil.copy(program.path, served)
        output_of("strip", program.path)
        env = debuginfod.serve(self, served, program.identity.split(":")[1])
        for remove in False, True:
            if remove:
                os.unlink(program.path)
            for mode, shown in (0o700, False), (0o755, True):
                self.private.chmod(mode)
                self.assertEqual(self.shows(env=env), shown)

    def test_a_user_who_recorded_a_command_vouches_for_its_copy(self):
        (self.folder / "p.c").write_text(
            f'#include <time.h>\n#line 1 "{self.secret}"\nint main(void) {{ '
            "while (clock() < 200000) for (volatile int i = 0; i < 100000; i++); }\n")
        output_of("cc", "-g", "-o", "program", "p.c", cwd=self.folder)
        for path in self.folder, self.private:
            os.chown(path, ALICE, ALICE)
        self.run_command("operf", "./program", user=ALICE)
        (self.folder / "program").unlink()
        self.assertTrue(self.shows(user=ALICE))

    def test_one_image_does_not_open_a_source_to_another(self):
        self.secret.write_text("harmless\n" * 99 + f"{SECRET}\n")
        ours, theirs = self.build(0), self.build(MALLORY, name="theirs", line=100)
        for name, first, second in ("current", ours, theirs), ("other", theirs, ours):
            Session().add(5, first.at("main")).add(3, second.at("main")).write(self.data, name)
            for text in (self.page(f"session:{name}"),
                         self.run_command("opannotate", "-as", f"session:{name}").stdout):
                self.assertEqual(("harmless" in text, SECRET in text), (True, False))
