# The priority of the placeholder pods that keep a Workload's or GPURepack's CPU and memory from the default scheduler.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth-reservation
  labels:
    # kubectl berth version reads this label.
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
value: 1000000000
preemptionPolicy: Never
description: For the placeholder pods of berth-scheduler, which never run.
---
# The scheduler may create pods and Jobs in a privileged namespace, so none of them may ever run.
# It cannot remove a scheduling gate, and the API server does not bind a gated pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-placeholders
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
  matchConditions:
  - name: by-the-scheduler
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:berth-scheduler'
  validations:
  - expression: >-
      (request.kind.kind == 'Pod' ? dyn(object).spec : dyn(object).spec.template.spec)
      .?schedulingGates.orValue([]).exists(gate, gate.name == 'berth.sh/placeholder')
    reason: Forbidden
    message: berth-scheduler may create only pods and Jobs that have the scheduling gate berth.sh/placeholder
{{ include "berth.policyBinding" (list "berth-placeholders" "Deny") }}
  {{- include "berth.matchOwnNamespace" . | nindent 2 }}
---
# The scheduler reads a value that is not a boolean as false.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-priority-class
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [scheduling.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [priorityclasses]}
  validations:
  - expression: object.metadata.?annotations[?'berth.sh/preemptible'].orValue('false').matches('^([tT]rue|TRUE|[fF]alse|FALSE|[tTfF01])$')
    message: annotation berth.sh/preemptible of a PriorityClass must be "true" or "false"
{{ include "berth.policyBinding" (list "berth-priority-class" "Deny") }}
