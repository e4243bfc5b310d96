#!/usr/bin/env bash
# Runs a command as root in namespaces and cgroups of its own, where a kubelet and a
# container runtime can use their usual paths without touching the machine.
set -euo pipefail

# Prints each hierarchy's controllers, or "unified", and this process's cgroup there.
list_hierarchies() { sed -E 's/^[0-9]+:(name=)?([^:]*):/\2 /; s/^ /unified /' /proc/self/cgroup; }
has_only_cgroup_v2() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

if [[ -z ${BERTH_NODE_SCRATCH:-} ]]; then
  ((EUID == 0)) || { echo "This test needs root." >&2 && exit 1; }
  for program in runc ip busybox; do
    command -v $program >/dev/null || { echo "Install runc, iproute2, busybox-static, buildah and containernetworking-plugins." >&2 && exit 1; }
  done
  BERTH_NODE_SCRATCH=$(mktemp -d)
  cgroups=()
  trap 'find "${cgroups[@]}" -depth -type d -delete; rm -rf "$BERTH_NODE_SCRATCH"' EXIT
  while read -r controllers path; do
    # Under v2, only the root can have both processes and children with controllers.
    if has_only_cgroup_v2; then parent=/sys/fs/cgroup; else parent=/sys/fs/cgroup/$controllers${path%/}; fi
    cgroups+=("$parent/berth-node-$$")
    mkdir "${cgroups[-1]}"
    if [[ $controllers == cpuset ]]; then cp "$parent"/cpuset.{cpus,mems} "${cgroups[-1]}"; fi
  done < <(list_hierarchies)
  export BERTH_NODE_SCRATCH
  (
    for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
    exec unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc --propagation private "$0" "$@"
  )
  exit
fi

hostname node1
ip link set lo up
ip addr add 198.18.0.1/32 dev lo
if has_only_cgroup_v2; then v2=1; fi
umount -R /sys/fs/cgroup
mount -t sysfs sysfs /sys
if [[ -n ${v2:-} ]]; then
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mkdir /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
else
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r controllers _; do
    case $controllers in
    unified) mount_options=(-t cgroup2) ;;
    systemd) mount_options=(-t cgroup -o "none,name=systemd") ;;
    *) mount_options=(-t cgroup -o "$controllers") ;;
    esac
    mount --mkdir "${mount_options[@]}" cgroup "/sys/fs/cgroup/$controllers"
  done < <(list_hierarchies)
fi
for dir in /run /usr/local/bin; do mount -t tmpfs tmpfs $dir; done
for dir in /var/lib /var/log; do
  mkdir -p "$BERTH_NODE_SCRATCH$dir"
  mount --bind "$BERTH_NODE_SCRATCH$dir" $dir
done
# The kubelet would set these for the whole machine, so it is shown files that have its values already.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
# Not exec: as PID 1, this shell reaps the runtime's orphans.
TMPDIR=$BERTH_NODE_SCRATCH "$@"
exit
