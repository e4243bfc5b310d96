{{- if and .Values.dedicatedNodes (not (include "berth.canMutate" .)) }}
# This cluster cannot add the toleration, and without it the pod would wait indefinitely.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-toleration
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
    {{- include "berth.workloads" . | nindent 4 }}
  {{- include "berth.podVariables" (include "berth.requestsCard" "pod") | nindent 2 }}
  validations:
  - expression: >-
      {{- include "berth.toleratesDedicated" "variables.pod.spec" | nindent 6 }}
    message: "a pod that requests berth.sh resources needs tolerations: [{key: berth.sh/dedicated, operator: Exists, effect: NoSchedule}] in its spec"
{{ include "berth.policyBinding" (list "berth-toleration" "Deny") }}
{{- end }}
