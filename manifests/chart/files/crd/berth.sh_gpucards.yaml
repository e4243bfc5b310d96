---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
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
