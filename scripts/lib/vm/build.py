# SPDX-License-Identifier: GPL-2.0-or-later
"""Cross builds of the module and the commands, kept up to date under build/vm."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from . import debian, host
from .kernel import Kernel
from .targets import Target

PREFIX = "/usr/local"

# Stands for `configure` and its like, which the builds for all targets share.
_GENERATED_SOURCES = host.BUILD / "autoreconf"

_LIBRARIES = (
    "binutils-dev",
    "libc6-dev",
    "libdw-dev",
    "libelf-dev",
    "libiberty-dev",
    "liblzma-dev",
    "libpopt-dev",
    "libseccomp-dev",
    "libsqlite3-dev",
    "libxml2-dev",
    "libpfm4-dev",
    "libzstd-dev",
    "zlib1g-dev",
)


def sysroot(target: Target) -> Path:
    return debian.tree(target.architecture, _LIBRARIES, target.suite)


def module_folder(kernel: Kernel, name: str) -> Path:
    return host.BUILD / f"{name}-{kernel.release}"


def module(kernel: Kernel, source: Path, name: str, settings: Sequence[str] = ()) -> bytes:
    """Builds NAME.ko from a folder that has a Kbuild file."""
    folder = module_folder(kernel, name)
    with host.locked(folder):
        host.progress(f"building {name}.ko for Linux {kernel.release}")
        make = ["make", host.JOBS, "-f", str(host.SOURCE / "module/Makefile")]
        places = [f"KDIR={kernel.headers}", f"SRC={source}", f"OUT={folder}"]
        host.run([*make, *places, "KCFLAGS=-Werror", *kernel.make_settings, *settings])
        return (folder / f"{name}.ko").read_bytes()


def configure(target: Target, folder: Path, *options: str) -> None:
    root = sysroot(target)
    searched = (f"usr/lib/{target.triplet}/pkgconfig", "usr/lib/pkgconfig", "usr/share/pkgconfig")
    # Without this the linker cannot find the libraries that our libraries need.
    indirect = f"{root}/lib/{target.triplet}:{root}/usr/lib/{target.triplet}"
    compiler = target.compiler if target.suite == debian.HOST_SUITE else target.newer_compiler()
    with host.locked(_GENERATED_SOURCES):
        if not (host.SOURCE / "configure").exists():
            host.run(["autoreconf", "--install"], cwd=host.SOURCE)
    host.run(
        [
            host.SOURCE / "configure",
            f"--host={target.triplet}",
            f"--prefix={PREFIX}",
            "--sysconfdir=/etc",
            "--localstatedir=/var",
            f"CC={compiler} --sysroot={root}",
            # Half the compiler's time of the usual -O2 -g, and fast enough under emulation.
            "CFLAGS=-O1",
            f"LDFLAGS=-Wl,-rpath-link={indirect}",
            "PKG_CONFIG=pkg-config",
            "PKG_CONFIG_LIBDIR=" + ":".join(str(root / path) for path in searched),
            f"PKG_CONFIG_SYSROOT_DIR={root}",
            *options,
        ],
        cwd=folder,
    )


def install_commands(target: Target, root: Path) -> None:
    """Builds everything but the module, and installs it under root."""
    host.require_packages(["autoconf", "automake", "libtool", "pkg-config"])
    folder = host.BUILD / f"{target.name}-{sysroot(target).name[-6:]}"
    with host.locked(folder):
        host.progress(f"building the commands for {target.name}")
        if not (folder / "Makefile").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            configure(target, folder)
        with host.locked(_GENERATED_SOURCES):
            host.run(["make", "am--refresh"], cwd=folder)
        host.run(["make", host.JOBS], cwd=folder)
        host.run(["make", "install", f"DESTDIR={root}"], cwd=folder)
