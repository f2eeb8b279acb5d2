# SPDX-License-Identifier: GPL-2.0-or-later
"""A recording's processes, and a small disk for it."""
import contextlib
import os
import subprocess
from pathlib import Path

from .recording import RecordingTest


def status_of(task):
    lines = Path(f"/proc/{task}/status").read_text(errors="replace").splitlines()
    return {name: value.split() for name, value in (line.split(":", 1) for line in lines)}


def children(pid, name):
    """Those with that name which have not exited."""
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            head, _, rest = Path(f"/proc/{entry}/stat").read_text(errors="replace").rpartition(")")
        except OSError:
            continue
        state, parent = rest.split()[:2]
        if int(parent) == pid and head.endswith(f"({name}") and state != "Z":
            found.append(int(entry))
    return found


def broker_of(recorder):
    return next(iter(children(recorder, "opscope-opener")), None)


def symbolizers_of(recorder):
    return children(broker_of(recorder) or recorder, "opscope-reader")


def open_files(pid):
    found = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(descriptor))
    return found


def has_ended(pid):
    try:
        return status_of(pid)["State"][0] == "Z" and status_of(pid)["Threads"] == ["1"]
    except OSError:
        return True


class SmallDiskTest(RecordingTest):
    """After mount(), commands run in a mount namespace in which self.data is a small tmpfs."""

    enter = ()

    def mount(self, size):
        if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
            self.skipTest("needs mount namespaces")
        self.data.mkdir()
        holder = self.start_command(
            "unshare", "--mount", "sh", "-c",
            f'mount -t tmpfs -o size={size},mode=755 small "$0" && echo && read -r _', self.data)
        self.assertEqual(holder.stdout.readline(), "\n")
        self.enter = ("nsenter", f"--target={holder.pid}", "--mount", f"--wdns={self.folder}")
        # The same folder, for the test itself.
        self.disk = Path(f"/proc/{holder.pid}/root{self.data}")

    def run_command(self, *words, **options):
        return super().run_command(*self.enter, *words, **options)

    def start_command(self, *words, **options):
        return super().start_command(*self.enter, *words, **options)

    def fill(self):
        with open(self.disk / "filler", "ab", buffering=0) as filler, self.assertRaises(OSError):
            while True:
                filler.write(bytes(4096))

    def make_room(self):
        (self.disk / "filler").unlink()
