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
