#!/usr/bin/env bash
# Usage: boot-test-kernel.sh KERNEL_DIR INITRD KERNEL_ARGS QEMU_FLAG...
# Boots the test kernel, whose console is the first serial port. QEMU exits when the guest reboots or panics.
set -euo pipefail
kernel=$1 initrd=$2 kernel_args=$3
shift 3

# A host without hardware virtualization may still have a /dev/kvm, on which an ordinary kernel is slower than under
# emulation.
accelerator=(-accel tcg)
if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
  accelerator=(-accel kvm -accel tcg)
fi
exec qemu-system-x86_64 "${accelerator[@]}" -nodefaults -display none -no-reboot "$@" \
  -kernel "$kernel/bzImage" -initrd "$initrd" -append "console=ttyS0 quiet panic=-1 reboot=t $kernel_args"
