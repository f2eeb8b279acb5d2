# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=dash
# Rounds of load, start, stop and unload, under load, with CPU hotplug and a daemon that is killed.

# The objects that the module takes references to.
objects() {
	grep -E '^(filp|mm_struct) ' /proc/slabinfo
}

# Counts what the module has allocated. Once it has gone, its callers show as bare addresses.
allocations() {
	cat /sys/kernel/debug/slab/kmalloc-*/alloc_traces /proc/vmallocinfo 2>/dev/null |
		grep -cE '\[oprofile\]|^ *(0xbf[0-9a-f]{6}$|[0-9]+ 0xbf)| 0xbf[0-9a-f]{6} pages' || :
}

round() {
	local load
	mount -t tmpfs scratch /mnt
	cp churn /mnt
	sh -c 'echo $$ >/sys/fs/cgroup/load/cgroup.procs; exec /mnt/churn mappings 1000000' &
	load=$!
	load timer=$(($1 % 5 == 0))
	opcontrol --start --source=module --no-image-cache -F 200 --callgraph=$(($1 % 3 * 8))
	/mnt/churn processes 3
	if [ $(($1 % 4)) -lt 2 ]; then online 1 0 && online 1 1; fi
	if [ "$1" = 1 ]; then allocations >"$OUT/allocations_during"; fi
	if [ $(($1 % 2)) = 1 ]; then
		kill -KILL "$(cat /var/lib/oprofile/lock)"
	else
		opcontrol --stop
	fi
	kill $load
	wait $load || :
	eventually opcontrol --deinit
	[ ! -d /sys/module/oprofile ]
	eventually umount /mnt
	rm -rf /var/lib/oprofile
}

rounds() {
	mount -t debugfs nodev /sys/kernel/debug || :
	mkdir /sys/fs/cgroup/load
	objects >"$OUT/objects_before"
	for number in $(seq "$1"); do
		round "$number"
	done
	rmdir /sys/fs/cgroup/load
	eventually grep -qx 'nr_dying_descendants 0' /sys/fs/cgroup/cgroup.stat
	allocations >"$OUT/allocations_after"
	objects >"$OUT/objects_after"
}
