#!/busybox sh
# The first process of the guest in `make test-kernel-node`. It stacks the test's files on Debian's, and starts systemd.
set -e
/busybox mkdir -p /bin /debian /files /memory /new
/busybox --install -s /bin
export PATH=/bin

for share in debian files; do
  mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 "$share" "/$share"
done
mount -t tmpfs tmpfs /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/files:/debian,upperdir=/memory/upper,workdir=/memory/work overlay /new
mkdir -p /new/dev /new/proc /new/run /new/sys /new/tmp /new/var/lib /new/var/log /new/opt/busybox
mount -t tmpfs tmpfs /new/var/lib
mount -t devtmpfs devtmpfs /new/dev
mount -t sysfs sysfs /new/sys
chroot /new /usr/bin/busybox sh -c '/usr/bin/busybox --install -s /opt/busybox'
ln -sf busybox /new/usr/bin/sh
ln -sfn /run /new/var/run

# The fake GPU driver has a render node and a dmem region, but no PCI device. The test supplies its sysfs attributes.
mount --bind /files/sys/bus/pci /new/sys/bus/pci
echo bind >/new/dev/dri/renderD128

# The test configures QEMU's user network with this subnet.
ip link set lo up
ip link set eth0 up
ip address add 10.96.0.15/24 dev eth0

exec switch_root /new /usr/lib/systemd/systemd
