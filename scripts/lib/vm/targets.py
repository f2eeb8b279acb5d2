# SPDX-License-Identifier: GPL-2.0-or-later
"""The machines that can be emulated."""

from dataclasses import dataclass
from pathlib import Path

from . import debian, host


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
    # Where its programs and libraries come from.
    suite: str = debian.HOST_SUITE
    # Its PMU interrupts only under the newer suite's QEMU, which the newest kernels then get.
    prefers_newer_qemu: bool = False

    @property
    def compiler(self) -> str:
        return f"{self.triplet}-gcc"

    def newer_toolchain(self) -> Path:
        """The root folder of the compiler that the newer suite's kernels and libraries need."""
        compiler = "gcc-14-" + self.triplet.replace("_", "-")
        return debian.newer_tools([compiler, "libelf1t64", "libssl3t64", "zlib1g"])

    def newer_compiler(self) -> Path:
        return self.newer_toolchain() / "usr/bin" / f"{self.compiler}-14"

    def build_packages(self) -> list[str]:
        compiler = ["gcc", "libc6-dev"]
        if self.architecture != host.architecture():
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
            prefers_newer_qemu=True,
        ),
        Target(
            name="riscv64",
            architecture="riscv64",
            triplet="riscv64-linux-gnu",
            kernel_flavour="riscv64",
            qemu="qemu-system-riscv64",
            qemu_package="qemu-system-misc",
            machine="virt",
            cpu="rv64,sscofpmf=on",
            console="ttyS0",
            virtio_bus="mmio",
            # Not the newer suite's QEMU: 10.0.13 cannot enable the PMU's interrupt in `sie`.
            suite=debian.NEWER_SUITE,
        ),
    )
}
