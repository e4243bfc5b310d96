apiVersion: berth.sh/v1alpha1
kind: GPUNodePool
metadata:
  name: l4
spec:
  autoscaler: Karpenter
  nodeSelector: {node.kubernetes.io/instance-type: g6.12xlarge}
  maxNodes: 10
  template:
    cpu: 47
    memory: 180Gi
    cards: [{model: l4, count: 4}]
