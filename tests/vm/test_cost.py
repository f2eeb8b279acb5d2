# SPDX-License-Identifier: GPL-2.0-or-later
"""Instruction counts, which unlike times are the same on every host."""
import unittest

from support.harness import slow

from . import cost


class Cost(unittest.TestCase):
    @slow
    def test_a_sample_costs_less_than_perfs_and_page_faults_next_to_nothing(self):
        table = cost.measure("6.1", "armv7", "armv7_copies", "faults_auto", "perf_record",
                             "perf_record_dwarf")
        self.assertLessEqual(table["armv7"][0], table["perf_record"][0] / 2, table)
        self.assertLessEqual(table["armv7"][1], table["perf_record"][1] * 0.65, table)
        self.assertLess(table["armv7_copies"][1], table["perf_record_dwarf"][1], table)
        self.assertLess(table["faults_auto"][1], table["bare_faults"][1] / 100, table)
