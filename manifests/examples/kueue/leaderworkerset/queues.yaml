# A team that may run services on 16 whole cards. The check and the flavor are those of ../queues.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: serving
  labels: {gpu-quota: enforced}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: serving
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: serving}
  admissionChecksStrategy:
    admissionChecks: [{name: card-fit}]
  resourceGroups:
  - coveredResources: [berth.sh/vram, cpu, memory]
    flavors:
    - name: any-gpu
      resources:
      # ../manager-config.yaml counts a whole card as 80Gi.
      - {name: berth.sh/vram, nominalQuota: 1280Gi}
      - {name: cpu, nominalQuota: 256}
      - {name: memory, nominalQuota: 4Ti}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {namespace: serving, name: default}
spec: {clusterQueue: serving}
---
# The pods of a waiting group exist, and count against a ResourceQuota. This one allows one running group of 16 cards
# and one that waits. With less, the leaders of both groups would leave no quota for the workers of either.
apiVersion: v1
kind: ResourceQuota
metadata: {namespace: serving, name: vram}
spec:
  hard:
    requests.berth.sh/gpu: 32
    requests.berth.sh/vram: 80Gi
    requests.berth.sh/sm: 0
