{{- $args := list "--secure-port=8443" }}
{{- $config := deepCopy (.Values.scheduler.config | default dict) }}
{{- if .Values.scheduler.serveDefaultProfile }}
{{- $profiles := list }}
{{- $names := list }}
{{- range $config.profiles | default (list dict) }}
{{- $profile := merge (dict) . (dict "schedulerName" "berth") }}
{{- $profiles = append $profiles $profile }}
{{- $names = append $names $profile.schedulerName }}
{{- end }}
{{- if not (has "default-scheduler" $names) }}
{{- /* Replicas are spread as kube-scheduler spreads them. */}}
{{- $spread := dict "name" "PodTopologySpread" "args" (dict "defaultingType" "System") }}
{{- $profiles = append $profiles (dict "schedulerName" "default-scheduler" "pluginConfig" (list $spread)) }}
{{- end }}
{{- $_ := set $config "profiles" $profiles }}
{{- end }}
{{- with $config }}
{{- $args = append $args "--config=/etc/berth/config.yaml" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (dict "root" $ "name" "scheduler") | nindent 2 }}
data:
  config.yaml: |
    {{- merge (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") . | toYaml | nindent 4 }}
---
{{- end }}
{{- /* A standby reads nothing until it leads, so it would never pass /readyz. */}}
{{ include "berth.deployment" (dict "root" . "name" "scheduler" "args" $args "config" $config
  "probe" (dict "path" "/livez" "port" "metrics" "scheme" "HTTPS")) }}
