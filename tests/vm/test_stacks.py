# SPDX-License-Identifier: GPL-2.0-or-later
"""Whole stacks on the other machines, of a program that keeps no frame pointers."""
from support.harness import slow
from support.stacks import PARTS

from . import checks
from .guest import GuestTest, in_guest
from .stacks import WholeStacks, record_call_tree


@slow
class Armv7Stacks(WholeStacks, GuestTest):
    options = ("--package=gzip",)

    @in_guest("""
        head -c 3000000 /dev/urandom >/tmp/noise
        touch $OUT/folded
        until [ $(awk '{ n += $NF } END { print n + 0 }' $OUT/folded) -gt 500 ]; do
            operf -g -e CPU_CLOCK -F 200 -d /tmp/gzip /bin/gzip -9 -kf /tmp/noise
            opexport --session-dir=/tmp/gzip --format=folded --value=samples >>$OUT/folded
        done
    """)
    def test_debians_gzip_which_is_stripped_and_has_no_tables(self):
        stacks = self.stacks()
        self.assert_complete(stacks)
        own = stacks.matching(r"gzip\+0x\w+$")
        self.assertGreater(len({stack.rpartition(";")[2] for stack in own}), 4, own)
        self.assertFalse(stacks.matching(r"(gzip\+0x\w+);\1(;|$)|_text_(start|end)"))
        self.assertTrue(stacks.matching(r";ret_fast_syscall[^;]*;(__se_)?sys_(read|write)"))

    @record_call_tree("call_tree_exidx")
    def test_whole_stacks_with_arm_exidx(self):
        self.assert_call_tree(self.stacks())

    @record_call_tree("call_tree", is_randomised=False)
    def test_whole_stacks_at_the_top_of_memory_where_samples_have_odd_sizes(self):
        self.assert_call_tree(self.stacks())

    @in_guest("""
        taskset 1 operf -g -e page-faults:1 -d /tmp/wrap sh -c \\
            'for each in $(seq 16); do /work/page_toucher 5000; done'
        opexport --session-dir=/tmp/wrap --format=folded --value=samples >$OUT/folded
    """)
    def test_a_ring_goes_on_after_4_gb(self):
        """That is 65,536 samples, and there a 32-bit kernel's head starts again."""
        self.assertIn(self.stacks().matching("touch$").total(), range(70000, 16 * 5003))


@slow
class Arm64Stacks(WholeStacks, GuestTest):
    """On a CPU that signs return addresses."""

    target = "arm64"
    options = ("--cpu=max,pauth-impdef=on",)


@slow
class Arm64StacksWith47Bits(checks.Sampling, Arm64Stacks):
    """Signatures start a bit lower here, for the module's backtraces too."""

    series = "6.12-16k"
    options = ("--cpu=max,lpa2=off,pauth-impdef=on",)


@slow
class PowerStacks(WholeStacks, GuestTest):
    """These are the kernel's chains, which never count as complete, and end after 127 frames."""

    target = "ppc64le"
    options = ()

    @record_call_tree("call_tree")
    def test_whole_stacks(self):
        stacks = self.stacks()
        self.assert_none_invented(stacks)
        for part in "twins", "edges", "callback", "vforked":
            self.assertTrue(stacks.matching(PARTS[part]), part)
        self.assertTrue(stacks.matching(r"main;signals;.*handler;spin"))
        doubled = stacks.matching(r";(?!descend|recurse|.*msort|\[|lib)([^;]+);\1(;|$)")
        self.assertFalse(doubled, doubled)
