# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash disable=SC2034
# The Debian packages that the scripts need, and how they are installed.

BUILD_PACKAGES=(
	gcc libc6-dev make autoconf automake libtool pkg-config
	libpopt-dev libseccomp-dev libsqlite3-dev libzstd-dev zlib1g-dev liblzma-dev
	binutils-dev libiberty-dev libdw-dev libelf-dev libxml2-dev libpfm4-dev
	libcurl4-openssl-dev
)

LINT_PACKAGES=(clang-format clang-tidy shellcheck flake8 mypy groff-base eslint)

TEST_PACKAGES=(
	python3 libcmocka-dev nodejs libdevel-nytprof-perl
	clang linux-perf bzip2 strace
	binutils-multiarch kcachegrind-converters valgrind
	gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
	gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-powerpc64le-linux-gnu libc6-dev-ppc64el-cross
	gcc-riscv64-linux-gnu libc6-dev-riscv64-cross
	g++ lld llvm dwz debuginfod xz-utils libc6-dbg clickhouse-server openssl ca-certificates
	libc6-dev-i386 lib32gcc-12-dev
	chromium golang-go golang-github-google-pprof-dev
)

# Only for scripts/check --slow.
SLOW_PACKAGES=(default-jdk-headless ntfs-3g npm firefox-esr)

# For the guest tests. scripts/vm itself installs what its target needs.
VM_PACKAGES=(sparse clang e2fsprogs)

# For scripts/bench.
BENCH_PACKAGES=(linux-perf clang g++ xz-utils python3 python3-dbg clickhouse-server)

# For scripts/fuzz and scripts/check-install.
FUZZ_PACKAGES=(clang libclang-rt-dev python3)
INSTALL_PACKAGES=(debootstrap lintian git)

# Runs a command as root: directly, or through sudo.
as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# Installs those of the given packages that are missing. All that it prints goes to stderr.
install_packages() {
	local package present missing=()
	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
		return 0
	fi
	# A package from another source may provide one of Debian's and conflict with it, as npm's do.
	present=$(dpkg-query -W -f '${db:Status-Status}, ${Package}, ${Provides},\n' | grep ^installed)
	for package in "$@"; do
		[[ $present == *", $package"[,\ ]* ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	if ((EUID != 0)) && ! command -v sudo >/dev/null; then
		echo "Packages are missing and there is no sudo. As root, run:" >&2
		echo "    apt-get install ${missing[*]}" >&2
		return 1
	fi
	echo "Installing ${missing[*]}" >&2
	# One unreachable source of someone else's need not stop us: the install says if it matters.
	as_root apt-get update -qq >&2 || true
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
		-o DPkg::Lock::Timeout=600 "${missing[@]}" >&2
}
