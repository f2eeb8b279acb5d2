# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=dash
# What the steps of the guest tests can use. A step leaves its files in $OUT.

FS=/dev/oprofile
PATH=/work:$PATH
CPU=0
if [ -d /sys/devices/system/cpu/cpu1 ]; then CPU=1; fi
CYCLES=0xff
if [ "$(uname -m)" = x86_64 ]; then CYCLES=0x76; fi
if [ "$(uname -m)" = ppc64le ]; then CYCLES=0x100f0; fi
if [ "$(uname -m)" = riscv64 ]; then CYCLES=1; fi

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

# rate SAMPLES_A_SECOND. An emulated cycle is a nanosecond.
rate() {
	if [ -d $FS/0 ]; then
		counter 0 "$CYCLES" $((1000000000 / $1))
	else
		put timer_period $((1000000000 / $1))
	fi
}

# Loads the module with these parameters. Interrupts follow the host's clock, so at a higher rate
# they would be all that a guest on a busy host has time for.
load_ready() {
	load "$@"
	rate 250
}

# The same, with the test driver's units enabled.
load_units() {
	load_ready "$@"
	insmod /work/optest_units.ko
	put coprocessor/enabled 1
}

play() {
	echo "$*" >/sys/module/optest_units/parameters/play
}

play_file() {
	while read -r line; do play "$line"; done <"/work/$1"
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

# await_samples CPU MORE. It starts no process: under QEMU, that holds up the other CPU too.
await_samples() {
	local count="$FS/stats/cpu$1/sample_received" first now
	[ -p /run/silence ] || mkfifo /run/silence
	read -r first <"$count"
	while read -r now <"$count" && [ "$now" -lt $((first + $2)) ]; do
		# shellcheck disable=SC3045
		read -r -t 0.1 _ <>/run/silence || :
	done
}

# run_for SAMPLES COMMAND... Runs it on $CPU for that many, however much a busy host delays them.
run_for() {
	local samples="$1"
	shift
	taskset -c $CPU "$@" &
	eventually grep -q libc /proc/$!/maps
	await_samples $CPU "$samples"
	kill $!
	wait $! 2>/dev/null || :
}

three_to_one_for() {
	run_for "$1" three_to_one 100000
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
	cut -d ' ' -f 1 /proc/uptime >"$OUT/uptime"
	if [ -d /sys/module/optest ]; then rmmod optest 2>/dev/null; fi
	if [ -d /var/lib/oprofile ]; then opcontrol --shutdown >/dev/null 2>&1; fi
	if [ -d /sys/module/optest_units ]; then rmmod optest_units; fi
	rm -rf /var/lib/oprofile /root/.oprofile
	unload
}
