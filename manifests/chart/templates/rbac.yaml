{{- $namespace := quote .Release.Namespace }}
{{- range $program := list "scheduler" "controller" "agent" }}
{{ $.Files.Get (printf "files/rbac/%s/role.yaml" $program) | replace "namespace: berth-system" (print "namespace: " $namespace) | trim }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (dict "root" $ "name" $program) | nindent 2 }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: berth-{{ $program }}
  {{- if eq $kind "Role" }}
  namespace: {{ $namespace }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: berth-{{ $program }}}
subjects:
- {kind: ServiceAccount, namespace: {{ $namespace }}, name: berth-{{ $program }}}
{{- end }}
{{- end }}
{{- range $role := list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler-as-{{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ $role }}"}
subjects:
- {kind: ServiceAccount, namespace: {{ $namespace }}, name: berth-scheduler}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-scheduler-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, namespace: {{ $namespace }}, name: berth-scheduler}
