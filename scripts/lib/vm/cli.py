# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line of scripts/vm."""

import argparse
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from . import host, kernel, qemu, rootfs
from .guest import Guest
from .targets import TARGETS

EXIT_TIMEOUT = 124
EXIT_FAILURE = 125


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/vm",
        usage="%(prog)s TARGET [OPTION]... -- 'SHELL COMMAND'",
        description="Cross-builds opscope, boots a Debian kernel under QEMU with the module and "
        "the commands installed, and runs a command there as root.",
        epilog=f"The exit status is the command's, {EXIT_TIMEOUT} after a time-out, and "
        f"{EXIT_FAILURE} if the guest cannot be prepared or its kernel warns.",
        allow_abbrev=False,
    )
    add = parser.add_argument

    def add_list(name: str, metavar: str, text: str) -> None:
        add(name, action="append", default=[], metavar=metavar, help=text + " (repeatable)")

    add("target", choices=TARGETS, metavar="TARGET", help=", ".join(TARGETS))
    add_list("--add", "FILE", "copy a file or folder into the working directory")
    add("--out", type=Path, metavar="DIR", help="receives what the command leaves in out/")
    add("--disk", type=Path, metavar="FILE", help="a raw image, which becomes /dev/vda")
    add_list("--package", "NAME", "unpack a Debian package and its dependencies in the guest")
    add("--no-commands", action="store_true", help="build and install only the module")
    add("--backend", choices=("auto", "armv7", "perf", "timer"), default="auto",
        help="the module's back end; armv7 also keeps the kernel's driver off the PMU")
    add("--kernel", choices=kernel.SERIES,
        help="a series of Debian's kernels, or the newest one without or with PREEMPT_RT "
        "(default: 6.1, and for riscv64 latest)")
    add("--debug-kernel", action="store_true", help="build and boot a kernel with lockdep (armv7)")
    add_list("--kernel-module", "NAME", "load one of the kernel's own modules")
    add_list("--append", "ARGUMENT", "add to the kernel's command line")
    add("--cpu", metavar="MODEL", help="QEMU's name of the CPU, such as cortex-a7")
    add("--cpus", type=int, choices=range(1, 65), metavar="N", help="default: 2")
    add("--memory", type=int, default=1024, metavar="MIB", help="default: %(default)s")
    add("--pmu-interrupt", choices=("ppi", "spi"), default="ppi",
        help="armv7: with spi, each CPU gets a line that the PMU never raises")
    add("--icount", action="store_true", help="one CPU, which runs one instruction a nanosecond")
    add("--timeout", type=float, default=300, metavar="SECONDS",
        help="for the guest, not the build (default: %(default)s)")
    add("--console", type=Path, metavar="FILE", help="save the kernel's console output")
    return parser


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _parser()
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    words = arguments[split + 1:]
    if not words:
        parser.error("give the command to run after --")
    options.command = words[0] if len(words) == 1 else shlex.join(words)
    for file in options.add:
        if not Path(file).exists():
            parser.error(f"--add: {file} does not exist")
    if options.disk and not options.disk.is_file():
        parser.error(f"--disk: {options.disk} is no file; make one with 'mkfs.ext4 FILE 64M'")
    if options.target != "armv7" and (options.backend == "armv7" or options.pmu_interrupt != "ppi"):
        parser.error("--backend=armv7 and --pmu-interrupt are for the armv7 target")
    if options.icount and options.cpus not in (None, 1):
        parser.error("--icount needs --cpus=1: QEMU hangs when one CPU waits for another")
    return options


def _prepare(options: argparse.Namespace) -> Guest:
    target = TARGETS[options.target]
    host.require_packages(target.host_packages())
    get_kernel = kernel.debug_kernel if options.debug_kernel else kernel.debian_kernel
    return Guest(
        target=target,
        kernel=get_kernel(target, options.kernel or kernel.default_series(target)),
        command=options.command,
        files=[Path(file) for file in options.add],
        disk=options.disk and options.disk.resolve(),
        packages=options.package,
        kernel_modules=options.kernel_module,
        with_commands=not options.no_commands,
        backend=options.backend,
        pmu_interrupt=options.pmu_interrupt,
        cpu=options.cpu or target.cpu,
        cpus=options.cpus or (1 if options.icount else 2),
        memory_mib=options.memory,
        icount=options.icount,
        kernel_arguments=options.append,
        timeout_seconds=options.timeout,
    )


def _run(options: argparse.Namespace, scratch: Path) -> int:
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    guest = _prepare(options)
    initramfs = rootfs.write(guest, scratch)
    try:
        status = qemu.run(guest, initramfs, scratch)
    finally:
        if options.console:
            shutil.copyfile(scratch / "console", options.console)
    if options.out:
        unpack = ["tar", "--extract", "--no-same-owner", "--no-overwrite-dir", "--touch"]
        host.run([*unpack, "--file", scratch / "out", "--directory", options.out])
    return status


def main() -> int:
    options = _parse(sys.argv[1:])
    # Leaving through an exception ends QEMU and removes the scratch folder.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        with tempfile.TemporaryDirectory(prefix="opscope-vm-") as scratch:
            return _run(options, Path(scratch))
    except (host.Failure, OSError) as error:
        print(f"vm: {error}", file=sys.stderr)
        return EXIT_TIMEOUT if isinstance(error, qemu.Timeout) else EXIT_FAILURE
