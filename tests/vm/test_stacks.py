# SPDX-License-Identifier: GPL-2.0-or-later
"""Whole stacks on the other machines, of a program that keeps no frame pointers."""
from .guest import GuestTest, slow_guest
from .stacks import WholeStacks, record_call_tree


@slow_guest
class Armv7Stacks(WholeStacks, GuestTest):
    options = ()

    @record_call_tree("call_tree_exidx")
    def test_whole_stacks_with_arm_exidx(self):
        self.assert_call_tree(self.stacks())


@slow_guest
class Arm64Stacks(WholeStacks, GuestTest):
    """On a CPU that signs return addresses."""

    target = "arm64"
    options = ("--cpu=max,pauth-impdef=on",)
