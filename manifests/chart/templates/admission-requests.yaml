{{- $isBudgetWithoutUnit := "name == 'berth.sh/vram' && quantity(amount).isLessThan(quantity('1Mi'))" }}
{{- $isCountWithUnit := "name.matches('^berth[.]sh/(gpu|cards|sm|watts|mig-.*)$') && !quantity(amount).isLessThan(quantity('1M'))" }}
# The scheduler would reject these requests too, but only in the events of a pod that is already pending.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-units
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
    {{- include "berth.workloads" . | nindent 4 }}
  {{- $isSuspectLimit := printf "name.startsWith('berth.sh/') && (name == 'berth.sh/vram-min' ||\n  %s ||\n  %s)" $isBudgetWithoutUnit $isCountWithUnit }}
  {{- $hasSuspectAnnotation := "pod.?metadata.?annotations.orValue({}).exists(key, key.startsWith('resize.berth.sh/') || key == 'berth.sh/interconnect')" }}
  {{- include "berth.podVariables" (printf "%s ||\n%s" (include "berth.hasLimit" (list "pod" $isSuspectLimit)) $hasSuspectAnnotation) | nindent 2 }}
  - name: limitsWithoutUnit
    expression: >-
      variables.limits.filter(l, l.exists(name, amount, {{ $isBudgetWithoutUnit }}))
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
  {{- include "berth.resizeErrors" "''" | nindent 2 }}
  validations:
  - expression: variables.limitsWithoutUnit.size() == 0
    messageExpression: >-
      'limit berth.sh/vram is ' + variables.limitsWithoutUnit[0]['berth.sh/vram'] + ' bytes, which is under 1Mi; write it with a unit, such as 4Gi or 4096Mi'
  - expression: >-
      !variables.limits.exists(l, l.exists(name, amount, {{ $isCountWithUnit }}))
    message: limits berth.sh/gpu, cards, sm, watts and mig-* are counts, with no unit; a size goes in berth.sh/vram
  - expression: variables.minimumErrors.size() == 0 && variables.resizeErrors.size() == 0
    messageExpression: (variables.minimumErrors + variables.resizeErrors)[0]
  - expression: variables.annotations[?'berth.sh/interconnect'].orValue('nvlink') in ['nvlink', 'pcie-switch', 'numa']
    message: annotation berth.sh/interconnect must be nvlink, pcie-switch or numa
{{ include "berth.policyBinding" (list "berth-units" "Deny") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-spelling
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    {{- include "berth.newPods" . | nindent 4 }}
    {{- include "berth.workloads" . | nindent 4 }}
  {{- $berthLikeDomain := "'(?i)^(berth|breth|berht|bert|brth|beth|berh|birth|bearth|berrth)([.-][a-z]{1,3})?/'" }}
  {{- $isUnknownLimit := printf "name.matches(%s) &&\n!name.matches(%s)" $berthLikeDomain "'^berth[.]sh/(vram|vram-min|cards|gpu|sm|watts|mig-[0-9]+g[.][0-9]+gb([.-][a-z]+)*)$'" }}
  {{- $isUnknownAnnotation := printf "key.matches(%s) &&\n!key.matches(%s)" $berthLikeDomain "'^berth[.]sh/(card-selector|card-preference|interconnect|same-card|preemptible|right-size|deadline-bound|memory-bound|default-vram|grant|workload|original-requests)$'" }}
  {{- /* The keys of Volcano, the Coscheduling plugin, Koordinator, YuniKorn and KAI. */}}
  {{- $gangKeys := "'^(scheduling[.](k8s[.]io|volcano[.]sh)/group-(name|min-member)$|scheduling[.]x-k8s[.]io/pod-group$|pod-group[.]scheduling[.]sigs[.]k8s[.]io|gang[.]scheduling[.]koordinator[.]sh/|yunikorn[.]apache[.]org/task-group|pod-group-name$|kai[.]scheduler/batch-min-member$)'" }}
  {{- $causes := list
    "request.kind.kind != 'Pod'"
    (include "berth.hasLimit" (list "pod" $isUnknownLimit))
    (printf "pod.metadata.?annotations.orValue({}).exists(key, %s ||\nkey.matches(%s))" $isUnknownAnnotation $gangKeys)
    (printf "pod.metadata.?labels.orValue({}).exists(key, key.matches(%s))" $gangKeys) }}
  {{- include "berth.podVariables" (join " ||\n" $causes) | nindent 2 }}
  - name: unknownLimits
    expression: >-
      variables.limits.map(l, l.filter(name, {{ $isUnknownLimit | indent 8 | trim }})).filter(names, names.size() > 0)
  - name: unknownAnnotations
    expression: >-
      variables.pod.?metadata.?annotations.orValue({}).filter(key, {{ $isUnknownAnnotation | indent 8 | trim }})
  - name: gangKeys
    expression: >-
      [variables.pod.?metadata.orValue({}), dyn(object).metadata].map(metadata,
        metadata.?labels.orValue({}).filter(key, key.matches({{ $gangKeys }})) +
        metadata.?annotations.orValue({}).filter(key, key.matches({{ $gangKeys }}))).filter(keys, keys.size() > 0)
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
{{ include "berth.policyBinding" (list "berth-spelling" "Warn") }}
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
    {{- include "berth.newPods" . | nindent 4 }}
    {{- include "berth.workloads" . | nindent 4 }}
  {{- include "berth.podVariables" "pod.spec.?nodeName.orValue('') != ''" | nindent 2 }}
  validations:
  - expression: "!variables.requestsCard"
    reason: Forbidden
    message: a pod that requests berth.sh resources cannot set spec.nodeName, which skips the scheduler; remove it, and use a nodeSelector on kubernetes.io/hostname
{{ include "berth.policyBinding" (list "berth-node-name" "Deny") }}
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
  {{- include "berth.podVariables" (include "berth.requestsCard" "pod") | nindent 2 }}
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
{{ include "berth.policyBinding" (list "berth-rolling-update" "Warn") }}
