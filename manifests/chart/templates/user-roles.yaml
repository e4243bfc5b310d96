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
{{- with .Values.monitoring.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-metrics-reader}
subjects:
{{- range . }}
- {kind: ServiceAccount, namespace: {{ quote .namespace }}, name: {{ quote .name }}}
{{- end }}
{{- end }}
