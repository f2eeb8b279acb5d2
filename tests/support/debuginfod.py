# SPDX-License-Identifier: GPL-2.0-or-later
"""A real debuginfod server, reached on loopback. It has no option to listen only there."""
import http.client
import socket


def serve(test, folder, build_id):
    """Serves `folder` until the test ends. Returns a client's environment once it has the build."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = test.start_command("debuginfod", "-d", ":memory:", "-c", "1", "-p", port, "-F", folder)

    def has(kind):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        try:
            connection.request("GET", f"/buildid/{build_id}/{kind}")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def ready():
        test.assertIsNone(server.poll(), "debuginfod has exited")
        return has("debuginfo") and has("executable")

    test.wait_until(ready, "debuginfod to index the files")
    return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1",
            "DEBUGINFOD_CACHE_PATH": f"{test.folder}/cache"}
