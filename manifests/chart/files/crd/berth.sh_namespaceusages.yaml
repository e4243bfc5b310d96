---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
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
