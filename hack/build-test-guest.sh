#!/usr/bin/env bash
# Adds the user space of a node to a directory that build-test-kernel.sh has filled: a root file system with Debian's
# systemd, runc and crun, and an initrd that mounts it. GUEST_SUITE chooses the Debian release.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
suite=${GUEST_SUITE:-trixie}
cd "$1"

if [[ ! -d root-$suite ]]; then
  rm -rf download
  "$repo/hack/download-debian-packages.sh" "$suite" download --with-dependencies \
    busybox-static crun dbus-daemon dbus-system-bus-common runc systemd
  # The packages are only unpacked, which needs no privileges. The tree is moved into place last, so that an interrupted
  # run leaves no partial one.
  for package in download/*.deb; do dpkg-deb --extract "$package" download/root; done
  for dir in bin lib lib64 sbin; do ln -sfnT "usr/$dir" "download/root/$dir"; done
  mv download/root "root-$suite"
  rm -r download
fi
ln -sfnT "root-$suite" root

./gen_init_cpio - >initrd <<END
dir /dev 755 0 0
nod /dev/console 600 0 0 c 5 1
file /busybox root/usr/bin/busybox 755 0 0
file /init $repo/test/node/testdata/guest-init.sh 755 0 0
END
