{{- $args := list "--metrics-bind-address=:8443" "--health-probe-bind-address=:8081" }}
{{- $args = append $args (print "--usage-retention-days=" .Values.usage.retentionDays) }}
{{- $args = append $args (print "--usage-labels=" (join "," .Values.usage.labels)) }}
{{- if .Values.dedicatedNodes }}
{{- $args = append $args "--dedicated-nodes" }}
{{- end }}
{{ include "berth.deployment" (dict "root" . "name" "controller" "args" $args "probe" (dict "path" "/healthz" "port" 8081)) }}
