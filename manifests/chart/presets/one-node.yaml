# One node: a home lab or a Jetson. A standby would only use memory, and keep the node from draining.
scheduler:
  replicas: 1
controller:
  replicas: 1
