apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (dict "root" . "name" "metrics") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: berth
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
{{- $metadata := dict "name" "berth" "namespace" .Release.Namespace "labels" .Values.monitoring.labels }}
{{- if .Values.monitoring.prometheus }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.labels" "metrics" | nindent 6 }}
  endpoints:
  - port: metrics
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    # Each component signs its own certificate when it starts.
    tlsConfig: {insecureSkipVerify: true}
    # A series' namespace, pod and container are the tenant's, not the agent's.
    honorLabels: true
    relabelings:
    - {sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], targetLabel: job, replacement: berth-$1}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- $recordingRules := .Files.Get "files/recording-rules.yaml" | fromYaml }}
  {{- dict "groups" (concat $alerts.groups $recordingRules.groups) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" "berth-dashboard" "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  berth.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
