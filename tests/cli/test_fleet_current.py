# SPDX-License-Identifier: GPL-2.0-or-later
"""The fleet's tests again on a current ClickHouse, and what only such a release has."""
from support.fleet import FleetTest, account, serving
from support.harness import slow

from . import (test_fleet_access, test_fleet_gate, test_fleet_history, test_fleet_push,
               test_fleet_reports, test_fleet_settings)


def on_current(*classes):
    for tests in classes:
        globals()[tests.__name__] = slow(type(tests.__name__, (tests,),
                                              {"current": True, "__module__": __name__}))


on_current(test_fleet_access.AccessTest, test_fleet_gate.Gate, test_fleet_history.SumsTest,
           test_fleet_history.MigrationTest, test_fleet_history.RetentionTest,
           test_fleet_push.ExactlyOnceTest, test_fleet_push.FollowTest,
           test_fleet_reports.ViewsTest, test_fleet_settings.SettingsTest)


@slow
class GrantsTest(FleetTest):
    current = True

    def create(self):
        self.database = "granted"
        self.url = self.address(self.shards[0])
        self.addCleanup(self.on_shards, "DROP DATABASE IF EXISTS {0}")

    def test_the_documented_grants_are_enough_and_a_missing_one_is_named(self):
        self.assertIn("lacks the grant CREATE DATABASE ON granted.*", self.refusal(
            "opexport", f"--init-fleet={self.url}", env=account("pusher")))
        self.assertIn("all 2 shards", self.init("--keep=3650d", env=account("creator")))
        self.assertIn("lacks the grant ALTER", self.refusal(
            "opexport", f"--init-fleet={self.url}", "--cluster=fleet", "--keep=1d",
            env=account("founder")))
        serving(1, seconds=400, step=20).write(self.data)
        self.assertIn("lacks the grant INSERT ON granted.images_all;",
                      self.push(env=account("reporter"), status=1))
        self.assertNotIn("warning", self.push(env=account("pusher")))
        self.assertEqual(
            self.report("-c", "-mall", "time:30m-", f"--fleet={self.url}",
                        env=account("reporter")),
            self.report("-c", "-mall", "time:30m-"))
        self.addCleanup(self.shards[0].query, "DROP DATABASE grantedb")
        self.run_command("opexport", f"--init-fleet={self.url}b")
        self.assertIn("lacks the grant SELECT ON grantedb.version",
                      self.refusal("opreport", f"--fleet={self.url}b", env=account("reporter")))
