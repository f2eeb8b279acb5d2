# SPDX-License-Identifier: GPL-2.0-or-later
"""debian/ keeps up with the tree. scripts/check-install builds and installs the packages."""
import re

from support.harness import SOURCE, CommandTest, needs, needs_root, slow

# debhelper and build-essential bring these.
IMPLIED = {"gcc", "libc6-dev", "make", "autoconf", "automake", "libtool"}


def text(name):
    return (SOURCE / name).read_text()


class Packaging(CommandTest):
    def test_the_version_is_the_trees(self):
        version = self.run_command("opreport", "--version").stdout.split()[-1]
        self.assertEqual(text("debian/changelog").split()[1], f"({version})")

    def test_the_build_depends_on_what_the_scripts_install(self):
        wanted = re.search(r"BUILD_PACKAGES=\((.*?)\)", text("scripts/lib/packages.sh"), re.S)[1]
        listed = re.search(r"Build-Depends:\n((?: .*\n)*)", text("debian/control"))[1]
        self.assertEqual(set(wanted.split()) - IMPLIED - set(re.split(r"[\s,]+", listed)), set())

    def test_each_setting_of_the_service_is_known(self):
        (self.folder / "rc").write_text(re.sub(r"#(\w+=)", r"\1", text("debian/daemonrc")))
        done = self.run_command("opcontrol", "--config=rc", f"--session-dir={self.folder}",
                                "--status")
        self.assertEqual(done.stderr, "")

    @slow
    @needs_root
    @needs("git")
    def test_each_way_to_install_in_a_fresh_system(self):
        if not (SOURCE / ".git").exists():
            self.skipTest("needs a git checkout")
        self.run_command("env", "-u", "MAKEFLAGS", SOURCE / "scripts/check-install", "packages",
                         "apt", "service", "tarball", "clone", "demo", timeout=7200)
