# SPDX-License-Identifier: GPL-2.0-or-later
"""Stacks of samples that are not of one moment, as a PMU's precise mode gives them."""
import platform
import shutil
import unittest

from support.harness import prefix, workload
from support.images import query_tool
from support.recording import RecordingTest
from support.stacks import BUILD_FLAGS, PARTS, StackAssertions, Stacks


@unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
class PreciseStacks(StackAssertions, RecordingTest):
    def record(self, **variables):
        # From there it finds the symbolizer.
        operf = shutil.copy(query_tool().with_name("skidding_operf"), prefix() / "bin")
        self.run_command(operf, "-F", "2000", "-g", workload("call_tree", *BUILD_FLAGS), 60, *PARTS,
                         env=variables)
        return Stacks.parse(
            self.run_command("opexport", "--format=folded", "--value=samples").stdout)

    def test_a_user_sample_with_a_kernel_chain(self):
        stacks = self.record()
        self.assert_call_tree(stacks)
        main = stacks.complete().matching(";main;")
        self.assertEqual(main, main.matching("^_start;"))

    def test_an_address_from_before_the_stack(self):
        stacks = self.record(SKID="1")
        self.assert_none_invented(stacks)
        # In a loop the two moments share a frame. Among tiny functions they often do not.
        self.assertGreater(stacks.matching("spin$").complete_share(), 0.8)
        self.assertTrue(stacks.cut().matching(r"^[^;]+;tiny(_leaf)?$"))
