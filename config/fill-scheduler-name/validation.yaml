# Generated from manifests/chart by `make generate`. Do not edit.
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
      namespaceObject.metadata.?labels[?'berth.sh/rewrite-requests'].orValue('') == 'true'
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
        'label the namespace berth.sh/rewrite-requests=true, or run kubectl berth convert on the manifest')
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
      namespaceObject.metadata.?labels[?'berth.sh/rewrite-requests'].orValue('') == 'true'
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

