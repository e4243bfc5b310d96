# Generated from manifests/chart by `make generate`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-scheduler
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-agent
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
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
kind: ClusterRole
metadata:
  name: berth-agent
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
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
  - berth.sh
  resources:
  - gpucards
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpucards/status
  verbs:
  - patch
- apiGroups:
  - berth.sh
  resources:
  - gpupolicies
  verbs:
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-scheduler}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-agent}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler-as-kube-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler-as-volume-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-scheduler
  namespace: "berth-system"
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-controller
  namespace: "berth-system"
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-agent
  namespace: "berth-system"
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-scheduler
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-scheduler}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-controller
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-controller}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-agent
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-agent}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-scheduler-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
# All that `kubectl berth` reads. It shows pods of every namespace, so it is bound to nobody by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-viewer
rules:
- {apiGroups: [berth.sh], resources: [gpucards, gpunodepools, gpupolicies, gpurepacks, gpuusagerecords, gpuworkers, namespaceusages, workingsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads, resourceflavors, admissionchecks], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth-scheduler, berth-controller], verbs: [list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicybindings], verbs: [list, watch]}
---
# Bound to berth-controller in a namespace, it lets worker Jobs that Kueue admits to the cluster's nodes run there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-attempt-jobs
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
---
# Whoever may view a namespace may read its WorkingSets and its usage.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-aggregate-to-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [berth.sh], resources: [namespaceusages, workingsets], verbs: [get, list, watch]}
---
# Deleting a WorkingSet resets its history.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-aggregate-to-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- {apiGroups: [berth.sh], resources: [workingsets], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-metrics-reader
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
