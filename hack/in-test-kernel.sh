#!/usr/bin/env bash
# Runs a static test binary as init on the kernel that build-test-kernel.sh left in a directory.
set -euo pipefail
kernel=$1 binary=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

printf 'dir /dev 755 0 0\nnod /dev/console 600 0 0 c 5 1\nfile /init %s 755 0 0\n' "$binary" | "$kernel/gen_init_cpio" - >"$scratch/initrd"
timeout 300 "$(dirname "$0")/boot-test-kernel.sh" "$kernel" "$scratch/initrd" "-- $*" -m 512 -nic none -serial stdio </dev/null |
  tr -d '\r' | tee "$scratch/log"
# QEMU succeeds whatever the guest did.
grep -qx 'exit status 0' "$scratch/log"
