# SPDX-License-Identifier: GPL-2.0-or-later
"""What samples weigh on an emulated PMU, whose cycles are the host's nanoseconds."""
import json
import re

from .guest import GuestTest, in_guest, slow_guest

MANY = 13


@slow_guest
class Multiplexing(GuestTest):
    options = ()

    @in_guest(f"""
    echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    events=CPU_CLOCK:10000000:0:0:1
    for n in $(seq {MANY}); do events=$events,r$(printf %0$((n + 1))x 17):20000000:0:0:1; done
    for who in root user; do
        su $who -c "operf -d /tmp/$who -e $events three_to_one 6"
        opreport --json --session-dir=/tmp/$who >$OUT/$who.json 2>$OUT/$who.said
    done
    """)
    def test_events_that_take_turns_weigh_what_a_clock_does_and_tell_their_share(self):
        """Thirteen spellings of cycles share six counters."""
        for who in ("root", "user"):
            columns = json.loads(self.text(f"{who}.json"))["columns"]
            weights = {column["event"]: column["weight"] for column in columns}
            clock = weights.pop("CPU_CLOCK")
            shares = dict(re.findall(r"(\w+) was counted for (\d+)%", self.text(f"{who}.said")))
            self.assertEqual((len(weights), shares.keys()), (MANY, weights.keys()))
            self.assertAlmostEqual(sum(map(int, shares.values())) / 100, 6, delta=0.6)
            self.assertAlmostEqual(sum(weights.values()) / MANY / clock, 1, delta=0.2)
