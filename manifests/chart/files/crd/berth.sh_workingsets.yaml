---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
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
