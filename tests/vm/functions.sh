# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=dash
# What the steps of the guest tests can use. A step leaves its files in $OUT.

FS=/dev/oprofile
PATH=/work:$PATH
CYCLES=0xff
if [ "$(uname -m)" = ppc64le ]; then CYCLES=0x100f0; fi

load() {
	insmod "/lib/modules/$(uname -r)/oprofile.ko" "$@" &&
		mkdir -p $FS &&
		mount -t oprofilefs nodev $FS
}

unload() {
	if [ -e $FS/enable ]; then umount $FS; fi
	if [ -d /sys/module/oprofile ]; then rmmod oprofile; fi
}

# put FILE VALUE
put() {
	echo "$2" >"$FS/$1"
}

# counter NUMBER EVENT COUNT [KERNEL USER]
counter() {
	put "$1/event" "$2"
	put "$1/count" "$3"
	put "$1/kernel" "${4:-1}"
	put "$1/user" "${5:-1}"
	put "$1/enabled" 1
}

# Loads the module with these parameters, set to about a thousand samples a second.
load_ready() {
	load "$@"
	if [ -d $FS/0 ]; then counter 0 "$CYCLES" 1000000; fi
}

# record NAME [READER OPTION]... -- COMMAND...
record() {
	local name="$1" options=
	shift
	while [ "$1" != -- ]; do
		options="$options $1"
		shift
	done
	shift
	# shellcheck disable=SC2086
	reader $options "$OUT/$name.stream" "$@" >"$OUT/$name.output"
	grep -r . $FS/stats >"$OUT/$name.stats"
}

# optest ACTION ARGUMENT CPU
optest() {
	[ -d /sys/module/optest ] || insmod /work/optest.ko
	taskset -c "$3" sh -c "echo $2 >/sys/module/optest/parameters/$1"
}

# online CPU 0|1
online() {
	echo "$2" >"/sys/devices/system/cpu/cpu$1/online"
}

fails() {
	if "$@"; then
		echo "this should have failed: $*" >&2
		return 1
	fi
}

# For what the kernel finishes in the background, such as the last close of a file.
eventually() {
	for _ in $(seq 100); do
		if "$@" 2>/dev/null; then return; fi
		sleep 0.1
	done
	"$@"
}

# Runs /work/steps/NAME, and keeps its output, status and kernel messages.
step() {
	export OUT="/work/out/$1"
	mkdir -m 777 "$OUT"
	dmesg -c >/dev/null
	sh -ec ". /work/functions.sh; . /work/steps/$1" >"$OUT/stdout" 2>"$OUT/stderr"
	echo $? >"$OUT/status"
	dmesg >"$OUT/dmesg"
	if [ -d /sys/module/optest ]; then rmmod optest 2>/dev/null; fi
	if [ -d /var/lib/oprofile ]; then opcontrol --shutdown >/dev/null 2>&1; fi
	rm -rf /var/lib/oprofile /root/.oprofile
	unload
}
