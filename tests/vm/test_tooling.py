# SPDX-License-Identifier: GPL-2.0-or-later
"""scripts/vm itself, and the other ways to build the module."""
import re
import shutil

from support.harness import SOURCE, CommandTest, needs, slow

from .guest import HERE, build, host, kernel, run_vm, targets

SMALL_GUEST = ("armv7", "--no-commands")


def debian_kernel(target="armv7", series="6.1"):
    host.require_packages(targets.TARGETS[target].build_packages())
    return kernel.debian_kernel(targets.TARGETS[target], series)


class Script(CommandTest):
    def test_files_output_and_status_are_the_commands(self):
        data = bytes(range(256)) * 4000
        (self.folder / "a, b's").write_bytes(data)
        done = run_vm(*SMALL_GUEST, "--add", "a, b's", "--out", "new, folder", "--",
                      "sleep 1000 & mkdir out/x; cp a* out/x/copy; echo one; echo two >&2; exit 7",
                      cwd=self.folder)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (7, "one\n", "two\n"))
        self.assertEqual((self.folder / "new, folder/x/copy").read_bytes(), data)

    def test_a_kernel_warning_fails_the_run(self):
        module = self.folder / "optest.ko"
        module.write_bytes(build.module(debian_kernel(), HERE / "kernel", "optest"))
        done = run_vm(*SMALL_GUEST, "--add", module, "--", "insmod optest.ko warn=1")
        self.assertEqual(done.returncode, 125)
        self.assertRegex(done.stderr, "(?s)kernel complained.*optest_warn")

    def test_time_out(self):
        done = run_vm(*SMALL_GUEST, "--timeout=1", "--", "sleep 1000")
        self.assertEqual(done.returncode, 124)
        self.assertIn("--timeout", done.stderr)

    def test_bad_usage(self):
        for words, complaint in ((["armv7"], "command to run"),
                                 (["vax", "--", "true"], "invalid choice"),
                                 (["armv7", "--add=absent", "--", "true"], "does not exist"),
                                 (["arm64", "--backend=armv7", "--", "true"], "armv7 target")):
            done = run_vm(*words, cwd=self.folder)
            self.assertEqual(done.returncode, 2)
            self.assertIn(complaint, done.stderr)


class Builds(CommandTest):
    def check_with_sparse(self, target, series="6.1"):
        guest_kernel = debian_kernel(target, series)
        done = self.run_command("env", "-u", "MAKEFLAGS", "make", "-s", host.JOBS, "-f",
                                SOURCE / "module/Makefile", f"KDIR={guest_kernel.headers}",
                                f"OUT={self.folder / target}", "C=2", "W=1",
                                *guest_kernel.make_settings, timeout=900)
        ours = [line for line in done.stderr.splitlines()
                if re.match(rf"{self.folder}\S+ (warning|error)", line)]
        self.assertFalse(ours, "\n".join(ours))

    @needs("sparse")
    def test_sparse_has_no_complaint(self):
        self.check_with_sparse("armv7")

    @slow
    @needs("sparse")
    def test_sparse_has_no_complaint_on_the_other_targets(self):
        """Debian 12's sparse cannot read the newest kernels' headers."""
        for target in ("arm64", "x86_64", "ppc64le"):
            self.check_with_sparse(target, "6.12")

    def test_each_cpu_type_that_the_module_names_has_its_events(self):
        code = "".join(path.read_text() for path in (SOURCE / "module/arch").glob("*.c"))
        types = set(re.findall(r'"((?:arm|i386|x86-64|ppc64|riscv)/[\w-]+)"', code))
        self.assertGreater(len(types), 10)
        self.assertEqual([name for name in types
                          if not (SOURCE / "events" / name / "events").exists()], [])

    def test_dkms_has_the_packages_version(self):
        version = re.search(r"AC_INIT\(\[opscope\], \[(.*?)\]",
                            (SOURCE / "configure.ac").read_text())[1]
        self.assertIn(f"PACKAGE_VERSION={version}\n", (SOURCE / "module/dkms.conf").read_text())

    @slow
    def test_dkms_builds_it(self):
        host.require_packages(["dkms", "pahole"])
        guest_kernel = debian_kernel("x86_64", "6.12")
        version = re.search("PACKAGE_VERSION=(.*)", (SOURCE / "module/dkms.conf").read_text())[1]
        shutil.copytree(SOURCE / "module", self.folder / f"opscope-{version}")
        (self.folder / "tree").mkdir()
        self.run_command("env", "-u", "MAKEFLAGS", "/usr/sbin/dkms", "build", f"opscope/{version}",
                         "--sourcetree", self.folder, "--dkmstree", self.folder / "tree",
                         "-k", guest_kernel.release, "--kernelsourcedir", guest_kernel.headers,
                         timeout=900)
        self.assertTrue(list(self.folder.glob("tree/opscope/**/module/oprofile.ko*")))

    @slow
    def test_configure_builds_and_installs_it_cross(self):
        target, guest_kernel = targets.TARGETS["armv7"], debian_kernel()
        build.configure(target, self.folder, f"--with-kernel={guest_kernel.headers}",
                        "--disable-pp")
        host.run(["make", host.JOBS, "install", f"DESTDIR={self.folder}/root"], cwd=self.folder)
        module = self.folder / f"root/lib/modules/{guest_kernel.release}/extra/oprofile.ko"
        done = run_vm(*SMALL_GUEST, "--add", module, "--", "insmod oprofile.ko")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
