---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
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
