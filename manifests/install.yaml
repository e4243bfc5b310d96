# Generated from manifests/chart by `make generate`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    # For the agent. The scheduler and the controller meet the restricted level.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpucards.berth.sh
spec:
  group: berth.sh
  names:
    categories:
    - berth
    kind: GPUCard
    listKind: GPUCardList
    plural: gpucards
    shortNames:
    - card
    - cards
    singular: gpucard
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.hardware.model
      name: Model
      type: string
    - jsonPath: .status.totals.vram
      name: VRAM
      type: string
    - jsonPath: .status.totals.budgeted
      name: Budgeted
      type: string
    - jsonPath: .status.usage.total
      name: Used
      type: string
    - jsonPath: .status.totals.tenants
      name: Tenants
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.totals.free
      name: Free
      priority: 1
      type: string
    - jsonPath: .status.totals.borrowed
      name: Borrowed
      priority: 1
      type: string
    - jsonPath: .status.hardware.cap
      name: Cap
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      priority: 1
      type: string
    - jsonPath: .status.hardware.sms.mechanism
      name: Partitions
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="ClockStable")].status
      name: Clock-Stable
      priority: 1
      type: string
    - jsonPath: .status.mig.stranded.vram
      name: Stranded
      priority: 1
      type: string
    - jsonPath: .spec.unschedulable
      name: Cordoned
      priority: 1
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUCard represents one physical GPU: its hardware, the budgets granted on it and its free VRAM. The agent on
          the card's node creates the object, and names it after the node and the card's bus address.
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
            description: spec identifies the card's node and contains the administrator's
              settings for the card.
            properties:
              nodeName:
                description: nodeName is the name of the node that has the card. The
                  agent sets this field, and it is immutable.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: nodeName is immutable
                  rule: self == oldSelf
              releasedAt:
                description: |-
                  releasedAt releases the card from quarantine whenever its value changes. `kubectl berth release` sets this
                  field. A release resets the recovery state and clears status.power.sagWatts.
                format: date-time
                type: string
              unschedulable:
                description: unschedulable cordons the card. No new pod is scheduled
                  to the card, and its tenants keep running.
                type: boolean
              vram:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  vram is the card's memory size, such as 16Gi, for a card whose driver reports no size. This field is ignored
                  when the driver reports a size.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be between 1Mi and 4Ti; write the unit, as in 16Gi
                  rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Mi'))
                    >= 0 && quantity(string(self)).compareTo(quantity('4Ti')) <= 0
            required:
            - nodeName
            type: object
          status:
            description: status is the state of the card that the agent and the controller
              observe.
            properties:
              budgets:
                description: |-
                  budgets lists the budgets in force for the containers that have been resized or are burstable. The agent writes
                  this field. The scheduler releases the capacity of a shrinking container only after it appears here.
                items:
                  description: AppliedBudget is the budget that the agent enforces
                    for one container on a card.
                  properties:
                    cap:
                      anyOf:
                      - type: integer
                      - type: string
                      description: cap is the current cap of a burstable container,
                        between its guaranteed budget and its limit.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    container:
                      description: container is the container's name.
                      type: string
                    message:
                      description: message explains why vram differs from the grant.
                      maxLength: 1024
                      type: string
                    podUID:
                      description: podUID is the UID of the container's pod.
                      type: string
                    revision:
                      description: revision is the revision of the pod's grant that
                        the agent has stored and processed.
                      format: int64
                      type: integer
                    vram:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        vram is the guaranteed budget that is in force. After a shrink, the agent reports the smaller budget only when it
                        has lowered the cap and read it back.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                  required:
                  - container
                  - podUID
                  - vram
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  conditions describe the state of the card. The agent writes Healthy (the device responds and can be injected
                  into containers), Enforced (every container on the card has a cap), Measured, ClockStable and StartGuarded
                  (the container runtime does not start tenants while the agent is unavailable). The controller writes
                  FullyBudgeted (no process uses the card without a grant), Quarantined and Ready. A card is Ready when it is
                  healthy and not quarantined, its size is known, no other allocator offers it, and its agent's Lease has not
                  expired. New pods are scheduled only to Ready cards.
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
              foreignInstances:
                description: |-
                  foreignInstances lists the MIG instances that Berth did not create. Berth never destroys them. The agent
                  writes this field.
                items:
                  description: ForeignInstance is a MIG instance that Berth did not
                    create.
                  properties:
                    profile:
                      description: profile is the profile's name, such as 3g.40gb.
                      type: string
                    size:
                      description: size is the number of memory slices that the instance
                        occupies.
                      format: int32
                      type: integer
                    start:
                      description: start is the index of the first memory slice that
                        the instance occupies.
                      format: int32
                      type: integer
                    taken:
                      description: |-
                        taken is true if the instance is subdivided, or is in use by a process that is not a tenant. An instance that
                        is not taken can be granted to a pod that requests its profile.
                      type: boolean
                  required:
                  - profile
                  - size
                  - start
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              hardware:
                description: hardware describes the device as its driver reports it.
                  The agent writes this field.
                properties:
                  address:
                    description: address is the PCI or platform address, such as 0000:03:00.0.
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
                      description: MIGProfile is a type of MIG instance, with its
                        legal placements.
                      properties:
                        computeSlices:
                          description: computeSlices is the number of compute slices
                            that an instance occupies.
                          format: int32
                          maximum: 16
                          minimum: 1
                          type: integer
                        maxInstances:
                          description: maxInstances is the maximum number of instances
                            of this profile on one card.
                          format: int32
                          maximum: 16
                          minimum: 1
                          type: integer
                        memorySlices:
                          description: memorySlices is the number of adjacent memory
                            slices that an instance occupies.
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
                          description: starts lists the indexes of the memory slices
                            at which an instance may start.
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
                          description: vram is the usable memory of an instance, which
                            is less than the size in the profile's name.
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
                    description: model is the product name, such as arc-b580 or h100-80gb.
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
                        description: alignment is the number of SMs of which every
                          partition's size is a multiple.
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
                        description: numaNode is the card's NUMA node. This field
                          is omitted if it is unknown.
                        format: int32
                        minimum: 0
                        type: integer
                      pcieRoot:
                        description: pcieRoot is the card's PCIe root complex, such
                          as pci0000:00.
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
              mig:
                description: mig describes how the granted instances divide a card
                  in MIG mode. The controller writes this field.
                properties:
                  available:
                    description: available lists the allowed profiles that still have
                      a free placement.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  instances:
                    description: instances lists the granted instances, ordered by
                      their first memory slice.
                    items:
                      description: MIGInstance is a MIG profile at a placement.
                      properties:
                        profile:
                          description: profile is the profile's name, such as 3g.40gb.
                          type: string
                        size:
                          description: size is the number of memory slices that the
                            instance occupies.
                          format: int32
                          type: integer
                        start:
                          description: start is the index of the first memory slice
                            that the instance occupies.
                          format: int32
                          type: integer
                      required:
                      - profile
                      - size
                      - start
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  stranded:
                    description: stranded is the capacity that no instance occupies
                      and that no new instance can use until a tenant terminates.
                    properties:
                      computeSlices:
                        description: computeSlices is the number of stranded compute
                          slices.
                        format: int32
                        type: integer
                      memorySlices:
                        description: memorySlices is the number of stranded memory
                          slices.
                        format: int32
                        type: integer
                      vram:
                        anyOf:
                        - type: integer
                        - type: string
                        description: vram is the memory size of the stranded memory
                          slices.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                    required:
                    - computeSlices
                    - memorySlices
                    - vram
                    type: object
                required:
                - stranded
                type: object
              power:
                description: power contains the power calibration of the card. The
                  agent writes this field.
                properties:
                  idleWatts:
                    description: idleWatts is the lowest power usage that was measured
                      with no load.
                    format: int32
                    type: integer
                  overdrawn:
                    description: overdrawn lists the tenants whose attributed power
                      usage exceeds the watts that the scheduler counts for them.
                    items:
                      description: PodPowerUsage is the part of a card's power usage
                        that is attributed to one pod.
                      properties:
                        podUID:
                          description: podUID identifies the pod.
                          type: string
                        watts:
                          description: watts is the power usage that is attributed
                            to the pod.
                          format: int32
                          type: integer
                      required:
                      - podUID
                      - watts
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  sagWatts:
                    description: |-
                      sagWatts is the power usage at which the clock was last throttled in the current power mode. This value lowers
                      the power budget until `kubectl berth release` clears it.
                    format: int32
                    type: integer
                  saggingUnder:
                    description: saggingUnder lists the UIDs of the pods that have
                      run since the current period of throttling began.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
                x-kubernetes-map-type: atomic
              recovery:
                description: recovery describes the card's latest fault and the progress
                  of its recovery. The agent writes this field.
                properties:
                  evidence:
                    description: |-
                      evidence is the directory, relative to the agent's state directory, that contains the crash dump and the last
                      telemetry.
                    type: string
                  fault:
                    description: fault is the fault that the driver reported.
                    type: string
                  faultAt:
                    description: faultAt is the time at which the fault was detected.
                    format: date-time
                    type: string
                  healthySince:
                    description: healthySince is the time at which the card first
                      responded after the fault.
                    format: date-time
                    type: string
                  message:
                    description: message describes what recovery is waiting for, or
                      why it failed.
                    type: string
                  phase:
                    description: phase is Waiting, Resetting, Recovered or GaveUp.
                      In phase GaveUp, the card is quarantined.
                    enum:
                    - Waiting
                    - Resetting
                    - Recovered
                    - GaveUp
                    type: string
                  releasedAt:
                    description: releasedAt is the value of spec.releasedAt that the
                      agent last processed.
                    format: date-time
                    type: string
                  resets:
                    description: resets lists the times of the card's recent resets.
                    items:
                      format: date-time
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - fault
                - faultAt
                - phase
                type: object
                x-kubernetes-map-type: atomic
              shed:
                description: |-
                  shed lists the workloads that were evicted because the card's clock was throttled while a deadline-bound pod
                  ran. The controller writes this field.
                items:
                  description: ExcludedWorkload is a workload that was evicted because
                    a card's clock was throttled.
                  properties:
                    at:
                      description: |-
                        at is the time of the eviction. For 24 hours, the workload's pods are not scheduled to this card together with
                        a deadline-bound pod.
                      format: date-time
                      type: string
                    workload:
                      description: workload identifies the workload as namespace/kind/name,
                        such as default/deployment/trainer.
                      type: string
                  required:
                  - at
                  - workload
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              supportsResize:
                description: |-
                  supportsResize is true if the card's agent applies changes to the grants of running pods. The agent writes this
                  field.
                type: boolean
              tenants:
                description: |-
                  tenants lists the pods that have a grant on the card. The controller copies the list from the pods' grant
                  annotations, with a delay of about one second. The list is informational: no scheduling decision reads it.
                items:
                  description: Tenant is a bound pod that has a grant on a card.
                  properties:
                    budget:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        budget is the maximum VRAM that the pod's containers are guaranteed on this card at one time. Init containers run
                        sequentially, so this value can be less than the sum of the containers' budgets.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    containers:
                      description: containers lists each container's budget on this
                        card.
                      items:
                        description: ContainerBudget is one container's budget on
                          a card.
                        properties:
                          burstLimit:
                            anyOf:
                            - type: integer
                            - type: string
                            description: |-
                              burstLimit is the maximum VRAM that a burstable container may use on the card. vram is then its guaranteed
                              minimum.
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          init:
                            description: init is true for an init container that exits
                              before the pod's other containers start.
                            type: boolean
                          mig:
                            description: mig is the container's instance on a card
                              in MIG mode.
                            properties:
                              profile:
                                description: profile is the profile's name, such as
                                  3g.40gb.
                                type: string
                              size:
                                description: size is the number of memory slices that
                                  the instance occupies.
                                format: int32
                                type: integer
                              start:
                                description: start is the index of the first memory
                                  slice that the instance occupies.
                                format: int32
                                type: integer
                            required:
                            - profile
                            - size
                            - start
                            type: object
                          name:
                            description: name is the container's name.
                            type: string
                          sms:
                            description: sms is the container's partition of streaming
                              multiprocessors.
                            properties:
                              count:
                                description: count is the number of SMs.
                                format: int32
                                type: integer
                              start:
                                description: start is the index of the first SM.
                                format: int32
                                type: integer
                            required:
                            - count
                            - start
                            type: object
                          vram:
                            anyOf:
                            - type: integer
                            - type: string
                            description: vram is the container's budget. For a MIG
                              instance, this is the instance's memory size.
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          watts:
                            description: watts is the part of the container's berth.sh/watts
                              that applies to this card.
                            format: int32
                            type: integer
                        required:
                        - name
                        - vram
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    deadlineBound:
                      description: deadlineBound is true if the pod requires compute
                        isolation and an unthrottled clock.
                      type: boolean
                    exclusive:
                      description: exclusive is true if the pod is granted the whole
                        card.
                      type: boolean
                    name:
                      description: name is the pod's name.
                      type: string
                    namespace:
                      description: namespace is the pod's namespace.
                      type: string
                    preemptible:
                      description: preemptible is true if a pod of higher priority
                        may preempt this pod.
                      type: boolean
                    terminating:
                      description: |-
                        terminating is true if the pod has a deletion timestamp. Its budget stays allocated until the pod has
                        terminated.
                      type: boolean
                    uid:
                      description: uid is the pod's UID.
                      type: string
                  required:
                  - budget
                  - containers
                  - name
                  - namespace
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              totals:
                description: totals summarizes the granted budgets and the free VRAM.
                  The controller writes this field.
                properties:
                  borrowed:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      borrowed is the VRAM that burstable containers use above their guaranteed budgets, rounded up to a MiB. It is not
                      part of free, but a pod of higher priority than the borrower can be granted it. This field is omitted if the card
                      has no burstable tenant.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  budgeted:
                    anyOf:
                    - type: integer
                    - type: string
                    description: budgeted is the sum of the tenants' budgets, rounded
                      up to a MiB.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  free:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      free is the VRAM that is available to new pods, rounded down to a MiB. In MIG mode, this is the maximum total
                      memory of the instances that can still be created.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  reserved:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      reserved is the memory that is excluded from budgets: the larger of the policy's spec.reserved and the usage
                      without a grant. The value is zero in MIG mode.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  tenants:
                    description: tenants is the number of pods that have a grant on
                      the card.
                    format: int32
                    type: integer
                  vram:
                    anyOf:
                    - type: integer
                    - type: string
                    description: vram is the card's memory size, as the driver reports
                      it or else from spec.vram.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                required:
                - budgeted
                - free
                - reserved
                - tenants
                - vram
                type: object
              usage:
                description: |-
                  usage is the measured memory usage. The agent writes this field, and omits it when the card cannot be
                  measured.
                properties:
                  clockMHz:
                    description: clockMHz is the frequency of the GPU's clock at observedAt.
                    format: int32
                    type: integer
                  containers:
                    description: containers lists the containers that use the card
                      or used it recently.
                    items:
                      description: ContainerUsage is one container's usage of a card.
                      properties:
                        busySeconds:
                          description: busySeconds is a lower bound on the time that
                            the container has been observed under load.
                          format: int64
                          type: integer
                        container:
                          description: container is the container's name.
                          type: string
                        load:
                          description: |-
                            load is the container's recent utilization of each engine class. This field is omitted if the driver does not
                            report utilization.
                          properties:
                            compute:
                              description: compute is the utilization of the compute
                                engines or streaming multiprocessors, in percent.
                              format: int32
                              type: integer
                            copy:
                              description: copy is the utilization of the copy engines,
                                in percent.
                              format: int32
                              type: integer
                            media:
                              description: media is the utilization of the video decoders,
                                encoders and enhancers, in percent.
                              format: int32
                              type: integer
                            render:
                              description: render is the utilization of the 3D engine,
                                in percent.
                              format: int32
                              type: integer
                          type: object
                        namespace:
                          description: namespace is the pod's namespace.
                          type: string
                        peak:
                          anyOf:
                          - type: integer
                          - type: string
                          description: peak is the maximum of vram plus spill in the
                            last 24 hours.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        peakWatts:
                          description: peakWatts is the maximum of that share in the
                            last 24 hours.
                          format: int32
                          type: integer
                        pod:
                          description: pod is the pod's name.
                          type: string
                        podUID:
                          description: podUID identifies the pod.
                          type: string
                        pressure:
                          description: |-
                            pressure is Full if the container allocated nearly its whole budget at startup and has kept it. The value is
                            Clipped if, in the last 24 hours, the container has spilled or has grown until it reached its cap.
                          enum:
                          - Full
                          - Clipped
                          type: string
                        spill:
                          anyOf:
                          - type: integer
                          - type: string
                          description: spill is the memory that the driver has moved
                            to system RAM because of the container's cap.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        ungranted:
                          description: ungranted is true if the container has no grant
                            on this card.
                          type: boolean
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: vram is the container's resident memory on
                            the card.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        watts:
                          description: |-
                            watts is the container's recent share of the card's power usage above idle. A card measures only its total, which is
                            divided in proportion to the containers' load. This field is omitted if the share is unknown.
                          format: int32
                          type: integer
                      required:
                      - container
                      - podUID
                      - vram
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  idle:
                    description: |-
                      idle lists the containers that have a grant on the card and have put no load on it for at least five minutes. If the
                      driver reports no load, only containers that use no VRAM are listed.
                    items:
                      description: IdleContainer is a container that has a grant on
                        a card and puts no load on it.
                      properties:
                        container:
                          description: container is the container's name.
                          type: string
                        podUID:
                          description: podUID identifies the pod.
                          type: string
                        since:
                          description: since is the time from which the agent has
                            observed no load.
                          format: date-time
                          type: string
                      required:
                      - container
                      - podUID
                      - since
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  observedAt:
                    description: observedAt is the time of the measurement. The usage
                      has not changed significantly since that time.
                    format: date-time
                    type: string
                  processes:
                    description: processes lists the processes outside any pod that
                      use the most memory.
                    items:
                      description: ProcessUsage is the usage of a card by a process
                        outside any pod.
                      properties:
                        command:
                          description: command is the process's command name.
                          type: string
                        pid:
                          description: pid is the process ID in the node's PID namespace.
                          format: int32
                          type: integer
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: vram is the process's resident memory on the
                            card.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - pid
                      - vram
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  total:
                    anyOf:
                    - type: integer
                    - type: string
                    description: total is the memory in use on the card, rounded up
                      to a MiB.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  ungranted:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      ungranted is the memory in use by processes that have no grant. The amount by which it exceeds the policy's
                      spec.reserved is unavailable to new pods.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  watts:
                    description: watts is the power usage of the card at observedAt,
                      or of the whole board on a Jetson.
                    format: int32
                    type: integer
                required:
                - total
                - ungranted
                type: object
                x-kubernetes-map-type: atomic
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.nodeName
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpunodepools.berth.sh
spec:
  group: berth.sh
  names:
    categories:
    - berth
    kind: GPUNodePool
    listKind: GPUNodePoolList
    plural: gpunodepools
    singular: gpunodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.requestedNodes
      name: Requested
      type: integer
    - jsonPath: .spec.maxNodes
      name: Max
      type: integer
    - jsonPath: .status.conditions[?(@.type=="AbleToScaleUp")].reason
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="AbleToScaleUp")].message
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
          GPUNodePool describes a group of identical nodes that a node autoscaler can grow. The controller computes how many
          more such nodes the pending pods need, and creates one placeholder pod for each, for which the autoscaler adds a node.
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
            description: spec selects and describes the pool's nodes.
            properties:
              autoscaler:
                description: |-
                  autoscaler is the program that adds the pool's nodes, ClusterAutoscaler or Karpenter. Each needs a different node
                  affinity on the placeholder pods.
                enum:
                - ClusterAutoscaler
                - Karpenter
                type: string
              maxNodes:
                description: maxNodes is the size of the pool beyond which Berth requests
                  no node.
                format: int32
                maximum: 5000
                minimum: 0
                type: integer
              nodeSelector:
                additionalProperties:
                  type: string
                description: |-
                  nodeSelector contains the labels that identify the pool's nodes. The autoscaler must know that a new node will
                  have them.
                maxProperties: 16
                minProperties: 1
                type: object
              provisioningTimeoutSeconds:
                default: 900
                description: |-
                  provisioningTimeoutSeconds is the time in which a requested node must join the cluster and have Ready cards.
                  After it, Berth withdraws the request and backs off.
                format: int32
                maximum: 86400
                minimum: 1
                type: integer
              scaleDown:
                description: |-
                  scaleDown, if set, lets Berth empty an underused node by restarting its preemptible tenants on other nodes, so
                  that the autoscaler removes it.
                properties:
                  delaySeconds:
                    default: 600
                    description: delaySeconds is how long a node must have been underused
                      before Berth empties it.
                    format: int32
                    maximum: 604800
                    minimum: 1
                    type: integer
                  minNodes:
                    description: minNodes is the size of the pool at which Berth empties
                      no more nodes. Set it to the autoscaler's minimum.
                    format: int32
                    maximum: 5000
                    minimum: 0
                    type: integer
                  removalTimeoutSeconds:
                    default: 1800
                    description: |-
                      removalTimeoutSeconds is how long Berth waits for the autoscaler to remove a node that it has emptied. New pods
                      avoid the node until then.
                    format: int32
                    maximum: 43200
                    minimum: 1
                    type: integer
                  utilizationThresholdPercent:
                    default: 50
                    description: utilizationThresholdPercent is the share of a node's
                      VRAM that is granted, below which the node is underused.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
              template:
                description: template describes a new node of the pool.
                properties:
                  cards:
                    description: cards lists the node's cards.
                    items:
                      description: TemplateCard describes identical cards, like a
                        card entry of a fleet file.
                      properties:
                        count:
                          default: 1
                          description: count is the number of such cards.
                          format: int32
                          maximum: 64
                          minimum: 1
                          type: integer
                        linkGroupSize:
                          description: linkGroupSize is the number of consecutive
                            cards that form one NVLink group.
                          format: int32
                          maximum: 64
                          minimum: 1
                          type: integer
                        mig:
                          description: mig means that the cards are in MIG mode.
                          type: boolean
                        model:
                          description: model is a built-in model of fleet files, such
                            as h100-80gb. Any other model needs vram.
                          maxLength: 63
                          minLength: 1
                          type: string
                        vendor:
                          description: vendor overrides the model's vendor.
                          enum:
                          - intel
                          - nvidia
                          type: string
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: vram overrides the model's VRAM.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - model
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  cpu:
                    anyOf:
                    - type: integer
                    - type: string
                    description: cpu is the node's allocatable CPU. Berth subtracts
                      the requests of the DaemonSets that would run on the node.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  labels:
                    additionalProperties:
                      type: string
                    description: labels contains the labels, other than those of nodeSelector,
                      that pods select the node by.
                    maxProperties: 64
                    type: object
                  maxPods:
                    default: 110
                    description: maxPods is the number of pods that the node's kubelet
                      accepts.
                    format: int32
                    minimum: 1
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: memory is the node's allocatable memory. Berth subtracts
                      the requests of those DaemonSets too.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  taints:
                    description: |-
                      taints lists the node's permanent taints. Only pods that tolerate them count as demand for the pool, and the
                      placeholder pods tolerate them.
                    items:
                      description: TemplateTaint is a taint of a node that does not
                        exist yet.
                      properties:
                        effect:
                          description: effect is NoSchedule, PreferNoSchedule or NoExecute.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: key is the taint's key.
                          maxLength: 317
                          minLength: 1
                          type: string
                        value:
                          description: value is the taint's value.
                          maxLength: 63
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - cards
                - cpu
                - memory
                type: object
              weight:
                description: |-
                  weight orders the pools that fit a pod. Berth requests nodes of the pool with the highest weight first. Among
                  pools of equal weight, it prefers the one that adds the least VRAM.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
            required:
            - autoscaler
            - maxNodes
            - nodeSelector
            - template
            type: object
          status:
            description: status reports the pool's size and its outstanding requests.
            properties:
              backoff:
                description: backoff is set after a request has failed, until a later
                  one succeeds or the spec changes.
                properties:
                  failures:
                    description: failures is the number of consecutive failures. Each
                      doubles the backoff.
                    format: int32
                    type: integer
                  message:
                    description: message describes the last failure.
                    type: string
                  observedGeneration:
                    description: observedGeneration is the generation of the spec
                      that failed.
                    format: int64
                    type: integer
                  until:
                    description: until is the time before which Berth requests no
                      node.
                    format: date-time
                    type: string
                required:
                - failures
                - message
                - observedGeneration
                - until
                type: object
              conditions:
                description: |-
                  conditions contains AbleToScaleUp, which is false while the pool needs nodes that Berth cannot request. A pool
                  with spec.scaleDown also has AbleToScaleDown.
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
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodes:
                description: nodes is the number of nodes that nodeSelector matches.
                format: int32
                type: integer
              pendingPods:
                description: pendingPods is the number of pods that wait for the requested
                  nodes, including those that Kueue has not admitted.
                format: int32
                type: integer
              pendingWorkloads:
                description: |-
                  pendingWorkloads lists the UIDs of the Kueue Workloads that wait for the requested nodes. They keep their quota
                  while they are listed.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                maxItems: 5000
                type: array
                x-kubernetes-list-type: set
              requestedNodes:
                description: requestedNodes is the number of nodes that Berth has
                  requested, and whose cards are not Ready yet.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must have 63 characters at most
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpupolicies.berth.sh
spec:
  group: berth.sh
  names:
    categories:
    - berth
    kind: GPUPolicy
    listKind: GPUPolicyList
    plural: gpupolicies
    singular: gpupolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.reserved
      name: Reserved
      type: string
    - jsonPath: .spec.maxTenants
      name: Max-Tenants
      type: integer
    - jsonPath: .spec.strategy
      name: Strategy
      type: string
    - jsonPath: .status.matchedCards
      name: Cards
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Applied")].status
      name: Applied
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.migProfiles
      name: MIG-Profiles
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applied")].reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUPolicy contains settings for the cards that its selector matches. Policies are optional, because every
          setting has a default. If several policies set the same field for a card, the policy with the highest priority
          applies, and ties are resolved by name in alphabetical order. Changing a policy never evicts a pod.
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
            description: spec selects cards and contains their settings.
            properties:
              clock:
                description: |-
                  clock specifies whether the GPU's governor controls the clock (Governed, the default), or the agent locks the
                  clock at its maximum while the card has a deadline-bound tenant (Pinned).
                enum:
                - Governed
                - Pinned
                type: string
              enforcement:
                description: |-
                  enforcement specifies whether the agent caps containers at their budgets (Enforce, the default) or only
                  measures them (Observe). A change also applies to running containers. Scheduling is the same in both modes.
                enum:
                - Enforce
                - Observe
                type: string
              hamiCoreLibrary:
                description: |-
                  hamiCoreLibrary is the absolute path, on the node, of HAMi-core's libvgpu.so. On a discrete NVIDIA card that
                  has no hard cap, the agent preloads this library into each new container, and sets its limit to the container's
                  budget. Berth does not ship the library. By default, or if the value is empty, no library is preloaded.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must be the absolute path of a shared library, such as
                    /usr/local/vgpu/libvgpu.so
                  rule: size(self) == 0 || self.matches('^/.*[.]so([.][0-9A-Za-z]+)*$')
              maxTenants:
                description: maxTenants is the maximum number of pods that may share
                  a card. The default is 32.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
              migProfiles:
                description: |-
                  migProfiles lists the MIG profiles that may be granted, such as 3g.40gb or 1g.10gb+me. The default is every
                  profile that the card reports.
                items:
                  maxLength: 32
                  type: string
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: each entry must be a profile name such as 3g.40gb or 1g.10gb+me
                  rule: self.all(p, p.matches('^[0-9]+g[.][0-9]+gb([-+.][a-z]+)*$'))
              powerBudgetWatts:
                description: |-
                  powerBudgetWatts is the maximum power usage of a card while it has a deadline-bound tenant. The default is the
                  card's power limit minus the headroom.
                format: int32
                maximum: 100000
                minimum: 1
                type: integer
              powerHeadroomPercent:
                description: |-
                  powerHeadroomPercent is the margin that the power budget keeps below the power limit, and below the power
                  usage at which the clock was last throttled. The default is 10.
                format: int32
                maximum: 90
                minimum: 0
                type: integer
              priority:
                description: |-
                  priority orders the policies that set the same field for a card. The highest priority applies. The default is
                  0.
                format: int32
                type: integer
              recovery:
                description: |-
                  recovery specifies how the agent handles a faulty card. With Automatic, the default, the agent resets the card
                  and quarantines it if the fault persists. With Manual, the agent only reports the card as unhealthy.
                enum:
                - Automatic
                - Manual
                type: string
              reserved:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  reserved is the memory that is excluded from budgets, for use by the driver and the display. The default is
                  256Mi. Budgets always sum to less than the card's memory, so a value of 0 still excludes one byte. This field
                  does not apply in MIG mode.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be 0, or between 1Mi and 4Ti; write the unit, as in
                    512Mi
                  rule: isQuantity(string(self)) && (quantity(string(self)).compareTo(quantity('0'))
                    == 0 || quantity(string(self)).compareTo(quantity('1Mi')) >= 0)
                    && quantity(string(self)).compareTo(quantity('4Ti')) <= 0
              selector:
                description: |-
                  selector selects GPUCards by their labels, such as berth.sh/node, berth.sh/model, berth.sh/vram-gib or
                  any label that you add. If omitted, the policy applies to every card.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: operator must be In, NotIn, Exists or DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
                - message: In and NotIn need values; Exists and DoesNotExist take
                    none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    (e.operator in [''In'', ''NotIn'']) == (has(e.values) && size(e.values)
                    > 0))'
              strategy:
                description: |-
                  strategy chooses among the cards that fit a request. Pack, the default, leaves the free VRAM that future pods
                  are most likely to be able to use. Spread chooses the card with the fewest tenants.
                enum:
                - Pack
                - Spread
                type: string
            type: object
          status:
            description: status reports whether the policy applies to any card.
            properties:
              conditions:
                description: |-
                  conditions contains Applied, which is false if the selector is invalid, if the selector matches no card, or if
                  migProfiles names a profile that no matched card supports.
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
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              matchedCards:
                description: matchedCards is the number of cards that the selector
                  matches.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpuusagerecords.berth.sh
spec:
  group: berth.sh
  names:
    kind: GPUUsageRecord
    listKind: GPUUsageRecordList
    plural: gpuusagerecords
    singular: gpuusagerecord
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .day.date
      name: Date
      type: string
    - jsonPath: .day.through
      name: Through
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUUsageRecord is the chargeback history of one UTC day, for the namespaces of one shard. It is cluster-scoped, so it
          outlives the pods and namespaces that it lists, and their users cannot change it. The controller writes the object,
          and deletes it when its retention period ends.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          day:
            description: day contains the usage.
            properties:
              date:
                description: date is the UTC date, such as 2027-01-31.
                format: date
                type: string
              entries:
                description: entries has one entry for each combination of namespace,
                  workload, model and labels.
                items:
                  description: UsageEntry is the usage of one model of card by one
                    workload.
                  properties:
                    cardMilliseconds:
                      description: |-
                        cardMilliseconds is the granted fraction of a card: 1 for a whole card, the fraction of the memory slices for a MIG
                        instance, and otherwise the fraction of the VRAM.
                      format: int64
                      type: integer
                    grantedMiBSeconds:
                      description: grantedMiBSeconds is the guaranteed VRAM.
                      format: int64
                      type: integer
                    idleMiBSeconds:
                      description: idleMiBSeconds is the part of measuredMiBSeconds
                        that was granted to idle containers.
                      format: int64
                      type: integer
                    labels:
                      additionalProperties:
                        type: string
                      description: labels has the recorded labels of the namespace
                        and of the pods. A label of the namespace takes precedence.
                      type: object
                    measuredMiBSeconds:
                      description: measuredMiBSeconds is the part of grantedMiBSeconds
                        during which the card was measured.
                      format: int64
                      type: integer
                    model:
                      description: model is the model of the cards. It is omitted
                        if their GPUCards did not exist.
                      type: string
                    namespace:
                      description: |-
                        namespace is the workload's namespace. It is omitted in the entry that sums the namespaces for which the object had
                        no space.
                      type: string
                    namespaceUID:
                      description: |-
                        namespaceUID is set only on the UTC day on which the namespace was created. It distinguishes the namespace from a
                        deleted one with the same name.
                      type: string
                    usedMiBSeconds:
                      description: usedMiBSeconds is the resident VRAM while the card
                        was measured.
                      format: int64
                      type: integer
                    wastedMiBSeconds:
                      description: wastedMiBSeconds is idleMiBSeconds, plus the VRAM
                        that the other containers were granted and did not use.
                      format: int64
                      type: integer
                    workload:
                      description: |-
                        workload is the lowercase kind and the name of the workload, such as deployment/llm. It is omitted in the entry that
                        sums the workloads for which the object had no space.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              labelKeys:
                description: labelKeys lists the keys of the labels that were recorded
                  throughout the day.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observed:
                description: |-
                  observed lists the periods in which a controller watched all pods. Outside them, usage is unknown, and entries is a
                  lower bound. Of the GPUUsageRecords, only shard 0 has this field.
                items:
                  description: TimeRange is a period that includes its start and excludes
                    its end.
                  properties:
                    end:
                      description: end is the first instant after the period.
                      format: date-time
                      type: string
                    start:
                      description: start is the first instant of the period.
                      format: date-time
                      type: string
                  required:
                  - end
                  - start
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              through:
                description: through is the time up to which usage has been added
                  to entries. Earlier usage is never added again.
                format: date-time
                type: string
            required:
            - date
            - through
            type: object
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
        required:
        - day
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  name: namespaceusages.berth.sh
spec:
  group: berth.sh
  names:
    kind: NamespaceUsage
    listKind: NamespaceUsageList
    plural: namespaceusages
    singular: namespaceusage
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NamespaceUsage is a copy of what the GPUCards and GPUUsageRecords say about one namespace, for users who may read only
          that namespace. The controller writes it. Neither a scheduling decision nor an administrator's report depends on it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          days:
            description: days has the chargeback history of the namespace. Only the
              objects named history and history-today have this field.
            items:
              description: DailyUsage is the usage of cards during one UTC day.
              properties:
                date:
                  description: date is the UTC date, such as 2027-01-31.
                  format: date
                  type: string
                entries:
                  description: entries has one entry for each combination of namespace,
                    workload, model and labels.
                  items:
                    description: UsageEntry is the usage of one model of card by one
                      workload.
                    properties:
                      cardMilliseconds:
                        description: |-
                          cardMilliseconds is the granted fraction of a card: 1 for a whole card, the fraction of the memory slices for a MIG
                          instance, and otherwise the fraction of the VRAM.
                        format: int64
                        type: integer
                      grantedMiBSeconds:
                        description: grantedMiBSeconds is the guaranteed VRAM.
                        format: int64
                        type: integer
                      idleMiBSeconds:
                        description: idleMiBSeconds is the part of measuredMiBSeconds
                          that was granted to idle containers.
                        format: int64
                        type: integer
                      labels:
                        additionalProperties:
                          type: string
                        description: labels has the recorded labels of the namespace
                          and of the pods. A label of the namespace takes precedence.
                        type: object
                      measuredMiBSeconds:
                        description: measuredMiBSeconds is the part of grantedMiBSeconds
                          during which the card was measured.
                        format: int64
                        type: integer
                      model:
                        description: model is the model of the cards. It is omitted
                          if their GPUCards did not exist.
                        type: string
                      namespace:
                        description: |-
                          namespace is the workload's namespace. It is omitted in the entry that sums the namespaces for which the object had
                          no space.
                        type: string
                      namespaceUID:
                        description: |-
                          namespaceUID is set only on the UTC day on which the namespace was created. It distinguishes the namespace from a
                          deleted one with the same name.
                        type: string
                      usedMiBSeconds:
                        description: usedMiBSeconds is the resident VRAM while the
                          card was measured.
                        format: int64
                        type: integer
                      wastedMiBSeconds:
                        description: wastedMiBSeconds is idleMiBSeconds, plus the
                          VRAM that the other containers were granted and did not
                          use.
                        format: int64
                        type: integer
                      workload:
                        description: |-
                          workload is the lowercase kind and the name of the workload, such as deployment/llm. It is omitted in the entry that
                          sums the workloads for which the object had no space.
                        type: string
                    type: object
                  type: array
                  x-kubernetes-list-type: atomic
                labelKeys:
                  description: labelKeys lists the keys of the labels that were recorded
                    throughout the day.
                  items:
                    type: string
                  type: array
                  x-kubernetes-list-type: atomic
                observed:
                  description: |-
                    observed lists the periods in which a controller watched all pods. Outside them, usage is unknown, and entries is a
                    lower bound. Of the GPUUsageRecords, only shard 0 has this field.
                  items:
                    description: TimeRange is a period that includes its start and
                      excludes its end.
                    properties:
                      end:
                        description: end is the first instant after the period.
                        format: date-time
                        type: string
                      start:
                        description: start is the first instant of the period.
                        format: date-time
                        type: string
                    required:
                    - end
                    - start
                    type: object
                  type: array
                  x-kubernetes-list-type: atomic
                through:
                  description: through is the time up to which usage has been added
                    to entries. Earlier usage is never added again.
                  format: date-time
                  type: string
              required:
              - date
              - through
              type: object
            type: array
            x-kubernetes-list-type: atomic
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
          tenants:
            description: |-
              tenants has the current measurements of the namespace's pods, with one entry for each pod and card. Only the objects
              named current-0, current-1 and so on have this field.
            items:
              description: TenantUsage is what a GPUCard says about one of its tenants.
              properties:
                card:
                  description: card is the name of the GPUCard.
                  type: string
                cardVRAM:
                  anyOf:
                  - type: integer
                  - type: string
                  description: cardVRAM is the card's memory size.
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                containers:
                  description: containers lists the pod's containers that use the
                    card or used it recently.
                  items:
                    description: ContainerUsage is one container's usage of a card.
                    properties:
                      busySeconds:
                        description: busySeconds is a lower bound on the time that
                          the container has been observed under load.
                        format: int64
                        type: integer
                      container:
                        description: container is the container's name.
                        type: string
                      load:
                        description: |-
                          load is the container's recent utilization of each engine class. This field is omitted if the driver does not
                          report utilization.
                        properties:
                          compute:
                            description: compute is the utilization of the compute
                              engines or streaming multiprocessors, in percent.
                            format: int32
                            type: integer
                          copy:
                            description: copy is the utilization of the copy engines,
                              in percent.
                            format: int32
                            type: integer
                          media:
                            description: media is the utilization of the video decoders,
                              encoders and enhancers, in percent.
                            format: int32
                            type: integer
                          render:
                            description: render is the utilization of the 3D engine,
                              in percent.
                            format: int32
                            type: integer
                        type: object
                      namespace:
                        description: namespace is the pod's namespace.
                        type: string
                      peak:
                        anyOf:
                        - type: integer
                        - type: string
                        description: peak is the maximum of vram plus spill in the
                          last 24 hours.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      peakWatts:
                        description: peakWatts is the maximum of that share in the
                          last 24 hours.
                        format: int32
                        type: integer
                      pod:
                        description: pod is the pod's name.
                        type: string
                      podUID:
                        description: podUID identifies the pod.
                        type: string
                      pressure:
                        description: |-
                          pressure is Full if the container allocated nearly its whole budget at startup and has kept it. The value is
                          Clipped if, in the last 24 hours, the container has spilled or has grown until it reached its cap.
                        enum:
                        - Full
                        - Clipped
                        type: string
                      spill:
                        anyOf:
                        - type: integer
                        - type: string
                        description: spill is the memory that the driver has moved
                          to system RAM because of the container's cap.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      ungranted:
                        description: ungranted is true if the container has no grant
                          on this card.
                        type: boolean
                      vram:
                        anyOf:
                        - type: integer
                        - type: string
                        description: vram is the container's resident memory on the
                          card.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      watts:
                        description: |-
                          watts is the container's recent share of the card's power usage above idle. A card measures only its total, which is
                          divided in proportion to the containers' load. This field is omitted if the share is unknown.
                        format: int32
                        type: integer
                    required:
                    - container
                    - podUID
                    - vram
                    type: object
                  type: array
                  x-kubernetes-list-type: atomic
                idle:
                  description: idle lists the pod's containers that are idle on the
                    card.
                  items:
                    description: IdleContainer is a container that has a grant on
                      a card and puts no load on it.
                    properties:
                      container:
                        description: container is the container's name.
                        type: string
                      podUID:
                        description: podUID identifies the pod.
                        type: string
                      since:
                        description: since is the time from which the agent has observed
                          no load.
                        format: date-time
                        type: string
                    required:
                    - container
                    - podUID
                    - since
                    type: object
                  type: array
                  x-kubernetes-list-type: atomic
                memorySlices:
                  description: memorySlices is the number of memory slices of a card
                    in MIG mode.
                  format: int32
                  type: integer
                model:
                  description: model is the card's model.
                  type: string
                observedAt:
                  description: observedAt is the time of the measurement. It is omitted
                    if the card has no current measurement.
                  format: date-time
                  type: string
                podUID:
                  description: podUID identifies the pod.
                  type: string
              required:
              - card
              - podUID
              type: object
            type: array
            x-kubernetes-list-type: atomic
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  name: workingsets.berth.sh
spec:
  group: berth.sh
  names:
    categories:
    - berth
    kind: WorkingSet
    listKind: WorkingSetList
    plural: workingsets
    shortNames:
    - ws
    singular: workingset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workload.kind
      name: Kind
      type: string
    - jsonPath: .spec.workload.name
      name: Workload
      type: string
    - jsonPath: .spec.container
      name: Container
      type: string
    - jsonPath: .status.limit
      name: Limit
      type: string
    - jsonPath: .status.peak
      name: Peak
      type: string
    - jsonPath: .status.recommended
      name: Recommended
      type: string
    - jsonPath: .status.recommendedMin
      name: Recommended-Min
      type: string
    - jsonPath: .status.confidence
      name: Confidence
      type: string
    - jsonPath: .status.conditions[?(@.type=="Advised")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          WorkingSet records the measured VRAM usage of one container of a workload, over all of the workload's pods,
          and the budget that is recommended for it. The controller writes the object, and deletes it 62 days after the
          last measurement. Delete the object to reset its history.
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
            description: spec identifies the measured container.
            properties:
              container:
                description: container is the container's name.
                type: string
              init:
                description: init is true if the container is one of the pod's initContainers.
                type: boolean
              workload:
                description: workload is the top-level owner of the pods, or the pod
                  itself if it has no owner.
                properties:
                  apiVersion:
                    description: apiVersion is the object's group and version.
                    type: string
                  kind:
                    description: kind is the object's kind.
                    type: string
                  name:
                    description: name is the object's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - container
            - workload
            type: object
          status:
            description: status contains the usage history and the recommendation.
            properties:
              conditions:
                description: conditions contains Advised, whose message explains the
                  recommendation or its absence.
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
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              confidence:
                description: |-
                  confidence is Low if the history is too short to recommend a smaller budget, Medium with one day of history,
                  and High with one week.
                enum:
                - Low
                - Medium
                - High
                type: string
              excusedCrashTime:
                description: |-
                  excusedCrashTime is the time of the latest crash that was attributed to other users of a card. Crashes up to
                  that time do not raise the recommendation.
                format: date-time
                type: string
              history:
                description: history contains the measurements of the current workload
                  fingerprint.
                properties:
                  busySeconds:
                    description: busySeconds is the longest time that any one container
                      has been observed under load.
                    format: int64
                    type: integer
                  completedRuns:
                    description: completedRuns lists the UIDs of the first few pods
                      that ran under load and succeeded.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  days:
                    description: days lists the latest 28 days that have measurements,
                      oldest first.
                    items:
                      description: DailyPeak is the peak usage of one UTC day.
                      properties:
                        atLeast:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            atLeast is set if a replica reached its cap, so that its real demand was not observed. For two weeks, the
                            recommendation is not less than this value.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        date:
                          description: date is the UTC date, such as 2027-01-31.
                          type: string
                        median:
                          anyOf:
                          - type: integer
                          - type: string
                          description: median is the median of the history's hours
                            at the last measurement of that day.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        peak:
                          anyOf:
                          - type: integer
                          - type: string
                          description: peak is the maximum of resident plus spilled
                            memory of any replica on that day.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        watts:
                          description: watts is the maximum power usage above idle
                            of any replica on that day.
                          format: int32
                          type: integer
                      required:
                      - date
                      - peak
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  fills:
                    description: fills is true if the container allocated nearly all
                      of largestBudget at startup and kept it.
                    type: boolean
                  hours:
                    description: |-
                      hours contains the latest usage in each hour of the day in which a replica was running. The pods of Jobs are not
                      sampled.
                    items:
                      description: HourlyUsage is a sample of the usage in one hour
                        of the day.
                      properties:
                        hour:
                          description: hour is the UTC hour, from 0 to 23.
                          format: int32
                          type: integer
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: vram is the highest usage of any replica at
                            the last measurement in that hour, to within 10%.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - hour
                      - vram
                      type: object
                    maxItems: 24
                    type: array
                    x-kubernetes-list-type: atomic
                  largestBudget:
                    anyOf:
                    - type: integer
                    - type: string
                    description: largestBudget is the largest budget with which the
                      container has run under load.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  program:
                    description: |-
                      program is the workload fingerprint: a digest of the image, command, environment and configuration. When a
                      newer pod has a different fingerprint, this history becomes status.prior.
                    type: string
                  since:
                    description: since is the time of the first measurement with this
                      fingerprint.
                    format: date-time
                    type: string
                required:
                - program
                - since
                type: object
              limit:
                anyOf:
                - type: integer
                - type: string
                description: limit is the berth.sh/vram limit of the newest pod, if
                  that pod has one.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              min:
                anyOf:
                - type: integer
                - type: string
                description: min is the berth.sh/vram-min limit of the newest pod,
                  if that pod has one.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              peak:
                anyOf:
                - type: integer
                - type: string
                description: peak is the maximum usage of any replica in the history.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              prior:
                description: |-
                  prior contains the measurements of an earlier workload fingerprint. Until history is long enough, the peak of
                  prior is the minimum budget that a new pod is granted.
                properties:
                  busySeconds:
                    description: busySeconds is the longest time that any one container
                      has been observed under load.
                    format: int64
                    type: integer
                  completedRuns:
                    description: completedRuns lists the UIDs of the first few pods
                      that ran under load and succeeded.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  days:
                    description: days lists the latest 28 days that have measurements,
                      oldest first.
                    items:
                      description: DailyPeak is the peak usage of one UTC day.
                      properties:
                        atLeast:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            atLeast is set if a replica reached its cap, so that its real demand was not observed. For two weeks, the
                            recommendation is not less than this value.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        date:
                          description: date is the UTC date, such as 2027-01-31.
                          type: string
                        median:
                          anyOf:
                          - type: integer
                          - type: string
                          description: median is the median of the history's hours
                            at the last measurement of that day.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        peak:
                          anyOf:
                          - type: integer
                          - type: string
                          description: peak is the maximum of resident plus spilled
                            memory of any replica on that day.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        watts:
                          description: watts is the maximum power usage above idle
                            of any replica on that day.
                          format: int32
                          type: integer
                      required:
                      - date
                      - peak
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  fills:
                    description: fills is true if the container allocated nearly all
                      of largestBudget at startup and kept it.
                    type: boolean
                  hours:
                    description: |-
                      hours contains the latest usage in each hour of the day in which a replica was running. The pods of Jobs are not
                      sampled.
                    items:
                      description: HourlyUsage is a sample of the usage in one hour
                        of the day.
                      properties:
                        hour:
                          description: hour is the UTC hour, from 0 to 23.
                          format: int32
                          type: integer
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: vram is the highest usage of any replica at
                            the last measurement in that hour, to within 10%.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - hour
                      - vram
                      type: object
                    maxItems: 24
                    type: array
                    x-kubernetes-list-type: atomic
                  largestBudget:
                    anyOf:
                    - type: integer
                    - type: string
                    description: largestBudget is the largest budget with which the
                      container has run under load.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  program:
                    description: |-
                      program is the workload fingerprint: a digest of the image, command, environment and configuration. When a
                      newer pod has a different fingerprint, this history becomes status.prior.
                    type: string
                  since:
                    description: since is the time of the first measurement with this
                      fingerprint.
                    format: date-time
                    type: string
                required:
                - program
                - since
                type: object
              recommended:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  recommended is the recommended berth.sh/vram of the container. This field is omitted when there is no
                  recommendation.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              recommendedMin:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  recommendedMin is the recommended berth.sh/vram-min. This field is set only together with recommended, for a
                  container that is burstable or that usually needs at most half of recommended.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              replicas:
                description: replicas is the number of pods that are being measured.
                format: int32
                type: integer
              watts:
                description: watts is the berth.sh/watts limit of the newest pod,
                  if that pod has one.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-scheduler
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-agent
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-scheduler
rules:
- apiGroups:
  - ""
  resources:
  - limitranges
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - berth-rewrite-requests
  resources:
  - mutatingadmissionpolicybindings
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
- apiGroups:
  - berth.sh
  resources:
  - gpucards
  verbs:
  - get
  - grant
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpunodepools
  - gpuworkers
  verbs:
  - list
- apiGroups:
  - berth.sh
  resources:
  - gpupolicies
  - gpurepacks
  - workingsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpurepacks/status
  verbs:
  - update
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - resourceflavors
  - workloads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks/status
  verbs:
  - update
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - patch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-controller
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - persistentvolumeclaims
  - persistentvolumes
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - berth-rewrite-requests
  resources:
  - mutatingadmissionpolicybindings
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs/status
  verbs:
  - update
- apiGroups:
  - berth.sh
  resources:
  - gpucards
  - gpunodepools
  - gpupolicies
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpucards/status
  - gpunodepools/status
  verbs:
  - patch
- apiGroups:
  - berth.sh
  resources:
  - gpupolicies/status
  - gpuworkers/status
  verbs:
  - update
- apiGroups:
  - berth.sh
  resources:
  - gpurepacks
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpuusagerecords
  verbs:
  - create
  - deletecollection
  - get
  - list
  - update
- apiGroups:
  - berth.sh
  resources:
  - gpuworkers
  verbs:
  - claim
  - get
  - list
  - watch
- apiGroups:
  - berth.sh
  resources:
  - namespaceusages
  verbs:
  - create
  - delete
  - list
  - update
  - watch
- apiGroups:
  - berth.sh
  resources:
  - workingsets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - resourceflavors
  - workloads
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceslices
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - podgroups
  - priorityclasses
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-agent
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - berth.sh
  resources:
  - gpucards
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - berth.sh
  resources:
  - gpucards/status
  verbs:
  - patch
- apiGroups:
  - berth.sh
  resources:
  - gpupolicies
  verbs:
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-scheduler}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-agent}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler-as-kube-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scheduler-as-volume-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-scheduler
  namespace: "berth-system"
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - get
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - berth-scheduler
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-controller
  namespace: "berth-system"
rules:
- apiGroups:
  - ""
  resourceNames:
  - berth-device-plugins
  resources:
  - configmaps
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - berth-controller
  resources:
  - leases
  verbs:
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-agent
  namespace: "berth-system"
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-scheduler
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-scheduler}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-controller
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-controller}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-agent
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-agent}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-scheduler-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, namespace: "berth-system", name: berth-scheduler}
---
# All that `kubectl berth` reads. It shows pods of every namespace, so it is bound to nobody by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-viewer
rules:
- {apiGroups: [berth.sh], resources: [gpucards, gpunodepools, gpupolicies, gpurepacks, gpuusagerecords, gpuworkers, namespaceusages, workingsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads, resourceflavors, admissionchecks], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth-scheduler, berth-controller], verbs: [list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicybindings], verbs: [list, watch]}
---
# Bound to berth-controller in a namespace, it lets worker Jobs that Kueue admits to the cluster's nodes run there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-attempt-jobs
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
---
# Whoever may view a namespace may read its WorkingSets and its usage.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-aggregate-to-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [berth.sh], resources: [namespaceusages, workingsets], verbs: [get, list, watch]}
---
# Deleting a WorkingSet resets its history.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-aggregate-to-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- {apiGroups: [berth.sh], resources: [workingsets], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-metrics-reader
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
---
# Without these, every request of Berth's is in workload-low, where a burst of binds can delay the
# renewal of a Lease. They give each component the priority level of its counterpart in Kubernetes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-leader-election
spec:
  matchingPrecedence: 210
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-scheduler}}
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-controller}}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["*"]}
---
# There is one agent on each node, so its heartbeat shares the kubelets' level.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-agent-heartbeat
spec:
  matchingPrecedence: 410
  priorityLevelConfiguration: {name: node-high}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-agent}}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["berth-system"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-scheduler
spec:
  matchingPrecedence: 810
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: "berth-system", name: berth-scheduler}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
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

---
# Some clusters, such as GKE's, admit a pod of a critical priority class only if a quota in its
# namespace covers that class. The limit is nominal: it includes every agent and placeholder pod.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: berth-critical-pods
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: critical-pods
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-scheduler
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: scheduler
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-scheduler
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/component: scheduler
    spec:
      serviceAccountName: berth-scheduler
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: berth.sh/dedicated
          operator: Exists
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: berth
                  app.kubernetes.io/component: scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: scheduler
        image: "berth:v0.1.0"
        imagePullPolicy: IfNotPresent
        command: [berth-scheduler]
        args:
          - --secure-port=8443
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 8443}
        startupProbe: {httpGet: {"path":"/livez","port":"metrics","scheme":"HTTPS"}, periodSeconds: 2, failureThreshold: 150, timeoutSeconds: 5}
        readinessProbe: {httpGet: {"path":"/livez","port":"metrics","scheme":"HTTPS"}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {"path":"/livez","port":"metrics","scheme":"HTTPS"}, failureThreshold: 6, timeoutSeconds: 5}
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-controller
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: berth-controller
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: berth.sh/dedicated
          operator: Exists
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: berth
                  app.kubernetes.io/component: controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: "berth:v0.1.0"
        imagePullPolicy: IfNotPresent
        command: [berth-controller]
        args:
          - --metrics-bind-address=:8443
          - --health-probe-bind-address=:8081
          - --usage-retention-days=93
          - --usage-labels=team,owner,project,cost-center,environment,app,app.kubernetes.io/part-of,kueue.x-k8s.io/queue-name
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 8443}
        startupProbe: {httpGet: {"path":"/healthz","port":8081}, periodSeconds: 2, failureThreshold: 150, timeoutSeconds: 5}
        readinessProbe: {httpGet: {"path":"/healthz","port":8081}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {"path":"/healthz","port":8081}, failureThreshold: 6, timeoutSeconds: 5}
        resources:
          requests:
            cpu: 50m
            memory: 64Mi
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: berth-agent
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
        - effect: NoSchedule
          key: berth.sh/dedicated
          operator: Exists
      # Drivers name the processes on a card by their IDs on the node.
      hostPID: true
      containers:
      - name: agent
        image: "berth:v0.1.0"
        imagePullPolicy: IfNotPresent
        command: [berth-agent]
        args:
          - --host-root=/host
          - --metrics-bind-address=:8443
          - --health-probe-bind-address=:8081
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 8443}
        startupProbe: {httpGet: {"path":"/healthz","port":8081}, periodSeconds: 2, failureThreshold: 150, timeoutSeconds: 5}
        readinessProbe: {httpGet: {"path":"/healthz","port":8081}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {"path":"/healthz","port":8081}, failureThreshold: 6, timeoutSeconds: 5}
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        terminationMessagePolicy: FallbackToLogsOnError
        # It opens cards, writes cgroups and sysfs, and reads other processes' descriptors.
        securityContext:
          privileged: true
          runAsUser: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        # A driver may be mounted, and its device nodes made, after the agent has started.
        - {name: host, mountPath: /host, mountPropagation: HostToContainer}
        - {name: dev, mountPath: /dev}
        terminationMessagePath: /tmp/termination-log
      volumes:
      - {name: host, hostPath: {path: /}}
      - {name: dev, hostPath: {path: /dev}}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-metrics
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: berth
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
