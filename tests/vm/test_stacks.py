# SPDX-License-Identifier: GPL-2.0-or-later
"""Whole stacks on the other machines, of a program that keeps no frame pointers."""
from .guest import GuestTest, in_guest, slow_guest
from .stacks import WholeStacks, record_call_tree


@slow_guest
class Armv7Stacks(WholeStacks, GuestTest):
    options = ()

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


@slow_guest
class Arm64Stacks(WholeStacks, GuestTest):
    """On a CPU that signs return addresses."""

    target = "arm64"
    options = ("--cpu=max,pauth-impdef=on",)
