# One queue that prefers the cluster's cards, and overflows to workers once the cluster's quota is in use.
apiVersion: v1
kind: Namespace
metadata:
  name: lab
  labels: {gpu-quota: enforced}
---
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
  name: cluster
spec: {}
---
# The label marks the flavor as one of workers. The taint keeps out the Jobs that no worker can run.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: workstation
spec:
  nodeLabels: {berth.sh/worker: "true"}
  nodeTaints: [{key: berth.sh/worker, effect: NoSchedule}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: lab
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: lab}
  admissionChecksStrategy:
    admissionChecks: [{name: card-fit}]
  resourceGroups:
  - coveredResources: [berth.sh/vram, cpu, memory]
    # Kueue assigns the first flavor that has enough unused quota.
    flavors:
    - name: cluster
      resources:
      - {name: berth.sh/vram, nominalQuota: 10Gi}
      - {name: cpu, nominalQuota: 8}
      - {name: memory, nominalQuota: 32Gi}
    - name: workstation
      resources:
      - {name: berth.sh/vram, nominalQuota: 20Gi}
      - {name: cpu, nominalQuota: 12}
      - {name: memory, nominalQuota: 48Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {namespace: lab, name: default}
spec: {clusterQueue: lab}
---
# Lets berth-controller run a worker Job on the cluster's nodes when Kueue assigns the flavor "cluster".
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: lab, name: berth-attempt-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-attempt-jobs}
subjects:
- {kind: ServiceAccount, namespace: berth-system, name: berth-controller}
