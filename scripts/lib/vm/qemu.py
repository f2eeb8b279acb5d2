# SPDX-License-Identifier: GPL-2.0-or-later
"""Boots a guest, relays its output, and judges how its kernel fared."""

import re
import subprocess
import sys
import time
from pathlib import Path

from . import debian, host
from .guest import Guest

_PORTS = ("stdout", "stderr", "out", "status")
_POLL_SECONDS = 0.1

# A pseries guest always finds its NVRAM blank.
_COMPLAINT = re.compile(
    r"WARNING:(?! nvram)|BUG[: ]|Oops|Kernel panic|Internal error|cut here|Unable to handle|"
    r"INFO: (task|possible|trying)|nobody cared"
)
# The kernel objects to its own sample, where a 32-bit stack near the top of memory sets its size.
_ODD_SAMPLE = re.compile(r"WARNING: .*events/core\.c:\d+ perf_(event_output|prepare_sample)")
# In /proc/sys/kernel/tainted. The others are bad page, oops and soft lockup.
_WARNING_TAINT = 1 << 9
_BAD_TAINTS = 1 << 5 | 1 << 7 | _WARNING_TAINT | 1 << 14

_FIRST_UNWIRED_SPI = 100


class Timeout(host.Failure):
    """The command was still running when its time was up."""


def _emulator(guest: Guest) -> list[str]:
    if not (guest.target.prefers_newer_qemu and guest.kernel.is_newest):
        return [guest.target.qemu]
    root = debian.newer_tools([guest.target.qemu_package])
    return [f"{root}/usr/bin/{guest.target.qemu}", "-L", f"{root}/usr/share/qemu"]


def _machine(guest: Guest) -> list[str]:
    return [
        *_emulator(guest),
        *("-accel", "tcg", "-nic", "none", "-nodefaults", "-display", "none"),
        *("-M", guest.target.machine, "-cpu", guest.cpu),
        *("-smp", str(guest.cpus), "-m", str(guest.memory_mib)),
    ]


def _armv7_device_tree(guest: Guest, scratch: Path) -> Path:
    """QEMU wires up the PMU's interrupt, but leaves its node in the device tree empty."""
    tree = scratch / "guest.dtb"
    host.run([*_machine(guest), "-M", f"dumpdtb={tree.name}"], cwd=scratch)
    if guest.pmu_interrupt == "ppi":
        cells = [1, 7, ((1 << guest.cpus) - 1) << 8 | 4]
    else:
        cells = [cell for cpu in range(guest.cpus) for cell in (0, _FIRST_UNWIRED_SPI + cpu, 4)]
    host.run(["fdtput", "-p", "-t", "s", tree, "/pmu", "compatible", f"arm,{guest.cpu}-pmu"])
    host.run(["fdtput", "-t", "u", tree, "/pmu", "interrupts", *map(str, cells)])
    return tree


def _command_line(guest: Guest, initramfs: Path, scratch: Path) -> list[str]:
    arguments = [f"console={guest.target.console}", "loglevel=5", "panic=-1", "oops=panic"]
    command = [*_machine(guest), "-no-reboot", "-serial", "file:console"]
    command += ["-kernel", str(guest.kernel.image), "-initrd", str(initramfs)]
    if guest.target.name == "armv7":
        command += ["-dtb", str(_armv7_device_tree(guest, scratch))]
        # Otherwise each module that comes or goes has the TLB flushed, a page at a time, from the
        # modules' area up to vmalloc's. That takes QEMU seconds, or minutes on a busy host.
        arguments.append("rodata=off")
    if guest.backend == "armv7":
        arguments.append("initcall_blacklist=armv7_pmu_driver_init")
    if guest.icount:
        command += ["-icount", "shift=0,sleep=off"]
    bus = "device" if guest.target.virtio_bus == "mmio" else "pci"
    command += ["-device", f"virtio-serial-{bus}"]
    if guest.disk:
        # QEMU's options take a comma only doubled.
        file = str(guest.disk).replace(",", ",,")
        command += ["-drive", f"if=none,id=disk,format=raw,file={file}"]
        command += ["-device", f"virtio-blk-{bus},drive=disk"]
    for port in _PORTS:
        command += ["-chardev", f"file,id={port},path={port}"]
        command += ["-device", f"virtserialport,chardev={port},name={port}"]
    return [*command, "-append", " ".join(arguments + guest.kernel_arguments)]


def _relay_output(process: "subprocess.Popen[bytes]", scratch: Path, seconds: float) -> bool:
    """Returns whether the guest powered off in time."""
    deadline = time.monotonic() + seconds
    with (scratch / "stdout").open("rb") as stdout, (scratch / "stderr").open("rb") as stderr:
        while True:
            finished = process.poll() is not None
            for source, destination in ((stdout, sys.stdout.buffer), (stderr, sys.stderr.buffer)):
                destination.write(source.read())
                destination.flush()
            if finished or time.monotonic() > deadline:
                return finished
            time.sleep(_POLL_SECONDS)


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8", errors="replace").splitlines()


def _exit_status(guest: Guest, scratch: Path, finished: bool) -> int:
    console = _read_lines(scratch / "console")
    bad_taints = _BAD_TAINTS
    for number, line in enumerate(console):
        # A warning comes in the line after "cut here".
        if _ODD_SAMPLE.search("".join(console[number:number + 1 + ("cut here" in line)])):
            bad_taints &= ~_WARNING_TAINT
        elif _COMPLAINT.search(line):
            excerpt = console[max(number - 5, 0):number + 150]
            raise host.Failure("\n".join(["the guest's kernel complained:", *excerpt]))
    ending = console[-20:]
    if not finished:
        message = f"the guest was stopped after {guest.timeout_seconds:g} s; see --timeout"
        raise Timeout("\n".join([message, *ending]))
    report = (scratch / "status").read_text(encoding="ascii").split()
    if not report:
        ending += _read_lines(scratch / "qemu.log")
        raise host.Failure("\n".join(["the guest ended before its command did:", *ending]))
    status, taints = map(int, report)
    if taints & bad_taints:
        raise host.Failure("\n".join([f"the guest's kernel is tainted ({taints}):", *ending]))
    return status


def run(guest: Guest, initramfs: Path, scratch: Path) -> int:
    """Returns the command's exit status. Leaves the archive `out` and `console` in scratch."""
    for name in (*_PORTS, "console"):
        (scratch / name).touch()
    command = _command_line(guest, initramfs, scratch)
    with (scratch / "qemu.log").open("wb") as log, subprocess.Popen(
        command, cwd=scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log
    ) as process:
        try:
            finished = _relay_output(process, scratch, guest.timeout_seconds)
        finally:
            process.kill()
    return _exit_status(guest, scratch, finished)
