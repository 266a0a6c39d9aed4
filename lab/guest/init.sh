#!/bin/bash
# Process 1: finishes the boot, then runs the host's commands.
set -e
# No LANG: loading a locale nearly doubles the time that a small program takes.
export PATH=/lab/bin:/usr/sbin:/usr/bin HOME=/root
# There is no udev to wait for.
export DM_DISABLE_UDEV=1

mkdir -p /dev/shm /dev/pts /run /tmp /root /mnt /var/lib /var/log /var/tmp
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mount -t tmpfs -o size=90% tmpfs /tmp
mount -t devpts devpts /dev/pts
mkdir /run/lock
ln -s /run /run/lock /var/
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
ln -s /proc/self/fd/1 /dev/stdout
ln -s /proc/self/fd/2 /dev/stderr
ln -s /proc/mounts /etc/mtab
printf '%s\n' root:x:0:0::/root:/bin/bash nobody:x:65534:65534::/:/bin/false >/etc/passwd
printf '%s\n' root:x:0: nogroup:x:65534: >/etc/group
# Programs start much faster from memory than over 9p.
cp -R /lab/work/bin /lab/bin
cd /root

# An oops ends a boot, which would otherwise hang. From here on, it is for lunproof to notice.
echo 0 >/proc/sys/kernel/panic_on_oops

modprobe virtio_console
until [[ -e $(echo /dev/vport*p1) ]]; do sleep 0.05; done
exec 3<>"$(echo /dev/vport*p1)"

# The host sends "JOB SECONDS" and gets "JOB STATUS". Output goes to files, so nothing that a job leaves
# running can hold up its answer.
set +e
while read -r job seconds <&3; do
    {
        files=/lab/work/jobs/$job
        timeout --signal=KILL "$seconds" bash "$files.sh" >>"$files.out" 2>>"$files.err" 3>&-
        echo "$job $?" >&3
    } </dev/null 2>/dev/null &
done
