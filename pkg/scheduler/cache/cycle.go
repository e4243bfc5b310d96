package cache

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduler/queue"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const cycleStateKey fwk.StateKey = "Berth"

// Cycle is the state of one attempt to schedule a pod. It is stored in the framework's CycleState.
type Cycle struct {
	// IsInvalid is true if the pod cannot be scheduled as it is written. No other field is set then.
	IsInvalid bool
	// Request is what the pod is to be granted, after right-sizing and quota.
	Request *request.Request
	// declaredRequest is the request in the pod's spec.
	declaredRequest *request.Request
	// evaluator may be used only under the lock of the Cache.
	evaluator *planner.NodeEvaluator
	shortlist shortlist

	// Snapshot contains the nodes that Filter and Score may be called for, with the pod's cost on each.
	Snapshot *planner.Snapshot
	// Nomination is the pod's allocation if the pod was waiting for its victims when the cycle began.
	Nomination *state.PodAllocation
	// IsUnresolvable is true if the pod fits no card, and may preempt no tenant.
	IsUnresolvable bool
	// isSelectedForReservation is true if PostFilter should reserve capacity for the pod in case it cannot preempt.
	isSelectedForReservation bool
	// mustVerifyReservation is true if the pod waits for tenants to complete, and has a constraint that may have come to
	// exclude their node.
	mustVerifyReservation bool
	// Unschedulable is set once the cycle filters every node, and can therefore end in a rejection.
	Unschedulable *queue.UnschedulablePod
	// RequeueCount is Unschedulable.RequeueCount at that time.
	RequeueCount int

	// Removals lists what a dry run has removed from its node.
	Removals Removals
	// Placement is set by AssumePod.
	Placement *Placement
	// replacedNomination is the allocation that Placement has replaced, or nil.
	replacedNomination *state.PodAllocation
	// assumedAt is the time of the last call of AssumePod.
	assumedAt time.Time
}

// Removals lists the allocations that a dry run treats as free.
type Removals struct {
	// Victims contains the pods for which the framework has called RemovePod.
	Victims sets.Set[types.UID]
	// ExitingPods contains the pods that will exit without being evicted.
	ExitingPods sets.Set[types.UID]
	// IncludesReservations is true if the reservations for Workloads and GPURepacks are removed too.
	IncludesReservations bool
}

// AddVictim adds a pod to r.Victims.
func (r *Removals) AddVictim(uid types.UID) {
	if r.Victims == nil {
		r.Victims = sets.New[types.UID]()
	}
	r.Victims.Insert(uid)
}

// IsEmpty reports whether nothing has been removed.
func (r *Removals) IsEmpty() bool {
	return len(r.Victims) == 0 && len(r.ExitingPods) == 0 && !r.IncludesReservations
}

// Contains reports whether allocation has been removed.
func (r *Removals) Contains(allocation *state.PodAllocation) bool {
	if allocation.State == state.Reserved {
		return r.IncludesReservations
	}
	return r.Victims.Has(allocation.PodUID) || r.ExitingPods.Has(allocation.PodUID)
}

// WriteCycle stores cycle in cycleState.
func WriteCycle(cycleState fwk.CycleState, cycle *Cycle) {
	cycleState.Write(cycleStateKey, cycle)
}

// ReadCycle returns the Cycle in cycleState. It returns nil if another plugin's PreFilter rejected the pod before
// Berth's ran.
func ReadCycle(cycleState fwk.CycleState) *Cycle {
	data, _ := cycleState.Read(cycleStateKey) // The only error is ErrNotFound.
	cycle, _ := data.(*Cycle)
	return cycle
}

// Clone implements fwk.StateData.
func (c *Cycle) Clone() fwk.StateData {
	clone := *c
	clone.Removals.Victims = maps.Clone(c.Removals.Victims)
	return &clone
}

// RequestsCards reports whether the pod requests any part of a card.
func (c *Cycle) RequestsCards() bool {
	return c.Request.CardRequestCount() > 0
}

// PendingPod returns the pod's identity and priority. They do not change after PreFilter.
func (c *Cycle) PendingPod() state.PendingPod {
	return c.evaluator.PendingPod
}

// HasSkippedNodes reports whether some nodes were rejected without being evaluated, because the request has reached
// its limit of node evaluations for one cycle.
func (c *Cycle) HasSkippedNodes() bool {
	return c.evaluator.HasSkippedNodes
}
