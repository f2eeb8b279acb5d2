# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian packages of any architecture, unpacked into the cache and never installed on the host."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import host

# Fetching the lists costs more than most downloads do, but old ones name files that are gone.
_LIST_LIFETIME_SECONDS = 3600


class Archive:
    """The host's package sources, seen through an apt state of our own."""

    def __init__(self, architecture: str, state: Path) -> None:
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
        self._options = [f"-o{key}={value}" for key, value in settings.items()]
        updated = state / "updated"
        if not updated.exists() or time.time() - updated.stat().st_mtime > _LIST_LIFETIME_SECONDS:
            self._apt("apt-get", "update")
            updated.touch()

    def _apt(self, tool: str, *arguments: str) -> str:
        return host.run([tool, *self._options, *arguments], cwd=self._state / "archives")

    def dependencies(self, package: str) -> list[str]:
        """The package's direct dependencies; none if there is no such package."""
        try:
            listing = self._apt("apt-cache", "depends", package)
        except host.Failure:
            return []
        return re.findall(r"Depends: ([^\s<]+)", listing)

    def unpack(self, packages: Sequence[str], root: Path) -> None:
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
def archive(architecture: str) -> Iterator[Archive]:
    state = host.CACHE / f"apt-{architecture}"
    with host.locked(state):
        try:
            yield Archive(architecture, state)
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


def tree(architecture: str, packages: Sequence[str]) -> Path:
    """A root folder that holds the packages and all that they depend on."""
    names = sorted(set(packages))

    def fill(root: Path) -> None:
        with archive(architecture) as source:
            source.unpack_with_dependencies(names, root)
        _make_links_relative(root)

    digest = hashlib.sha256(" ".join(names).encode()).hexdigest()[:12]
    return host.cached(f"packages-{architecture}-{digest}", fill)
