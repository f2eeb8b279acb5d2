# SPDX-License-Identifier: GPL-2.0-or-later
"""Stands between a command and its ClickHouse server, so that a test can step in at a request."""
import http.server
import re
import ssl
import threading
import urllib.parse
from types import SimpleNamespace


class Relay(http.server.ThreadingHTTPServer):
    """`step(request)` gives the answer's status, body and any headers, or None to hang up."""

    def __init__(self, test, server, step=lambda request: request.forward(), certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.behind, self.step, self.requests = server, step, []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        test.addCleanup(self.server_close)
        test.addCleanup(self.shutdown)


class Handler(http.server.BaseHTTPRequestHandler):
    # Keeps connections open, as ClickHouse and proxies do.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        sql = urllib.parse.parse_qs(self.path.partition("?")[2]).get("query", [None])[0]
        sql = sql or body.decode()
        inserted = re.match(r"INSERT INTO \S+\.(\w+?)(_all)? ", sql)
        headers = {key: value for key, value in self.headers.items() if key != "Content-Length"}
        request = SimpleNamespace(
            sql=sql, table=inserted and inserted[1], body=body, headers=headers, path=self.path,
            forward=lambda body=body: self.server.behind.post(self.path, body, headers))
        self.server.requests.append(request)
        answer = self.server.step(request)
        self.close_connection = not answer
        if answer:
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(answer[1])))
            for header in answer[2:]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer[1])

    def log_message(self, *_):
        pass
