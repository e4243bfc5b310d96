package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// LabelCardsSeen marks a node of a GPUNodePool that has finished starting. Its value is "true" if the node's cards
	// became Ready, and "false" if the pool's timeout passed first.
	LabelCardsSeen = Prefix + "cards-seen"
	// LabelNodeRequest marks a placeholder pod that requests one node. Its value identifies the GPUNodePool.
	LabelNodeRequest = Prefix + "node-request"
)

// GPUNodePool conditions and their reasons.
const (
	// ConditionAbleToScaleUp is false while Berth cannot request the nodes that the pool needs.
	ConditionAbleToScaleUp = "AbleToScaleUp"

	ReasonNoNodesNeeded   = "NoNodesNeeded"
	ReasonNodesRequested  = "NodesRequested"
	ReasonMaxNodesReached = "MaxNodesReached"
	ReasonBackoff         = "Backoff"
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonRequestRejected = "RequestRejected"
)

// GPUNodePool describes a group of identical nodes that a node autoscaler can grow. The controller computes how many
// more such nodes the pending pods need, and creates one placeholder pod for each, for which the autoscaler adds a node.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=berth
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Requested",type=integer,JSONPath=`.status.requestedNodes`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.maxNodes`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="AbleToScaleUp")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="AbleToScaleUp")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must have 63 characters at most"
type GPUNodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec selects and describes the pool's nodes.
	// +required
	Spec GPUNodePoolSpec `json:"spec,omitzero"`

	// status reports the pool's size and its outstanding requests.
	// +optional
	Status GPUNodePoolStatus `json:"status,omitzero"`
}

// Autoscaler is a kind of node autoscaler.
//
// +kubebuilder:validation:Enum=ClusterAutoscaler;Karpenter
type Autoscaler string

// The autoscalers.
const (
	AutoscalerClusterAutoscaler Autoscaler = "ClusterAutoscaler"
	AutoscalerKarpenter         Autoscaler = "Karpenter"
)

// GPUNodePoolSpec selects the nodes of a pool, and describes a new one.
type GPUNodePoolSpec struct {
	// autoscaler is the program that adds the pool's nodes, ClusterAutoscaler or Karpenter. Each needs a different node
	// affinity on the placeholder pods.
	Autoscaler Autoscaler `json:"autoscaler"`

	// nodeSelector contains the labels that identify the pool's nodes. The autoscaler must know that a new node will
	// have them.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector"`

	// template describes a new node of the pool.
	Template NodeTemplate `json:"template"`

	// maxNodes is the size of the pool beyond which Berth requests no node.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	MaxNodes int32 `json:"maxNodes"`

	// weight orders the pools that fit a pod. Berth requests nodes of the pool with the highest weight first. Among
	// pools of equal weight, it prefers the one that adds the least VRAM.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Weight int32 `json:"weight,omitempty"`

	// provisioningTimeoutSeconds is the time in which a requested node must join the cluster and have Ready cards.
	// After it, Berth withdraws the request and backs off.
	// +optional
	// +kubebuilder:default=900
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=86400
	ProvisioningTimeoutSeconds int32 `json:"provisioningTimeoutSeconds,omitempty"`

	// scaleDown, if set, lets Berth empty an underused node by restarting its preemptible tenants on other nodes, so
	// that the autoscaler removes it.
	// +optional
	ScaleDown *ScaleDownPolicy `json:"scaleDown,omitempty"`
}

// NodeTemplate describes a node that does not exist yet.
type NodeTemplate struct {
	// cpu is the node's allocatable CPU. Berth subtracts the requests of the DaemonSets that would run on the node.
	CPU resource.Quantity `json:"cpu"`
	// memory is the node's allocatable memory. Berth subtracts the requests of those DaemonSets too.
	Memory resource.Quantity `json:"memory"`
	// maxPods is the number of pods that the node's kubelet accepts.
	// +optional
	// +kubebuilder:default=110
	// +kubebuilder:validation:Minimum=1
	MaxPods int32 `json:"maxPods,omitempty"`
	// labels contains the labels, other than those of nodeSelector, that pods select the node by.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`
	// taints lists the node's permanent taints. Only pods that tolerate them count as demand for the pool, and the
	// placeholder pods tolerate them.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Taints []TemplateTaint `json:"taints,omitempty"`
	// cards lists the node's cards.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Cards []TemplateCard `json:"cards"`
}

// TemplateTaint is a taint of a node that does not exist yet.
type TemplateTaint struct {
	// key is the taint's key.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`
	// value is the taint's value.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Value string `json:"value,omitempty"`
	// effect is NoSchedule, PreferNoSchedule or NoExecute.
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect"`
}

// TemplateCard describes identical cards, like a card entry of a fleet file.
type TemplateCard struct {
	// model is a built-in model of fleet files, such as h100-80gb. Any other model needs vram.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Model string `json:"model"`
	// count is the number of such cards.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	Count int32 `json:"count,omitempty"`
	// mig means that the cards are in MIG mode.
	// +optional
	MIG bool `json:"mig,omitempty"`
	// vendor overrides the model's vendor.
	// +optional
	Vendor Vendor `json:"vendor,omitempty"`
	// vram overrides the model's VRAM.
	// +optional
	VRAM *resource.Quantity `json:"vram,omitempty"`
	// linkGroupSize is the number of consecutive cards that form one NVLink group.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	LinkGroupSize int32 `json:"linkGroupSize,omitempty"`
}

// ScaleDownPolicy specifies when Berth empties a node of a pool.
type ScaleDownPolicy struct {
	// utilizationThresholdPercent is the share of a node's VRAM that is granted, below which the node is underused.
	// +optional
	// +kubebuilder:default=50
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	UtilizationThresholdPercent int32 `json:"utilizationThresholdPercent,omitempty"`
	// delaySeconds is how long a node must have been underused before Berth empties it.
	// +optional
	// +kubebuilder:default=600
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=604800
	DelaySeconds int32 `json:"delaySeconds,omitempty"`
	// minNodes is the size of the pool at which Berth empties no more nodes. Set it to the autoscaler's minimum.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	MinNodes int32 `json:"minNodes,omitempty"`
	// removalTimeoutSeconds is how long Berth waits for the autoscaler to remove a node that it has emptied. New pods
	// avoid the node until then.
	// +optional
	// +kubebuilder:default=1800
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=43200
	RemovalTimeoutSeconds int32 `json:"removalTimeoutSeconds,omitempty"`
}

// GPUNodePoolStatus reports the size of a pool and its outstanding requests.
type GPUNodePoolStatus struct {
	// nodes is the number of nodes that nodeSelector matches.
	// +optional
	Nodes int32 `json:"nodes"`
	// requestedNodes is the number of nodes that Berth has requested, and whose cards are not Ready yet.
	// +optional
	RequestedNodes int32 `json:"requestedNodes"`
	// pendingPods is the number of pods that wait for the requested nodes, including those that Kueue has not admitted.
	// +optional
	PendingPods int32 `json:"pendingPods"`
	// pendingWorkloads lists the UIDs of the Kueue Workloads that wait for the requested nodes. They keep their quota
	// while they are listed.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=5000
	PendingWorkloads []types.UID `json:"pendingWorkloads,omitempty"`
	// backoff is set after a request has failed, until a later one succeeds or the spec changes.
	// +optional
	Backoff *ScaleUpBackoff `json:"backoff,omitempty"`
	// conditions contains AbleToScaleUp, which is false while the pool needs nodes that Berth cannot request. A pool
	// with spec.scaleDown also has AbleToScaleDown.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ScaleUpBackoff records the failed requests of a pool.
type ScaleUpBackoff struct {
	// failures is the number of consecutive failures. Each doubles the backoff.
	Failures int32 `json:"failures"`
	// until is the time before which Berth requests no node.
	Until metav1.Time `json:"until"`
	// message describes the last failure.
	Message string `json:"message"`
	// observedGeneration is the generation of the spec that failed.
	ObservedGeneration int64 `json:"observedGeneration"`
}

// GPUNodePoolList is a list of GPUNodePools.
//
// +kubebuilder:object:root=true
type GPUNodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []GPUNodePool `json:"items"`
}
