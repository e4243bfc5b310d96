# Talos. Install the system extension for each node's driver: xe, i915, or NVIDIA's with its container
# toolkit. NVIDIA cards need Talos 1.13 or later, which enables CDI and lists the driver's libraries in
# /etc/ld.so.cache. Add this to each GPU node's machine configuration. Before 1.14, Talos turns NRI off.
#
#   machine:
#     files:
#     - path: /etc/cri/conf.d/20-customization.part
#       op: create
#       content: |
#         [plugins."io.containerd.nri.v1.nri"]
#           disable = false
#         [plugins."io.containerd.nri.v1.nri".default_validator]
#           enable = true
#
# Talos enforces Pod Security, so the namespace needs pod-security.kubernetes.io/enforce=privileged.
agent:
  runtimeConfig: /etc/cri/containerd.toml
