{{/* Binds a policy. The arguments are its name and an action. */}}
{{- define "berth.policyBinding" -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ index . 0 }}
spec:
  policyName: {{ index . 0 }}
  validationActions: [{{ index . 1 }}]
{{- end }}

{{/*
Limits a binding to Berth's namespace. In a policy, the API server would parse the selector for every write to any
namespaced object, before it compares the resource.
*/}}
{{- define "berth.matchOwnNamespace" -}}
matchResources:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "berth.newPods" -}}
- {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
{{- end }}

{{- define "berth.workloads" -}}
- {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
- {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
{{- end }}

{{/* CEL for the pod, or pod template, of the object that it is given. */}}
{{- define "berth.podOf" -}}
(request.kind.kind == 'Pod' ? dyn({{ . }}) : request.kind.kind == 'CronJob' ? dyn({{ . }}).spec.jobTemplate.spec.template : dyn({{ . }}).spec.template)
{{- end }}

{{/*
The match condition and the variables of a policy for pods and workloads. A workload from before the policy can still be
scaled and deleted.

The argument is CEL about `pod` that must be true whenever a validation can fail. It should be false for most pods: for
each request that matches, the API server evaluates every validation, and then every messageExpression with its
variables again. It also evaluates all of a policy's match conditions, so they are joined into one.
*/}}
{{- define "berth.podVariables" -}}
matchConditions:
- name: new-pod-may-be-invalid
  expression: >-
    [{{ include "berth.podOf" "object" }}].exists(pod,
      ({{ . | indent 6 | trim }}) &&
      (request.operation == 'CREATE' || pod != {{ include "berth.podOf" "oldObject" }}))
variables:
- name: pod
  expression: >-
    {{ include "berth.podOf" "object" }}
- name: limits
  expression: >-
    (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).map(c, c.?resources.?limits.orValue({}))
- name: requestsCard
  expression: variables.limits.exists(l, l.exists(name, name.startsWith('berth.sh/')))
- name: managedBy
  expression: >-
    request.kind.kind == 'Job' ? dyn(object).spec.?managedBy.orValue('') :
    request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.?managedBy.orValue('') : ''
- name: isWorkerJob
  expression: variables.managedBy == 'berth.sh/worker'
{{- end }}

{{/* The variables oldClaims and newClaims, which list a Job's conditions of the type berth.sh/Claimed. */}}
{{- define "berth.claimVariables" -}}
- name: oldClaims
  expression: oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'berth.sh/Claimed')
- name: newClaims
  expression: object.?status.?conditions.orValue([]).filter(c, c.type == 'berth.sh/Claimed')
{{- end }}

{{- define "berth.canMutate" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}true{{ end }}
{{- end }}

{{/* CEL for the memory request, in bytes, of the container or pod spec that it is given. */}}
{{- define "berth.memoryRequestOf" -}}
quantity({{ . }}.?resources.?requests.?memory.orValue('0')).asApproximateFloat()
{{- end }}

{{/* The part of a policy that keeps a pod's memory request above its budgets. It takes CEL that selects the pods. */}}
{{- define "berth.resizeRule" -}}
matchConstraints:
  resourceRules:
  - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize, pods/dynamic]}
matchConditions:
- name: granted-unified-memory
  expression: >-
    {{ . }}
- name: grant-is-for-this-pod
  expression: object.metadata.?annotations[?'berth.sh/grant'].orValue('').contains(object.metadata.uid)
variables:
{{- range $name, $pod := dict "old" "oldObject" "new" "object" }}
- name: {{ $name }}Init
  expression: dyn({{ $pod }}).spec.?initContainers.orValue([])
- name: {{ $name }}Sidecars
  expression: >-
    variables.{{ $name }}Init.map(c, c.?restartPolicy.orValue('') == 'Always' ? {{ include "berth.memoryRequestOf" "c" }} : 0.0)
# The pod-level request, or else the most that its containers request at one time.
- name: {{ $name }}Request
  expression: >-
    dyn({{ $pod }}).spec.?resources.?requests.?memory.hasValue() ? {{ include "berth.memoryRequestOf" (printf "dyn(%s).spec" $pod) }} :
    ([(dyn({{ $pod }}).spec.containers.map(c, {{ include "berth.memoryRequestOf" "c" }}) + variables.{{ $name }}Sidecars).sum()] +
      variables.{{ $name }}Init.transformList(i, c,
        ([{{ include "berth.memoryRequestOf" "c" }}] + variables.{{ $name }}Sidecars.transformList(j, request, j < i, request)).sum())).max()
{{- end }}
# A burstable container counts its limit, which follows its guaranteed budget in the grant.
- name: budgets
  expression: >-
    object.metadata.annotations['berth.sh/grant'].findAll('"vram":[0-9]+(,"burstLimit":[0-9]+)?').map(fields,
      double(fields.substring(fields.lastIndexOf(':') + 1))).sum()
validations:
- expression: variables.newRequest >= variables.oldRequest || variables.newRequest >= variables.budgets
  reason: Forbidden
  messageExpression: >-
    'this pod has budgets of ' + string(int(variables.budgets / 1048576.0)) +
    'Mi in unified memory, which its memory request must cover; to lower both, replace the pod'
{{- end }}

{{/*
The variable resizeErrors, which has a message for each invalid annotation in variables.resizeKeys. It reads
variables.annotations and variables.containers. The argument is CEL for the pod's grant annotation.
*/}}
{{- define "berth.resizeErrors" -}}
- name: limitsByResizeKey
  expression: >-
    variables.containers.transformMapEntry(index, c, {'resize.berth.sh/' + c.name: c.?resources.?limits.orValue({})})
- name: resizeErrors
  expression: >-
    variables.resizeKeys.map(key, 'annotation ' + key + ': ' + (
      !(key in variables.limitsByResizeKey) ?
        'the pod has no such container; end the key with the name of a container that has berth.sh/vram' :
      !('berth.sh/vram' in variables.limitsByResizeKey[key]) ?
        'only a container with berth.sh/vram can be resized; a whole card or a MIG instance has a fixed size' :
      {{ . }}.matches('"container":"' + key.substring(16) + '"[^{}]*"mig":[{]') ?
        'the container was granted a MIG instance, which has a fixed size; replace the pod' :
      !variables.annotations[key].matches({{ include "berth.sizePattern" . }}) ?
        'the value is not a size; write one such as 4Gi' :
      quantity(variables.annotations[key]).isLessThan(quantity('1Mi')) ?
        variables.annotations[key] + ' is under 1Mi; write it with a unit, such as 4Gi or 4096Mi' :
      quantity(variables.annotations[key]).isGreaterThan(quantity(variables.limitsByResizeKey[key]['berth.sh/vram'])) ?
        variables.annotations[key] + ' is more than the berth.sh/vram limit of ' +
          variables.limitsByResizeKey[key]['berth.sh/vram'] + '; a higher limit needs a new pod' :
      '')).filter(message, !message.endsWith(': '))
{{- end }}

{{/* CEL that is true if a pod has a certain limit. The arguments are the pod, and CEL about `name` and `amount`. */}}
{{- define "berth.hasLimit" -}}
({{ index . 0 }}.spec.containers + {{ index . 0 }}.spec.?initContainers.orValue([])).exists(c,
  c.?resources.?limits.orValue({}).exists(name, amount, {{ index . 1 }}))
{{- end }}

{{/* CEL that is true if the pod that it is given has a berth.sh limit. */}}
{{- define "berth.requestsCard" -}}
{{ include "berth.hasLimit" (list . "name.startsWith('berth.sh/')") }}
{{- end }}

{{/* CEL that is true if the pod that it is given has a limit in the domain of a GPU vendor. */}}
{{- define "berth.requestsVendorResource" -}}
{{ include "berth.hasLimit" (list . "name.startsWith('nvidia.com/') || name.startsWith('gpu.intel.com/')") }}
{{- end }}

{{/* CEL that is true if the pod spec that it is given tolerates the taint of dedicated nodes. */}}
{{- define "berth.toleratesDedicated" -}}
{{ . }}.?tolerations.orValue([]).exists(t, t.?effect.orValue('') in ['', 'NoSchedule'] &&
  t.?key.orValue('') in ['', 'berth.sh/dedicated'] && t.?value.orValue('') == '')
{{- end }}

{{/* CEL that is true if berth-rewrite-requests applies in the namespace of the request. */}}
{{- define "berth.namespaceIsRewriting" -}}
{{- $label := "namespaceObject.metadata.?labels[?'berth.sh/rewrite-requests'].orValue('')" }}
{{- if not (include "berth.canMutate" .) }}false
{{- else if .Values.rewriteRequests.allNamespaces }}{{ $label }} != 'false' && request.namespace != 'kube-system'
{{- else }}{{ $label }} == 'true'
{{- end }}
{{- end }}

{{/* A CEL string with the pattern of a size in an annotation. */}}
{{- define "berth.sizePattern" -}}
'^[0-9]{1,18}([.][0-9]{1,9})?([KMGT]i|[kMGT])?$'
{{- end }}

{{/* CEL that is true if the string that it is given is a size of at least 1Mi. */}}
{{- define "berth.isSize" -}}
({{ . }}.matches({{ include "berth.sizePattern" . }}) && !quantity({{ . }}).isLessThan(quantity('1Mi')))
{{- end }}

{{/* The number of MiB in a chart value that ends in Mi or Gi. */}}
{{- define "berth.mebibytes" -}}
{{ mul (regexFind "^[0-9]+" .) (ternary 1024 1 (hasSuffix "Gi" .)) }}
{{- end }}
