# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs rounds.sh. A warning from slub_debug or lockdep fails the boot; this looks for leaks."""
import re

from support.harness import slow

from .guest import GuestTest, in_guest

# Other processes come and go, and some objects are freed late.
SLACK = 20


class Rounds:
    # Recording who allocated is slow, so that is for the caches in which leaks are looked for.
    options = ("--backend=armv7", "--append=slub_debug=FZP;FZPU,kmalloc-*",
               "--append=page_poison=1", "--timeout=7200")

    def allocations(self, when):
        return sum(int(line.split()[0]) for line in self.text(f"allocations_{when}").splitlines())

    def assert_no_leak(self):
        self.assertGreater(self.allocations("during"), self.allocations("before"))
        self.assertLessEqual(self.allocations("after"), self.allocations("before"),
                             self.text("allocations_after"))
        before, after = (dict(re.findall(r"^(\S+) +(\d+)", self.text(name), re.M))
                         for name in ("objects_before", "objects_after"))
        for kind in ("filp", "mm_struct"):
            self.assertLessEqual(int(after[kind]), int(before[kind]) + SLACK, kind)


@slow
class Few(Rounds, GuestTest):
    @in_guest(". ./rounds.sh; rounds 5 1")
    def test_no_leak(self):
        self.assert_no_leak()


@slow
class Many(Rounds, GuestTest):
    @in_guest(". ./rounds.sh; rounds 200 11")
    def test_no_leak(self):
        self.assert_no_leak()


class Lockdep:
    debug_kernel = True

    @in_guest("cat /proc/lockdep_stats")
    def test_then_lockdep_is_still_on(self):
        self.assertRegex(self.text("stdout"), r"debug_locks: +1")


@slow
class FewWithLockdep(Lockdep, Few):
    pass


@slow
class ManyWithLockdep(Lockdep, Many):
    pass
