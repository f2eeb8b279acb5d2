# SPDX-License-Identifier: GPL-2.0-or-later
"""Guest tests. A boot takes seconds, so all tests of a class share one.

A test says with @in_guest what it wants run there, and then checks on the host what that left.
"""
import functools
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from support.harness import SOURCE, WORKLOADS, CommandTest, alone, run_folder
from support.stacks import BUILD_FLAGS

from .stream import Cookie, Stream

HERE = Path(__file__).resolve().parent
SCRIPT = SOURCE / "scripts" / "vm"


def _import_tooling():
    """Under another name, since this package is called `vm` too."""
    spec = importlib.util.spec_from_file_location("vm_tool", SOURCE / "scripts/lib/vm/__init__.py")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return (importlib.import_module(f"vm_tool.{name}")
            for name in ("build", "host", "kernel", "targets"))


build, host, kernel, targets = _import_tooling()

FRAME_POINTERS = ("-fno-omit-frame-pointer",)

# Name: source, more flags.
_PROGRAMS = {
    "reader": (HERE / "programs/reader.c", ()),
    "interface": (HERE / "programs/interface.c", ()),
    "churn": (HERE / "programs/churn.c", ()),
    "cost": (HERE / "programs/cost.c", ()),
    "first.so": (HERE / "programs/plugin.c", ("-shared", "-fPIC")),
    "second.so": (HERE / "programs/plugin.c", ("-shared", "-fPIC")),
    "page_toucher": (WORKLOADS / "touch_pages.c", ()),
    "three_to_one": (WORKLOADS / "three_to_one.c", ()),
}


def new_folder():
    return Path(tempfile.mkdtemp(dir=run_folder()))


@functools.cache
def programs(target_name):
    """A folder of the test programs. They are position independent, so addresses are offsets."""
    target = targets.TARGETS[target_name]
    host.require_packages(target.host_packages())
    folder = new_folder()

    def compile_program(name, source, *flags, compiler=(target.compiler,)):
        host.run([*compiler, "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE",
                  "-D_FILE_OFFSET_BITS=64", "-pthread", f"-I{SOURCE}", "-o", folder / name, source,
                  *flags])

    for name, (source, flags) in _PROGRAMS.items():
        compile_program(name, source, *flags)
    # As a distribution builds it: on ARMv7, Thumb code with no frame pointers and no tables.
    signing = ["-mbranch-protection=pac-ret"] * (target_name == "arm64")
    compile_program("call_tree", WORKLOADS / "call_tree.c", *BUILD_FLAGS, "-g0", *signing)
    calls = HERE / "programs/calls.c"
    if target_name == "armv7":
        compile_program("calls", calls, "-marm", *FRAME_POINTERS)
        compile_program("call_tree_exidx", WORKLOADS / "call_tree.c", *BUILD_FLAGS, "-g0",
                        "-funwind-tables")
        compile_program("calls_apcs", calls, "-marm", "-mapcs-frame", *FRAME_POINTERS)
        compile_program("calls_clang", calls, "-marm", *FRAME_POINTERS,
                        compiler=("clang", f"--target={target.triplet}"))
    elif target_name == "riscv64":
        # GCC 12 saves no return address in a leaf's frame, and makes no tables unless told to.
        compile_program("calls", calls, *FRAME_POINTERS)
        compile_program("calls_frameless_leaves", calls, *FRAME_POINTERS, "-mno-relax",
                        compiler=("clang", f"--target={target.triplet}", "-fpie", "-pie",
                                  "-momit-leaf-frame-pointer"))
        compile_program("call_tree_cfi", WORKLOADS / "call_tree.c", *BUILD_FLAGS, "-g0",
                        "-fasynchronous-unwind-tables")
    elif target_name == "x86_64":
        # With no link register, a leaf needs a frame, which GCC only gives it unoptimised.
        compile_program("calls", calls, "-O0", *FRAME_POINTERS)
    else:
        compile_program("calls", calls, *FRAME_POINTERS, *signing)
    return folder


@functools.cache
def _functions(target_name, program):
    nm = f"{targets.TARGETS[target_name].triplet}-nm"
    listing = host.run([nm, "--print-size", programs(target_name) / program])
    return [(int(start, 16) & ~1, int(size, 16), name)
            for start, size, name in re.findall(r"^(\w+) (\w+) [tT] (\S+)$", listing, re.M)]


class Recording(Stream):
    """What `record NAME` left."""

    def __init__(self, folder, name, target_name):
        super().__init__((folder / f"{name}.stream").read_bytes(),
                         4 if target_name == "armv7" else 8)
        self._target_name = target_name
        self.output = (folder / f"{name}.output").read_text()
        self._stats = re.findall(r"/(\w+):(\d+)", (folder / f"{name}.stats").read_text())

    def stat(self, name):
        """Summed over the CPUs."""
        values = [int(value) for found, value in self._stats if found == name]
        assert values, f"no statistic {name}"
        return sum(values)

    def function(self, frame):
        """The name of a function of one of the test programs, or None."""
        if not isinstance(frame.place, Cookie) or not frame.place.path.startswith("/work/"):
            return None
        for start, size, name in _functions(self._target_name, Path(frame.place.path).name):
            if start <= frame.address < start + size:
                return name
        return None

    def count(self, function, counter=0):
        return sum(sample.counter == counter and self.function(sample.frames[0]) == function
                   for sample in self.samples)


def nmi_pmu(guest_kernel):
    """For extra_files: gives an x86 guest a PMU that raises NMIs."""
    return [build.module_folder(guest_kernel, "optest") / "optest_pmu.ko"]


def in_guest(script):
    """The script runs under `sh -e`, with functions.sh, and with the module unloaded."""

    def decorate(test):
        test.guest_script = textwrap.dedent(script)
        return test

    return decorate


def run_vm(*words, **options):
    return subprocess.run([SCRIPT, *map(str, words)], capture_output=True, text=True,
                          errors="replace", check=False, **options)


def boot(target_name, steps, options=(), series="6.1", debug=False, backend="auto",
         extra_files=lambda kernel: []):
    """Runs the steps, a dictionary of scripts, and returns the folder with a folder for each."""
    folder = new_folder()
    (folder / "steps").mkdir()
    for name, script in steps.items():
        (folder / "steps" / name).write_text(script)
    added = [*programs(target_name).iterdir(), *HERE.glob("*.sh"), folder / "steps",
             WORKLOADS / "three_to_one.c"]
    get_kernel = kernel.debug_kernel if debug else kernel.debian_kernel
    guest_kernel = get_kernel(targets.TARGETS[target_name], series)
    (folder / "optest.ko").write_bytes(build.module(guest_kernel, HERE / "kernel", "optest"))
    added += extra_files(guest_kernel)

    command = f"export BACKEND={backend}; . ./functions.sh; "
    command += "insmod optest_pmu.ko; " * any(path.name == "optest_pmu.ko" for path in added)
    command += "".join(f"step {name}; " for name in steps)
    done = run_vm(target_name, f"--kernel={series}", *["--debug-kernel"] * debug,
                  "--timeout=900", *options,
                  *(f"--add={path}" for path in [*added, folder / "optest.ko"]),
                  "--out", folder / "out", "--", command)
    if done.returncode:
        raise AssertionError(f"scripts/vm ended with {done.returncode}:\n{done.stderr}")
    shutil.rmtree(folder / "steps")
    return folder / "out"


@alone
class GuestTest(CommandTest):
    target = "armv7"
    series = "6.1"
    debug_kernel = False
    # What the steps load, as $BACKEND.
    backend = "timer"
    options = ("--no-commands",)
    # Random addresses and write-protected modules make QEMU slow at each exec and each insmod.
    hardened = False
    # The runner sets the names of the tests that it will run.
    chosen_tests = frozenset()

    def __init__(self, name="runTest"):
        super().__init__(name)
        self.out = None

    @classmethod
    def extra_files(cls, _kernel):
        return []

    @classmethod
    def setUpClass(cls):
        steps = {name: getattr(cls, name).guest_script for name in dir(cls)
                 if name in cls.chosen_tests and hasattr(getattr(cls, name), "guest_script")}
        options = [*cls.options, "--append=rodata=on" if cls.hardened else "--append=norandmaps"]
        cls.results = boot(cls.target, steps, options, cls.series, cls.debug_kernel, cls.backend,
                           cls.extra_files)

    def setUp(self):
        super().setUp()
        self.out = self.results / self._testMethodName
        self.assertEqual(self.text("status"), "0\n",
                         "\n".join(map(self.text, ("stdout", "stderr", "dmesg"))))

    def text(self, name):
        return (self.out / name).read_text(errors="replace")

    def recording(self, name="run"):
        """Every recording must account for each sample that the module received."""
        recording = Recording(self.out, name, self.target)
        self.assertEqual(recording.stat("sample_received"),
                         len(recording.samples) + len(recording.unit_samples)
                         + recording.losses.total())
        return recording

    def recording_with_boot(self, name="run"):
        """The statistics start again with the reader."""
        return Recording(self.out, name, self.target)

    def assert_three_to_one(self, recording, counter=0):
        heavy, light = recording.count("heavy", counter), recording.count("light", counter)
        print(f"{self.id()}: {heavy} to {light}")
        self.assert_share(heavy, heavy + light, 0.75)
