# Generated from manifests/chart by `make generate`. Do not edit.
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
          GPUCard is one physical card: what it is, who holds a budget on it, and how
          much room is left. The node's agent creates it, named after the node and the
          card's bus address.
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
            description: spec says where the card is, and holds the admin's settings
              for it.
            properties:
              nodeName:
                description: nodeName is the node that has the card. The agent sets
                  it, and it cannot change.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: nodeName is immutable
                  rule: self == oldSelf
              releasedAt:
                description: |-
                  releasedAt releases the card from quarantine when it is set or changed, as
                  `kubectl berth release` does. Recovery then starts afresh, and the last sag of its clock is forgotten.
                format: date-time
                type: string
              unschedulable:
                description: 'unschedulable cordons the card: it takes no new pods,
                  and its tenants stay.'
                type: boolean
              vram:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  vram is the card's memory, such as 16Gi, for a card whose driver reports
                  no size. It is ignored when the driver reports one.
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
            description: status is what the agent and the controller observe.
            properties:
              conditions:
                description: |-
                  conditions from the agent are Healthy (the device responds and can be handed
                  to containers), Enforced (every container on it is capped), Measured, ClockStable and StartGuarded
                  (the runtime holds tenants back while the agent is away). The controller's are
                  FullyBudgeted (nothing uses it without a grant), Quarantined, and Ready: the
                  card is healthy and not quarantined, its size is known, nothing else allocates
                  it, and its agent's Lease is live. Only a Ready card takes new pods.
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
                  foreignInstances lists the MIG instances that Berth did not create, and so
                  never destroys. The agent writes it.
                items:
                  description: ForeignInstance is a MIG instance that Berth did not
                    create.
                  properties:
                    profile:
                      description: profile is the profile's name, such as 3g.40gb.
                      type: string
                    size:
                      description: size is the number of memory slices that it occupies.
                      format: int32
                      type: integer
                    start:
                      description: start is the first memory slice that it occupies.
                      format: int32
                      type: integer
                    taken:
                      description: |-
                        taken means that something other than a tenant uses it, or that it is
                        subdivided. One that is not taken is granted to pods that need its profile.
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
                description: hardware is what the driver reports. The agent writes
                  it.
                properties:
                  address:
                    description: address is the PCI or platform address, such as 0000:03:00.0.
                    maxLength: 64
                    type: string
                  cap:
                    description: |-
                      cap is how the card can hold a container to its budget: Kernel (the dmem
                      cgroup controller), Driver (NVIDIA's cgroup limit), Hardware (a MIG instance),
                      Watchdog (it is stopped if its excess eats room promised to others) or None.
                      The Enforced condition says whether it is in force.
                    enum:
                    - Kernel
                    - Driver
                    - Hardware
                    - Watchdog
                    - None
                    type: string
                  id:
                    description: id identifies the physical device, wherever it is
                      plugged in.
                    maxLength: 128
                    type: string
                  integrated:
                    description: |-
                      integrated marks a GPU that is part of the CPU. It has no memory of its own,
                      and takes pods only once spec.vram says how much RAM they may use.
                    type: boolean
                  migProfiles:
                    description: |-
                      migProfiles lists the instances that the card can be divided into. It is
                      present only while the card is in MIG mode.
                    items:
                      description: MIGProfile is a kind of MIG instance and the places
                        where it may go.
                      properties:
                        computeSlices:
                          description: computeSlices is an instance's share of the
                            compute.
                          format: int32
                          maximum: 16
                          minimum: 1
                          type: integer
                        maxInstances:
                          description: maxInstances is how many instances of this
                            profile may exist at once.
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
                          description: name is the driver's name, such as 3g.40gb
                            or 1g.10gb+me.
                          maxLength: 32
                          minLength: 1
                          type: string
                        starts:
                          description: starts lists the memory slices at which an
                            instance may begin.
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
                          description: vram is an instance's real memory, which is
                            less than the name says.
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
                    description: model is the product, such as arc-b580 or h100-80gb.
                    maxLength: 63
                    type: string
                  powerCapWatts:
                    description: powerCapWatts is the limit that the power mode or
                      the driver sets. It is absent if none is known.
                    format: int32
                    type: integer
                  powerMode:
                    description: powerMode is a Jetson's nvpmodel mode.
                    maxLength: 64
                    type: string
                  sms:
                    description: sms is how its streaming multiprocessors can be partitioned.
                      It is absent if they cannot be, as in MIG mode.
                    properties:
                      alignment:
                        description: alignment is what a partition's size is a multiple
                          of.
                        format: int32
                        maximum: 1024
                        minimum: 1
                        type: integer
                      count:
                        description: count is how many it has.
                        format: int32
                        maximum: 1024
                        minimum: 1
                        type: integer
                      mechanism:
                        description: |-
                          mechanism is MPS, where the driver holds a container to its partition, or
                          GreenContext, where it is only told its range and must keep to that itself.
                        enum:
                        - MPS
                        - GreenContext
                        type: string
                      minimum:
                        description: minimum is the smallest partition.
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
                  unifiedMemory:
                    description: |-
                      unifiedMemory means that the GPU uses the node's RAM, as on a Jetson. A pod's
                      memory request must then cover its budget.
                    type: boolean
                  vendor:
                    description: vendor is the card's maker.
                    enum:
                    - intel
                    - nvidia
                    type: string
                  vram:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      vram is the usable memory. It is absent when the driver reports no size;
                      set spec.vram then.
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
                description: mig shows how the grants divide a card in MIG mode. The
                  controller writes it.
                properties:
                  available:
                    description: available lists the allowed profiles that still have
                      a free placement.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  instances:
                    description: instances lists the granted instances by their first
                      slice.
                    items:
                      description: MIGInstance is a MIG profile at a placement.
                      properties:
                        profile:
                          description: profile is the profile's name, such as 3g.40gb.
                          type: string
                        size:
                          description: size is the number of memory slices that it
                            occupies.
                          format: int32
                          type: integer
                        start:
                          description: start is the first memory slice that it occupies.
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
                    description: |-
                      stranded is the capacity that no instance holds and no new one can use,
                      until a tenant leaves.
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
                        description: vram is those slices' share of the card's memory.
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
                description: power is what has been learned of the card's draw. The
                  agent writes it.
                properties:
                  idleWatts:
                    description: idleWatts is the least that it has drawn with no
                      load.
                    format: int32
                    type: integer
                  overdrawn:
                    description: overdrawn lists the tenants to which more draw is
                      put down than they are counted for.
                    items:
                      description: PodDraw is a pod's part of a card's draw.
                      properties:
                        podUID:
                          description: podUID identifies the pod.
                          type: string
                        watts:
                          description: watts is its part.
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
                      sagWatts is the draw at which its clock last sagged in this power mode. It
                      lowers the power budget until `kubectl berth release`.
                    format: int32
                    type: integer
                  saggingUnder:
                    description: saggingUnder lists the pods that have run all through
                      the present sag.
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
                description: recovery is the card's latest fault, and what has been
                  done about it. The agent writes it.
                properties:
                  evidence:
                    description: evidence is the directory, under the agent's state
                      directory, that has the crash dump and the last telemetry.
                    type: string
                  fault:
                    description: fault is what the driver reported.
                    type: string
                  faultAt:
                    description: faultAt is when the fault was found.
                    format: date-time
                    type: string
                  healthySince:
                    description: healthySince is when the card first responded again.
                    format: date-time
                    type: string
                  message:
                    description: message says what is being waited for, or why recovery
                      gave up.
                    type: string
                  phase:
                    description: phase is Waiting, Resetting, Recovered, or GaveUp,
                      which quarantines the card.
                    enum:
                    - Waiting
                    - Resetting
                    - Recovered
                    - GaveUp
                    type: string
                  releasedAt:
                    description: releasedAt is the spec.releasedAt that the agent
                      has acted on.
                    format: date-time
                    type: string
                  resets:
                    description: resets lists when the card was recently reset.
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
                description: shed lists the workloads that were evicted to steady
                  the clock. The controller writes it.
                items:
                  description: Shed is a workload that was evicted to steady a card's
                    clock.
                  properties:
                    at:
                      description: at is when. For a day it is not readmitted beside
                        a deadline-bound tenant of this card.
                      format: date-time
                      type: string
                    workload:
                      description: workload is as in namespace/deployment/name.
                      type: string
                  required:
                  - at
                  - workload
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              tenants:
                description: |-
                  tenants lists the pods that hold a budget on the card. The controller copies
                  it from the grants on the pods, about a second behind them. It is a record
                  for people: Berth decides nothing from it.
                items:
                  description: Tenant is a pod that holds a budget on a card.
                  properties:
                    budget:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        budget is the most that the pod's containers may hold on this card at one
                        time. Init containers run in turn, so it can be less than their sum.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    containers:
                      description: containers lists each container's budget on this
                        card.
                      items:
                        description: ContainerBudget is one container's budget on
                          a card.
                        properties:
                          mig:
                            description: mig is its instance, on a card in MIG mode.
                            properties:
                              profile:
                                description: profile is the profile's name, such as
                                  3g.40gb.
                                type: string
                              size:
                                description: size is the number of memory slices that
                                  it occupies.
                                format: int32
                                type: integer
                              start:
                                description: start is the first memory slice that
                                  it occupies.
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
                            description: sms is its partition of streaming multiprocessors.
                            properties:
                              count:
                                description: count is how many.
                                format: int32
                                type: integer
                              start:
                                description: start is the first.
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
                            description: vram is its budget. For a MIG instance it
                              is the instance's memory.
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        - vram
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    deadlineBound:
                      description: deadlineBound means that it needs isolation and
                        a clock that holds.
                      type: boolean
                    exclusive:
                      description: exclusive means that the pod holds the whole card.
                      type: boolean
                    name:
                      description: name is the pod's name.
                      type: string
                    namespace:
                      description: namespace is the pod's namespace.
                      type: string
                    preemptible:
                      description: preemptible means that a pod of higher priority
                        may take its room.
                      type: boolean
                    terminating:
                      description: terminating means that the pod is being deleted.
                        It holds its budget until it is gone.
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
                description: totals sums up the budgets and the room left. The controller
                  writes it.
                properties:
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
                      free is the room left for new pods, rounded down to a MiB. In MIG mode it is
                      the most memory that further instances could have.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  reserved:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      reserved is the memory kept out of budgets: the policy's reserve, or the use
                      without a grant if that is more. It is zero in MIG mode.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  tenants:
                    description: tenants is the number of pods that hold a budget.
                    format: int32
                    type: integer
                  vram:
                    anyOf:
                    - type: integer
                    - type: string
                    description: vram is the card's memory, from the driver or else
                      from spec.vram.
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
                  usage is the memory in use, as measured. The agent writes it. It is absent
                  when the card cannot be measured.
                properties:
                  containers:
                    description: containers lists those that use the card, or did
                      a short while ago.
                    items:
                      description: ContainerUsage is one container's use of a card.
                      properties:
                        busySeconds:
                          description: busySeconds is at least how long it has been
                            seen under load.
                          format: int64
                          type: integer
                        container:
                          description: container is the container's name.
                          type: string
                        load:
                          description: load is its recent share of each kind of engine.
                            It is absent where the driver does not say.
                          properties:
                            compute:
                              description: compute is the compute engines or streaming
                                multiprocessors.
                              format: int32
                              type: integer
                            copy:
                              description: copy is the copy engines.
                              format: int32
                              type: integer
                            media:
                              description: media is the video decoders, encoders and
                                enhancers.
                              format: int32
                              type: integer
                            render:
                              description: render is the 3D engine.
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
                          description: peak is the most that it has held and spilled
                            at once in the last day.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        pod:
                          description: pod is the pod's name.
                          type: string
                        podUID:
                          description: podUID identifies the pod.
                          type: string
                        pressure:
                          description: |-
                            pressure is Full if it took nearly all its budget at its start and has kept
                            it, and Clipped if in the last day it has spilled or grown until it met its cap.
                          enum:
                          - Full
                          - Clipped
                          type: string
                        spill:
                          anyOf:
                          - type: integer
                          - type: string
                          description: spill is what its cap has pushed out to system
                            RAM.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        ungranted:
                          description: ungranted means that it has no grant on this
                            card.
                          type: boolean
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: vram is the memory it holds now.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - container
                      - podUID
                      - vram
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  observedAt:
                    description: observedAt is when these figures were measured. They
                      have not changed much since.
                    format: date-time
                    type: string
                  processes:
                    description: processes lists the largest users that are in no
                      pod.
                    items:
                      description: ProcessUsage is the use of a card by a process
                        that is in no pod.
                      properties:
                        command:
                          description: command is its name.
                          type: string
                        pid:
                          description: pid is its ID on the node.
                          format: int32
                          type: integer
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          description: vram is the memory it holds now.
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
                    description: total is all the memory in use, rounded up to a MiB.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  ungranted:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      ungranted is the part used by processes that have no grant. Where it exceeds
                      the policy's reserve, it takes room from new pods.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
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
          GPUPolicy holds settings for the cards that its selector matches. None is
          needed: every setting has a default. Where several policies set a field for a
          card, the highest priority wins, then the first name. No change evicts
          a pod.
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
            description: spec holds the settings, and selects the cards that they
              are for.
            properties:
              clock:
                description: |-
                  clock tells the node agent whether to leave the GPU clock to its governor
                  (Governed, the default), or to pin it at its ceiling while the card has a deadline-bound tenant (Pinned).
                enum:
                - Governed
                - Pinned
                type: string
              enforcement:
                description: |-
                  enforcement tells the node agent whether to cap containers at their budgets
                  (Enforce, the default) or not (Observe). A change applies to running
                  containers too. Scheduling is the same in both.
                enum:
                - Enforce
                - Observe
                type: string
              maxTenants:
                description: maxTenants is the most pods that may share a card. The
                  default is 32.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
              migProfiles:
                description: |-
                  migProfiles is the catalog: the MIG profiles that may be granted, such as
                  3g.40gb or 1g.10gb+me. The default is all that the card reports.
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
                  powerBudgetWatts is the most that a card may draw while it has a deadline-bound
                  tenant. The default is its power cap less the headroom.
                format: int32
                maximum: 100000
                minimum: 1
                type: integer
              powerHeadroomPercent:
                description: powerHeadroomPercent is kept below the power cap, and
                  below the draw at which the clock last sagged. The default is 10.
                format: int32
                maximum: 90
                minimum: 0
                type: integer
              priority:
                description: priority ranks policies that set the same field for a
                  card. The highest wins. The default is 0.
                format: int32
                type: integer
              recovery:
                description: |-
                  recovery tells the node agent whether to reset a faulty card, and quarantine
                  one that stays faulty (Automatic, the default), or only to take it out of
                  service (Manual).
                enum:
                - Automatic
                - Manual
                type: string
              reserved:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  reserved is memory kept out of budgets, for the driver and the display. The
                  default is 256Mi. Budgets always sum to less than the card's memory, so 0
                  still keeps one byte. It does not apply in MIG mode.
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
                  selector picks GPUCards by their labels: berth.sh/node, berth.sh/vendor,
                  berth.sh/model, berth.sh/mig, and any that you add. Left out, it picks every card.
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
                  strategy chooses among the cards that fit. Pack, the default, leaves the room
                  that later pods can use best. Spread takes the card with the fewest tenants.
                enum:
                - Pack
                - Spread
                type: string
            type: object
          status:
            description: status says whether the policy is in force.
            properties:
              conditions:
                description: |-
                  conditions holds Applied, which is false when the selector is invalid or
                  matches no card, or migProfiles names a profile that no matched card has.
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
          GPURepack asks for some pods to be restarted so that a waiting pod fits.
          `kubectl berth repack --apply` creates it. The scheduler checks it and holds the
          room, and the controller evicts the pods. Delete it to call it off. The controller
          also creates one, with spec.growth, for each pod that has outgrown its right-sized grant.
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
            description: spec is the plan. It cannot be changed.
            properties:
              growth:
                description: |-
                  growth, if set, means that pod is a right-sized tenant of nodeName, and is the one pod to
                  restart. It need not be preemptible. Capacity is reserved for its replacement, on any node.
                properties:
                  container:
                    description: container is the container's name.
                    maxLength: 63
                    type: string
                  controllerUID:
                    description: controllerUID is the UID of the pod's controller.
                      A restarted scheduler finds the replacement by it.
                    type: string
                  minVRAM:
                    anyOf:
                    - type: integer
                    - type: string
                    description: minVRAM is the least budget for which the pod is
                      restarted.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  vram:
                    anyOf:
                    - type: integer
                    - type: string
                    description: vram is the budget to reserve if that much is free.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                required:
                - container
                - minVRAM
                - vram
                type: object
              nodeName:
                description: nodeName is the node that it is to go to.
                maxLength: 253
                minLength: 1
                type: string
              pod:
                description: pod is the pod that waits.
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
                description: restart lists the pods to evict from that node. Each
                  must be preemptible, and have a controller.
                items:
                  description: PodReference names one pod, and not a later one of
                    the same name.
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
            - pod
            - restart
            type: object
            x-kubernetes-validations:
            - message: a repack cannot be changed; delete it and make another
              rule: self == oldSelf
            - message: with growth, restart must list pod and no other
              rule: '!has(self.growth) || self.restart.size() == 1 && self.restart[0].uid
                == self.pod.uid'
          status:
            description: status is how far it has come.
            properties:
              evictUntil:
                description: evictUntil is the last moment at which an eviction leaves
                  time for the pod's grace period.
                format: date-time
                type: string
              heldUntil:
                description: heldUntil is when the room is let go at the latest.
                format: date-time
                type: string
              message:
                description: message says what is happening, or why it failed.
                type: string
              phase:
                description: phase is Held while the pods are restarted, and then
                  Done or Failed.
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
  name: workingsets.berth.sh
spec:
  group: berth.sh
  names:
    categories:
    - berth
    kind: WorkingSet
    listKind: WorkingSetList
    plural: workingsets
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
          WorkingSet is the measured memory use of one container of a workload, over all
          its pods, and the budget that it should have. The controller writes it, and deletes
          it 62 days after its last measurement. Delete it to reset its history.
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
            description: spec says what is measured.
            properties:
              container:
                description: container is the container's name.
                type: string
              init:
                description: init means that it is among the pod's initContainers.
                type: boolean
              workload:
                description: workload is the pods' top owner, or the pod if it has
                  none.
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
            description: status is the history and the advice.
            properties:
              conditions:
                description: conditions holds Advised, whose message gives the reasons
                  for the advice, or for none.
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
                description: confidence is Low with too little history to advise less,
                  Medium with a day's, and High with a week's.
                enum:
                - Low
                - Medium
                - High
                type: string
              excusedCrashTime:
                description: excusedCrashTime is the time of the latest crash that
                  other users of a card caused. No crash up to then raises the recommendation.
                format: date-time
                type: string
              history:
                description: history is what has been measured.
                properties:
                  busySeconds:
                    description: busySeconds is the longest that one container has
                      been seen under load.
                    format: int64
                    type: integer
                  completedRuns:
                    description: completedRuns lists the first few pods that ran under
                      load and succeeded.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  days:
                    description: days holds the latest 28 days on which it was measured,
                      oldest first.
                    items:
                      description: Day is one UTC day of a history.
                      properties:
                        atLeast:
                          anyOf:
                          - type: integer
                          - type: string
                          description: atLeast is set if a replica was clipped, so
                            that its real need was not seen. For two weeks no less
                            is advised.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        date:
                          description: date is the day, as in 2027-01-31.
                          type: string
                        peak:
                          anyOf:
                          - type: integer
                          - type: string
                          description: peak is the most that any replica held and
                            spilled at once.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - date
                      - peak
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  fills:
                    description: fills means that it took nearly all of that budget
                      at its start, and kept it.
                    type: boolean
                  largestBudget:
                    anyOf:
                    - type: integer
                    - type: string
                    description: largestBudget is the largest budget that it has worked
                      under.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  program:
                    description: |-
                      program is a digest of what runs: the image, command, environment and
                      configuration. When a newer pod has another, the history becomes the prior.
                    type: string
                  since:
                    description: since is when the program was first measured.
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
                description: limit is the newest pod's berth.sh/vram, if it has one.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              peak:
                anyOf:
                - type: integer
                - type: string
                description: peak is the most that any replica has needed in the history.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              prior:
                description: prior is the history of an earlier program. Until history
                  is long enough, its peak is the least that a new pod is granted.
                properties:
                  busySeconds:
                    description: busySeconds is the longest that one container has
                      been seen under load.
                    format: int64
                    type: integer
                  completedRuns:
                    description: completedRuns lists the first few pods that ran under
                      load and succeeded.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  days:
                    description: days holds the latest 28 days on which it was measured,
                      oldest first.
                    items:
                      description: Day is one UTC day of a history.
                      properties:
                        atLeast:
                          anyOf:
                          - type: integer
                          - type: string
                          description: atLeast is set if a replica was clipped, so
                            that its real need was not seen. For two weeks no less
                            is advised.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        date:
                          description: date is the day, as in 2027-01-31.
                          type: string
                        peak:
                          anyOf:
                          - type: integer
                          - type: string
                          description: peak is the most that any replica held and
                            spilled at once.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - date
                      - peak
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  fills:
                    description: fills means that it took nearly all of that budget
                      at its start, and kept it.
                    type: boolean
                  largestBudget:
                    anyOf:
                    - type: integer
                    - type: string
                    description: largestBudget is the largest budget that it has worked
                      under.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  program:
                    description: |-
                      program is a digest of what runs: the image, command, environment and
                      configuration. When a newer pod has another, the history becomes the prior.
                    type: string
                  since:
                    description: since is when the program was first measured.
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
                description: recommended is the berth.sh/vram that the container should
                  have. It is absent when there is no advice.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              replicas:
                description: replicas is the number of pods that are being measured.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
