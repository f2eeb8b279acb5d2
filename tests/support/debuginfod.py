# SPDX-License-Identifier: GPL-2.0-or-later
"""Debuginfod servers on loopback: a real one, and one that never answers."""
import ctypes
import fcntl
import http.client
import itertools
import os
import socket
import struct

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def isolate_network(test):
    """Until the test ends, this thread and its children have loopback and nothing else."""
    libc = ctypes.CDLL(None)
    former = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    test.addCleanup(os.close, former)
    if libc.unshare(CLONE_NEWNET):
        test.skipTest("debuginfod listens on every interface, and only root can confine it")
    test.addCleanup(lambda: test.assertEqual(libc.setns(former, CLONE_NEWNET), 0))
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def serve(test, folder, build_id):
    """Serves `folder` until the test ends. Returns a client's environment once it has the build."""
    isolate_network(test)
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


class SilentServer:
    """The kernel takes connections and their requests, and nothing ever answers."""

    def __init__(self, test):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        test.addCleanup(self._listener.close)
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def take_connections(self):
        """How many have come since the last call."""
        for count in itertools.count():
            try:
                self._listener.accept()[0].close()
            except BlockingIOError:
                return count
