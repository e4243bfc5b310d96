{{- if include "berth.canMutate" . }}
# Many charts cannot set schedulerName, so a pod that requests berth.sh resources gets it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-scheduler-name
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
  matchConditions:
  - name: requests-a-card-from-the-default-scheduler
    expression: >-
      object.spec.schedulerName == 'default-scheduler' &&
      {{- include "berth.requestsCard" "object" | nindent 6 }}
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '[JSONPatch{op: "add", path: "/spec/schedulerName", value: "berth"}]'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-scheduler-name
spec:
  policyName: berth-scheduler-name
---
# It does not depend on dedicatedNodes, so that pods still start while that value changes.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-toleration
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
  matchConditions:
  - name: requests-a-card-without-the-toleration
    expression: >-
      {{- include "berth.requestsCard" "object" | nindent 6 }} &&
      !{{ include "berth.toleratesDedicated" "object.spec" | indent 6 | trim }}
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        (has(object.spec.tolerations) ? [] : [JSONPatch{op: "add", path: "/spec/tolerations", value: []}]) +
        [JSONPatch{op: "add", path: "/spec/tolerations/-", value: {"key": "berth.sh/dedicated", "operator": "Exists", "effect": "NoSchedule"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-toleration
spec:
  policyName: berth-toleration
---
{{- end }}
# The default scheduler would leave such a pod pending indefinitely.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-scheduler-name
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
    {{- if not (include "berth.canMutate" .) }}
    {{- include "berth.workloads" . | nindent 4 }}
    {{- end }}
  {{- include "berth.podVariables" (print "pod.spec.schedulerName == 'default-scheduler' &&\n" (include "berth.requestsCard" "pod")) | nindent 2 }}
  validations:
  - expression: variables.isWorkerJob
    message: "a pod that requests berth.sh resources needs schedulerName: berth in its spec"
{{ include "berth.policyBinding" (list "berth-scheduler-name" "Deny") }}
