# SPDX-License-Identifier: GPL-2.0-or-later
"""Whole stacks through the module and the daemon, of programs that keep no frame pointers."""
import re

from support.harness import slow
from support.stacks import CUT, DEEP_PARTS, PARTS, StackAssertions, Stacks

from .guest import HERE, GuestTest, host, in_guest, new_folder, nmi_pmu, targets

# What the compiler and the libraries put between these is left out.
_SHAPES = [";".join(f"own_{name}" for name in path.split()) + ";" for path in (
    "repeat shapes measure", "repeat sort less", "repeat catch throw", "repeat catch measure",
    "thread repeat sort less")]


def record(program, arguments, samples):
    """A busy host delays the guest's interrupts, so this runs until there are samples enough."""
    return in_guest(f"""
        opcontrol --start --callgraph=2000 --frequency=$(($CPU ? 200 : 997)) --capture=$OUT/capture
        opcontrol --status >$OUT/state
        touch $OUT/folded
        until [ $(awk '{{ n += $NF }} END {{ print n + 0 }}' $OUT/folded) -gt {samples} ]; do
            /work/{program} {arguments}
            opcontrol --dump
            opexport --format=folded --value=samples /work/{program} >$OUT/folded
        done
        opcontrol --shutdown
    """)


class ModuleStacks(StackAssertions):
    def stacks(self):
        """Without the exec, which an emulator draws out and which has no user stack."""
        self.assertIn(f"module ({self.backend} back end)", self.text("state"))
        stacks = Stacks.parse(self.text("folded"))
        stacks = Stacks(stacks - stacks.matching(r"sys_execve|^\[truncated\];\[unknown\];"))
        print(f"{self.id()}: {stacks.complete().total()} of {stacks.total()} complete")
        return stacks


class SparseFrames(ModuleStacks):
    @record("call_tree", "150 sparse sparse_thread", 250)
    def test_frames_of_70_kb_that_are_barely_touched_live_and_replayed(self):
        stacks = self.stacks()
        self.assert_none_invented(stacks)
        self.assert_complete(stacks, least=200)
        for part in ("sparse", "sparse_thread"):
            self.assertTrue(stacks.complete().matching(DEEP_PARTS[part]), part)

        self.assertIn("is private: it holds copies of stacks", self.text("stderr"))
        self.run_command("oprofiled", f"--replay={self.out}/capture", "--session-dir=again")
        replayed = Stacks.parse(self.run_command(
            "opexport", "--session-dir=again", "--format=folded", "--value=samples").stdout)
        self.assertEqual(*(each.complete().matching(DEEP_PARTS["sparse"]).total()
                           for each in (replayed, stacks)))


class AllFrames(SparseFrames):
    options = ()

    @record("call_tree", f"100 huge_twins red_zone {' '.join(PARTS)}", 800)
    def test_whole_stacks(self):
        stacks = self.stacks()
        self.assert_call_tree(stacks)
        for part in ["huge_twins"] + ["red_zone"] * (self.target == "x86_64"):
            self.assertTrue(stacks.complete().matching(DEEP_PARTS[part]), part)


@slow
class Armv7(AllFrames, GuestTest):
    backend = "armv7"
    options = ("--backend=armv7", "--package=libstdc++6", "--icount")

    @classmethod
    def extra_files(cls, _kernel):
        """As Debian's compiler builds it: Thumb-2, with no frame pointers."""
        triplet = targets.TARGETS[cls.target].triplet
        host.require_packages([f"g++-{triplet}"])
        program = new_folder() / "shapes"
        host.run([f"{triplet}-g++", "-O2", "-o", program, HERE / "programs/shapes.cpp"])
        return [program]

    @record("shapes", "1000", 1500)
    def test_cxx(self):
        stacks = self.stacks()
        self.assert_complete(stacks)
        for stack in stacks:
            own = "".join(f"{name};" for name in re.findall(r";(own_[a-z]+)", stack))
            self.assertTrue(any(own in truth if stack.startswith(CUT) else truth.startswith(own)
                                for truth in _SHAPES), stack)
        for seen in ("own_measure", "own_thread;.*own_less", "own_sort;.*malloc"):
            self.assertTrue(stacks.complete().matching(seen), seen)


@slow
class Arm64(AllFrames, GuestTest):
    """On a CPU that signs return addresses."""

    target = "arm64"
    series = "latest"
    backend = "perf"
    options = ("--cpu=max,pauth-impdef=on", "--icount")


@slow
class X86WithNmis(AllFrames, GuestTest):
    target = "x86_64"
    series = "latest"
    backend = "perf"
    extra_files = staticmethod(nmi_pmu)

    def stacks(self):
        """An NMI also hits the kernel's entry code, where the user's registers are not saved."""
        stacks = super().stacks()
        entry = r"entry_SYSCALL|asm_|error_entry|sync_regs|swapgs|syscall_return|__switch_to_asm"
        return Stacks(stacks - stacks.matching(rf"^\[truncated\](;({entry})\w*)+$"))


@slow
class X86OnRt(AllFrames, GuestTest):
    target = "x86_64"
    series = "rt"


@slow
class Riscv(AllFrames, GuestTest):
    target = "riscv64"
    options = ("--icount",)
    series = "latest"
    backend = "perf"
