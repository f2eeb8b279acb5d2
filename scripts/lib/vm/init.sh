#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=dash
# The guest's first process. It runs /etc/command, and reports to the host through virtio ports.

/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s 2>/dev/null
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root USER=root
mount -t devtmpfs dev /dev
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
hostname guest
# There is no ld.so.cache, and a library path would cost each program dozens of failed opens.
[ ! -d /usr/local/lib ] || ln -s /usr/local/lib/*.so* /lib
chmod 755 /
chown user:user /home/user
while read -r module; do
	modprobe "$module" || poweroff -f
done </etc/modules

# Emulated interrupts are slow, and perf_event would throttle itself to a few hundred a second.
echo 0 2>/dev/null >/proc/sys/kernel/perf_cpu_time_max_percent

port() {
	until name=$(grep -lx "$1" /sys/class/virtio-ports/*/name 2>/dev/null); do
		sleep 0.05
	done
	echo "/dev/$(basename "$(dirname "$name")")"
}

# A port can be opened only once, so the command gets pipes, which /dev/stdout can open again.
for stream in stdout stderr; do
	mkfifo -m 666 "/run/$stream"
done
ln -s /proc/self/fd/0 /dev/stdin
ln -s /proc/self/fd/1 /dev/stdout
ln -s /proc/self/fd/2 /dev/stderr
cat /run/stdout >"$(port stdout)" &
stdout_relay=$!
cat /run/stderr >"$(port stderr)" &
stderr_relay=$!

cd /work || exit
setsid sh -c "$(cat /etc/command)" </dev/null >/run/stdout 2>/run/stderr
status=$?

# What the command left running may hold the pipes open.
for process in /proc/[0-9]*; do
	case ${process#/proc/} in
	1 | "$stdout_relay" | "$stderr_relay") ;;
	*) [ -e "$process/exe" ] && kill -KILL "${process#/proc/}" ;;
	esac
done 2>/dev/null
wait "$stdout_relay" "$stderr_relay"

tar -c -C /work/out . >"$(port out)" &&
	echo "$status $(cat /proc/sys/kernel/tainted)" >"$(port status)"
poweroff -f
