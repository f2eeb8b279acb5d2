# SPDX-License-Identifier: GPL-2.0-or-later
"""The check of whole stacks, for any guest that has the commands."""
from support.stacks import PARTS, StackAssertions, Stacks

from .guest import in_guest


def record_call_tree(program, is_randomised=True):
    """A busy host delays the guest's interrupts, so this runs until there are samples enough."""
    return in_guest(f"""
        echo {2 * is_randomised} >/proc/sys/kernel/randomize_va_space
        touch $OUT/folded
        until [ $(awk '{{ n += $NF }} END {{ print n + 0 }}' $OUT/folded) -gt 700 ]; do
            operf -g -e CPU_CLOCK -F 200 -d /tmp/{program} /work/{program} 400 {" ".join(PARTS)}
            opexport --session-dir=/tmp/{program} --format=folded --value=samples >>$OUT/folded
        done
        echo 2 >/proc/sys/kernel/randomize_va_space
    """)


class WholeStacks(StackAssertions):
    def stacks(self):
        """Without the exec, which an emulator draws out and which has no user stack."""
        stacks = Stacks.parse(self.text("folded"))
        return Stacks(stacks - stacks.matching(r"sys_execve|^\[truncated\];\[unknown\];"))

    @record_call_tree("call_tree")
    def test_whole_stacks(self):
        self.assert_call_tree(self.stacks())
