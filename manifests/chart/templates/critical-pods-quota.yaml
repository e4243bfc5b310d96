# Some clusters, such as GKE's, admit a pod of a critical priority class only if a quota in its
# namespace covers that class. The limit is nominal: it includes every agent and placeholder pod.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "berth.metadata" (dict "root" . "name" "critical-pods") | nindent 2 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
