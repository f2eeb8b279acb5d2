# SPDX-License-Identifier: GPL-2.0-or-later
"""The regression gate judges a fleet's runs as it does those of one machine."""
import json

from support.fleet import NOON, SERVER, FleetTest
from support.harness import slow
from support.sessions import Session

SIDES = "{", "session:old*", "}", "{", "session:new*", "}"


def work(session, samples, seconds=1, comm="server"):
    for _ in range(seconds):
        session.add(samples, SERVER.at("parse"), comm=comm).add(samples, SERVER.at("hash"),
                                                                comm=comm).tick()
    return session


class Gate(FleetTest):
    def check(self, *words):
        """Returns the growth of the total, which is a regression here and on the fleet."""
        self.push("session:*")
        local, fleet = (json.loads(self.run_command(
            "opreport", "--json", "--fail-on-regression=5", *source, *words, *SIDES,
            status=2).stdout)["gate"] for source in ([], [f"--fleet={self.url}"]))
        self.assertEqual(fleet["per"], local["per"])
        for member in "old", "new":
            self.assertEqual(fleet["totals"][0][member], local["totals"][0][member])
        return fleet["per"], round(fleet["totals"][0]["points"])

    def test_hosts_that_recorded_for_different_times(self):
        for side, samples in ("old", 1000), ("new", 1200):
            for seconds in 2, 9, 30:
                work(Session(SERVER, start=NOON), samples, seconds).write(self.data,
                                                                          f"{side}{seconds}")
        work(Session(SERVER, start=NOON), 500, 40, "other").write(self.data, "old-other")
        self.assertEqual(self.check("comm:server"), ("second", 20))

    def check_appended_runs(self, runs):
        for side, samples in ("old", 1000), ("new", 1200):
            session = work(Session(SERVER, start=NOON, target="./server"), samples)
            for run in range(1, runs):
                work(session.append_run(NOON + 10 * run), samples)
            session.write(self.data, side)
        self.assertEqual(self.check(), ("run", 20))

    def test_appended_runs_of_a_command(self):
        self.check_appended_runs(4)

    @slow
    def test_so_many_runs_that_they_fall_into_groups(self):
        self.check_appended_runs(70)
