# Beside NVIDIA's GPU Operator, which keeps managing the driver and the container toolkit.
# A card has one allocator, so set this in the Operator's own values:
#
#   devicePlugin: {enabled: false}
#
# Berth evicts its pods for the Operator's driver upgrades. To turn MIG mode on, label the node
# nvidia.com/mig.config=all-enabled. See docs/operations/gpu-operator.md.
#
# The node needs containerd 2.1 (or 1.7.30) or CRI-O 1.34, with NRI on. If the Operator does not
# install the driver, leave this preset out.
agent:
  nvidiaDriverRoot: /run/nvidia/driver
