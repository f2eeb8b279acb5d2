# SPDX-License-Identifier: GPL-2.0-or-later
"""The machines that can be emulated."""

from dataclasses import dataclass
from functools import cache

from . import host


@cache
def host_architecture() -> str:
    return host.run(["dpkg", "--print-architecture"]).strip()


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str  # Debian's name
    triplet: str
    kernel_flavour: str
    qemu: str
    qemu_package: str
    machine: str
    cpu: str
    console: str
    virtio_bus: str

    @property
    def compiler(self) -> str:
        return f"{self.triplet}-gcc"

    def build_packages(self) -> list[str]:
        compiler = ["gcc", "libc6-dev"]
        if self.architecture != host_architecture():
            compiler = [
                "gcc-" + self.triplet.replace("_", "-"),
                f"libc6-dev-{self.architecture}-cross",
            ]
        return [*compiler, "make", "libelf1"]

    def host_packages(self) -> list[str]:
        return [*self.build_packages(), self.qemu_package, "device-tree-compiler"]


TARGETS = {
    target.name: target
    for target in (
        Target(
            name="armv7",
            architecture="armhf",
            triplet="arm-linux-gnueabihf",
            kernel_flavour="armmp",
            qemu="qemu-system-arm",
            qemu_package="qemu-system-arm",
            machine="virt,highmem=off",
            cpu="cortex-a15",
            console="ttyAMA0",
            virtio_bus="mmio",
        ),
        Target(
            name="arm64",
            architecture="arm64",
            triplet="aarch64-linux-gnu",
            kernel_flavour="arm64",
            qemu="qemu-system-aarch64",
            qemu_package="qemu-system-arm",
            machine="virt",
            cpu="cortex-a57",
            console="ttyAMA0",
            virtio_bus="mmio",
        ),
        Target(
            name="x86_64",
            architecture="amd64",
            triplet="x86_64-linux-gnu",
            kernel_flavour="amd64",
            qemu="qemu-system-x86_64",
            qemu_package="qemu-system-x86",
            machine="pc",
            cpu="qemu64",
            console="ttyS0",
            virtio_bus="pci",
        ),
        Target(
            name="ppc64le",
            architecture="ppc64el",
            triplet="powerpc64le-linux-gnu",
            kernel_flavour="powerpc64le",
            qemu="qemu-system-ppc64",
            qemu_package="qemu-system-ppc",
            machine="pseries,x-vof=on,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken,"
            "cap-ccf-assist=off",
            cpu="power9",
            console="hvc0",
            virtio_bus="pci",
        ),
    )
}
