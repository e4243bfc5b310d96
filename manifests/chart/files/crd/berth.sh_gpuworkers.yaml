---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpuworkers.berth.sh
spec:
  group: berth.sh
  names:
    categories:
    - berth
    kind: GPUWorker
    listKind: GPUWorkerList
    plural: gpuworkers
    singular: gpuworker
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.cards[0].hardware.model
      name: Model
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.version
      name: Version
      priority: 1
      type: string
    - jsonPath: .status.namespaces
      name: Namespaces
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUWorker represents a machine outside the cluster that runs Jobs on its cards through berth-worker.
          `kubectl berth create-worker` creates the object. It owns the worker's credential, so deleting it revokes the
          credential.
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
          status:
            description: status is the state that the worker reports. The controller
              writes the Ready condition.
            properties:
              cards:
                description: cards lists the machine's cards.
                items:
                  description: WorkerCard is one card of a worker.
                  properties:
                    budgeted:
                      anyOf:
                      - type: integer
                      - type: string
                      description: budgeted is the sum of the budgets of the Jobs
                        on the card.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    desktopUsed:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        desktopUsed is the memory in use by processes that are not Jobs. This field is omitted if the card cannot be
                        measured.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    free:
                      anyOf:
                      - type: integer
                      - type: string
                      description: free is the largest budget that the worker would
                        accept on the card now.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    hardware:
                      description: hardware describes the device as its driver reports
                        it.
                      properties:
                        address:
                          description: address is the PCI or platform address, such
                            as 0000:03:00.0.
                          maxLength: 64
                          type: string
                        cap:
                          description: |-
                            cap is the mechanism that limits a container to its budget: Kernel (the dmem cgroup controller), Driver
                            (NVIDIA's cgroup limit), Hardware (a MIG instance), Library (the HAMi-core library that a GPUPolicy names),
                            Watchdog (the agent stops a container whose usage above its budget overcommits the card) or None. The watchdog
                            also runs behind Kernel, Driver and Library. The Enforced condition reports whether the mechanism is active.
                          enum:
                          - Kernel
                          - Driver
                          - Hardware
                          - Library
                          - Watchdog
                          - None
                          type: string
                        computeCapability:
                          description: computeCapability is the CUDA compute capability
                            of an NVIDIA card, such as 9.0.
                          maxLength: 8
                          type: string
                        id:
                          description: id identifies the physical device, independently
                            of its slot and node.
                          maxLength: 128
                          type: string
                        integrated:
                          description: |-
                            integrated is true if the GPU is part of the CPU. Such a GPU has no memory of its own, so pods are scheduled
                            to it only after spec.vram specifies how much RAM they may use.
                          type: boolean
                        migProfiles:
                          description: |-
                            migProfiles lists the MIG profiles that the card supports. This field is present only while the card is in MIG
                            mode.
                          items:
                            description: MIGProfile is a type of MIG instance, with
                              its legal placements.
                            properties:
                              computeSlices:
                                description: computeSlices is the number of compute
                                  slices that an instance occupies.
                                format: int32
                                maximum: 16
                                minimum: 1
                                type: integer
                              maxInstances:
                                description: maxInstances is the maximum number of
                                  instances of this profile on one card.
                                format: int32
                                maximum: 16
                                minimum: 1
                                type: integer
                              memorySlices:
                                description: memorySlices is the number of adjacent
                                  memory slices that an instance occupies.
                                format: int32
                                maximum: 16
                                minimum: 1
                                type: integer
                              name:
                                description: name is the driver's name for the profile,
                                  such as 3g.40gb or 1g.10gb+me.
                                maxLength: 32
                                minLength: 1
                                type: string
                              starts:
                                description: starts lists the indexes of the memory
                                  slices at which an instance may start.
                                items:
                                  format: int32
                                  maximum: 15
                                  minimum: 0
                                  type: integer
                                maxItems: 16
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              vram:
                                anyOf:
                                - type: integer
                                - type: string
                                description: vram is the usable memory of an instance,
                                  which is less than the size in the profile's name.
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                            required:
                            - computeSlices
                            - maxInstances
                            - memorySlices
                            - name
                            - starts
                            - vram
                            type: object
                          maxItems: 24
                          type: array
                          x-kubernetes-list-type: atomic
                        model:
                          description: model is the product name, such as arc-b580
                            or h100-80gb.
                          maxLength: 63
                          type: string
                        powerCapWatts:
                          description: |-
                            powerCapWatts is the power limit that the power mode or the driver sets. This field is omitted if no limit is
                            known.
                          format: int32
                          type: integer
                        powerMode:
                          description: powerMode is the nvpmodel mode of a Jetson.
                          maxLength: 64
                          type: string
                        sms:
                          description: |-
                            sms describes how the card's streaming multiprocessors can be partitioned. This field is omitted if they
                            cannot be partitioned, as in MIG mode.
                          properties:
                            alignment:
                              description: alignment is the number of SMs of which
                                every partition's size is a multiple.
                              format: int32
                              maximum: 1024
                              minimum: 1
                              type: integer
                            count:
                              description: count is the number of SMs on the card.
                              format: int32
                              maximum: 1024
                              minimum: 1
                              type: integer
                            mechanism:
                              description: |-
                                mechanism is MPS or GreenContext. With MPS, the driver enforces the partition. With GreenContext, the
                                container receives its range in the environment and must apply the range itself.
                              enum:
                              - MPS
                              - GreenContext
                              type: string
                            minimum:
                              description: minimum is the number of SMs in the smallest
                                partition.
                              format: int32
                              maximum: 1024
                              minimum: 1
                              type: integer
                          required:
                          - alignment
                          - count
                          - mechanism
                          - minimum
                          type: object
                        topology:
                          description: |-
                            topology describes how the card is connected to the other cards of its node. This field is omitted if that is
                            unknown.
                          properties:
                            linkGroup:
                              description: |-
                                linkGroup identifies a set of cards of which every pair is connected by NVLink. The value is the lowest address
                                in the set, or nvswitch for the cards that NVSwitches connect. This field is omitted if the card is in no such set.
                              maxLength: 64
                              type: string
                            numaNode:
                              description: numaNode is the card's NUMA node. This
                                field is omitted if it is unknown.
                              format: int32
                              minimum: 0
                              type: integer
                            pcieRoot:
                              description: pcieRoot is the card's PCIe root complex,
                                such as pci0000:00.
                              maxLength: 64
                              type: string
                            pcieSwitch:
                              description: |-
                                pcieSwitch is the address of the upstream port of the outermost PCIe switch above the card. This field is omitted
                                if the card is attached directly to a root port.
                              maxLength: 64
                              type: string
                          type: object
                        unifiedMemory:
                          description: |-
                            unifiedMemory is true if the GPU uses the node's RAM, as on a Jetson. A pod's memory request must then include
                            its budget.
                          type: boolean
                        vendor:
                          description: vendor is the card's manufacturer.
                          enum:
                          - intel
                          - nvidia
                          type: string
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            vram is the usable memory size. If the driver reports no size, this field is omitted and the administrator
                            must set spec.vram.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - address
                      - id
                      - model
                      - vendor
                      type: object
                      x-kubernetes-map-type: atomic
                    healthy:
                      description: healthy is true while the device responds and can
                        be given to containers.
                      type: boolean
                    labels:
                      additionalProperties:
                        type: string
                      description: labels are the labels that a Job's berth.sh/card-selector
                        is matched against.
                      type: object
                    name:
                      description: name identifies the card within the worker.
                      maxLength: 253
                      type: string
                    used:
                      anyOf:
                      - type: integer
                      - type: string
                      description: used is the memory in use on the card. This field
                        is omitted if the card cannot be measured.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                  required:
                  - budgeted
                  - free
                  - hardware
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  conditions describe the state of the worker. The worker writes Accepting, which is true while it starts new Jobs.
                  The controller writes Ready, which is true while Accepting is true and the worker's Lease has not expired.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              jobs:
                description: jobs lists the Jobs that the worker runs.
                items:
                  description: WorkerJob is a Job that a worker runs.
                  properties:
                    attempt:
                      description: attempt is the number of the attempt, starting
                        at 1.
                      format: int32
                      type: integer
                    budget:
                      anyOf:
                      - type: integer
                      - type: string
                      description: budget is the Job's VRAM budget on each of its
                        cards.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    cards:
                      description: cards lists the names of the granted cards.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    exclusive:
                      description: exclusive is true if the Job is granted whole cards.
                      type: boolean
                    name:
                      description: name is the Job's name.
                      type: string
                    namespace:
                      description: namespace is the Job's namespace.
                      type: string
                    preemptible:
                      description: preemptible is true if the worker stops the Job
                        when the desktop needs the card.
                      type: boolean
                    terminating:
                      description: terminating is true while the worker stops the
                        Job's container.
                      type: boolean
                    uid:
                      description: uid is the Job's UID.
                      type: string
                    used:
                      anyOf:
                      - type: integer
                      - type: string
                      description: used is the Job's measured VRAM usage on all of
                        its cards. This field is omitted if it cannot be measured.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                  required:
                  - attempt
                  - budget
                  - name
                  - namespace
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              labels:
                additionalProperties:
                  type: string
                description: labels describe the machine. A Job's nodeSelector is
                  matched against these labels and the object's own.
                maxProperties: 64
                type: object
              namespaces:
                description: namespaces lists the namespaces whose Jobs the machine's
                  owner allows.
                items:
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              skippedJobs:
                description: skippedJobs lists up to 32 queued Jobs that this worker
                  does not start now, each with the cause.
                items:
                  description: SkippedJob is a queued Job that a worker does not start
                    now.
                  properties:
                    message:
                      description: message states why the worker does not start the
                        Job.
                      type: string
                    name:
                      description: name is the Job's name.
                      type: string
                    namespace:
                      description: namespace is the Job's namespace.
                      type: string
                    uid:
                      description: uid is the Job's UID.
                      type: string
                  required:
                  - message
                  - name
                  - namespace
                  - uid
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              version:
                description: version is the version of berth-worker.
                maxLength: 128
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
