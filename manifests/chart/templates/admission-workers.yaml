{{- $account := printf "system:serviceaccount:%s:berth-worker-" .Release.Namespace }}
{{- $controller := printf "system:serviceaccount:%s:berth-controller" .Release.Namespace }}
# A worker's roles name its GPUWorker and its Lease. This policy holds even if a wider role is bound to the worker.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-worker-own-objects
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [berth.sh], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [gpuworkers, gpuworkers/status]}
    - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
  - name: by-a-worker
    expression: request.userInfo.username.startsWith('{{ $account }}')
  variables:
  - name: worker
    expression: request.userInfo.username.substring({{ len $account }})
  validations:
  - expression: >-
      request.kind.kind == 'Lease' ?
        request.namespace == '{{ .Release.Namespace }}' && object.metadata.name == 'worker-' + variables.worker &&
          dyn(object).spec.?holderIdentity.orValue('') == variables.worker :
        request.?subResource.orValue('') == 'status' && object.metadata.name == variables.worker
    reason: Forbidden
    messageExpression: "'worker ' + variables.worker + ' may write only its own Lease and the status of its own GPUWorker'"
{{ include "berth.policyBinding" (list "berth-worker-own-objects" "Deny") }}
---
# RBAC cannot select Jobs by their claim. pkg/core/workerjob defines the message "worker=NAME attempt=NUMBER".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-worker-jobs
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs/status]}
  matchConditions:
  - name: by-a-worker
    expression: request.userInfo.username.startsWith('{{ $account }}')
  variables:
  - name: worker
    expression: request.userInfo.username.substring({{ len $account }})
  {{- include "berth.claimVariables" . | nindent 2 }}
  # Each of these is "worker=NAME attempt=NUMBER", or empty.
  - name: oldAttempt
    expression: "variables.oldClaims.size() == 0 ? '' : variables.oldClaims[0].?message.orValue('').find('^worker=[^ ]+ attempt=[0-9]+')"
  - name: newAttempt
    expression: "variables.newClaims.size() != 1 ? '' : variables.newClaims[0].?message.orValue('').find('^worker=[^ ]+ attempt=[0-9]+')"
  - name: wasClaimed
    expression: variables.oldClaims.exists(claim, claim.status == 'True')
  - name: nextAttempt
    expression: >-
      'worker=' + variables.worker + ' attempt=' + string(variables.oldAttempt == '' ? 1 : int(variables.oldAttempt.find('[0-9]+$')) + 1)
  - name: isQueued
    expression: >-
      !oldObject.spec.?suspend.orValue(false) &&
      !oldObject.?status.?conditions.orValue([]).exists(c, c.type in ['Complete', 'Failed'] && c.status == 'True') &&
      (!oldObject.spec.template.?metadata.?labels[?'kueue.x-k8s.io/podset'].hasValue() ||
        oldObject.spec.template.spec.?nodeSelector[?'berth.sh/worker'].hasValue())
  validations:
  - expression: oldObject.spec.?managedBy.orValue('') == 'berth.sh/worker'
    reason: Forbidden
    message: a worker may write only the status of a Job whose spec.managedBy is berth.sh/worker
  - expression: >-
      !variables.wasClaimed ||
      (variables.oldAttempt.startsWith('worker=' + variables.worker + ' ') && variables.newAttempt == variables.oldAttempt)
    reason: Forbidden
    messageExpression: "'the Job is claimed by ' + variables.oldAttempt + ', and only that attempt may write its status'"
  - expression: >-
      variables.wasClaimed ||
      (variables.isQueued && variables.newAttempt == variables.nextAttempt && variables.newClaims[0].status == 'True')
    reason: Forbidden
    messageExpression: >-
      'worker ' + variables.worker + ' has not claimed the Job, and may only claim it, in its own name, while it is queued for workers'
  # Unlike that of a custom resource, the status subresource of a Job accepts changes to the metadata.
  - expression: >-
      {{- range $index, $field := list "labels" "annotations" "finalizers" "ownerReferences" }}
      {{ if $index }}&& {{ end }}dyn(object).metadata.?{{ $field }} == dyn(oldObject).metadata.?{{ $field }}
      {{- end }}
    reason: Forbidden
    message: a worker may not change the metadata of a Job
{{ include "berth.policyBinding" (list "berth-worker-jobs" "Deny") }}
---
# The built-in roles cannot write a Job's status, but a role with a wildcard can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-claim-author
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs/status]}
  matchConditions:
  - name: is-a-worker-job
    expression: oldObject.spec.?managedBy.orValue('') == 'berth.sh/worker'
  - name: not-by-a-worker
    expression: "!request.userInfo.username.startsWith('{{ $account }}')"
  variables:
  {{- include "berth.claimVariables" . | nindent 2 }}
  validations:
  - expression: >-
      variables.newClaims == variables.oldClaims || authorizer.group('berth.sh').resource('gpuworkers').check('claim').allowed()
    reason: Forbidden
    message: the condition berth.sh/Claimed is written by workers, and otherwise needs the verb "claim" on gpuworkers.berth.sh
{{ include "berth.policyBinding" (list "berth-claim-author" "Deny") }}
---
# Where berth-attempt-jobs is bound, the controller may create and delete Jobs, but only the attempts of another Job.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-attempt-jobs
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, DELETE], resources: [jobs]}
  matchConditions:
  - name: by-the-controller
    expression: request.userInfo.username == '{{ $controller }}' && request.namespace != '{{ .Release.Namespace }}'
  validations:
  - expression: >-
      [object, oldObject].all(job, job == null || (dyn(job).metadata.?labels[?'berth.sh/attempt'].hasValue() &&
        dyn(job).metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job')))
    reason: Forbidden
    message: berth-controller may create and delete only Jobs that have the label berth.sh/attempt and belong to another Job
{{ include "berth.policyBinding" (list "berth-attempt-jobs" "Deny") }}
---
# No pod is created for a worker Job, so these mistakes would otherwise appear only after a worker has claimed it, or never.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-worker-requests
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs, cronjobs]}
  {{- include "berth.podVariables" "true" | nindent 2 }}
  validations:
  - expression: variables.isWorkerJob || !variables.managedBy.startsWith('berth.sh/')
    messageExpression: "'no controller runs a Job whose managedBy is ' + variables.managedBy + '; write berth.sh/worker'"
  - expression: >-
      !variables.isWorkerJob || variables.limits.all(l, l.all(name, !name.startsWith('nvidia.com/') && !name.startsWith('gpu.intel.com/')))
    message: a vendor's GPU resources are not rewritten for a worker, which rejects the Job; request berth.sh/vram or berth.sh/gpu
{{ include "berth.policyBinding" (list "berth-worker-requests" "Warn") }}
