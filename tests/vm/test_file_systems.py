# SPDX-License-Identifier: GPL-2.0-or-later
"""A session's whole life on file systems where SQLite cannot share the index of its WAL.

The servers are in the guest too, on its loopback. Each page fault is a sample, so counts are exact.
"""
import json

from support.harness import slow

from .guest import GuestTest, in_guest

LIFE = """
    data=/mnt/data
    trap 'opcontrol --session-dir=$data --shutdown; umount -l /mnt' EXIT
    control() { opcontrol --session-dir=$data "$@"; }
    report() { name=$1; shift; opreport --session-dir=$data -l --json "$@" >$OUT/$name; }

    control --start --source=perf --event=page-faults:1:0:0:1 --image=/work/page_toucher
    page_toucher 100
    control --dump
    report recording 2>$OUT/recording.warnings
    ls $data/samples/current >$OUT/files
    oparchive --session-dir=$data -o /mnt/archive
    opreport archive:/mnt/archive -l --json >$OUT/archived

    # As if a report had it open.
    control --reset 7<$data/samples/current/profile.db
    page_toucher 200
    control --save=kept
    report saved session:kept

    page_toucher 300
    control --dump
    kill -KILL "$(cat $data/lock)"
    eventually sh -c "opcontrol --session-dir=$data --status | grep -q 'not running'"
    chmod -R a+rX $data
    su user -c "opreport --session-dir=$data -l --json" >$OUT/killed 2>$OUT/killed.warnings

    operf -d $data --no-image-cache --append -e page-faults:1:0:0:1 page_toucher 400
    operf -d $data --no-image-cache -e page-faults:1:0:0:1 page_toucher 500
    report appended session:previous
    report rotated
"""


@slow
class FileSystems(GuestTest):
    target = "x86_64"
    options = (*(f"--package={name}" for name in ("bindfs", "diod", "nfs-kernel-server")),
               *(f"--kernel-module={name}" for name in (
                   "mtdram", "jffs2", "fuse", "9p", "9pnet_fd", "nfsd", "nfsv4")))

    def assert_whole_life(self):
        touches = {name: sum(count["samples"] for row in json.loads(self.text(name))["rows"]
                             if row["symbol"] == "touch" for count in row["counts"])
                   for name in ("recording", "archived", "saved", "killed", "appended", "rotated")}
        self.assertEqual(touches, {"recording": 100, "archived": 100, "saved": 200, "killed": 300,
                                   "appended": 700, "rotated": 500})
        self.assertEqual(self.text("files").split(), ["profile.db", "profile.db-wal"])
        self.assertNotIn("cut short", self.text("recording.warnings"))
        self.assertIn("cut short", self.text("killed.warnings"))

    @in_guest("""
    mount -t jffs2 mtd0 /mnt
    """ + LIFE)
    def test_jffs2(self):
        self.assert_whole_life()

    @in_guest("""
    mkdir /tmp/fuse
    bindfs -o direct_io /tmp/fuse /mnt
    """ + LIFE)
    def test_fuse_with_direct_io(self):
        self.assert_whole_life()

    @in_guest("""
    ip link set lo up
    mkdir /tmp/9p
    mount -t tmpfs -o mode=755 exported /tmp/9p
    diod --foreground --no-auth --no-userdb --listen 127.0.0.1:564 --export /tmp/9p &
    options=trans=tcp,version=9p2000.L,uname=root,aname=/tmp/9p,access=client
    eventually mount -t 9p -o $options 127.0.0.1 /mnt
    """ + LIFE)
    def test_9p(self):
        self.assert_whole_life()

    @in_guest("""
    ip link set lo up
    mkdir -p /tmp/nfs /var/lib/nfs/v4recovery
    touch /var/lib/nfs/etab /var/lib/nfs/rmtab
    mount -t tmpfs -o mode=755 exported /tmp/nfs
    mount -t nfsd nfsd /proc/fs/nfsd
    echo 10 >/proc/fs/nfsd/nfsv4gracetime
    exportfs -i -o rw,fsid=0,no_root_squash,no_subtree_check 127.0.0.1:/tmp/nfs
    rpc.mountd --no-nfs-version 3
    rpc.nfsd --no-nfs-version 3 --host 127.0.0.1 2
    /bin/busybox mount -i -t nfs4 -o vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1 127.0.0.1:/ /mnt
    """ + LIFE)
    def test_nfs(self):
        self.assert_whole_life()
