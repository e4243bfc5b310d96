# Generated from manifests/chart by `make generate`. Do not edit.
---
# The priority of the placeholder pods that keep a Workload's or GPURepack's CPU and memory from the default scheduler.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth-reservation
  labels:
    # kubectl berth version reads this label.
    app.kubernetes.io/version: "v0.1.0"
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
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
  matchConditions:
  - name: by-the-scheduler
    expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-scheduler'
  validations:
  - expression: >-
      (request.kind.kind == 'Pod' ? dyn(object).spec : dyn(object).spec.template.spec)
      .?schedulingGates.orValue([]).exists(gate, gate.name == 'berth.sh/placeholder')
    reason: Forbidden
    message: berth-scheduler may create only pods and Jobs that have the scheduling gate berth.sh/placeholder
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-placeholders
spec:
  policyName: berth-placeholders
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "berth-system"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-priority-class
spec:
  policyName: berth-priority-class
  validationActions: [Deny]
---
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
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: by-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-controller'
  validations:
  - expression: >-
      object.spec.containers.all(container, container.image == 'berth-placeholder') &&
      !has(object.spec.initContainers) && !has(object.spec.volumes) &&
      object.spec.?priorityClassName.orValue('') == 'berth-node-request'
    reason: Forbidden
    message: >-
      berth-controller may create only pods that have the image berth-placeholder and the PriorityClass
      berth-node-request, and no volume or init container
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
    expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-controller'
  variables:
  - name: changedLabels
    expression: >-
      (object.metadata.?labels.orValue({}).map(key, key) + oldObject.metadata.?labels.orValue({}).map(key, key))
      .filter(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
  - name: ownTaints
    expression: "[\"berth.sh/scale-down:PreferNoSchedule\"]"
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
      dyn(object).metadata.?annotations == dyn(oldObject).metadata.?annotations &&
      dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers &&
      dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences &&
      dyn(object).spec.?unschedulable == dyn(oldObject).spec.?unschedulable &&
      dyn(object).spec.?providerID == dyn(oldObject).spec.?providerID &&
      dyn(object).spec.?podCIDRs == dyn(oldObject).spec.?podCIDRs
    reason: Forbidden
    message: berth-controller may not change the annotations, finalizers, owners, cordon, provider ID or pod CIDRs of a node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-node-requests
spec:
  policyName: berth-node-requests
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "berth-system"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-controller-nodes
spec:
  policyName: berth-controller-nodes
  validationActions: [Deny]
---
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
        (key.startsWith('berth.sh/') || key.startsWith('required-plugins.noderesource.dev') || key.startsWith('resize.berth.sh/')) &&
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
  variables:
  - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
  - {name: newAnnotations, expression: "object.metadata.?annotations.orValue({})"}
  - name: changedKeys
    expression: >-
      (variables.oldAnnotations.map(key, key) + variables.newAnnotations.map(key, key)).filter(key,
        (key.startsWith('berth.sh/') || key.startsWith('required-plugins.noderesource.dev')) && key != 'berth.sh/grant' &&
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
  - name: oldFixedText
    expression: >-
      variables.oldGrant.split(',').map(field,
        field.startsWith('"revision":') || field.startsWith('"vram":') || field.startsWith('"shrinkTarget":') ?
          field.find('[}\\]]*$') : ',' + field).join()
  - name: newFixedText
    expression: >-
      variables.newGrant.split(',').map(field,
        field.startsWith('"revision":') || field.startsWith('"vram":') || field.startsWith('"shrinkTarget":') ?
          field.find('[}\\]]*$') : ',' + field).join()
  - {name: annotations, expression: variables.newAnnotations}
  - name: containers
    expression: dyn(object).spec.containers + dyn(object).spec.?initContainers.orValue([])
  - name: resizeKeys
    expression: variables.newAnnotations.filter(key, key.startsWith('resize.berth.sh/') && variables.oldAnnotations[?key] != variables.newAnnotations[?key])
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
        (variables.oldGrant.startsWith(variables.uidPrefix) ? variables.oldGrant : '').matches('"container":"' + key.substring(16) + '"[^{}]*"mig":[{]') ?
          'the container was granted a MIG instance, which has a fixed size; replace the pod' :
        !variables.annotations[key].matches('^[0-9]{1,18}([.][0-9]{1,9})?([KMGT]i|[kMGT])?$') ?
          'the value is not a size; write one such as 4Gi' :
        quantity(variables.annotations[key]).isLessThan(quantity('1Mi')) ?
          variables.annotations[key] + ' is under 1Mi; write it with a unit, such as 4Gi or 4096Mi' :
        quantity(variables.annotations[key]).isGreaterThan(quantity(variables.limitsByResizeKey[key]['berth.sh/vram'])) ?
          variables.annotations[key] + ' is more than the berth.sh/vram limit of ' +
            variables.limitsByResizeKey[key]['berth.sh/vram'] + '; a higher limit needs a new pod' :
        '')).filter(message, !message.endsWith(': '))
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-grant-immutable
spec:
  policyName: berth-grant-immutable
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-grant-author
spec:
  policyName: berth-grant-author
  validationActions: [Deny]
---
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
    expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-agent'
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-agent-own-node
spec:
  policyName: berth-agent-own-node
  validationActions: [Deny]
---
# The default scheduler would leave such a pod pending indefinitely.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-scheduler-name
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
  - name: new-pod-may-be-invalid
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod,
        (pod.spec.schedulerName == 'default-scheduler' &&
        (pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('berth.sh/')))) &&
        (request.operation == 'CREATE' || pod != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)))
  variables:
  - name: pod
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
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
  validations:
  - expression: variables.isWorkerJob
    message: "a pod that requests berth.sh resources needs schedulerName: berth in its spec"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-scheduler-name
spec:
  policyName: berth-scheduler-name
  validationActions: [Deny]
---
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
    expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-scheduler'
  validations:
  - expression: >-
      dyn(object).metadata.?labels == dyn(oldObject).metadata.?labels &&
      dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers &&
      dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences &&
      dyn(object).?spec == dyn(oldObject).?spec &&
      (object.metadata.?annotations.orValue({}).map(key, key) + oldObject.metadata.?annotations.orValue({}).map(key, key))
      .all(key, object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key] || key in [
      'berth.sh/autoscaler-protection', 'cluster-autoscaler.kubernetes.io/scale-down-disabled', 'karpenter.sh/do-not-disrupt'])
    reason: Forbidden
    message: berth-scheduler may change only those annotations of a node that protect it from an autoscaler
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-scheduler-nodes
spec:
  policyName: berth-scheduler-nodes
  validationActions: [Deny]
---
# On a card with unified memory, the pod's memory request is what shows its budgets to every
# scheduler. The first policy reads the kind of memory from the grant.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-unified-memory
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize, pods/dynamic]}
  matchConditions:
  - name: granted-unified-memory
    expression: >-
      object.metadata.?annotations[?'berth.sh/grant'].orValue('').contains('"unified":true')
  - name: grant-is-for-this-pod
    expression: object.metadata.?annotations[?'berth.sh/grant'].orValue('').contains(object.metadata.uid)
  variables:
  - name: newInit
    expression: dyn(object).spec.?initContainers.orValue([])
  - name: newSidecars
    expression: >-
      variables.newInit.map(c, c.?restartPolicy.orValue('') == 'Always' ? quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat() : 0.0)
  # The pod-level request, or else the most that its containers request at one time.
  - name: newRequest
    expression: >-
      dyn(object).spec.?resources.?requests.?memory.hasValue() ? quantity(dyn(object).spec.?resources.?requests.?memory.orValue('0')).asApproximateFloat() :
      ([(dyn(object).spec.containers.map(c, quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()) + variables.newSidecars).sum()] +
        variables.newInit.transformList(i, c,
          ([quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()] + variables.newSidecars.transformList(j, request, j < i, request)).sum())).max()
  - name: oldInit
    expression: dyn(oldObject).spec.?initContainers.orValue([])
  - name: oldSidecars
    expression: >-
      variables.oldInit.map(c, c.?restartPolicy.orValue('') == 'Always' ? quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat() : 0.0)
  # The pod-level request, or else the most that its containers request at one time.
  - name: oldRequest
    expression: >-
      dyn(oldObject).spec.?resources.?requests.?memory.hasValue() ? quantity(dyn(oldObject).spec.?resources.?requests.?memory.orValue('0')).asApproximateFloat() :
      ([(dyn(oldObject).spec.containers.map(c, quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()) + variables.oldSidecars).sum()] +
        variables.oldInit.transformList(i, c,
          ([quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()] + variables.oldSidecars.transformList(j, request, j < i, request)).sum())).max()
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
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize, pods/dynamic]}
  matchConditions:
  - name: granted-unified-memory
    expression: >-
      object.metadata.?annotations[?'berth.sh/grant'].orValue('').contains('"card":"' + params.metadata.name + '"')
  - name: grant-is-for-this-pod
    expression: object.metadata.?annotations[?'berth.sh/grant'].orValue('').contains(object.metadata.uid)
  variables:
  - name: newInit
    expression: dyn(object).spec.?initContainers.orValue([])
  - name: newSidecars
    expression: >-
      variables.newInit.map(c, c.?restartPolicy.orValue('') == 'Always' ? quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat() : 0.0)
  # The pod-level request, or else the most that its containers request at one time.
  - name: newRequest
    expression: >-
      dyn(object).spec.?resources.?requests.?memory.hasValue() ? quantity(dyn(object).spec.?resources.?requests.?memory.orValue('0')).asApproximateFloat() :
      ([(dyn(object).spec.containers.map(c, quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()) + variables.newSidecars).sum()] +
        variables.newInit.transformList(i, c,
          ([quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()] + variables.newSidecars.transformList(j, request, j < i, request)).sum())).max()
  - name: oldInit
    expression: dyn(oldObject).spec.?initContainers.orValue([])
  - name: oldSidecars
    expression: >-
      variables.oldInit.map(c, c.?restartPolicy.orValue('') == 'Always' ? quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat() : 0.0)
  # The pod-level request, or else the most that its containers request at one time.
  - name: oldRequest
    expression: >-
      dyn(oldObject).spec.?resources.?requests.?memory.hasValue() ? quantity(dyn(oldObject).spec.?resources.?requests.?memory.orValue('0')).asApproximateFloat() :
      ([(dyn(oldObject).spec.containers.map(c, quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()) + variables.oldSidecars).sum()] +
        variables.oldInit.transformList(i, c,
          ([quantity(c.?resources.?requests.?memory.orValue('0')).asApproximateFloat()] + variables.oldSidecars.transformList(j, request, j < i, request)).sum())).max()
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-unified-memory
spec:
  policyName: berth-unified-memory
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-unified-memory-by-card
spec:
  policyName: berth-unified-memory-by-card
  validationActions: [Deny]
  paramRef:
    selector:
      matchLabels: {berth.sh/unified-memory: "true"}
    parameterNotFoundAction: Allow
---
# The scheduler would reject these requests too, but only in the events of a pod that is already pending.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-units
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
  - name: new-pod-may-be-invalid
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod,
        ((pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('berth.sh/') && (name == 'berth.sh/vram-min' ||
          name == 'berth.sh/vram' && quantity(amount).isLessThan(quantity('1Mi')) ||
          name.matches('^berth[.]sh/(gpu|cards|sm|watts|mig-.*)$') && !quantity(amount).isLessThan(quantity('1M'))))) ||
        pod.?metadata.?annotations.orValue({}).exists(key, key.startsWith('resize.berth.sh/') || key == 'berth.sh/interconnect')) &&
        (request.operation == 'CREATE' || pod != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)))
  variables:
  - name: pod
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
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
  - name: limitsWithoutUnit
    expression: >-
      variables.limits.filter(l, l.exists(name, amount, name == 'berth.sh/vram' && quantity(amount).isLessThan(quantity('1Mi'))))
  - name: containers
    expression: variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])
  - name: minimumErrors
    expression: >-
      variables.limits.transformList(index, l, 'berth.sh/vram-min' in l,
        'container "' + variables.containers[index].name + '", limit berth.sh/vram-min: ' + (
        l.exists(name, (name == 'berth.sh/gpu' || name.startsWith('berth.sh/mig-')) && quantity(l[name]).isGreaterThan(quantity('0'))) ?
          'a whole card or a MIG instance has a fixed size; remove the minimum, or use berth.sh/vram to share a card' :
        !('berth.sh/vram' in l) ?
          'berth.sh/vram is not set; add it with the maximum that the container may use' :
        quantity(l['berth.sh/vram-min']).isLessThan(quantity('1Mi')) ?
          l['berth.sh/vram-min'] + ' bytes is under 1Mi; write it with a unit, such as 1Gi or 1024Mi' :
        quantity(l['berth.sh/vram-min']).isGreaterThan(quantity(l['berth.sh/vram'])) ?
          l['berth.sh/vram-min'] + ' is more than the berth.sh/vram limit of ' + l['berth.sh/vram'] :
        '')).filter(message, !message.endsWith(': '))
  - name: annotations
    expression: variables.pod.?metadata.?annotations.orValue({})
  - name: resizeKeys
    expression: variables.annotations.filter(key, key.startsWith('resize.berth.sh/'))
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
        ''.matches('"container":"' + key.substring(16) + '"[^{}]*"mig":[{]') ?
          'the container was granted a MIG instance, which has a fixed size; replace the pod' :
        !variables.annotations[key].matches('^[0-9]{1,18}([.][0-9]{1,9})?([KMGT]i|[kMGT])?$') ?
          'the value is not a size; write one such as 4Gi' :
        quantity(variables.annotations[key]).isLessThan(quantity('1Mi')) ?
          variables.annotations[key] + ' is under 1Mi; write it with a unit, such as 4Gi or 4096Mi' :
        quantity(variables.annotations[key]).isGreaterThan(quantity(variables.limitsByResizeKey[key]['berth.sh/vram'])) ?
          variables.annotations[key] + ' is more than the berth.sh/vram limit of ' +
            variables.limitsByResizeKey[key]['berth.sh/vram'] + '; a higher limit needs a new pod' :
        '')).filter(message, !message.endsWith(': '))
  validations:
  - expression: variables.limitsWithoutUnit.size() == 0
    messageExpression: >-
      'limit berth.sh/vram is ' + variables.limitsWithoutUnit[0]['berth.sh/vram'] + ' bytes, which is under 1Mi; write it with a unit, such as 4Gi or 4096Mi'
  - expression: >-
      !variables.limits.exists(l, l.exists(name, amount, name.matches('^berth[.]sh/(gpu|cards|sm|watts|mig-.*)$') && !quantity(amount).isLessThan(quantity('1M'))))
    message: limits berth.sh/gpu, cards, sm, watts and mig-* are counts, with no unit; a size goes in berth.sh/vram
  - expression: variables.minimumErrors.size() == 0 && variables.resizeErrors.size() == 0
    messageExpression: (variables.minimumErrors + variables.resizeErrors)[0]
  - expression: variables.annotations[?'berth.sh/interconnect'].orValue('nvlink') in ['nvlink', 'pcie-switch', 'numa']
    message: annotation berth.sh/interconnect must be nvlink, pcie-switch or numa
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-spelling
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
  - name: new-pod-may-be-invalid
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod,
        (request.kind.kind != 'Pod' ||
        (pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, amount, name.matches('(?i)^(berth|breth|berht|bert|brth|beth|berh|birth|bearth|berrth)([.-][a-z]{1,3})?/') &&
        !name.matches('^berth[.]sh/(vram|vram-min|cards|gpu|sm|watts|mig-[0-9]+g[.][0-9]+gb([.-][a-z]+)*)$'))) ||
        pod.metadata.?annotations.orValue({}).exists(key, key.matches('(?i)^(berth|breth|berht|bert|brth|beth|berh|birth|bearth|berrth)([.-][a-z]{1,3})?/') &&
        !key.matches('^berth[.]sh/(card-selector|card-preference|interconnect|same-card|preemptible|right-size|deadline-bound|memory-bound|default-vram|grant|workload|original-requests)$') ||
        key.matches('^(scheduling[.](k8s[.]io|volcano[.]sh)/group-(name|min-member)$|scheduling[.]x-k8s[.]io/pod-group$|pod-group[.]scheduling[.]sigs[.]k8s[.]io|gang[.]scheduling[.]koordinator[.]sh/|yunikorn[.]apache[.]org/task-group|pod-group-name$|kai[.]scheduler/batch-min-member$)')) ||
        pod.metadata.?labels.orValue({}).exists(key, key.matches('^(scheduling[.](k8s[.]io|volcano[.]sh)/group-(name|min-member)$|scheduling[.]x-k8s[.]io/pod-group$|pod-group[.]scheduling[.]sigs[.]k8s[.]io|gang[.]scheduling[.]koordinator[.]sh/|yunikorn[.]apache[.]org/task-group|pod-group-name$|kai[.]scheduler/batch-min-member$)'))) &&
        (request.operation == 'CREATE' || pod != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)))
  variables:
  - name: pod
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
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
  - name: unknownLimits
    expression: >-
      variables.limits.map(l, l.filter(name, name.matches('(?i)^(berth|breth|berht|bert|brth|beth|berh|birth|bearth|berrth)([.-][a-z]{1,3})?/') &&
        !name.matches('^berth[.]sh/(vram|vram-min|cards|gpu|sm|watts|mig-[0-9]+g[.][0-9]+gb([.-][a-z]+)*)$'))).filter(names, names.size() > 0)
  - name: unknownAnnotations
    expression: >-
      variables.pod.?metadata.?annotations.orValue({}).filter(key, key.matches('(?i)^(berth|breth|berht|bert|brth|beth|berh|birth|bearth|berrth)([.-][a-z]{1,3})?/') &&
        !key.matches('^berth[.]sh/(card-selector|card-preference|interconnect|same-card|preemptible|right-size|deadline-bound|memory-bound|default-vram|grant|workload|original-requests)$'))
  - name: gangKeys
    expression: >-
      [variables.pod.?metadata.orValue({}), dyn(object).metadata].map(metadata,
        metadata.?labels.orValue({}).filter(key, key.matches('^(scheduling[.](k8s[.]io|volcano[.]sh)/group-(name|min-member)$|scheduling[.]x-k8s[.]io/pod-group$|pod-group[.]scheduling[.]sigs[.]k8s[.]io|gang[.]scheduling[.]koordinator[.]sh/|yunikorn[.]apache[.]org/task-group|pod-group-name$|kai[.]scheduler/batch-min-member$)')) +
        metadata.?annotations.orValue({}).filter(key, key.matches('^(scheduling[.](k8s[.]io|volcano[.]sh)/group-(name|min-member)$|scheduling[.]x-k8s[.]io/pod-group$|pod-group[.]scheduling[.]sigs[.]k8s[.]io|gang[.]scheduling[.]koordinator[.]sh/|yunikorn[.]apache[.]org/task-group|pod-group-name$|kai[.]scheduler/batch-min-member$)'))).filter(keys, keys.size() > 0)
  validations:
  - expression: "!(variables.requestsCard || variables.pod.spec.?schedulerName.orValue('') == 'berth') || variables.gangKeys.size() == 0"
    messageExpression: >-
      variables.gangKeys[0][0] + ' declares a gang to another scheduler, and Berth ignores it, so the pods may start one at a time' +
      '; queue the workload with Kueue, or use a PodGroup of Kubernetes'
  - expression: variables.unknownLimits.size() == 0
    messageExpression: >-
      'Berth has no limit ' + variables.unknownLimits[0][0] + '; it has berth.sh/vram, vram-min, cards, gpu, sm, watts and mig-<profile>'
  - expression: variables.unknownAnnotations.size() == 0
    messageExpression: >-
      'Berth has no annotation ' + variables.unknownAnnotations[0] +
      '; it has berth.sh/card-selector, card-preference, interconnect, same-card, preemptible, right-size, deadline-bound and memory-bound, and a budget is a container limit'
  - expression: >-
      request.kind.kind == 'Pod' ||
      object.metadata.?annotations.orValue({}).all(key, !key.startsWith('berth.sh/') && !key.startsWith('resize.berth.sh/'))
    messageExpression: >-
      'the annotation ' + object.metadata.annotations.filter(key, key.startsWith('berth.sh/') || key.startsWith('resize.berth.sh/'))[0] +
      ' has no effect in the metadata of a workload; move it to the pod template'
---
# A pod created with nodeName bypasses the scheduler, so it would start without its card.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-node-name
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
  - name: new-pod-may-be-invalid
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod,
        (pod.spec.?nodeName.orValue('') != '') &&
        (request.operation == 'CREATE' || pod != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)))
  variables:
  - name: pod
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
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
  validations:
  - expression: "!variables.requestsCard"
    reason: Forbidden
    message: a pod that requests berth.sh resources cannot set spec.nodeName, which skips the scheduler; remove it, and use a nodeSelector on kubernetes.io/hostname
---
# The default maxUnavailable of 25% rounds down to 0 below four replicas, so no old pod stops before
# a new one is ready. Any other value is the author's decision, and gets no warning.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-rolling-update
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  matchConditions:
  - name: new-pod-may-be-invalid
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod,
        ((pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('berth.sh/')))) &&
        (request.operation == 'CREATE' || pod != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)))
  variables:
  - name: pod
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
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
  - name: rollingUpdate
    expression: dyn(object).spec.?strategy.?rollingUpdate.orValue({})
  # With maxSurge: 0, Kubernetes raises a maxUnavailable of 0 to 1.
  - name: keepsEveryOldPod
    expression: >-
      object.spec.replicas in [1, 2, 3] && string(variables.rollingUpdate.?maxUnavailable.orValue('')) == '25%' &&
      !(string(variables.rollingUpdate.?maxSurge.orValue('')) in ['0', '0%'])
  validations:
  - expression: "!variables.keepsEveryOldPod"
    message: >-
      with fewer than 4 replicas the default strategy stops no old pod until a new one is ready, so an update waits indefinitely
      unless a card has free capacity for one more pod; set strategy.rollingUpdate.maxUnavailable to 1, or to 0 to accept that
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-units
spec:
  policyName: berth-units
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-spelling
spec:
  policyName: berth-spelling
  validationActions: [Warn]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-node-name
spec:
  policyName: berth-node-name
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-rolling-update
spec:
  policyName: berth-rolling-update
  validationActions: [Warn]
---
# The default scheduler would leave such a pod pending indefinitely. The controller lists in the ConfigMap which of the
# vendors' resources any node advertises.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-unserved-requests
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
  - name: new-pod-may-be-invalid
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod,
        ((pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('nvidia.com/') || name.startsWith('gpu.intel.com/')))) &&
        (request.operation == 'CREATE' || pod != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)))
  variables:
  - name: pod
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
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
  # These two have a list for each container, because 1.34 lacks flatten. HAMi's resources imply nvidia.com/gpu.
  - name: devices
    expression: >-
      variables.limits.map(l, l.filter(name, name.matches('^(nvidia[.]com/(gpu|gpu[.]shared|mig-.+)|gpu[.]intel[.]com/(i915|xe))$') && quantity(l[name]).isGreaterThan(quantity('0'))).map(name, string(name)) +
        (!('nvidia.com/gpu' in l) && l.exists(name, name.matches('^nvidia[.]com/gpu(mem|cores)')) ? ['nvidia.com/gpu'] : [])
      ).filter(names, names.size() > 0)
  - name: unserved
    expression: >-
      variables.devices.map(names, names.filter(name,
        has(params.data) && !(name in params.data[?'resources'].orValue('').split(' ')))).filter(names, names.size() > 0)
  - name: defaultText
    expression: >-
      variables.pod.?metadata.?annotations[?'berth.sh/default-vram'].orValue(
        dyn(namespaceObject).metadata.?annotations[?'berth.sh/default-vram'].orValue(''))
  - name: isRewriting
    expression: >-
      false
  validations:
  - expression: >-
      !variables.isRewriting || variables.devices.size() == 0 || variables.defaultText == '' ||
      (variables.defaultText.matches('^[0-9]{1,18}([.][0-9]{1,9})?([KMGT]i|[kMGT])?$') && !quantity(variables.defaultText).isLessThan(quantity('1Mi')))
    message: the annotation berth.sh/default-vram of the pod or its namespace must be a size such as 4Gi; until then, the pod is not rewritten
  # A pod has already passed the mutating policy, and a workload's pods will.
  - expression: variables.unserved.size() == 0 || (variables.isRewriting && request.kind.kind != 'Pod')
    messageExpression: >-
      'no node advertises ' + variables.unserved[0][0] + ', so the pod stays pending; ' + (variables.isRewriting ?
        'Berth could not rewrite the request, and kubectl berth explain says why' :
        'run kubectl berth convert on the manifest')
---
# Kubernetes counts an extended resource only under requests.*, and counts a rewritten pod under Berth's names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-quota-keys
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [resourcequotas]}
  variables:
  - name: keys
    expression: dyn(object).spec.?hard.orValue({}).map(key, string(key))
  - name: ignoredKeys
    expression: variables.keys.filter(key, key.matches('^(limits[.])?berth[.]sh/'))
  - name: isRewriting
    expression: >-
      false
  validations:
  - expression: variables.ignoredKeys.size() == 0
    messageExpression: >-
      'the quota key ' + variables.ignoredKeys[0] + ' limits nothing; write requests.' + variables.ignoredKeys[0].replace('limits.', '')
  - expression: >-
      !variables.isRewriting || variables.keys.exists(key, key.startsWith('requests.berth.sh/')) ||
      !variables.keys.exists(key, key.matches('^(requests|limits)[.](nvidia[.]com|gpu[.]intel[.]com)/'))
    message: >-
      pods in this namespace are rewritten to Berth's resources, so a quota on the vendor's limits nothing;
      add requests.berth.sh/vram or requests.berth.sh/gpu
---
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
      variables.defaultText == '' || (variables.defaultText.matches('^[0-9]{1,18}([.][0-9]{1,9})?([KMGT]i|[kMGT])?$') && !quantity(variables.defaultText).isLessThan(quantity('1Mi')))
    message: the annotation berth.sh/default-vram must be a size such as 4Gi; until then, pods in this namespace are not rewritten
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-namespace-settings
spec:
  policyName: berth-namespace-settings
  validationActions: [Warn]
---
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
    expression: request.userInfo.username.startsWith('system:serviceaccount:berth-system:berth-worker-')
  variables:
  - name: worker
    expression: request.userInfo.username.substring(48)
  validations:
  - expression: >-
      request.kind.kind == 'Lease' ?
        request.namespace == 'berth-system' && object.metadata.name == 'worker-' + variables.worker &&
          dyn(object).spec.?holderIdentity.orValue('') == variables.worker :
        request.?subResource.orValue('') == 'status' && object.metadata.name == variables.worker
    reason: Forbidden
    messageExpression: "'worker ' + variables.worker + ' may write only its own Lease and the status of its own GPUWorker'"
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
    expression: request.userInfo.username.startsWith('system:serviceaccount:berth-system:berth-worker-')
  variables:
  - name: worker
    expression: request.userInfo.username.substring(48)
  - name: oldClaims
    expression: oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'berth.sh/Claimed')
  - name: newClaims
    expression: object.?status.?conditions.orValue([]).filter(c, c.type == 'berth.sh/Claimed')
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
      dyn(object).metadata.?labels == dyn(oldObject).metadata.?labels
      && dyn(object).metadata.?annotations == dyn(oldObject).metadata.?annotations
      && dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers
      && dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences
    reason: Forbidden
    message: a worker may not change the metadata of a Job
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
    expression: "!request.userInfo.username.startsWith('system:serviceaccount:berth-system:berth-worker-')"
  variables:
  - name: oldClaims
    expression: oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'berth.sh/Claimed')
  - name: newClaims
    expression: object.?status.?conditions.orValue([]).filter(c, c.type == 'berth.sh/Claimed')
  validations:
  - expression: >-
      variables.newClaims == variables.oldClaims || authorizer.group('berth.sh').resource('gpuworkers').check('claim').allowed()
    reason: Forbidden
    message: the condition berth.sh/Claimed is written by workers, and otherwise needs the verb "claim" on gpuworkers.berth.sh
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
    expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-controller' && request.namespace != 'berth-system'
  validations:
  - expression: >-
      [object, oldObject].all(job, job == null || (dyn(job).metadata.?labels[?'berth.sh/attempt'].hasValue() &&
        dyn(job).metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job')))
    reason: Forbidden
    message: berth-controller may create and delete only Jobs that have the label berth.sh/attempt and belong to another Job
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
  matchConditions:
  - name: new-pod-may-be-invalid
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod,
        (true) &&
        (request.operation == 'CREATE' || pod != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)))
  variables:
  - name: pod
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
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
  validations:
  - expression: variables.isWorkerJob || !variables.managedBy.startsWith('berth.sh/')
    messageExpression: "'no controller runs a Job whose managedBy is ' + variables.managedBy + '; write berth.sh/worker'"
  - expression: >-
      !variables.isWorkerJob || variables.limits.all(l, l.all(name, !name.startsWith('nvidia.com/') && !name.startsWith('gpu.intel.com/')))
    message: a vendor's GPU resources are not rewritten for a worker, which rejects the Job; request berth.sh/vram or berth.sh/gpu
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-worker-own-objects
spec:
  policyName: berth-worker-own-objects
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-worker-jobs
spec:
  policyName: berth-worker-jobs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-claim-author
spec:
  policyName: berth-claim-author
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-attempt-jobs
spec:
  policyName: berth-attempt-jobs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-worker-requests
spec:
  policyName: berth-worker-requests
  validationActions: [Warn]
---
# The controller writes the data.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-device-plugins
  namespace: "berth-system"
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
    namespace: "berth-system"
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-quota-keys
spec:
  policyName: berth-quota-keys
  validationActions: [Warn]

