package fit

import (
	"github.com/berth-sh/berth/pkg/core/size"
)

// Reason identifies the rule that rejects a card request on a card.
type Reason uint8

const (
	// Fits means that every rule passes.
	Fits Reason = iota
	// InsufficientVRAM means that the card has less free VRAM than the budget.
	InsufficientVRAM
	// SlicesOccupied means that every placement of the MIG profile overlaps an instance.
	SlicesOccupied
	// InstanceLimit means that the card has the maximum number of instances of the MIG profile. That number is 0
	// while an instance of another profile has the media engines that the profile needs.
	InstanceLimit
	// PowerBudgetExceeded means that the pod would take a card with a deadline-bound pod over its power budget.
	PowerBudgetExceeded
	// InsufficientFreeSMs means that no free SM range is as large as the requested partition.
	InsufficientFreeSMs
	// PowerBudgetUnknown means that a deadline-bound pod would share a card that has no power budget.
	PowerBudgetUnknown
	// TenantLimit means that the card has maxTenants tenants.
	TenantLimit
	// ComputeIsolationConflict means that a deadline-bound pod would share the card with a pod that has no SM partition.
	ComputeIsolationConflict
	// MemoryIsolationConflict means that a deadline-bound pod would share memory with a memory-bound pod.
	MemoryIsolationConflict
	// ClockThrottled means that a card whose clock is throttled would have a deadline-bound pod.
	ClockThrottled
	// CardNotEmpty means that a whole card is requested, and the card is in use.
	CardNotEmpty
	// ExclusivelyAllocated means that a container has the whole card.
	ExclusivelyAllocated
	// MemoryRequestTooSmall means that the pod's memory request does not cover its budgets in unified memory.
	MemoryRequestTooSmall
	// QuotaExceeded means that the grant would exceed a ResourceQuota.
	QuotaExceeded
	// WorkloadExcluded means that the pod's workload was evicted from the card for clock throttling.
	WorkloadExcluded
	// UngrantedUseConflict means that a deadline-bound pod would share the card with processes that have no grant.
	UngrantedUseConflict
	// CardCordoned means that the GPUCard has spec.unschedulable set.
	CardCordoned
	// CardNotReady means that the GPUCard is not Ready, or that its VRAM or MIG geometry is unknown.
	CardNotReady
	// IsolationRequired means that a deadline-bound pod would get no SM partition, MIG instance or whole card.
	IsolationRequired
	// CardModelMismatch means that the card differs in vendor or model from the container's other cards.
	CardModelMismatch
	// CardAlreadyUsed means that the container already has a grant on the card.
	CardAlreadyUsed
	// InterconnectTooLow means that the card is not connected to enough cards, or to the container's other cards, at
	// the level that the pod requires.
	InterconnectTooLow
	// TooFewCards means that the node has fewer cards than the container requests.
	TooFewCards
	// NoPeerAccess means that the card is in MIG mode, and the container requests several cards.
	NoPeerAccess
	// ProfileNotAllowed means that the card's MIG catalog has no profile for the request.
	ProfileNotAllowed
	// CardTooSmall means that the budget, or the limit of a burstable container, exceeds what the empty card can grant.
	CardTooSmall
	// BurstingUnsupported means that the container is burstable, and its cap on the card could not change while it runs.
	BurstingUnsupported
	// TooFewSMs means that the card has fewer SMs than the requested partition.
	TooFewSMs
	// SMPartitionsUnsupported means that the card cannot partition its SMs.
	SMPartitionsUnsupported
	// ProfileNotFound means that the card does not have the requested MIG profile.
	ProfileNotFound
	// NotInMIGMode means that a MIG instance is requested, and the card is not in MIG mode.
	NotInMIGMode
	// CardNotSelected means that the card's labels do not match the pod's card selector.
	CardNotSelected

	reasonCount = iota
)

// reasonClass groups reasons by what would have to change for the request to fit.
type reasonClass uint8

const (
	// classOccupied means that removing other pods can be enough.
	classOccupied reasonClass = iota
	// classUnavailable means that the card suits the request, but a setting or the card's health rejects the pod.
	classUnavailable
	// classUnsuitable means that the card would reject the request even if it were empty and in service.
	classUnsuitable
)

func (r Reason) classify() reasonClass {
	switch r {
	case Fits, InsufficientVRAM, SlicesOccupied, InstanceLimit, PowerBudgetExceeded, InsufficientFreeSMs,
		PowerBudgetUnknown, TenantLimit, ComputeIsolationConflict, MemoryIsolationConflict, ClockThrottled,
		CardNotEmpty, ExclusivelyAllocated:
		return classOccupied
	case MemoryRequestTooSmall, QuotaExceeded, WorkloadExcluded, UngrantedUseConflict, CardCordoned, CardNotReady:
		return classUnavailable
	case IsolationRequired, CardModelMismatch, CardAlreadyUsed, TooFewCards, NoPeerAccess, ProfileNotAllowed,
		CardTooSmall, BurstingUnsupported, TooFewSMs, SMPartitionsUnsupported, ProfileNotFound, NotInMIGMode,
		CardNotSelected, InterconnectTooLow:
	}
	return classUnsuitable
}

// IsResolvableByPreemption reports whether removing other pods from the card can be enough for the request to fit.
func (r Reason) IsResolvableByPreemption() bool {
	return r.classify() == classOccupied
}

// IsCardUnsuitable reports whether the card would reject the request even if it were empty and in service.
func (r Reason) IsCardUnsuitable() bool {
	return r.classify() == classUnsuitable
}

// Failure is the result of checking one card request on one card. The zero value means that the request fits.
type Failure struct {
	Reason Reason
	// Requested and Available are set for the reasons that compare amounts of memory.
	Requested size.Bytes
	Available size.Bytes
	// ExcessWatts is the power usage above the power budget. It is set for PowerBudgetExceeded.
	ExcessWatts int
}

// Shortfall returns how much memory is missing.
func (f Failure) Shortfall() size.Bytes {
	return f.Requested - f.Available
}
