# Every agent has the same account, and the token of each names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-agent-own-node
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [berth.sh], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [gpucards, gpucards/status]}
    - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
  - name: by-an-agent
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:berth-agent'
  variables:
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  - name: isLease
    expression: request.kind.kind == 'Lease'
  # An object's name is truncated if the node's name is very long.
  - name: hasOwnName
    expression: >-
      variables.node.size() > 200 ? object.metadata.name.contains(variables.node.substring(0, 180)) :
      variables.isLease ? object.metadata.name == 'agent-' + variables.node : object.metadata.name.startsWith(variables.node + '-')
  validations:
  - expression: variables.node != ''
    reason: Forbidden
    message: an agent needs a token that names its node, as a pod's does; outside a pod, make one with kubectl create token --bound-object-kind Node
  - expression: >-
      variables.hasOwnName && [object, oldObject].all(o, o == null ||
        (variables.isLease ? dyn(o).spec.?holderIdentity : dyn(o).spec.?nodeName).orValue('') == variables.node)
    reason: Forbidden
    messageExpression: "'the agent of node ' + variables.node + ' may write only the GPUCards and the Lease of that node'"
{{ include "berth.policyBinding" (list "berth-agent-own-node" "Deny") }}
