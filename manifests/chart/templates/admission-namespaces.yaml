# Berth ignores a value of these that it does not know.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-namespace-settings
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  variables:
  - name: defaultText
    expression: object.metadata.?annotations[?'berth.sh/default-vram'].orValue('')
  validations:
  - expression: object.metadata.?labels[?'berth.sh/rewrite-requests'].orValue('true') in ['true', 'false']
    message: the label berth.sh/rewrite-requests must be true or false
  - expression: object.metadata.?labels[?'berth.sh/right-size'].orValue('auto') in ['auto', 'off']
    message: the label berth.sh/right-size must be auto or off
  - expression: >-
      variables.defaultText == '' || {{ include "berth.isSize" "variables.defaultText" }}
    message: the annotation berth.sh/default-vram must be a size such as 4Gi; until then, pods in this namespace are not rewritten
{{ include "berth.policyBinding" (list "berth-namespace-settings" "Warn") }}
