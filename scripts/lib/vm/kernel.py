# SPDX-License-Identifier: GPL-2.0-or-later
"""The guests' kernels: Debian's own, and one built from Debian's source with lockdep."""

import hashlib
import lzma
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import debian, host
from .targets import Target, host_architecture

# What follows a dash is a variant of the target's flavour: arm64 has one with 16 KB pages.
SERIES = ("6.1", "6.12", "6.12-16k")
DEBUG_CONFIG = Path(__file__).with_name("debug-kernel.config")

# Nine tenths of a kernel package, and of no use on these machines.
_UNUSED_MODULES = ("sound", "drivers/gpu", "drivers/media", "drivers/net", "drivers/infiniband")


@dataclass(frozen=True)
class Kernel:
    release: str
    image: Path
    headers: Path
    modules: Path
    make_settings: tuple[str, ...]

    def module(self, name: str) -> bytes | None:
        """One of the kernel's own modules; None if it is built in."""
        pattern = name.replace("-", "_").replace("_", "[-_]") + ".ko"
        for path in self.modules.rglob(pattern + "*"):
            data = path.read_bytes()
            return lzma.decompress(data) if path.suffix == ".xz" else data
        built_in = (self.modules / "modules.builtin").read_text(encoding="ascii")
        if re.search(f"/{pattern}$", built_in, re.MULTILINE):
            return None
        raise host.Failure(f"Linux {self.release} has no module {name}")


def _find_release(source: debian.Archive, target: Target, series: str) -> str:
    version, dash, variant = series.partition("-")
    flavour = target.kernel_flavour + dash + variant
    for meta_package in (f"linux-image-{version}-{flavour}", f"linux-image-{flavour}"):
        for package in source.dependencies(meta_package):
            if package.startswith(f"linux-image-{version}."):
                return package.removeprefix("linux-image-")
    raise host.Failure(
        f"the host's package sources have no Linux {series} for {target.architecture}; "
        "Debian 12 with its security updates has"
    )


def _unpack_debian_kernel(target: Target, series: str, root: Path) -> None:
    with debian.archive(target.architecture) as source:
        release = _find_release(source, target, series)
        headers = f"linux-headers-{release}"
        needed = source.dependencies(headers)
        common = [name for name in needed if name.endswith("-common")]
        source.unpack([f"linux-image-{release}", headers, *common], root)
    with debian.archive(host_architecture()) as source:
        source.unpack([name for name in needed if name.startswith("linux-kbuild")], root)

    makefile = root / "usr/src" / headers / "Makefile"
    text = makefile.read_text(encoding="ascii")
    makefile.write_text(text.replace(" /usr/src/", f" {root}/usr/src/"), encoding="utf-8")
    for unused in _UNUSED_MODULES:
        for folder in root.glob(f"**/lib/modules/*/kernel/{unused}"):
            shutil.rmtree(folder)


def debian_kernel(target: Target, series: str) -> Kernel:
    root = host.cached(
        f"linux-{series}-{target.name}", lambda root: _unpack_debian_kernel(target, series, root)
    )
    image = next(root.glob("boot/vmlinu[xz]-*"))
    release = image.name.partition("-")[2]
    return Kernel(
        release=release,
        image=image,
        headers=root / f"usr/src/linux-headers-{release}",
        modules=next(path.parent for path in root.glob("**/lib/modules/*/modules.builtin")),
        make_settings=(f"CROSS_COMPILE={target.triplet}-", "CONFIG_DEBUG_INFO_BTF_MODULES="),
    )


def _build_debug_kernel(series: str, settings: tuple[str, ...], root: Path) -> None:
    host.require_packages(["bc", "bison", "flex", "gcc", "libc6-dev", "xz-utils"])
    with tempfile.TemporaryDirectory(dir=root) as download:
        with debian.archive(host_architecture()) as source:
            source.unpack([f"linux-source-{series}"], Path(download))
        tarball = Path(download) / f"usr/src/linux-source-{series}.tar.xz"
        host.run(["tar", "-xf", tarball, "--strip-components=1", "-C", root])
    make = ["make", "-s", host.JOBS, *settings]
    host.run([*make, f"KCONFIG_ALLCONFIG={DEBUG_CONFIG}", "allnoconfig"], cwd=root)
    host.run([*make, "zImage", "modules"], cwd=root)


def debug_kernel(target: Target, series: str) -> Kernel:
    if target.name != "armv7":
        raise host.Failure("--debug-kernel is for the armv7 target")
    settings = ("ARCH=arm", f"CROSS_COMPILE={target.triplet}-")
    digest = hashlib.sha256(DEBUG_CONFIG.read_bytes()).hexdigest()[:12]
    root = host.cached(
        f"linux-{series}-debug-{digest}", lambda root: _build_debug_kernel(series, settings, root)
    )
    return Kernel(
        release=(root / "include/config/kernel.release").read_text(encoding="ascii").strip(),
        image=root / "arch/arm/boot/zImage",
        headers=root,
        modules=root,
        make_settings=settings,
    )
