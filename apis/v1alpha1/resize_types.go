package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
)

// PodConditionResized is true while every container of a pod has its desired budget. The scheduler adds the condition
// at the pod's first resize.
const PodConditionResized corev1.PodConditionType = Prefix + "Resized"

// The reasons of PodConditionResized. The scheduler's events on the pod have the same reasons.
const (
	// ReasonResized means that the desired budgets are granted and applied.
	ReasonResized = "Resized"
	// ReasonResizeInProgress means that the agent has not applied the grant yet, or that reserved VRAM is being freed.
	ReasonResizeInProgress = "ResizeInProgress"
	// ReasonResizePending means that the resize is not possible now. The scheduler completes it when it is possible.
	ReasonResizePending = "ResizePending"
	// ReasonResizeInfeasible means that the container cannot have the desired budget without a restart.
	ReasonResizeInfeasible = "ResizeInfeasible"
)

// AppliedBudget is the budget that the agent enforces for one container on a card.
type AppliedBudget struct {
	// podUID is the UID of the container's pod.
	PodUID types.UID `json:"podUID"`
	// container is the container's name.
	Container string `json:"container"`

	// revision is the revision of the pod's grant that the agent has stored and processed.
	// +optional
	Revision int64 `json:"revision,omitempty"`

	// vram is the guaranteed budget that is in force. After a shrink, the agent reports the smaller budget only when it
	// has lowered the cap and read it back.
	VRAM resource.Quantity `json:"vram"`

	// cap is the current cap of a burstable container, between its guaranteed budget and its limit.
	// +optional
	Cap *resource.Quantity `json:"cap,omitempty"`

	// message explains why vram differs from the grant.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
}
