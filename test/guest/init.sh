#!/bin/busybox sh
# The guest's first process. It prints a verdict for each suite, and powers off.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/root CI=true

mkdir -p /proc /sys /dev /tmp /var/tmp /root /etc
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd/1 /dev/stdout
ln -s /proc/self/fd/2 /dev/stderr
ip link set lo up
hostname guest
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: nogroup:x:65534: video:x:44:nobody >/etc/group
echo '+cpuset +cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control

suite() {
  name=$1
  shift
  if "$@"; then echo "suite $name: passed"; else echo "suite $name: failed"; fi
}

# The guest has no disk, and so no page cache.
suite delegated env MUSTER_TEST_UNENFORCED= host.test -test.timeout 5m -test.parallel 3 -test.skip 'PageCache|WithoutRoot'

# As in many containers: one controller, in a group that holds other programs.
crowded() (
  mkdir -p /sys/fs/cgroup/outer/crowded
  echo +memory >/sys/fs/cgroup/outer/cgroup.subtree_control
  echo 0 >/sys/fs/cgroup/outer/crowded/cgroup.procs
  sleep 3600 &
  MUSTER_TEST_UNENFORCED=cpuset,memory,pids host.test -test.timeout 5m -test.parallel 3 \
    -test.run 'Enforce|OnlyGranted|OverItsMemory|SharesKeepOff|PagesAre|Daemons|StuckKeeper|DeadKeeper'
)
suite crowded crowded

suite jobs guest.test -test.timeout 5m -inside

poweroff -f
