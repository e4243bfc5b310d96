apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    # For the agent. The scheduler and the controller meet the restricted level.
    pod-security.kubernetes.io/enforce: privileged
