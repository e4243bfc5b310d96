---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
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
