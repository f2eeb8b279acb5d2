# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes the "newc" archives that the kernel unpacks at boot, with root as every file's owner."""

import os
import stat
from pathlib import Path, PurePosixPath
from typing import BinaryIO


class Writer:
    """A later entry replaces an earlier one of the same name."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._folders = {PurePosixPath("/")}
        self._inode = 0

    def _padded(self, data: bytes) -> None:
        self._output.write(data)
        self._output.write(bytes(-len(data) % 4))

    def _entry(self, name: str, mode: int, data: bytes, mtime: int = 0) -> None:
        self._inode += 1
        encoded = os.fsencode(name) + b"\0"
        fields = (self._inode, mode, 0, 0, 1, mtime, len(data), 0, 0, 0, 0, len(encoded), 0)
        self._padded(b"070701" + b"".join(b"%08X" % field for field in fields) + encoded)
        self._padded(data)

    def _add(self, path: PurePosixPath, mode: int, data: bytes, mtime: int = 0) -> None:
        if path.parent not in self._folders:
            self.folder(str(path.parent))
        self._entry(str(path.relative_to("/")), mode, data, mtime)

    def folder(self, name: str, mode: int = 0o755) -> None:
        self._add(PurePosixPath(name), stat.S_IFDIR | mode, b"")
        self._folders.add(PurePosixPath(name))

    def file(self, name: str, data: bytes, mode: int = 0o644) -> None:
        self._add(PurePosixPath(name), stat.S_IFREG | mode, data)

    def copy(self, source: Path, name: str, skip: frozenset[str] = frozenset()) -> None:
        """Adds a file, a link or a whole folder, but for the names in `skip`."""
        if name in skip:
            return
        status = source.lstat()
        path = PurePosixPath(name)
        if stat.S_ISDIR(status.st_mode):
            if path not in self._folders:
                self.folder(name)
            for child in sorted(source.iterdir()):
                self.copy(child, str(path / child.name), skip)
        elif stat.S_ISLNK(status.st_mode):
            self._add(path, status.st_mode, os.fsencode(source.readlink()))
        elif stat.S_ISREG(status.st_mode):
            self._add(path, status.st_mode, source.read_bytes(), max(int(status.st_mtime), 0))

    def finish(self) -> None:
        self._entry("TRAILER!!!", 0, b"")
