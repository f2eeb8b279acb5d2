# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=dash
# Rounds of load, start, stop and unload, under load, with CPU hotplug and a reader that is killed.

# The objects that the module takes references to.
objects() {
	grep -E '^(filp|mm_struct) ' /proc/slabinfo
}

# Lists what module code has allocated, as the number of objects and the stack. Code that has gone
# shows as bare addresses, and so does the set-up code of other modules.
allocations() {
	{
		awk '$1 ~ /^[0-9]+$/ { printf "\n%s", $1; next } { printf " %s%s", $1, $2 }' \
			/sys/kernel/debug/slab/kmalloc-*/alloc_traces
		awk '/ pages=/ { printf "\n1 %s%s", $3, $4 ~ /^\[/ ? $4 : "" }' /proc/vmallocinfo
	} | grep -E '\[oprofile\]| 0xbf'
}

# upset NUMBER: what happens while that round samples.
upset() {
	/mnt/churn processes 3
	if [ $(($1 % 4)) -lt 2 ]; then online 1 0 && online 1 1; fi
	if [ "$1" = 1 ]; then allocations >"$OUT/allocations_during"; fi
	[ "$(cat "$FS/enable")" = 1 ]
}

# Both of these are killed in odd rounds.
sample_with_daemon() {
	local event=CPU_CLOCK
	if [ -d "$FS/0" ]; then event=CPU_CYCLES; fi
	opcontrol --start --source=module --no-image-cache --event=$event:20000000 \
		--callgraph=$(($1 % 3 * 8))
	upset "$1"
	if [ $(($1 % 2)) = 1 ]; then
		kill -KILL "$(cat /var/lib/oprofile/lock)"
	else
		opcontrol --stop
	fi
	eventually opcontrol --deinit
	rm -rf /var/lib/oprofile
}

sample_with_reader() {
	local status=0
	rate 200
	put backtrace_depth $(($1 % 3 * 8))
	put stack_size $(($1 % 7 ? 65536 : 0))
	reader /dev/null sh -ec ". functions.sh; . rounds.sh; upset $1
		[ $(($1 % 2)) = 0 ] || kill -KILL \$PPID" >/dev/null || status=$?
	[ $status = $(($1 % 2 * 137)) ]
	eventually umount "$FS"
	rmmod oprofile
}

# round NUMBER daemon|reader
round() {
	local load
	mount -t tmpfs scratch /mnt
	cp churn /mnt
	sh -ec 'echo $$ >/sys/fs/cgroup/load/cgroup.procs; renice 10 $$
		exec /mnt/churn mappings 1000000' &
	load=$!
	load timer=$(($1 % 5 == 0)) boot=$(($1 % 9 == 4)) boot_count=5000000
	"sample_with_$2" "$1"
	[ ! -d /sys/module/oprofile ]
	kill $load
	wait $load || :
	eventually umount /mnt
}

# rounds COUNT N. Every Nth has the real daemon, which takes an emulator five times as long.
rounds() {
	mount -t debugfs nodev /sys/kernel/debug || :
	mkdir /sys/fs/cgroup/load
	# Reading all of the kernel's symbols would be most of a round.
	head -n 100 /proc/kallsyms >/tmp/kallsyms
	mount --bind /tmp/kallsyms /proc/kallsyms
	# The kernel keeps some of what the first use makes, such as the interrupt's descriptor.
	load && unload
	allocations >"$OUT/allocations_before"
	objects >"$OUT/objects_before"
	for number in $(seq "$1"); do
		if [ $((number % $2)) = 0 ]; then round "$number" daemon; else round "$number" reader; fi
	done
	rmdir /sys/fs/cgroup/load
	eventually grep -qx 'nr_dying_descendants 0' /sys/fs/cgroup/cgroup.stat
	allocations >"$OUT/allocations_after"
	objects >"$OUT/objects_after"
}
