#!/usr/bin/env bash
# Builds a small Linux kernel with the dmem cgroup controller and the fake GPU driver, into the given directory.
# KERNEL_SUITE and KERNEL_PACKAGE choose the Debian source package.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
suite=${KERNEL_SUITE:-trixie-backports}
package=${KERNEL_PACKAGE:-linux-source-7.3}

if [[ $(uname -m) != x86_64 ]] || ! command -v dpkg-query >/dev/null; then
  echo "The kernel tests need Debian on x86-64." >&2
  exit 1
fi
missing=()
for required in bc bison debian-archive-keyring flex gcc libc6-dev libelf-dev make qemu-system-x86 xz-utils; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$required" 2>/dev/null) == installed* ]] || missing+=("$required")
done
if ((${#missing[@]} > 0)); then
  echo "Packages are missing. Run: sudo apt-get install --no-install-recommends ${missing[*]}" >&2
  exit 1
fi

mkdir -p "$1"
cd "$1"

if [[ ! -d $package ]]; then
  rm -rf download
  "$repo/hack/download-debian-packages.sh" "$suite" download "$package"
  # The source is moved into place last, so that an interrupted run leaves no partial tree.
  dpkg-deb --fsys-tarfile download/*.deb | tar -xO "./usr/src/$package.tar.xz" | tar -xJ -C download
  mv "download/$package" .
  rm -r download
fi

cd "$package"
config=$repo/test/kernel/kernel.config
if ! cmp -s "$config" .config.requested; then
  make -s KCONFIG_ALLCONFIG="$config" allnoconfig
  # Kconfig silently drops an option whose dependencies are unmet.
  if dropped=$(grep '^CONFIG_' "$config" | grep -vxFf .config); then
    echo "$package does not accept these options of $config: ${dropped//$'\n'/ }" >&2
    exit 1
  fi
  cp "$config" .config.requested
fi
grep -q testgpu drivers/misc/Makefile || echo 'obj-y += testgpu.o' >>drivers/misc/Makefile
cmp -s "$repo/test/kernel/gpu/testgpu.c" drivers/misc/testgpu.c || cp "$repo/test/kernel/gpu/testgpu.c" drivers/misc/
make -s -j"$(nproc)" bzImage
cp arch/x86/boot/bzImage usr/gen_init_cpio ..
