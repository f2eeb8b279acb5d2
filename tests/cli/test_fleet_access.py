# SPDX-License-Identifier: GPL-2.0-or-later
"""Reaching a fleet: its schema, TLS, credentials, and what is said when that fails."""
import base64
import socket
from types import SimpleNamespace

from support.clickhouse import PASSWORD
from support.fleet import FleetTest, serving
from support.harness import needs, prefix, slow
from support.relay import Relay
from support.sessions import output_of


class AccessTest(FleetTest):
    def setUp(self):
        super().setUp()
        serving(1).write(self.data)

    def credentials(self, content):
        path = self.folder / "credentials"
        path.touch(0o600)
        path.write_bytes(content.encode())
        return f"--credentials={path}"

    def test_the_schema_is_made_server_by_server_and_has_a_version(self):
        self.assertIn("no samples yet", self.refusal("opreport", f"--fleet={self.url}"))
        first, second = (f"{shard.url}/?database={self.database}b" for shard in self.shards)
        self.assertIn("--init-fleet", self.refusal("opexport", f"--push={first}"))
        for cluster, reason in ("typo", "choose from fleet"), ("mirrored", "has replicas"):
            self.assertIn(reason, self.refusal("opexport", f"--init-fleet={first}",
                                               f"--cluster={cluster}"))
        for url, said in (first, "run the same"), (second, "all 2 shards"), (first, "all 2 shards"):
            self.assertIn(said, self.run_command("opexport", f"--init-fleet={url}",
                                                 "--cluster=fleet").stderr)
        self.assertIn("--cluster=fleet", self.refusal("opexport", f"--init-fleet={first}"))
        self.shards[0].query(f"INSERT INTO {self.database}b.version VALUES (3, 'fleet')")
        for words in (["opexport", f"--push={first}"], ["opreport", f"--fleet={first}"],
                      ["opexport", f"--init-fleet={first}", "--cluster=fleet"]):
            self.assertIn("has version 3", self.refusal(*words))

    def test_a_shard_that_refuses_its_server_is_not_blamed_on_the_user(self):
        if self.current:
            self.skipTest("chDB aborts after a failed login at its native port")
        self.assertIn("cannot log in to one of its shards",
                      self.refusal("opexport", f"--init-fleet={self.url}b", "--cluster=shut"))

    def test_one_server_needs_no_cluster(self):
        self.url += "b"
        self.run_command("opexport", f"--init-fleet={self.url}")
        self.push()
        self.assert_fleet_has_all()

    def test_credentials_come_from_a_file_or_the_environment(self):
        account = {"OPSCOPE_FLEET_USER": "reader", "OPSCOPE_FLEET_PASSWORD": PASSWORD}
        self.assertIn("does not let this account", self.push(env=account, status=1))
        self.push(self.credentials(f"user=writer\npassword={PASSWORD}\n"), env=account)
        self.assertIn("parse", self.report("-l", f"--fleet={self.url}", "host:*", env=account))
        for content in (f"\ufeff# ours\r\n\r\n User = reader \r\nPASSWORD = \"{PASSWORD}\"",
                        f"export OPSCOPE_FLEET_USER='reader'\rOPSCOPE_FLEET_PASSWORD={PASSWORD}\r"):
            self.assertIn("already", self.push(self.credentials(content)))

    def test_no_error_shows_credentials(self):
        secret = "hunter2"
        right = self.credentials(f"user=agent7\npassword={secret}\n")
        host = self.shards[0].url.removeprefix("http://")

        def repeat(status, start):
            return self.address(Relay(self, None, lambda request: (status, start + base64.b64decode(
                request.headers["Authorization"].split()[1]))))

        for url, reason in [(self.url, "does not accept the credentials"),
                            (f"http://agent7:{secret}@{host}", "must not hold credentials"),
                            (f"http://{host}/?password={secret}", "--credentials"),
                            (repeat(302, b"<html>"), "status 302"),
                            (repeat(200, b"Welcome, "), "not what ClickHouse would give"),
                            (repeat(500, b"Code: 999. DB::Exception: Odd "), "(Odd ***:***)")]:
            said = self.refusal("opexport", f"--push={url}", right)
            self.assertIn(reason, said)
            self.assertNotRegex(said, f"{secret}|agent7")
        self.assertIn("does not accept", self.push(right, "--follow", status=1))
        for content, reason in ("user=writer", "no password"), (f"password={secret}", "no user"):
            self.assertIn(reason, self.push(self.credentials(content), status=1))
        for content in secret, f"pasword={secret}", f"password=a\npassword={secret}":
            said = self.push(self.credentials(content), status=1)
            self.assertRegex(said, r"credentials:\d: expected")
            self.assertNotIn(secret, said)

    @needs("openssl")
    def test_tls_is_verified(self):
        for name, subject in ("ours", "IP:127.0.0.1"), ("other", "DNS:other.invalid"):
            output_of("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                      f"/CN={name}", "-addext", f"subjectAltName={subject}", "-keyout", name,
                      "-out", name, cwd=self.folder)
        ours, other = (Relay(self, self.shards[0], certificate=self.folder / name)
                       for name in ("ours", "other"))
        for relay, words in (ours, []), (ours, ["--ca-file=other"]), (other, ["--ca-file=other"]):
            self.assertIn("is not trusted", self.push(*words, to=relay, status=1))
            self.assertEqual(relay.requests, [])
        self.push("--ca-file=ours", to=ours)
        self.assert_fleet_has_all()

    def test_a_server_that_is_down_loses_nothing(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            nobody = SimpleNamespace(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
            self.assertRegex(self.push(to=nobody, status=1), "no answer.*nothing is lost")
        self.push()
        self.assert_fleet_has_all()

    @slow
    def test_an_answer_has_a_limit(self):
        endless = Relay(self, None, lambda request: (200, bytes((1 << 30) + 1)))
        self.assertIn("larger than 1 GiB", self.refusal("opreport", f"--fleet={endless.url}"))

    def test_bad_command_lines(self):
        for words, reason in [(["--label=release"], "KEY=VALUE"), (["image:x"], "whole sessions"),
                              (["--label=a=1", "--label=a=2"], "twice"), (["session:x"], "current"),
                              (["--interval=5"], "--follow"), (["-f", "folded"], "one of")]:
            self.assertIn(reason, self.push(*words, status=1))
        self.assertIn("http://HOST:8123", self.refusal("opreport", "--fleet=127.0.0.1"))
        self.assertIn("?database=NAME", self.refusal("opreport", f"--fleet={self.url}`"))

    def test_no_command_links_libcurl(self):
        for program in "opreport", "opexport", "oprofiled", "operf":
            self.assertNotIn("curl", output_of("readelf", "-d", prefix() / "bin" / program))
