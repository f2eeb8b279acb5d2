# SPDX-License-Identifier: GPL-2.0-or-later
"""Event files and made-up machines: a /proc/cpuinfo and a /sys for the commands to read."""
import re
from xml.etree import ElementTree

from .harness import CommandTest

HV_GPCI_FORMAT = {"request": "config:0-31", "starting_index": "config:32-63",
                  "secondary_index": "config1:0-15", "counter_info_version": "config1:16-23",
                  "length": "config1:24-31", "offset": "config1:32-63"}


def arm_cpuinfo(*parts, architecture=7):
    return "".join(f"processor\t: {cpu}\nCPU implementer\t: 0x41\n"
                   f"CPU architecture: {architecture}\nCPU part\t: {part}\n\n"
                   for cpu, part in enumerate(parts))


def encodings(text):
    """What `ophelp --encoding` printed, as a dictionary for each line."""
    return [{"name": line.split()[0], **dict(re.findall(r" (\w+)=(\S+)", line))}
            for line in text.splitlines()]


class EventsTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.env = {}

    def launch_options(self, env=None, **options):
        return super().launch_options(env={**self.env, **(env or {})}, **options)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def event_files(self, cpu_type, **files):
        self.env["OPROFILE_EVENTS_DIR"] = str(self.folder / "own")
        for name, content in files.items():
            self.write(f"own/{cpu_type}/{name}", content)

    def machine(self, cpuinfo=""):
        self.env["OPSCOPE_MACHINE_ROOT"] = str(self.folder / "machine")
        self.write("machine/proc/cpuinfo", cpuinfo)

    def pmu(self, name, number, formats=None, events=None, **files):
        if "OPSCOPE_MACHINE_ROOT" not in self.env:
            self.machine()
        files.update({f"format/{field}": bits for field, bits in (formats or {}).items()})
        files.update({f"events/{event}": terms for event, terms in (events or {}).items()})
        for file, content in {"type": number, **files}.items():
            self.write(f"machine/sys/bus/event_source/devices/{name}/{file}", f"{content}\n")

    def ophelp(self, *words, **options):
        return self.run_command("ophelp", *words, **options).stdout

    def refused(self, *words, status=1, **options):
        done = self.run_command(*words, status=status, **options)
        self.assertEqual(done.stdout, "")
        return done.stderr

    def listed(self, *words):
        """The XML listing's events by name."""
        root = ElementTree.fromstring(self.ophelp("-X", *words))
        return {event.get("event_name"): event for event in root.iter("event")}

    def encodings(self, *specs, **options):
        return encodings(self.ophelp("--encoding", *specs, **options))
