package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Usage is the measured usage of a card. The agent updates it only after a significant change. The agent's
// metrics report every sample.
//
// +structType=atomic
type Usage struct {
	// observedAt is the time of the measurement. The usage has not changed significantly since that time.
	// +optional
	ObservedAt metav1.Time `json:"observedAt,omitzero"`

	// total is the memory in use on the card, rounded up to a MiB.
	Total resource.Quantity `json:"total"`

	// ungranted is the memory in use by processes that have no grant. The amount by which it exceeds the policy's
	// spec.reserved is unavailable to new pods.
	Ungranted resource.Quantity `json:"ungranted"`

	// containers lists the containers that use the card or used it recently.
	// +optional
	// +listType=atomic
	Containers []ContainerUsage `json:"containers,omitempty"`

	// processes lists the processes outside any pod that use the most memory.
	// +optional
	// +listType=atomic
	Processes []ProcessUsage `json:"processes,omitempty"`

	// idle lists the containers that have a grant on the card and have put no load on it for at least five minutes. If the
	// driver reports no load, only containers that use no VRAM are listed.
	// +optional
	// +listType=atomic
	Idle []IdleContainer `json:"idle,omitempty"`

	// watts is the power usage of the card at observedAt, or of the whole board on a Jetson.
	// +optional
	Watts int32 `json:"watts,omitempty"`
	// clockMHz is the frequency of the GPU's clock at observedAt.
	// +optional
	ClockMHz int32 `json:"clockMHz,omitempty"`
}

// IdleContainer is a container that has a grant on a card and puts no load on it.
type IdleContainer struct {
	// podUID identifies the pod.
	PodUID types.UID `json:"podUID"`
	// container is the container's name.
	Container string `json:"container"`
	// since is the time from which the agent has observed no load.
	Since metav1.Time `json:"since"`
}

// Pressure describes a container whose usage is at or near its budget.
//
// +kubebuilder:validation:Enum=Full;Clipped
type Pressure string

// The kinds of pressure.
const (
	// PressureFull means that the container allocated nearly its whole budget at startup and has kept it.
	PressureFull Pressure = "Full"
	// PressureClipped means that the container has spilled, or has grown until it reached its cap.
	PressureClipped Pressure = "Clipped"
)

// ContainerUsage is one container's usage of a card.
type ContainerUsage struct {
	// podUID identifies the pod.
	PodUID types.UID `json:"podUID"`
	// namespace is the pod's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// pod is the pod's name.
	// +optional
	Pod string `json:"pod,omitempty"`
	// container is the container's name.
	Container string `json:"container"`
	// ungranted is true if the container has no grant on this card.
	// +optional
	Ungranted bool `json:"ungranted,omitempty"`

	// vram is the container's resident memory on the card.
	VRAM resource.Quantity `json:"vram"`
	// spill is the memory that the driver has moved to system RAM because of the container's cap.
	// +optional
	Spill resource.Quantity `json:"spill,omitzero"`
	// peak is the maximum of vram plus spill in the last 24 hours.
	// +optional
	Peak resource.Quantity `json:"peak,omitzero"`
	// pressure is Full if the container allocated nearly its whole budget at startup and has kept it. The value is
	// Clipped if, in the last 24 hours, the container has spilled or has grown until it reached its cap.
	// +optional
	Pressure Pressure `json:"pressure,omitempty"`

	// load is the container's recent utilization of each engine class. This field is omitted if the driver does not
	// report utilization.
	// +optional
	Load *EngineLoad `json:"load,omitempty"`
	// busySeconds is a lower bound on the time that the container has been observed under load.
	// +optional
	BusySeconds int64 `json:"busySeconds,omitempty"`

	// watts is the container's recent share of the card's power usage above idle. A card measures only its total, which is
	// divided in proportion to the containers' load. This field is omitted if the share is unknown.
	// +optional
	Watts *int32 `json:"watts,omitempty"`
	// peakWatts is the maximum of that share in the last 24 hours.
	// +optional
	PeakWatts int32 `json:"peakWatts,omitempty"`
}

// EngineLoad is the utilization of each engine class, in percent.
type EngineLoad struct {
	// compute is the utilization of the compute engines or streaming multiprocessors, in percent.
	// +optional
	Compute int32 `json:"compute,omitempty"`
	// render is the utilization of the 3D engine, in percent.
	// +optional
	Render int32 `json:"render,omitempty"`
	// media is the utilization of the video decoders, encoders and enhancers, in percent.
	// +optional
	Media int32 `json:"media,omitempty"`
	// copy is the utilization of the copy engines, in percent.
	// +optional
	Copy int32 `json:"copy,omitempty"`
}

// ProcessUsage is the usage of a card by a process outside any pod.
type ProcessUsage struct {
	// pid is the process ID in the node's PID namespace.
	PID int32 `json:"pid"`
	// command is the process's command name.
	// +optional
	Command string `json:"command,omitempty"`
	// vram is the process's resident memory on the card.
	VRAM resource.Quantity `json:"vram"`
}
