{{/* A cluster has one Berth, so names do not carry the release's. */}}
{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "berth.metadata" -}}
name: berth-{{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "berth.labels" .name | nindent 2 }}
{{- end }}

{{/* What every component's pod has. It takes root and name. */}}
{{- define "berth.pod" -}}
{{- $values := index .root.Values .name -}}
serviceAccountName: berth-{{ .name }}
priorityClassName: {{ $values.priorityClassName | quote }}
nodeSelector:
  {{- merge (dict) $values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
tolerations:
  {{- append ($values.tolerations | default list) (dict "key" "berth.sh/dedicated" "operator" "Exists" "effect" "NoSchedule") | toYaml | nindent 2 }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What every component's container has. It takes root, name, args, and probe as an httpGet. */}}
{{- define "berth.container" -}}
{{- $values := index .root.Values .name -}}
{{- $image := .root.Values.image -}}
name: {{ .name }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
command: [berth-{{ .name }}]
args:
  {{- concat .args $values.extraArgs | toYaml | nindent 2 }}
env:
- name: POD_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
- name: NODE_NAME
  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
ports:
- {name: metrics, containerPort: 8443}
startupProbe: {httpGet: {{ toJson .probe }}, periodSeconds: 2, failureThreshold: 150, timeoutSeconds: 5}
readinessProbe: {httpGet: {{ toJson .probe }}, timeoutSeconds: 5}
livenessProbe: {httpGet: {{ toJson .probe }}, failureThreshold: 6, timeoutSeconds: 5}
resources:
  {{- toYaml $values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* A component that elects a leader. It takes what berth.container does, and may take config. */}}
{{- define "berth.deployment" -}}
{{- $replicas := int (index .root.Values .name).replicas -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels:
      {{- include "berth.labels" .name | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" .name | nindent 8 }}
      {{- with .config }}
      annotations:
        checksum/config: {{ toYaml . | sha256sum | quote }}
      {{- end }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "berth.labels" .name | nindent 18 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - {{ include "berth.container" . | nindent 8 | trim }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      {{- if .config }}
        volumeMounts:
        - {name: config, mountPath: /etc/berth, readOnly: true}
      volumes:
      - {name: config, configMap: {name: berth-{{ .name }}}}
      {{- end }}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.labels" .name | nindent 6 }}
{{- end }}
{{- end }}
