package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GPURepack requests the restart of some pods so that a pending pod fits. `kubectl berth repack --apply` creates
// the object, the scheduler validates it and reserves the capacity, and the controller evicts the pods. Delete
// the object to cancel the repack. The controller also creates a GPURepack, with spec.growth, for each pod whose
// usage has outgrown its right-sized grant, and one with spec.drain for each node that scale-down empties.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=berth
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.spec.pod.namespace`
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.spec.pod.name`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type GPURepack struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec lists the pods to restart. This field is immutable.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a repack cannot be changed; delete it and make another"
	Spec GPURepackSpec `json:"spec,omitzero"`

	// status reports the progress of the repack.
	// +optional
	Status GPURepackStatus `json:"status,omitzero"`
}

// GPURepackSpec identifies a pending pod, its target node and the pods to restart.
//
// +kubebuilder:validation:XValidation:rule="!has(self.growth) || has(self.pod) && self.restart.size() == 1 && self.restart[0].uid == self.pod.uid",message="with growth, restart must list pod and no other"
// +kubebuilder:validation:XValidation:rule="has(self.pod) != has(self.drain)",message="exactly one of pod and drain must be set"
type GPURepackSpec struct {
	// pod is the pending pod for which capacity is freed. It is required unless drain is set.
	// +optional
	Pod PodReference `json:"pod,omitzero"`
	// nodeName is the node on which capacity is freed.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	NodeName string `json:"nodeName"`
	// restart lists the pods to evict from nodeName. Each must be preemptible and have a controller.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=uid
	Restart []PodReference `json:"restart"`
	// growth, if set, means that pod is a right-sized tenant on nodeName and is the only pod to restart. That pod
	// does not have to be preemptible. The scheduler reserves capacity for its replacement on any node.
	// +optional
	Growth *BudgetGrowth `json:"growth,omitempty"`
	// drain, if set, means that restart lists every tenant of nodeName, apart from those of DaemonSets. The scheduler
	// reserves capacity for their replacements on other nodes.
	// +optional
	Drain *NodeDrain `json:"drain,omitempty"`
}

// MaxRestartsPerRepack is the maximum length of GPURepackSpec.Restart.
const MaxRestartsPerRepack = 64

// NodeDrain contains the settings of a repack that empties a node.
type NodeDrain struct {
	// removalDeadline is the time until which new pods avoid the node, so that an autoscaler can remove it.
	RemovalDeadline metav1.Time `json:"removalDeadline"`
}

// BudgetGrowth is the budget that a container needs in the replacement of its pod, in total over its cards.
type BudgetGrowth struct {
	// container is the container's name.
	// +kubebuilder:validation:MaxLength=63
	Container string `json:"container"`
	// minVRAM is the minimum budget that must be reserved for the pod to be restarted.
	MinVRAM resource.Quantity `json:"minVRAM"`
	// vram is the budget to reserve if that much VRAM is free.
	VRAM resource.Quantity `json:"vram"`
	// controllerUID is the UID of the pod's controller. After a restart, the scheduler uses it to identify the
	// replacement pod.
	// +optional
	ControllerUID types.UID `json:"controllerUID,omitempty"`
}

// PodReference identifies one pod. The UID distinguishes it from a later pod of the same name.
type PodReference struct {
	// namespace is the pod's namespace.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// name is the pod's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// uid is the pod's UID.
	UID types.UID `json:"uid"`
}

// NewPodReference returns the reference to a pod.
func NewPodReference(pod metav1.Object) PodReference {
	return PodReference{Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUID()}
}

// String returns namespace/name.
func (r PodReference) String() string {
	return r.Namespace + "/" + r.Name
}

// RepackPhase is the progress of a repack. The phase is empty until the scheduler has reserved capacity or the
// repack has failed.
//
// +kubebuilder:validation:Enum=Held;Done;Failed
type RepackPhase string

// The phases.
const (
	// RepackHeld means that capacity is reserved for every pod, so the evictions may start.
	RepackHeld   RepackPhase = "Held"
	RepackDone   RepackPhase = "Done"
	RepackFailed RepackPhase = "Failed"
)

// IsTerminal reports whether the repack has finished or failed.
func (p RepackPhase) IsTerminal() bool {
	return p == RepackDone || p == RepackFailed
}

// GPURepackStatus is the progress of a repack. The scheduler writes the status.
type GPURepackStatus struct {
	// phase is Held while capacity is reserved and the pods are restarted, and then Done or Failed.
	// +optional
	Phase RepackPhase `json:"phase,omitempty"`
	// message describes the current step, or the cause of the failure.
	// +optional
	Message string `json:"message,omitempty"`
	// evictUntil is the latest time at which an eviction can start so that the pod's grace period ends before the
	// reservation expires.
	// +optional
	EvictUntil metav1.Time `json:"evictUntil,omitzero"`
	// heldUntil is the time at which the reservation expires.
	// +optional
	HeldUntil metav1.Time `json:"heldUntil,omitzero"`
}

// GPURepackList is a list of GPURepacks.
//
// +kubebuilder:object:root=true
type GPURepackList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []GPURepack `json:"items"`
}
