# One image contains every component. No image is published: build it with `make image`, and push it.
image:
  repository: berth
  # Empty takes the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

crds:
  # False has `helm uninstall` delete the CRDs, and with them every GPUCard, GPUPolicy, WorkingSet and usage record.
  keep: true

# True taints the nodes that have cards with berth.sh/dedicated:NoSchedule, which keeps other pods off them.
dedicatedNodes: false

# The chargeback history of `kubectl berth usage --since`.
usage:
  retentionDays: 93
  # The keys of the pod and namespace labels that are recorded, for --by label=KEY.
  labels: [team, owner, project, cost-center, environment, app, app.kubernetes.io/part-of, kueue.x-k8s.io/queue-name]

# In a namespace labeled berth.sh/rewrite-requests=true, a pod that requests nvidia.com/gpu or another vendor's resource
# becomes Berth's pod. This needs Kubernetes 1.36.
rewriteRequests:
  # True does so in every namespace but kube-system and those labeled berth.sh/rewrite-requests=false.
  allNamespaces: false
  # The burstable budget of a shared slot that has no size. Only a card with this much VRAM for budgets takes such a pod.
  sharedSlot:
    vramMin: 256Mi
    vram: 4Gi

# Of the scheduler's replicas, and of the controller's, one works and the others stand by.
scheduler:
  replicas: 2
  # A KubeSchedulerConfiguration without its apiVersion and kind. Berth's defaults fill in the rest.
  config: {}
  # True also schedules the pods of default-scheduler. kube-scheduler stands by, and takes over while Berth is down.
  serveDefaultProfile: false
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}

controller:
  replicas: 2
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}

# The agent runs on every Linux node, whatever its taints, and idles on one without cards.
# It is privileged and may list every pod, so set nodeSelector to your GPU nodes where they have a label.
agent:
  # Paths on the node. Empty has the agent use the usual ones.
  nriSocket: ""
  criSocket: ""
  runtimeConfig: ""
  nvidiaDriverRoot: ""
  stateDir: ""
  # Namespaces whose pods get NVIDIA cards without a grant, besides kube-system and the usual ones of NVIDIA's components.
  exemptNamespaces: []
  # Each new agent starts next to the old one and takes over, so that no tenant starts without its card.
  updateStrategy:
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: system-node-critical
  nodeSelector: {}
  tolerations:
  - {operator: Exists}

monitoring:
  # A ServiceMonitor and a PrometheusRule, which need the Prometheus Operator.
  prometheus: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For those three objects, such as the `release` label that a Prometheus selects by.
  labels: {}
  # Service accounts that may read the metrics, as {namespace, name}.
  readers: []
