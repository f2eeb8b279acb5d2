# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=dash
# In a guest: boots the root that has the packages, with systemd as a container's first process.
set -e
mount -t tmpfs -o mode=755 root /mnt
tar -C /mnt -xf root.tar
rm root.tar
cp install/steps.sh /mnt/steps
cat >/mnt/etc/systemd/system/steps.service <<'END'
[Unit]
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
ExecStart=bash /steps/steps.sh use_service
ExecStart=bash /steps/steps.sh use_push_service
ExecStart=bash /steps/steps.sh upgrade_and_remove_service
ExecStart=touch /passed
ExecStopPost=journalctl --no-pager --unit=opscope --unit=opscope-push
StandardOutput=append:/log
END
mount --rbind /dev /mnt/dev
mount --rbind /sys /mnt/sys
container=other unshare -m -p -f sh -ec 'cd /mnt; mount -t proc proc proc; mount --move . /
	exec chroot . /lib/systemd/systemd --unit=steps.service' || true
cat /mnt/log
test -e /mnt/passed
