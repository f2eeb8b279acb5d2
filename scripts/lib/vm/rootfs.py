# SPDX-License-Identifier: GPL-2.0-or-later
"""Puts a guest's root file system together, as an initramfs."""

import os
import re
from pathlib import Path

from . import build, cpio, debian, host
from .guest import Guest

WORKING_DIRECTORY = "/work"

_PASSWD = b"""\
root:x:0:0:root:/root:/bin/sh
user:x:1000:1000:user:/home/user:/bin/sh
nobody:x:65534:65534:nobody:/nonexistent:/bin/false
"""
_GROUP = b"root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n"

_NOT_COPIED = frozenset(
    f"/usr/share/{folder}" for folder in ("doc", "info", "lintian", "locale", "man")
)
# What any program that the user adds is likely to need.
_BASIC_LIBRARIES = ("libc.so.6", "libm.so.6", "libgcc_s.so.1")


def _tree(guest: Guest, packages: list[str]) -> Path:
    return debian.tree(guest.target.architecture, packages, guest.target.suite)


def _basic_tree(guest: Guest) -> Path:
    return _tree(guest, ["busybox-static", "libc6", "libgcc-s1"])


def _needed_libraries(guest: Guest, programs: list[Path]) -> set[str]:
    """Base names of libraries, and the absolute name of the dynamic loader."""
    if not programs:
        return set()
    listing = host.run([f"{guest.target.triplet}-readelf", "-W", "-d", "-l", *programs])
    return set(re.findall(r"(?:Shared library: \[|program interpreter: )([^\]]+)\]", listing))


def _add_libraries(archive: cpio.Writer, guest: Guest, programs: list[Path]) -> None:
    """Most of the sysroot is headers and archives, so only what gets loaded is taken from it."""
    sysroot = build.sysroot(guest.target) if guest.with_commands else _basic_tree(guest)
    folders = [Path(prefix) / guest.target.triplet for prefix in ("lib", "usr/lib")]
    wanted = _needed_libraries(guest, programs) | set(_BASIC_LIBRARIES)
    seen: set[str] = set()
    while wanted:
        seen |= wanted
        found = []
        for name in wanted:
            places = [Path(name[1:])] if name.startswith("/") else [f / name for f in folders]
            for place in places:
                if (sysroot / place).exists():
                    found.append((sysroot / place).resolve())
                    archive.copy(found[-1], f"/{place}")
                    break
        wanted = _needed_libraries(guest, found) - seen


def _add_kernel_modules(archive: cpio.Writer, guest: Guest, boot_modules: list[str]) -> None:
    folder = f"/lib/modules/{guest.kernel.release}"
    dependencies: dict[str, list[str] | None] = {}

    def add(name: str, data: bytes | None) -> None:
        dependencies[name] = None
        if data is None:
            return
        archive.file(f"{folder}/{name}.ko", data)
        direct = re.search(rb"\0depends=([^\0]*)", data)
        needed = [other for other in direct[1].decode().split(",") if other] if direct else []
        for other in needed:
            if other not in dependencies:
                add(other, guest.kernel.module(other))
        indirect = [further for other in needed for further in dependencies[other] or []]
        # modprobe loads from the end of the list.
        dependencies[name] = list(dict.fromkeys(reversed(needed + indirect)))[::-1]

    for name in boot_modules:
        add(name, guest.kernel.module(name))
    add("oprofile", build.module(guest.kernel, host.SOURCE / "module", "oprofile"))

    loadable = {name: needed for name, needed in dependencies.items() if needed is not None}
    lines = (
        f"{name}.ko:" + "".join(f" {other}.ko" for other in needed) + "\n"
        for name, needed in loadable.items()
    )
    archive.file(f"{folder}/modules.dep", "".join(lines).encode())
    at_boot = "".join(f"{name}\n" for name in boot_modules if name in loadable)
    archive.file("/etc/modules", at_boot.encode())
    if guest.backend != "auto":
        options = f"options oprofile backend={guest.backend}\n"
        archive.file("/etc/modprobe.d/oprofile.conf", options.encode())


def _add_skeleton(archive: cpio.Writer, guest: Guest) -> None:
    for folder in ("dev", "proc", "sys", "run", "mnt", "sbin", "usr/sbin", "var/lib", "home/user"):
        archive.folder(f"/{folder}")
    archive.folder("/root", 0o700)
    for folder in ("/tmp", "/var/tmp", WORKING_DIRECTORY, f"{WORKING_DIRECTORY}/out"):
        archive.folder(folder, 0o1777)
    archive.folder("/usr/bin")
    archive.file("/etc/passwd", _PASSWD)
    archive.file("/etc/group", _GROUP)
    archive.file("/etc/hosts", b"127.0.0.1 localhost guest\n")
    archive.file("/etc/command", os.fsencode(guest.command))
    archive.file("/init", Path(__file__).with_name("init.sh").read_bytes(), 0o755)
    archive.copy(next(_basic_tree(guest).glob("**/bin/busybox")), "/bin/busybox")


def write(guest: Guest, scratch: Path) -> Path:
    """Builds all that the guest needs, and returns the initramfs."""
    installed = scratch / "installed"
    installed.mkdir()
    if guest.with_commands:
        build.install_commands(guest.target, installed)

    path = scratch / "initramfs"
    with path.open("wb") as output:
        archive = cpio.Writer(output)
        if guest.packages:
            packages = _tree(guest, guest.packages)
            # The guest's /lib is a folder, also where the tree's is only a link into /usr.
            link = {"/lib"} if (packages / "lib").is_symlink() else set()
            archive.copy(packages, "/", _NOT_COPIED | link)
        _add_skeleton(archive, guest)
        archive.copy(installed, "/")
        for file in guest.files:
            archive.copy(file.resolve(), f"{WORKING_DIRECTORY}/{Path(os.path.abspath(file)).name}")
        _add_libraries(archive, guest, list(filter(host.is_elf, installed.rglob("*"))))
        transport = [f"virtio_{guest.target.virtio_bus}", "virtio_console"]
        if guest.disk:
            # Older kernels' ext4 asks for its checksum by name, and not as a dependency.
            transport += ["virtio_blk", *["crc32c_generic"] * (not guest.kernel.is_newest), "ext4"]
        _add_kernel_modules(archive, guest, transport + guest.kernel_modules)
        archive.finish()
    return path
