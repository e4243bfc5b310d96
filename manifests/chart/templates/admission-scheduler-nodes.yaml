# RBAC cannot limit a patch to some fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-scheduler-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
  - name: by-the-scheduler
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:berth-scheduler'
  validations:
  - expression: >-
      {{- range $field := list "metadata.?labels" "metadata.?finalizers" "metadata.?ownerReferences" "?spec" }}
      dyn(object).{{ $field }} == dyn(oldObject).{{ $field }} &&
      {{- end }}
      (object.metadata.?annotations.orValue({}).map(key, key) + oldObject.metadata.?annotations.orValue({}).map(key, key))
      .all(key, object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key] || key in [
      'berth.sh/autoscaler-protection', 'cluster-autoscaler.kubernetes.io/scale-down-disabled', 'karpenter.sh/do-not-disrupt'])
    reason: Forbidden
    message: berth-scheduler may change only those annotations of a node that protect it from an autoscaler
{{ include "berth.policyBinding" (list "berth-scheduler-nodes" "Deny") }}
