# Two teams, each with a VRAM quota for its Jobs and JobSets.
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: card-fit
spec:
  controllerName: berth.sh/card-fit
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-gpu
spec:
  # With the chart's dedicatedNodes, a flavor that has a topology needs this, since Kueue checks node taints itself.
  tolerations: [{key: berth.sh/dedicated, operator: Exists, effect: NoSchedule}]
---
# Nodes with the label and taint pool=training.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: training-pool
spec:
  nodeLabels: {pool: training}
  nodeTaints: [{key: pool, value: training, effect: NoSchedule}]
  tolerations: [{key: pool, value: training, effect: NoSchedule}]
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels: {gpu-quota: enforced}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: team-a
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: team-a}
  admissionChecksStrategy:
    admissionChecks: [{name: card-fit}]
  resourceGroups:
  - coveredResources: [berth.sh/vram, cpu, memory]
    flavors:
    - name: any-gpu
      resources:
      - {name: berth.sh/vram, nominalQuota: 40Gi}
      - {name: cpu, nominalQuota: 64}
      - {name: memory, nominalQuota: 512Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {namespace: team-a, name: default}
spec: {clusterQueue: team-a}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
  labels: {gpu-quota: enforced}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: team-b
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: team-b}
  admissionChecksStrategy:
    admissionChecks: [{name: card-fit}]
  resourceGroups:
  - coveredResources: [berth.sh/vram, cpu, memory]
    flavors:
    - name: training-pool
      resources:
      - {name: berth.sh/vram, nominalQuota: 100Gi}
      - {name: cpu, nominalQuota: 64}
      - {name: memory, nominalQuota: 512Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {namespace: team-b, name: default}
spec: {clusterQueue: team-b}
