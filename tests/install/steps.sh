# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# What scripts/check-install does inside a fresh root. Usage: bash steps.sh FUNCTION [ARGUMENT...]
set -euxo pipefail
export DEBIAN_FRONTEND=noninteractive
# shellcheck source=../../scripts/lib/packages.sh
. /steps/packages.sh

install() {
	apt-get update -qq
	apt-get install -y -qq --no-install-recommends "$@"
}

# The roots share it, and the demo's user writes to it too.
use_compiler_cache() {
	export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=/ccache CCACHE_UMASK=0
}

fails() {
	if "$@"; then return 1; fi
}

# heavy() has three quarters of the two functions' samples, to within four sigmas.
check_report() {
	opreport -l /steps/three_to_one | tee /tmp/report
	awk '$NF == "heavy" { heavy = $1 } $NF == "light" { light = $1 }
		END { all = heavy + light
		      exit !(all >= 500 && (heavy / all - 0.75) ^ 2 < 16 * 0.75 * 0.25 / all) }' /tmp/report
	opannotate --source /steps/three_to_one >/tmp/annotated
	grep -E '^ +[0-9]+ +[0-9.]+ +:.*heavy loop' /tmp/annotated
}

main_job() {
	cd /tmp
	opcontrol --start
	/steps/three_to_one 3
	opcontrol --stop
	check_report
	opcontrol --shutdown
	operf -g /steps/three_to_one 2
	check_report
	opannotate --assembly -i heavy | grep '<heavy>:'
	ophelp -c arm/armv7-ca15 | grep CPU_CYCLES
	ocount -e page-faults true
	rm -r oprofile_data
}

use_library() {
	# shellcheck disable=SC2046
	cc -o /tmp/count_faults /steps/count_faults.c $(pkg-config --cflags --libs opscope)
	/tmp/count_faults
}

build_packages() {
	cd /source
	apt-get update -qq
	apt-get build-dep -y -qq --no-install-recommends ./
	use_compiler_cache
	dpkg-buildpackage -b --no-sign
}

use_packages() {
	# First alone, so that no other package makes up for a dependency that it lacks.
	install /steps/opscope_*.deb
	main_job
	getent passwd oprofile
	for program in $(dpkg -L opscope | sed -n 's|^/usr/bin/||p'); do
		test -e "/usr/share/man/man1/$program.1.gz" -o -e "/usr/share/man/man8/$program.8.gz"
		test -e "/usr/share/bash-completion/completions/$program"
	done

	install /steps/libopscope{0,-dev}_*.deb /steps/opscope-dkms_*.deb systemd pkg-config \
		gcc libc6-dev "linux-headers-$(dpkg --print-architecture)"
	use_library
	dkms status opscope | grep ': installed'
	for unit in /lib/systemd/system/opscope*.service; do
		systemd-analyze verify --man=no "$unit"
		test "$(systemctl is-enabled "${unit##*/}")" = disabled
	done
	systemd-analyze security --offline=yes /lib/systemd/system/opscope.service
	# For the guest.
	install clickhouse-server libcurl4
}

# Profiles are the user's data, and stay.
purge_packages() {
	apt-get purge -y -qq opscope opscope-dkms libopscope0 libopscope-dev
	fails test -e /etc/opscope
	test -z "$(find /lib/modules -name 'oprofile.ko*')"
	test -d /var/lib/oprofile/samples/current
}

# It builds where the demo does, so that one compilation serves both.
install_and_remove_source() {
	use_compiler_cache
	mkdir -p /source/build/demo/objects
	cd /source/build/demo/objects
	/source/configure
	make -j"$(nproc)"
	make install
	ldconfig
	cd /
	rm -r /source
	main_job
	use_library
}

from_tarball() {
	local package needed=()
	for package in "${BUILD_PACKAGES[@]}"; do
		[[ $package == @(autoconf|automake|libtool) ]] || needed+=("$package")
	done
	install "${needed[@]}"
	mkdir /source
	tar -C /source --strip-components=1 -xf /opscope-*.tar.gz
	install_and_remove_source
}

from_clone() {
	install git "${BUILD_PACKAGES[@]}"
	git clone "$1" /source
	autoreconf --install /source
	install_and_remove_source
}

run_demo() {
	install sudo
	useradd --create-home user
	echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
	chown -R user: /source
	cd /source
	use_compiler_cache
	# Where the kernel lets only root profile, the demo would stop to ask.
	if (($(</proc/sys/kernel/perf_event_paranoid) > 2)); then
		scripts/demo
	else
		runuser -u user scripts/demo
	fi | tee /tmp/demo
	grep -E '^samples +% ' /tmp/demo
	grep 'Total samples for file : .*primes.c' /tmp/demo
}

run_check() {
	/source/scripts/check "$@"
}

# The guest's systemd runs this. The module is dkms's, from the package.
use_service() {
	fails systemctl is-active opscope
	for source in perf module; do
		echo "SOURCE=$source" >>/etc/opscope/daemonrc
		systemctl start opscope
		until opcontrol --status | grep 'Daemon running'; do
			systemctl is-active opscope
			sleep 1
		done
		/steps/three_to_one 3
		systemctl reload opscope
		/steps/three_to_one 3
		opcontrol --dump
		check_report
		grep "source $source" /tmp/report
		fails runuser -u nobody -- opreport
		runuser -u nobody -g oprofile -- opreport -l >/dev/null
		systemctl stop opscope
		test "$(systemctl show --property=Result --value opscope)" = success
		check_report
		opcontrol --save="$source"
	done
}

# It sends the sessions that use_service saved, to a server in the same guest.
use_push_service() {
	local url=http://127.0.0.1:8123
	systemctl start clickhouse-server
	until opexport --init-fleet=$url; do
		systemctl is-active clickhouse-server
		sleep 2
	done
	printf '%s\n' OPSCOPE_FLEET_URL=$url 'OPSCOPE_FLEET_OPTIONS=--label zone=eu' >/etc/opscope/fleet
	chmod 600 /etc/opscope/fleet
	systemctl start opscope-push
	until opreport --fleet=$url -l label:zone=eu >/tmp/report && grep -w heavy /tmp/report; do
		systemctl is-active opscope-push
		sleep 2
	done
	systemctl stop opscope-push
	test "$(systemctl show --property=Result --value opscope-push)" = success
}

# A running daemon must not be left with another version's symbolizer, or with none.
upgrade_and_remove_service() {
	local before
	dpkg --force-confold --install /steps/opscope_*.deb
	fails systemctl is-active opscope
	fails systemctl is-active opscope-push
	systemctl start opscope
	before=$(systemctl show --property=MainPID --value opscope)
	dpkg --force-confold --install /steps/opscope_*.deb
	systemctl is-active opscope
	test "$(systemctl show --property=MainPID --value opscope)" != "$before"
	dpkg --remove opscope
	fails systemctl is-active opscope
}

"$@"
