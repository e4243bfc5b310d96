# k3s. NRI is on. To have tenants wait for the agent after a reboot, put this in
# /var/lib/rancher/k3s/agent/etc/containerd/config-v3.toml.d/berth.toml on each GPU node,
# and restart k3s. It needs a k3s with containerd 2.2 or later. If the generated config.toml has no
# line `imports`, put it in config-v3.toml.tmpl instead, after a line {{ template "base" . }}.
#
#   [plugins."io.containerd.nri.v1.nri".default_validator]
#     enable = true
agent:
  criSocket: /run/k3s/containerd/containerd.sock
  runtimeConfig: /var/lib/rancher/k3s/agent/etc/containerd/config.toml
