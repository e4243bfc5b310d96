# On a card with unified memory, the pod's memory request is what shows its budgets to every
# scheduler. The first policy reads the kind of memory from the grant.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-unified-memory
spec:
  failurePolicy: Fail
  {{- include "berth.resizeRule" `object.metadata.?annotations[?'berth.sh/grant'].orValue('').contains('"unified":true')` | nindent 2 }}
{{ include "berth.policyBinding" (list "berth-unified-memory" "Deny") }}
---
# The field is optional in a grant, and cannot be added later, so the second policy reads it from
# the GPUCard. It ignores failures, or a missing CRD would block the resize of every pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-unified-memory-by-card
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: berth.sh/v1alpha1, kind: GPUCard}
  {{- include "berth.resizeRule" `object.metadata.?annotations[?'berth.sh/grant'].orValue('').contains('"card":"' + params.metadata.name + '"')` | nindent 2 }}
{{ include "berth.policyBinding" (list "berth-unified-memory-by-card" "Deny") }}
  paramRef:
    selector:
      matchLabels: {berth.sh/unified-memory: "true"}
    parameterNotFoundAction: Allow
