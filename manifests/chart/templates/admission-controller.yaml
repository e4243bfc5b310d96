# Cluster Autoscaler adds no node for a pod whose priority is below -10.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth-node-request
value: -1
preemptionPolicy: Never
description: For the placeholder pods with which berth-controller requests nodes, which never run.
---
# The controller may create pods in a privileged namespace, so none of them may ever run. No node has the image. A
# cluster that forces pulls looks it up among the official images of the runtime's default registry.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-node-requests
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
  matchConditions:
  - name: by-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:berth-controller'
  validations:
  - expression: >-
      object.spec.containers.all(container, container.image == 'berth-placeholder') &&
      !has(object.spec.initContainers) && !has(object.spec.volumes) &&
      object.spec.?priorityClassName.orValue('') == 'berth-node-request'
    reason: Forbidden
    message: >-
      berth-controller may create only pods that have the image berth-placeholder and the PriorityClass
      berth-node-request, and no volume or init container
{{ include "berth.policyBinding" (list "berth-node-requests" "Deny") }}
  {{- include "berth.matchOwnNamespace" . | nindent 2 }}
---
# RBAC cannot limit a patch to some fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-controller-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
  - name: by-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:berth-controller'
  variables:
  - name: changedLabels
    expression: >-
      (object.metadata.?labels.orValue({}).map(key, key) + oldObject.metadata.?labels.orValue({}).map(key, key))
      .filter(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
  - name: ownTaints
    expression: {{ list "berth.sh/scale-down:PreferNoSchedule" (ternary "berth.sh/dedicated:NoSchedule" "" .Values.dedicatedNodes) | compact | toJson | quote }}
  validations:
  - expression: variables.changedLabels.all(key, key == 'berth.sh/cards-seen')
    reason: Forbidden
    message: berth-controller may change only the label berth.sh/cards-seen of a node
  - expression: >-
      object.spec.?taints.orValue([]).filter(t, !(t.key + ':' + t.effect in variables.ownTaints)) ==
      oldObject.spec.?taints.orValue([]).filter(t, !(t.key + ':' + t.effect in variables.ownTaints))
    reason: Forbidden
    messageExpression: "'berth-controller may change only the taint ' + variables.ownTaints.join(' or ') + ' of a node'"
  - expression: >-
      {{- range $field := list "metadata.?annotations" "metadata.?finalizers" "metadata.?ownerReferences" "spec.?unschedulable" "spec.?providerID" }}
      dyn(object).{{ $field }} == dyn(oldObject).{{ $field }} &&
      {{- end }}
      dyn(object).spec.?podCIDRs == dyn(oldObject).spec.?podCIDRs
    reason: Forbidden
    message: berth-controller may not change the annotations, finalizers, owners, cordon, provider ID or pod CIDRs of a node
{{ include "berth.policyBinding" (list "berth-controller-nodes" "Deny") }}
