---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-controller
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - persistentvolumeclaims
  - persistentvolumes
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - berth-rewrite-requests
  resources:
  - mutatingadmissionpolicybindings
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs/status
  verbs:
  - update
- apiGroups:
  - berth.sh
  resources:
  - gpucards
  - gpunodepools
  - gpupolicies
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpucards/status
  - gpunodepools/status
  verbs:
  - patch
- apiGroups:
  - berth.sh
  resources:
  - gpupolicies/status
  - gpuworkers/status
  verbs:
  - update
- apiGroups:
  - berth.sh
  resources:
  - gpurepacks
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpuusagerecords
  verbs:
  - create
  - deletecollection
  - get
  - list
  - update
- apiGroups:
  - berth.sh
  resources:
  - gpuworkers
  verbs:
  - claim
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - namespaceusages
  verbs:
  - create
  - delete
  - list
  - update
  - watch
- apiGroups:
  - berth.sh
  resources:
  - workingsets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - resourceflavors
  - workloads
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceslices
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - podgroups
  - priorityclasses
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-controller
  namespace: berth-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - berth-device-plugins
  resources:
  - configmaps
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - berth-controller
  resources:
  - leases
  verbs:
  - update
