---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-scheduler
rules:
- apiGroups:
  - ""
  resources:
  - limitranges
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - berth-rewrite-requests
  resources:
  - mutatingadmissionpolicybindings
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
- apiGroups:
  - berth.sh
  resources:
  - gpucards
  verbs:
  - get
  - grant
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpunodepools
  - gpuworkers
  verbs:
  - list
- apiGroups:
  - berth.sh
  resources:
  - gpupolicies
  - gpurepacks
  - workingsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpurepacks/status
  verbs:
  - update
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - resourceflavors
  - workloads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks/status
  verbs:
  - update
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - patch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-scheduler
  namespace: berth-system
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - get
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - berth-scheduler
  resources:
  - leases
  verbs:
  - get
  - update
