# Generated from manifests/chart by `make generate`. Do not edit.
---
# Without these, every request of Berth's is in workload-low, where a burst of binds can delay the
# renewal of a Lease. They give each component the priority level of its counterpart in Kubernetes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-leader-election
spec:
  matchingPrecedence: 210
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-scheduler}}
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-controller}}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["*"]}
---
# There is one agent on each node, so its heartbeat shares the kubelets' level.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-agent-heartbeat
spec:
  matchingPrecedence: 410
  priorityLevelConfiguration: {name: node-high}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-agent}}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["berth-system"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-scheduler
spec:
  matchingPrecedence: 810
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-scheduler}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
