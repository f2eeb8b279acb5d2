# SPDX-License-Identifier: GPL-2.0-or-later
"""A server's settings, late errors and silence change no answer unnoticed."""
import threading

from support.fleet import FleetTest, account, serving
from support.harness import slow
from support.relay import Relay


class SettingsTest(FleetTest):
    def fill_both_shards(self, **options):
        hosts = (f"host{number}" for number in range(100))
        # Runs fall on the shards by chance.
        while 0 in self.rows("slices"):
            host = next(hosts)
            serving(1).write(self.data, host)
            self.push(f"session:{host}", **options)

    def test_harmful_settings_are_pinned_or_refused(self):
        self.fill_both_shards(env=account("careless"))
        for name in "careless", "skipping":
            self.assertEqual(self.report("-c", "-mall", f"--fleet={self.url}", env=account(name)),
                             self.report("-c", "-mall", "session:*"))
        self.assertRegex(self.refusal("opreport", f"--fleet={self.url}", env=account("stuck")),
                         "skip_unavailable_shards.*result_overflow_mode.*readonly=2")

    def test_a_harmful_setting_on_another_shard_is_refused(self):
        self.addCleanup(self.on_shards, "DROP DATABASE IF EXISTS {0}b")
        for shard in self.shards:
            self.run_command("opexport", f"--init-fleet={self.address(shard)}b", "--cluster=lax")
        self.assertRegex(self.refusal("opreport", f"--fleet={self.url}b", env=account("reader")),
                         "a shard .* has read_overflow_mode set.*remote_servers")

    def test_an_error_with_the_status_of_a_success(self):
        serving(1).write(self.data)

        def failing(table, body):
            return Relay(self, self.shards[0], lambda request: (
                (200, body, ("x-clickhouse-exception-code", "241"))
                if f".{table}_all" in request.sql and request.table != "functions"
                else request.forward()))

        self.assertIn("limits (code 241)",
                      self.push("--retry-for=0", to=failing("samples", b""), status=1))
        self.push()
        late = failing("functions", bytes(64) + b"Code: 241. DB::Exception: Memory is short")
        self.assertIn("limits (Memory is short)",
                      self.refusal("opreport", f"--fleet={self.address(late)}"))

    @slow
    def test_a_silent_server_is_given_up(self):
        ended = threading.Event()
        silent = Relay(self, None, lambda request: ended.wait() and None)
        self.addCleanup(ended.set)
        self.assertIn("longer with --timeout",
                      self.refusal("opreport", f"--fleet={silent.url}", "--timeout=1"))
