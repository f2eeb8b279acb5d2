# SPDX-License-Identifier: GPL-2.0-or-later
"""Folded stacks, and the truth about those of tests/workloads/call_tree.c."""
import re
from collections import Counter

CUT = "[truncated]"
BUILD_FLAGS = ("-O2", "-fno-optimize-sibling-calls")

# Every way down through the program's own functions, and how often a recursive one is on it.
_PATHS = [path.split() for path in (
    "before_main spin",
    "main twins left descend*21 left_leaf spin",
    "main twins right descend*21 right_leaf spin",
    "main huge_twins left descend*21 left_leaf spin",
    "main huge_twins right descend*21 right_leaf spin",
    "main deep recurse*1501 spin",
    "main sparse sparse_main barely_touch*5 spin",
    "main sparse_thread",
    "sparse_main barely_touch*5 spin",
    "main red_zone red_leaf",
    "main red_zone spin",
    "main edges tiny tiny_leaf",
    "main stubs",
    "main vdso",
    "main system_calls",
    "main callback compare spin",
    "main signals handler spin",
    "main other_stack other_handler spin",
    "main vforked ends_in_call never_returns spin",
    "main threads",
    "thread_main spin",
    "main generated called_back spin",
)]
_TRUTH = ["".join(f";{name}" * int(times or 1)
                  for name, _, times in (step.partition("*") for step in path)) + ";"
          for path in _PATHS]
_OWN = {step.partition("*")[0] for path in _PATHS for step in path}

# The parts that run on any machine and fit in the copy, and frames that show each was seen.
PARTS = {
    "twins": r"main;twins;right;(descend;){21}right_leaf;spin",
    "edges": r"main;edges;tiny",
    "stubs": r"main;stubs;.",
    "vdso": r"main;vdso;.*clock_gettime",
    "system_calls": r"main;system_calls;.*getppid",
    "callback": r"main;callback;.+;compare;spin",
    "signals": r"main;signals;.+;handler;spin",
    "vforked": r"main;vforked;ends_in_call;never_returns;spin",
    "threads": r".;thread_main;spin",
    # Last, since a recorder under a sanitizer falls behind here and would miss the next part.
    "deep": r"main;deep;(recurse;){1501}spin",
}
# Those of which perf_event's copy lacks a part.
DEEP_PARTS = {
    "huge_twins": r"main;huge_twins;right;(descend;){21}right_leaf;spin",
    "sparse": r"main;sparse;sparse_main;(barely_touch;){5}spin",
    "sparse_thread": r"(?<!;sparse);sparse_main;(barely_touch;){5}spin",
    "red_zone": r"main;red_zone;red_leaf",
}


class Stacks(Counter):
    """From each stack, without its application, to its count."""

    @classmethod
    def parse(cls, folded):
        stacks = cls()
        for line in folded.splitlines():
            frames, count = line.rsplit(" ", 1)
            stacks[frames.partition(";")[2]] += int(count)
        return stacks

    def matching(self, pattern):
        return Stacks({stack: count for stack, count in self.items() if re.search(pattern, stack)})

    def cut(self):
        return self.matching("^" + re.escape(CUT))

    def complete(self):
        return Stacks(self - self.cut())

    def complete_share(self):
        return self.complete().total() / self.total()

    def invented(self):
        """Those of call_tree's that it cannot have had."""
        def existed(stack):
            own = "".join(f";{frame}" for frame in stack.split(";") if frame in _OWN) + ";"
            is_cut = stack.startswith(CUT)
            return any(own in truth if is_cut else truth.startswith(own) for truth in _TRUTH)

        return Stacks({stack: count for stack, count in self.items() if not existed(stack)})

    def __str__(self):
        return "\n".join(f"{count} {stack[:300]}" for stack, count in self.most_common(12))


class StackAssertions:
    def assert_complete(self, stacks, share=0.99, least=300):
        # A thread has no user stack there, and its time there grows with the machine's load.
        stacks = Stacks(stacks - stacks.cut().matching(r";(do_exit|load_elf_binary)\b"))
        self.assertGreater(stacks.total(), least)
        self.assertGreaterEqual(stacks.complete_share(), share, f"\n{stacks.cut()}")

    def assert_none_invented(self, stacks):
        self.assertFalse(stacks.invented().total(), f"\n{stacks.invented()}")

    def assert_call_tree(self, stacks, parts=PARTS, share=0.99):
        self.assert_none_invented(stacks)
        self.assert_complete(stacks, share)
        for part in parts:
            self.assertTrue(stacks.complete().matching(PARTS[part]), f"no whole stack in {part}")
