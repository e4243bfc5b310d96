# Kueue writes the names of the Workload and its queues into an admitted Job's pod template, and fails a Job whose
# template has other values. This removes them from a new Job or JobSet, so that a copy or a restored backup starts.
# It needs Kubernetes 1.36.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: remove-earlier-admission
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {gpu-quota: enforced}
    resourceRules:
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
    - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [jobsets]}
  matchConditions:
  # The Jobs of a JobSet share its admission.
  - name: has-its-own-admission
    expression: object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == 'CronJob')
  variables:
  - name: templates
    expression: >-
      request.kind.kind == 'Job' ? [[dyn('/spec/template'), dyn(dyn(object).spec.template)]] :
      dyn(object).spec.replicatedJobs.transformList(index, job,
        [dyn('/spec/replicatedJobs/' + string(index) + '/template/spec/template'), dyn(job.template.spec.template)])
  - name: paths
    expression: >-
      variables.templates.map(entry,
        ['kueue.x-k8s.io/workload', 'kueue.x-k8s.io/workload-slice-name', 'berth.sh/workload']
          .filter(key, key in entry[1].?metadata.?annotations.orValue({}))
          .map(key, string(entry[0]) + '/metadata/annotations/' + key.replace('/', '~1')) +
        ['kueue.x-k8s.io/local-queue-name', 'kueue.x-k8s.io/cluster-queue-name']
          .filter(key, key in entry[1].?metadata.?labels.orValue({}))
          .map(key, string(entry[0]) + '/metadata/labels/' + key.replace('/', '~1'))).flatten()
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "variables.paths.map(path, JSONPatch{op: 'remove', path: path})"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: remove-earlier-admission
spec:
  policyName: remove-earlier-admission
