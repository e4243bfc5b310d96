---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpurepacks.berth.sh
spec:
  group: berth.sh
  names:
    categories:
    - berth
    kind: GPURepack
    listKind: GPURepackList
    plural: gpurepacks
    singular: gpurepack
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.pod.name
      name: Pod
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPURepack requests the restart of some pods so that a pending pod fits. `kubectl berth repack --apply` creates
          the object, the scheduler validates it and reserves the capacity, and the controller evicts the pods. Delete
          the object to cancel the repack. The controller also creates a GPURepack, with spec.growth, for each pod whose
          usage has outgrown its right-sized grant, and one with spec.drain for each node that scale-down empties.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec lists the pods to restart. This field is immutable.
            properties:
              drain:
                description: |-
                  drain, if set, means that restart lists every tenant of nodeName, apart from those of DaemonSets. The scheduler
                  reserves capacity for their replacements on other nodes.
                properties:
                  removalDeadline:
                    description: removalDeadline is the time until which new pods
                      avoid the node, so that an autoscaler can remove it.
                    format: date-time
                    type: string
                required:
                - removalDeadline
                type: object
              growth:
                description: |-
                  growth, if set, means that pod is a right-sized tenant on nodeName and is the only pod to restart. That pod
                  does not have to be preemptible. The scheduler reserves capacity for its replacement on any node.
                properties:
                  container:
                    description: container is the container's name.
                    maxLength: 63
                    type: string
                  controllerUID:
                    description: |-
                      controllerUID is the UID of the pod's controller. After a restart, the scheduler uses it to identify the
                      replacement pod.
                    type: string
                  minVRAM:
                    anyOf:
                    - type: integer
                    - type: string
                    description: minVRAM is the minimum budget that must be reserved
                      for the pod to be restarted.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  vram:
                    anyOf:
                    - type: integer
                    - type: string
                    description: vram is the budget to reserve if that much VRAM is
                      free.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                required:
                - container
                - minVRAM
                - vram
                type: object
              nodeName:
                description: nodeName is the node on which capacity is freed.
                maxLength: 253
                minLength: 1
                type: string
              pod:
                description: pod is the pending pod for which capacity is freed. It
                  is required unless drain is set.
                properties:
                  name:
                    description: name is the pod's name.
                    maxLength: 253
                    type: string
                  namespace:
                    description: namespace is the pod's namespace.
                    maxLength: 63
                    type: string
                  uid:
                    description: uid is the pod's UID.
                    type: string
                required:
                - name
                - namespace
                - uid
                type: object
              restart:
                description: restart lists the pods to evict from nodeName. Each must
                  be preemptible and have a controller.
                items:
                  description: PodReference identifies one pod. The UID distinguishes
                    it from a later pod of the same name.
                  properties:
                    name:
                      description: name is the pod's name.
                      maxLength: 253
                      type: string
                    namespace:
                      description: namespace is the pod's namespace.
                      maxLength: 63
                      type: string
                    uid:
                      description: uid is the pod's UID.
                      type: string
                  required:
                  - name
                  - namespace
                  - uid
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - uid
                x-kubernetes-list-type: map
            required:
            - nodeName
            - restart
            type: object
            x-kubernetes-validations:
            - message: a repack cannot be changed; delete it and make another
              rule: self == oldSelf
            - message: with growth, restart must list pod and no other
              rule: '!has(self.growth) || has(self.pod) && self.restart.size() ==
                1 && self.restart[0].uid == self.pod.uid'
            - message: exactly one of pod and drain must be set
              rule: has(self.pod) != has(self.drain)
          status:
            description: status reports the progress of the repack.
            properties:
              evictUntil:
                description: |-
                  evictUntil is the latest time at which an eviction can start so that the pod's grace period ends before the
                  reservation expires.
                format: date-time
                type: string
              heldUntil:
                description: heldUntil is the time at which the reservation expires.
                format: date-time
                type: string
              message:
                description: message describes the current step, or the cause of the
                  failure.
                type: string
              phase:
                description: phase is Held while capacity is reserved and the pods
                  are restarted, and then Done or Failed.
                enum:
                - Held
                - Done
                - Failed
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
