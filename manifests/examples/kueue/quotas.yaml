# Kueue does not see Deployments or bare pods. A ResourceQuota bounds every berth.sh/vram
# of a team, its Jobs' too, so make it the ClusterQueue's quota plus the services' VRAM.
#
# Kueue stops counting the pods of a Job that is deleted with --cascade=orphan, so whole cards and
# each MIG profile of manager-config.yaml have a limit too: as many as the ClusterQueue's quota allows.
#
# A deadline-bound pod closes its card to pods without an SM partition, so raise sm only for a team that needs it.
apiVersion: v1
kind: ResourceQuota
metadata: {namespace: team-a, name: vram}
spec:
  hard:
    requests.berth.sh/vram: 60Gi
    requests.berth.sh/sm: 0
    requests.berth.sh/gpu: 0
    requests.berth.sh/mig-1g.10gb: 4
    requests.berth.sh/mig-1g.10gb.me: 4
    requests.berth.sh/mig-1g.20gb: 2
    requests.berth.sh/mig-2g.20gb: 2
    requests.berth.sh/mig-3g.40gb: 1
    requests.berth.sh/mig-4g.40gb: 1
    requests.berth.sh/mig-7g.80gb: 0
---
apiVersion: v1
kind: ResourceQuota
metadata: {namespace: team-b, name: vram}
spec:
  hard:
    requests.berth.sh/vram: 120Gi
    requests.berth.sh/sm: 0
    requests.berth.sh/gpu: 1
    requests.berth.sh/mig-1g.10gb: 10
    requests.berth.sh/mig-1g.10gb.me: 10
    requests.berth.sh/mig-1g.20gb: 5
    requests.berth.sh/mig-2g.20gb: 5
    requests.berth.sh/mig-3g.40gb: 2
    requests.berth.sh/mig-4g.40gb: 2
    requests.berth.sh/mig-7g.80gb: 1
---
# Only the ClusterQueue bounds the sum of whole cards and instances, so only the pods that Kueue counts may ask for them:
# those of a Job, and those that Kueue has gated for a LeaderWorkerSet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: whole-cards-through-kueue
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {gpu-quota: enforced}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
  - expression: >-
      request.userInfo.username == 'system:serviceaccount:kube-system:job-controller' ||
      request.userInfo.username == 'system:serviceaccount:kube-system:statefulset-controller' &&
        object.metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].orValue('') == 'leaderworkerset.x-k8s.io/leaderworkerset' &&
        object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue.x-k8s.io/admission') ||
      [object.spec.containers, object.spec.?initContainers.orValue([])].all(containers,
        containers.all(c, c.?resources.?limits.orValue({}).all(name, name != 'berth.sh/gpu' && !name.startsWith('berth.sh/mig-'))))
    reason: Forbidden
    message: in this namespace only Jobs and LeaderWorkerSets may ask for berth.sh/gpu or berth.sh/mig-*; ask for berth.sh/vram
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: whole-cards-through-kueue
spec:
  policyName: whole-cards-through-kueue
  validationActions: [Deny]
---
# Kueue lets a Job through if its owner is a Job or JobSet that it has admitted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: no-borrowed-admission
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {gpu-quota: enforced}
    resourceRules:
    - {apiGroups: [batch], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [jobs, jobs/status]}
    - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [jobsets, jobsets/status]}
  validations:
  - expression: >-
      object.metadata.?ownerReferences.orValue([]).all(owner, !(owner.kind in ['Job', 'JobSet']) ||
        oldObject != null && owner in oldObject.metadata.?ownerReferences.orValue([])) ||
      authorizer.group('jobset.x-k8s.io').resource('jobsets').subresource('status').check('update').allowed()
    reason: Forbidden
    message: in this namespace only the JobSet controller may make a Job or JobSet the owner of another
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: no-borrowed-admission
spec:
  policyName: no-borrowed-admission
  validationActions: [Deny]
