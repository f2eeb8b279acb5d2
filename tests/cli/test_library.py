# SPDX-License-Identifier: GPL-2.0-or-later
"""libopscope as another program meets it: installed, and through pkg-config."""
import re
import shlex

from support.harness import NOBODY, SOURCE, CommandTest, needs, needs_root, prefix


@needs("pkg-config", "cc", "nm")
class InstalledLibrary(CommandTest):
    def setUp(self):
        super().setUp()
        self.library, = prefix().glob("lib*/**/libopscope.so")
        self.needed = self.run_command("objdump", "-p", self.library).stdout

    def build_example(self, *compiler):
        flags = self.run_command("pkg-config", f"--define-variable=prefix={prefix()}", "--cflags",
                                 "--libs", "opscope",
                                 env={"PKG_CONFIG_PATH": f"{self.library.parent}/pkgconfig"}).stdout
        sanitizer = ["-fsanitize=address,undefined"] * ("libasan" in self.needed)
        self.run_command(*compiler, "-Wall", "-Wextra", "-Werror", *sanitizer, "-o", "example",
                         SOURCE / "docs/examples/count_faults.c", *shlex.split(flags),
                         f"-Wl,-rpath,{self.library.parent}")

    def check_example(self, **options):
        *callbacks, last = self.run_command("./example", **options).stdout.splitlines()
        count = int(last.removeprefix("page-faults: "))
        self.assertTrue(250 <= count < 400, count)
        self.assertEqual(callbacks, [f"passed {n}00 faults" for n in range(1, count // 100 + 1)])

    def test_example(self):
        self.build_example("cc")
        self.check_example()

    @needs_root
    def test_example_without_privilege(self):
        with open("/proc/sys/kernel/perf_event_paranoid", encoding="ascii") as setting:
            if int(setting.read()) > 2:
                self.skipTest("needs kernel.perf_event_paranoid of 2 or less")
        self.build_example("cc")
        self.check_example(user=NOBODY)

    def test_exports_just_the_header_with_versions(self):
        header = (prefix() / "include/opscope/counters.h").read_text()
        declared = set(re.findall(r"^(?!typedef)\w.*\b(opscope_\w+)\(", header, re.M))
        symbols = self.run_command("nm", "-D", "--defined-only", self.library).stdout
        self.assertEqual(set(re.findall(r" [TDBR] (\S+)", symbols)),
                         {f"{name}@@OPSCOPE_1" for name in declared})
        self.assertNotRegex(self.needed, "NEEDED.*(bfd|xml|sqlite|popt|pfm)")
        manual = (prefix() / "share/man/man3/opscope-counters.3").read_text()
        self.assertEqual({name for name in declared if name not in manual}, set())
