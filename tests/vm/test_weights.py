# SPDX-License-Identifier: GPL-2.0-or-later
"""What samples weigh on an emulated PMU, whose cycles are the host's nanoseconds."""
import json
import re

from support.harness import slow

from .guest import GuestTest, in_guest

MANY = 13
PERIOD = 20000000


@slow
class Multiplexing(GuestTest):
    options = ()

    @in_guest(f"""
    echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    events=
    for n in $(seq {MANY}); do events=$events,r$(printf %0$((n + 1))x 17):{PERIOD}:0:0:1; done
    for who in root user; do
        su $who -c "operf -d /tmp/$who -e ${{events#,}} three_to_one 6"
        opreport --json --session-dir=/tmp/$who >$OUT/$who.json 2>$OUT/$who.said
    done
    """)
    def test_events_that_take_turns_are_scaled_by_the_share_that_they_tell(self):
        """Thirteen spellings of cycles share six counters.

        The emulator misses cycles at each turn, the more so on a busy host, so no clock can
        give the true total.
        """
        for who in ("root", "user"):
            columns = json.loads(self.text(f"{who}.json"))["columns"]
            said = re.findall(r"(\w+) was counted for (\d+)%", self.text(f"{who}.said"))
            shares = {event: int(percent) / 100 for event, percent in said}
            self.assertEqual(len(columns), MANY)
            self.assertEqual(shares.keys(), {column["event"] for column in columns})
            self.assertAlmostEqual(sum(shares.values()), 6, delta=0.6)
            whole = sum(column["samples"] * PERIOD / shares[column["event"]] for column in columns)
            self.assertAlmostEqual(sum(column["weight"] for column in columns) / whole, 1,
                                   delta=0.1)
