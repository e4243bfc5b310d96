{{- $isFixedKey := "key.startsWith('berth.sh/') || key.startsWith('required-plugins.noderesource.dev')" }}
# The scheduler writes a grant on the Binding, and rewrites it only to resize a budget. A pod may be
# created with one, as copies and restores are: it cannot name the new pod's UID, so Berth ignores it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-grant-immutable
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    # pods/dynamic, which is alpha in Kubernetes 1.38, can change annotations too.
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status, pods/dynamic]}
  matchConditions:
  - name: berth-annotation-changes
    expression: >-
      object.metadata.?annotations != oldObject.metadata.?annotations &&
      [object, oldObject].exists(pod, pod.metadata.?annotations.orValue({}).exists(key,
        ({{ $isFixedKey }} || key.startsWith('resize.berth.sh/')) &&
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
  variables:
  - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
  - {name: newAnnotations, expression: "object.metadata.?annotations.orValue({})"}
  - name: changedKeys
    expression: >-
      (variables.oldAnnotations.map(key, key) + variables.newAnnotations.map(key, key)).filter(key,
        ({{ $isFixedKey }}) && key != 'berth.sh/grant' &&
        variables.oldAnnotations[?key] != variables.newAnnotations[?key])
  - {name: oldGrant, expression: "variables.oldAnnotations[?'berth.sh/grant'].orValue('')"}
  - {name: newGrant, expression: "variables.newAnnotations[?'berth.sh/grant'].orValue('')"}
  - name: keepsGrant
    expression: variables.oldAnnotations[?'berth.sh/grant'] == variables.newAnnotations[?'berth.sh/grant']
  # CEL cannot parse JSON, so these rules rely on the order in which the scheduler encodes the fields.
  - name: uidPrefix
    expression: >-
      '{"podUID":"' + oldObject.metadata.uid + '",'
  - name: oldRevision
    expression: >-
      int('0' + variables.oldGrant.find('"revision":[0-9]+').find('[0-9]+'))
  - name: isNextRevision
    expression: >-
      oldObject.spec.?nodeName.orValue('') != '' && variables.oldGrant.startsWith(variables.uidPrefix) &&
      variables.newGrant.startsWith(variables.uidPrefix + '"revision":' + string(variables.oldRevision + 1) + ',"grants":')
  # The text of each grant without the fields that a resize changes.
  {{- range $name := list "old" "new" }}
  - name: {{ $name }}FixedText
    expression: >-
      variables.{{ $name }}Grant.split(',').map(field,
        field.startsWith('"revision":') || field.startsWith('"vram":') || field.startsWith('"shrinkTarget":') ?
          field.find('[}\\]]*$') : ',' + field).join()
  {{- end }}
  - {name: annotations, expression: variables.newAnnotations}
  - name: containers
    expression: dyn(object).spec.containers + dyn(object).spec.?initContainers.orValue([])
  - name: resizeKeys
    expression: variables.newAnnotations.filter(key, key.startsWith('resize.berth.sh/') && variables.oldAnnotations[?key] != variables.newAnnotations[?key])
  {{- include "berth.resizeErrors" "(variables.oldGrant.startsWith(variables.uidPrefix) ? variables.oldGrant : '')" | nindent 2 }}
  validations:
  - expression: variables.keepsGrant || authorizer.group('berth.sh').resource('gpucards').check('grant').allowed()
    reason: Forbidden
    message: >-
      annotation berth.sh/grant cannot be added, changed or removed; to change a budget, run kubectl berth resize
  - expression: variables.keepsGrant || (variables.isNextRevision && variables.oldFixedText == variables.newFixedText)
    reason: Forbidden
    message: >-
      annotation berth.sh/grant cannot be added, changed or removed, except that a resize raises its revision by 1 and
      changes vram and shrinkTarget; to change a budget, run kubectl berth resize
  - expression: variables.resizeErrors.size() == 0
    messageExpression: variables.resizeErrors[0]
  - expression: oldObject.spec.?nodeName.orValue('') == '' || !('berth.sh/grant' in variables.oldAnnotations) || variables.changedKeys.size() == 0
    reason: Forbidden
    messageExpression: "'annotation ' + variables.changedKeys[0] + ' cannot change after the pod is scheduled, because its grant was computed from it; replace the pod'"
{{ include "berth.policyBinding" (list "berth-grant-immutable" "Deny") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-grant-author
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
  validations:
  - expression: >-
      !object.metadata.?annotations[?'berth.sh/grant'].hasValue() ||
      authorizer.group('berth.sh').resource('gpucards').check('grant').allowed()
    reason: Forbidden
    message: a Binding with annotation berth.sh/grant needs the verb "grant" on gpucards.berth.sh, which berth-scheduler has
{{ include "berth.policyBinding" (list "berth-grant-author" "Deny") }}
