package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// SMMechanism is the mechanism that restricts a container to its streaming multiprocessors (SMs).
//
// +kubebuilder:validation:Enum=MPS;GreenContext
type SMMechanism string

// The mechanisms.
const (
	SMMechanismMPS          SMMechanism = "MPS"
	SMMechanismGreenContext SMMechanism = "GreenContext"
)

// SMLayout describes how a card's streaming multiprocessors (SMs) can be partitioned in its current power mode.
type SMLayout struct {
	// count is the number of SMs on the card.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	Count int32 `json:"count"`
	// minimum is the number of SMs in the smallest partition.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	Minimum int32 `json:"minimum"`
	// alignment is the number of SMs of which every partition's size is a multiple.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	Alignment int32 `json:"alignment"`
	// mechanism is MPS or GreenContext. With MPS, the driver enforces the partition. With GreenContext, the
	// container receives its range in the environment and must apply the range itself.
	Mechanism SMMechanism `json:"mechanism"`
}

// RoundUp returns the size of the smallest legal partition that has at least count SMs.
func (l SMLayout) RoundUp(count int32) int32 {
	step := max(1, l.Alignment)
	return (max(count, l.Minimum) + step - 1) / step * step
}

// SMRange is a partition of consecutive streaming multiprocessors (SMs).
type SMRange struct {
	// start is the index of the first SM.
	Start int32 `json:"start"`
	// count is the number of SMs.
	Count int32 `json:"count"`
}

// Overlaps reports whether r and other have an SM in common.
func (r SMRange) Overlaps(other SMRange) bool {
	return max(r.Start, other.Start) < min(r.Start+r.Count, other.Start+other.Count)
}

// Power is the agent's calibration of a card's power usage. On a Jetson, the values are those of the whole
// board.
//
// +structType=atomic
type Power struct {
	// idleWatts is the lowest power usage that was measured with no load.
	// +optional
	IdleWatts int32 `json:"idleWatts,omitempty"`
	// sagWatts is the power usage at which the clock was last throttled in the current power mode. This value lowers
	// the power budget until `kubectl berth release` clears it.
	// +optional
	SagWatts int32 `json:"sagWatts,omitempty"`
	// overdrawn lists the tenants whose attributed power usage exceeds the watts that the scheduler counts for them.
	// +optional
	// +listType=atomic
	Overdrawn []PodPowerUsage `json:"overdrawn,omitempty"`
	// saggingUnder lists the UIDs of the pods that have run since the current period of throttling began.
	// +optional
	// +listType=atomic
	SaggingUnder []types.UID `json:"saggingUnder,omitempty"`
}

// PodPowerUsage is the part of a card's power usage that is attributed to one pod.
type PodPowerUsage struct {
	// podUID identifies the pod.
	PodUID types.UID `json:"podUID"`
	// watts is the power usage that is attributed to the pod.
	Watts int32 `json:"watts"`
}

// ExcludedWorkload is a workload that was evicted because a card's clock was throttled.
type ExcludedWorkload struct {
	// workload identifies the workload as namespace/kind/name, such as default/deployment/trainer.
	Workload string `json:"workload"`
	// at is the time of the eviction. For 24 hours, the workload's pods are not scheduled to this card together with
	// a deadline-bound pod.
	At metav1.Time `json:"at"`
}

// ClockMode specifies whether the agent locks a card's clock.
//
// +kubebuilder:validation:Enum=Governed;Pinned
type ClockMode string

// The clock modes.
const (
	ClockGoverned ClockMode = "Governed"
	ClockPinned   ClockMode = "Pinned"
)
