{{- $args := list "--host-root=/host" "--metrics-bind-address=:8443" "--health-probe-bind-address=:8081" }}
{{- range $value := list "nriSocket" "criSocket" "runtimeConfig" "nvidiaDriverRoot" "stateDir" }}
{{- with index $.Values.agent $value }}
{{- $args = append $args (printf "--%s=%s" (kebabcase $value) .) }}
{{- end }}
{{- end }}
{{- with .Values.agent.exemptNamespaces }}
{{- $args = append $args (printf "--exempt-namespaces=%s" (join "," .)) }}
{{- end }}
{{- $agent := dict "root" . "name" "agent" "args" $args "probe" (dict "path" "/healthz" "port" 8081) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "berth.metadata" $agent | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.labels" "agent" | nindent 6 }}
  updateStrategy:
    {{- toYaml (.Values.agent.updateStrategy | default (dict "rollingUpdate" (dict "maxSurge" "10%" "maxUnavailable" 0))) | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" "agent" | nindent 8 }}
    spec:
      {{- include "berth.pod" $agent | nindent 6 }}
      # Drivers name the processes on a card by their IDs on the node.
      hostPID: true
      containers:
      - {{ include "berth.container" $agent | nindent 8 | trim }}
        # It opens cards, writes cgroups and sysfs, and reads other processes' descriptors.
        securityContext:
          privileged: true
          runAsUser: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        # A driver may be mounted, and its device nodes made, after the agent has started.
        - {name: host, mountPath: /host, mountPropagation: HostToContainer}
        - {name: dev, mountPath: /dev}
        terminationMessagePath: /tmp/termination-log
      volumes:
      - {name: host, hostPath: {path: /}}
      - {name: dev, hostPath: {path: /dev}}
