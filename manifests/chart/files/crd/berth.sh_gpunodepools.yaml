---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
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
