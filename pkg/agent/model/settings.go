package model

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/size"
)

// Settings is the configuration of one card, merged from its GPUCard and the GPUPolicies that select it. It is stored
// in the agent's state file, so the JSON keys must not change.
type Settings struct {
	// Observe is true under "enforcement: Observe".
	Observe bool `json:"observe,omitempty"`
	// VRAM is the GPUCard's spec.vram.
	VRAM *resource.Quantity `json:"vram,omitempty"`
	// Reserved is the VRAM that the GPUPolicy reserves. It is not lent to burstable containers.
	Reserved size.Bytes `json:"reserved,omitempty"`
	// HAMiCoreLibrary is the GPUPolicy's hamiCoreLibrary.
	HAMiCoreLibrary string `json:"hamiCoreLibrary,omitempty"`
	// ManualRecovery is true under "recovery: Manual".
	ManualRecovery bool `json:"manualRecovery,omitempty"`
	// PinClock is true under "clock: Pinned".
	PinClock bool `json:"pinClock,omitempty"`
	// ReleasedAt is the GPUCard's spec.releasedAt.
	ReleasedAt *metav1.Time `json:"releasedAt,omitempty"`
	// Unschedulable is the GPUCard's spec.unschedulable. It is kept to recreate a deleted GPUCard.
	Unschedulable bool `json:"unschedulable,omitempty"`
	// Labels are the GPUCard's labels. They are kept to recreate a deleted GPUCard.
	Labels map[string]string `json:"labels,omitempty"`
}

// EnforcementMode selects whether the containers on a card are limited to their budgets.
type EnforcementMode int

const (
	// EnforcementUnknown means that the card's settings have not been read. No memory limit is set, and only the limits
	// of stopped containers are removed.
	EnforcementUnknown EnforcementMode = iota
	// EnforcementEnforce limits every container to its budget.
	EnforcementEnforce
	// EnforcementObserve removes every memory limit.
	EnforcementObserve
)
