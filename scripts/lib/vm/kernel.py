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
from .targets import Target

# What follows a dash is a variant of the target's flavour: PREEMPT_RT, or arm64's 16 KB pages.
HOST_SERIES = ("6.1", "6.1-rt", "6.12", "6.12-16k")
# The newest of the newer suite's backports, without PREEMPT_RT and with it.
NEWEST_SERIES = ("latest", "rt")
SERIES = HOST_SERIES + NEWEST_SERIES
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
    is_newest: bool = False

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


def _suite_of(series: str) -> str:
    return debian.NEWER_SUITE if series in NEWEST_SERIES else debian.HOST_SUITE


def _list_releases(source: debian.Archive, target: Target, series: str) -> list[str]:
    """Those that have headers, newest first."""
    version, _, variant = series.partition("-")
    flavour = target.kernel_flavour
    if series.endswith("rt"):
        flavour = f"rt-{flavour}"
    elif variant:
        flavour += f"-{variant}"
    start = "" if series in NEWEST_SERIES else f"{version}."
    releases = [name.removeprefix("linux-headers-")
                for name in source.names(f"linux-headers-{start}")
                if re.fullmatch(rf"linux-headers-[\d.]+(-\d+|\+deb\d+)-{flavour}", name)]
    return sorted(releases, key=lambda name: list(map(int, re.findall(r"\d+", name))), reverse=True)


def _unpack_release(target: Target, suite: str, release: str, root: Path) -> None:
    image, headers = f"linux-image-{release}", f"linux-headers-{release}"
    with debian.archive(target.architecture, suite) as source:
        needed = source.dependencies(headers)
        # From Linux 7 on, the image's package only names the packages that have its parts.
        parts = [name for name in source.dependencies(image) if name.endswith(release)]
        source.unpack([image, headers, *parts, *(name for name in needed if "-common" in name)],
                      root)
    with debian.archive(host.architecture(), suite) as source:
        source.unpack([name for name in needed if name.startswith("linux-kbuild")], root)

    makefile = root / "usr/src" / headers / "Makefile"
    text = makefile.read_text(encoding="ascii")
    makefile.write_text(re.sub("(?<=[ =])/usr/src/", lambda _: f"{root}/usr/src/", text), "utf-8")
    for unused in _UNUSED_MODULES:
        for folder in root.glob(f"**/lib/modules/*/kernel/{unused}"):
            shutil.rmtree(folder)
    if suite != debian.HOST_SUITE:
        debian.bind_to_libraries(next(root.glob("usr/lib/linux-kbuild-*")),
                                 target.newer_toolchain())


def _unpack_debian_kernel(target: Target, series: str, root: Path) -> None:
    suite = _suite_of(series)
    with debian.archive(target.architecture, suite) as source:
        releases = _list_releases(source, target, series)
    failure = host.Failure(f"Debian has no kernel '{series}' for {target.architecture} in "
                           f"{suite or 'the package sources of the host'}; see --kernel")
    # A mirror may list a release whose files it no longer has.
    for release in releases:
        try:
            return _unpack_release(target, suite, release, root)
        except host.Failure as error:
            failure = error
            shutil.rmtree(root)
            root.mkdir()
    raise failure


def default_series(target: Target) -> str:
    return HOST_SERIES[0] if target.suite == debian.HOST_SUITE else NEWEST_SERIES[0]


def debian_kernel(target: Target, series: str) -> Kernel:
    root = host.cached(
        f"linux-{series}-{target.name}", lambda root: _unpack_debian_kernel(target, series, root)
    )
    modules = next(root.glob("**/lib/modules/*/modules.builtin")).parent
    tools = [f"CROSS_COMPILE={target.triplet}-"]
    if series in NEWEST_SERIES:
        tools += [f"CC={target.newer_compiler()}",
                  f"LD={target.newer_toolchain()}/usr/bin/{target.triplet}-ld"]
    return Kernel(
        release=modules.name,
        image=[*modules.glob("vmlinu[xz]"), *root.glob("boot/vmlinu[xz]-*")][0],
        headers=root / f"usr/src/linux-headers-{modules.name}",
        modules=modules,
        make_settings=(*tools, "CONFIG_DEBUG_INFO_BTF_MODULES="),
        is_newest=series in NEWEST_SERIES,
    )


def _build_debug_kernel(series: str, settings: tuple[str, ...], root: Path) -> None:
    host.require_packages(["bc", "bison", "flex", "gcc", "libc6-dev", "xz-utils"])
    with tempfile.TemporaryDirectory(dir=root) as download:
        with debian.archive(host.architecture()) as source:
            source.unpack([f"linux-source-{series}"], Path(download))
        tarball = Path(download) / f"usr/src/linux-source-{series}.tar.xz"
        host.run(["tar", "-xf", tarball, "--strip-components=1", "-C", root])
    make = ["make", "-s", host.JOBS, *settings]
    host.run([*make, f"KCONFIG_ALLCONFIG={DEBUG_CONFIG}", "allnoconfig"], cwd=root)
    host.run([*make, "zImage", "modules"], cwd=root)


def debug_kernel(target: Target, series: str) -> Kernel:
    if target.name != "armv7" or not series.replace(".", "").isdigit():
        raise host.Failure("--debug-kernel is for the armv7 target, with --kernel=6.1 or 6.12")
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
