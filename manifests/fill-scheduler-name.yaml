# Generated from manifests/chart by `make generate`. Do not edit.
---
# Many charts cannot set schedulerName, so a pod that requests berth.sh resources gets it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-scheduler-name
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: requests-a-card-from-the-default-scheduler
    expression: >-
      object.spec.schedulerName == 'default-scheduler' &&
      (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('berth.sh/')))
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '[JSONPatch{op: "add", path: "/spec/schedulerName", value: "berth"}]'
---
# It does not depend on dedicatedNodes, so that pods still start while that value changes.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-toleration
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: requests-a-card-without-the-toleration
    expression: >-
      (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('berth.sh/'))) &&
      !object.spec.?tolerations.orValue([]).exists(t, t.?effect.orValue('') in ['', 'NoSchedule'] &&
        t.?key.orValue('') in ['', 'berth.sh/dedicated'] && t.?value.orValue('') == '')
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        (has(object.spec.tolerations) ? [] : [JSONPatch{op: "add", path: "/spec/tolerations", value: []}]) +
        [JSONPatch{op: "add", path: "/spec/tolerations/-", value: {"key": "berth.sh/dedicated", "operator": "Exists", "effect": "NoSchedule"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-scheduler-name
spec:
  policyName: berth-scheduler-name
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-toleration
spec:
  policyName: berth-toleration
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
# Turns a pod's request for a vendor's GPU resources into Berth's. Only pods change, so GitOps sees no drift.
# pkg/core/rewrite predicts the result, and test/rewritecases has the cases that both must pass.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-rewrite-requests
spec:
  failurePolicy: Ignore
  # A webhook may add the request, as KServe's does.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: requests-a-vendor-resource-and-can-be-scheduled-by-berth
    expression: >-
      (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('nvidia.com/') || name.startsWith('gpu.intel.com/'))) &&
      object.spec.?nodeName.orValue('') == '' && object.spec.schedulerName in ['default-scheduler', 'berth', 'hami-scheduler']
  variables:
  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  - name: defaultText
    expression: >-
      variables.annotations[?'berth.sh/default-vram'].orValue(
        dyn(namespaceObject).metadata.?annotations[?'berth.sh/default-vram'].orValue(''))
  # All sizes are in bytes, as doubles. This one is 0 if the annotation is absent or is not a size.
  - name: defaultVRAM
    expression: >-
      (variables.defaultText.matches('^[0-9]{1,18}([.][0-9]{1,9})?([KMGT]i|[kMGT])?$') && !quantity(variables.defaultText).isLessThan(quantity('1Mi'))) ?
        quantity(variables.defaultText).asApproximateFloat() : 0.0
  - name: product
    expression: object.spec.?nodeSelector[?'nvidia.com/gpu.product'].orValue('')
  # The profile of the instances that nvidia.com/gpu counts under the MIG strategy "single", with the prefix -MIG-.
  - name: productProfile
    expression: variables.product.find('-MIG-[0-9]+g[.][0-9]+gb([.-][a-z]+)*$')

  - name: containers
    expression: >-
      ['containers', 'initContainers'].map(field, dyn(object).spec[?field].orValue([]).transformList(index, c, {
        'name': dyn(c.name),
        'path': dyn('/spec/' + field + '/' + string(index) + '/resources/'),
        'limits': dyn(c.?resources.?limits.orValue({})),
        'amounts': dyn(c.?resources.?limits.orValue({}).transformMap(name, amount,
          name.matches('^(nvidia[.]com/(gpu|gpu[.]shared|mig-.+)|gpu[.]intel[.]com/(i915|xe))$') || name.matches('^(nvidia[.]com/(gpumem|gpumem-percentage|gpucores|priority)|gpu[.]intel[.]com/(memory[.]max|millicores|tiles))$'), quantity(amount).asApproximateFloat()))
      })).flatten()
  - name: parsed
    expression: >-
      variables.containers.map(c, {
        'container': dyn(c),
        'amounts': dyn(c.amounts),
        'devices': dyn(c.amounts.filter(name, name.matches('^(nvidia[.]com/(gpu|gpu[.]shared|mig-.+)|gpu[.]intel[.]com/(i915|xe))$') && c.amounts[name] > 0.0).map(name, string(name)).sort()),
        'isHAMi': dyn(c.amounts.exists(name, name.matches('^nvidia[.]com/gpu(mem|cores)')))
      })
  # HAMi has a default of one card.
  - name: counted
    expression: >-
      variables.parsed.map(p, {
        'parsed': dyn(p),
        'gpus': dyn(p.amounts[?'nvidia.com/gpu'].orValue(p.isHAMi ? 1.0 : 0.0)),
        'instances': dyn(p.devices.filter(name, name.startsWith('nvidia.com/mig-') && !name.endsWith('.shared'))),
        'slots': dyn(p.devices.filter(name, name.startsWith('gpu.intel.com/') || name.endsWith('.shared')))
      })
  - name: requests
    expression: variables.counted.filter(r, r.gpus > 0.0 || r.instances.size() > 0 || r.slots.size() > 0)
  # A pod stays as it is if any part of it has no clear meaning.
  - name: applies
    expression: >-
      variables.requests.size() > 0 && (variables.defaultText == '' || variables.defaultVRAM > 0.0) &&
      variables.requests.all(r,
        (r.gpus > 0.0 ? 1 : 0) + (r.instances.size() > 0 ? 1 : 0) + r.slots.size() == 1 &&
        !r.instances.exists(name, name.substring(15).contains('c.')) &&
        !r.parsed.container.limits.exists(name, name.startsWith('berth.sh/') && name != 'berth.sh/watts'))

  # Each request is one of: instances, whole cards, a budget with a total size, or a slot of unknown size.
  - name: kinds
    expression: >-
      variables.requests.map(r,
        r.instances.size() > 0 ? 'instances' :
        r.slots.size() > 0 ?
          (r.slots[0].startsWith('gpu.intel.com/') && 'gpu.intel.com/memory.max' in r.parsed.amounts ? 'intel' : 'slot') :
        r.parsed.isHAMi ? (
          r.parsed.amounts[?'nvidia.com/gpucores'].orValue(0.0) == 100.0 ? 'cards' :
          r.parsed.amounts[?'nvidia.com/gpumem'].orValue(0.0) > 0.0 ? 'hami' :
          r.parsed.amounts[?'nvidia.com/gpumem-percentage'].orValue(0.0) > 0.0 &&
            r.parsed.amounts['nvidia.com/gpumem-percentage'] < 100.0 ? 'slot-on-each-card' : 'cards') :
        variables.product.endsWith('-SHARED') ? 'slot' :
        variables.productProfile != '' ? 'single' :
        variables.defaultVRAM > 0.0 ? 'slot-on-each-card' : 'cards')
  - name: cardCounts
    expression: >-
      variables.requests.transformList(i, r, double(
        variables.kinds[i] == 'slot' ? dyn(1.0) : variables.kinds[i] == 'intel' ? r.parsed.amounts[r.slots[0]] : r.gpus))
  - name: sizes
    expression: >-
      variables.requests.transformList(i, r,
        variables.kinds[i] == 'intel' ? {'berth.sh/vram': double(r.parsed.amounts['gpu.intel.com/memory.max'])} :
        variables.kinds[i] == 'hami' ?
          {'berth.sh/vram': double(r.parsed.amounts['nvidia.com/gpumem']) * 1048576.0 * variables.cardCounts[i]} :
        !variables.kinds[i].startsWith('slot') ? {} :
        variables.defaultVRAM > 0.0 ? {'berth.sh/vram': variables.defaultVRAM * variables.cardCounts[i]} : {
          'berth.sh/vram': quantity('4Gi').asApproximateFloat() * variables.cardCounts[i],
          'berth.sh/vram-min': quantity('256Mi').asApproximateFloat() * variables.cardCounts[i]
        })
  - name: counts
    expression: >-
      variables.requests.transformList(i, r, dyn(
        variables.kinds[i] == 'instances' ?
          dyn(r.instances.transformMapEntry(index, name, {'berth.sh/' + name.substring(11): r.parsed.amounts[name]})) :
        variables.kinds[i] == 'single' ? dyn({'berth.sh/mig-' + variables.productProfile.substring(5): r.gpus}) :
        variables.kinds[i] == 'cards' ? dyn({'berth.sh/gpu': r.gpus}) :
        variables.cardCounts[i] > 1.0 ? dyn({'berth.sh/cards': variables.cardCounts[i]}) : dyn({})))

  - name: vendors
    expression: >-
      variables.requests.map(r, r.slots.exists(name, name.startsWith('gpu.intel.com/')) ? 'intel' : 'nvidia').distinct()
  - name: originalRequests
    expression: >-
      variables.requests.map(r, string(r.parsed.container.name) + ': ' + r.parsed.amounts.map(name, string(name)).sort().map(name,
        name + '=' + string(r.parsed.container.limits[name])).join(' ')).join('; ')
  # The optional admission plugin ExtendedResourceToleration may already have added these tolerations.
  - name: untoleratedKeys
    expression: >-
      variables.requests.map(r, r.parsed.devices.map(name, string(name))).flatten().distinct().filter(key,
        !object.spec.?tolerations.orValue([]).exists(t, t.?operator.orValue('') == 'Exists' &&
          t.?key.orValue('') in ['', key] && t.?effect.orValue('') in ['', 'NoSchedule']))
  mutations:
  # Defaulting has copied each limit to the requests. This is one mutation, because a second would see the changed pod.
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        !variables.applies ? [] :
        [JSONPatch{op: 'add', path: '/spec/schedulerName', value: 'berth'}] +
        (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
        [JSONPatch{op: 'add', path: '/metadata/annotations/berth.sh~1original-requests', value: variables.originalRequests}] +
        (variables.vendors.size() > 1 || 'berth.sh/card-selector' in variables.annotations ? [] :
          [JSONPatch{op: 'add', path: '/metadata/annotations/berth.sh~1card-selector', value: 'berth.sh/vendor=' + variables.vendors[0]}]) +
        (!variables.sizes.exists(sizes, 'berth.sh/vram-min' in sizes) || 'berth.sh/right-size' in variables.annotations ? [] :
          [JSONPatch{op: 'add', path: '/metadata/annotations/berth.sh~1right-size', value: 'auto'}]) +
        (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}]) +
        variables.untoleratedKeys.map(key,
          JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': key, 'operator': 'Exists', 'effect': 'NoSchedule'}}) +
        variables.requests.transformList(i, r, ['limits/', 'requests/'].map(field, r.parsed.container.path + field).map(path,
          r.parsed.amounts.map(name, JSONPatch{op: 'remove', path: path + jsonpatch.escapeKey(name)}) +
          variables.counts[i].map(name,
            JSONPatch{op: 'add', path: path + jsonpatch.escapeKey(name), value: string(int(variables.counts[i][name]))}) +
          variables.sizes[i].map(name, JSONPatch{
            op: 'add', path: path + jsonpatch.escapeKey(name), value: string((int(variables.sizes[i][name]) + 1048575) / 1048576) + 'Mi'
          })
        ).flatten()).flatten()
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-rewrite-requests
  # The scheduler and kubectl berth read these, to predict the pods of a template.
  annotations:
    berth.sh/slot-vram: "4Gi"
    berth.sh/slot-vram-min: "256Mi"
spec:
  policyName: berth-rewrite-requests
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: berth.sh/rewrite-requests, operator: In, values: ["true"]}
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
