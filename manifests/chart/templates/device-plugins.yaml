# The controller writes the data.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-device-plugins
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-unserved-requests
spec:
  policyName: berth-unserved-requests
  validationActions: [Warn]
  paramRef:
    name: berth-device-plugins
    namespace: {{ quote .Release.Namespace }}
    parameterNotFoundAction: Allow
{{ include "berth.policyBinding" (list "berth-quota-keys" "Warn") }}
