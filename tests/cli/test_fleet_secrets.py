# SPDX-License-Identifier: GPL-2.0-or-later
"""Who gets to see a fleet's password: proxies, and servers with another authority's certificate."""
import os
import shutil
from pathlib import Path

from support.harness import needs, needs_root
from support.relay import Relay
from support.sessions import ReportTest, output_of

SYSTEM_CERTIFICATES = "/etc/ssl/certs"


class Secrets(ReportTest):
    def setUp(self):
        super().setUp()
        settings = Path(os.environ["OPSCOPE_TEST_BUILD"], "config.h").read_text()
        if "define HAVE_CURL_CURL_H" not in settings:
            self.skipTest("built without libcurl")

    def server(self, **options):
        return Relay(self, None, lambda request: (200, b"no ClickHouse"), **options)

    def ask(self, url, *words, before=(), **variables):
        return self.refusal(*before, "opreport", f"--fleet={url}", *words, env={
            "OPSCOPE_FLEET_PASSWORD": "made-up", "no_proxy": "", "NO_PROXY": "", **variables})

    def test_no_proxy_gets_what_is_for_this_machine(self):
        proxy = self.server()
        for variable, host in [("http_proxy", "localhost"), ("http_proxy", "LocalHost"),
                               ("http_proxy", "127.0.0.1"), ("ALL_PROXY", "127.1")]:
            with self.subTest(variable=variable, host=host):
                server = self.server()
                said = self.ask(f"http://{host}:{server.server_port}", **{variable: proxy.url})
                self.assertEqual(proxy.requests, [])
                self.assertIn("Authorization", server.requests[0].headers)
                self.assertNotIn("unencrypted", said)

    def test_another_machine_is_reached_through_the_proxy(self):
        proxy = self.server()
        self.assertIn("unencrypted", self.ask("http://localhost.invalid", http_proxy=proxy.url))
        self.assertEqual(proxy.requests[0].headers["Host"], "localhost.invalid")

    @needs_root
    @needs("openssl", "unshare")
    def test_a_ca_file_replaces_the_systems_certificates(self):
        if self.run_command("unshare", "--mount", "true", status=None).returncode:
            self.skipTest("needs a mount namespace")
        for name in "public", "ours":
            output_of("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                      f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", name,
                      "-out", name, cwd=self.folder)
        system = self.folder / "system"
        system.mkdir()
        digest = output_of("openssl", "x509", "-hash", "-noout", "-in", self.folder / "public")
        for name in "ca-certificates.crt", f"{digest.strip()}.0":
            shutil.copy(self.folder / "public", system / name)
        machine = ("unshare", "--mount", "sh", "-c",
                   f'mount --bind system {SYSTEM_CERTIFICATES} && exec "$@"', "sh")
        for certificate, words, trusted in [("public", [], True),
                                            ("ours", ["--ca-file=ours"], True),
                                            ("public", ["--ca-file=ours"], False)]:
            server = self.server(certificate=self.folder / certificate)
            said = self.ask(server.url, *words, before=machine)
            self.assertEqual(("is not trusted" not in said, bool(server.requests)),
                             (trusted, trusted), said)
