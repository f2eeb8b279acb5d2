# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian packages of any architecture, unpacked into the cache and never installed on the host."""

import hashlib
import os
import platform
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import host

# Fetching the lists costs more than most downloads do, but old ones name files that are gone.
_LIST_LIFETIME_SECONDS = 3600

# The host's own package sources.
HOST_SUITE = ""
# Has RISC-V, and in its backports the newest kernels.
NEWER_SUITE = "trixie"


def _mirror() -> str:
    """Where the host gets its own release from."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    targets = ["apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)"]
    found = re.search(rf"^{release} (\S+)", host.run(targets), re.MULTILINE)
    if not found:
        raise host.Failure(f"the host's package sources name no Debian mirror to get {NEWER_SUITE} "
                           "from; add one to /etc/apt/sources.list")
    return found[1]


class Archive:
    """A suite's packages, seen through an apt state of our own."""

    def __init__(self, architecture: str, suite: str, state: Path) -> None:
        self._state = state
        shutil.rmtree(state / "archives", ignore_errors=True)
        for folder in ("lists/partial", "archives/partial"):
            (state / folder).mkdir(parents=True, exist_ok=True)
        if not (state / "status").exists():
            (state / "status").touch()
        settings = {
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Acquire::GzipIndexes": "false",
            "Debug::NoLocking": "true",
        }
        if suite != HOST_SUITE:
            sources = state / "sources.list"
            mirror = _mirror()
            sources.write_text(f"deb {mirror} {suite} main\ndeb {mirror} {suite}-backports main\n",
                               encoding="utf-8")
            settings |= {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "-"}
        self._options = [f"-o{key}={value}" for key, value in settings.items()]
        updated = state / "updated"
        if not updated.exists() or time.time() - updated.stat().st_mtime > _LIST_LIFETIME_SECONDS:
            self._apt("apt-get", "update")
            updated.touch()

    def _apt(self, tool: str, *arguments: str) -> str:
        return host.run([tool, *self._options, *arguments], cwd=self._state / "archives")

    def names(self, prefix: str) -> list[str]:
        return self._apt("apt-cache", "pkgnames", prefix).split()

    def dependencies(self, package: str) -> list[str]:
        """The package's direct dependencies; none if there is no such package."""
        try:
            listing = self._apt("apt-cache", "depends", package)
        except host.Failure:
            return []
        return re.findall(r"Depends: ([^\s<]+)", listing)

    def unpack(self, packages: Sequence[str], root: Path) -> None:
        for stale in (self._state / "archives").glob("*.deb"):
            stale.unlink()
        self._apt("apt-get", "download", *packages)
        self._unpack_downloads(root)

    def unpack_with_dependencies(self, packages: Sequence[str], root: Path) -> None:
        self._apt("apt-get", "install", "-y", "-d", "--no-install-recommends", "--", *packages)
        self._unpack_downloads(root)

    def _unpack_downloads(self, root: Path) -> None:
        for package in sorted((self._state / "archives").glob("*.deb")):
            host.run(["dpkg-deb", "--extract", package, root])
            package.unlink()


@contextmanager
def archive(architecture: str, suite: str = HOST_SUITE) -> Iterator[Archive]:
    state = host.CACHE / f"apt-{architecture}{suite and '-'}{suite}"
    with host.locked(state):
        try:
            yield Archive(architecture, suite, state)
        except host.Failure:
            (state / "updated").unlink(missing_ok=True)
            raise


def _make_links_relative(root: Path) -> None:
    """An absolute link would lead a cross linker to the host's library."""
    for path in list(root.rglob("*")):
        if path.is_symlink() and path.readlink().is_absolute():
            destination = root / path.readlink().relative_to("/")
            path.unlink()
            path.symlink_to(os.path.relpath(destination, path.parent))


def _folder_name(kind: str, suite: str, packages: Sequence[str]) -> str:
    digest = hashlib.sha256(" ".join([suite, *sorted(set(packages))]).encode()).hexdigest()
    return f"{kind}-{digest[:12]}"


def _fill(architecture: str, suite: str, packages: Sequence[str], root: Path) -> None:
    with archive(architecture, suite) as source:
        source.unpack_with_dependencies(packages, root)
    _make_links_relative(root)
    # Newer packages count on this link, which none of them has.
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")


def tree(architecture: str, packages: Sequence[str], suite: str = HOST_SUITE) -> Path:
    """A root folder that holds the packages and all that they depend on."""
    return host.cached(_folder_name(f"packages-{architecture}", suite, packages),
                       lambda root: _fill(architecture, suite, packages, root))


def bind_to_libraries(folder: Path, root: Path) -> None:
    """Makes the programs in a folder run with the C library of `root`, and not the host's."""
    loader = next(root.glob("usr/lib/*-linux-gnu*/ld*.so.[0-9]"))
    for path in list(folder.rglob("*")):
        if host.is_elf(path) and os.access(path, os.X_OK) and ".so" not in path.name:
            program = path.rename(path.with_name(f"{path.name}.elf"))
            start = shlex.join([str(loader), "--library-path", str(loader.parent), "--argv0"])
            path.write_text(f'#!/bin/sh\nexec {start} "$0" {shlex.quote(str(program))} "$@"\n',
                            encoding="utf-8")
            path.chmod(0o755)


def newer_tools(packages: Sequence[str]) -> Path:
    """A root folder of the newer suite, whose programs run on the host without a chroot."""

    def fill(root: Path) -> None:
        _fill(host.architecture(), NEWER_SUITE, packages, root)
        bind_to_libraries(root / "usr", root)

    return host.cached(_folder_name("tools", NEWER_SUITE, packages), fill)
