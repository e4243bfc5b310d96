package explain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ChangeKind says what a Change does, and which of its fields apply.
type ChangeKind string

// Changes that replace the berth.sh limits of Container with Limits.
const (
	LowerVRAM         ChangeKind = "LowerVRAM"
	LowerMinimum      ChangeKind = "LowerMinimum"
	RemoveMinimum     ChangeKind = "RemoveMinimum"
	LowerCount        ChangeKind = "LowerCount"
	SplitVRAM         ChangeKind = "SplitVRAM"
	RequestProfile    ChangeKind = "RequestProfile"
	RequestSharedVRAM ChangeKind = "RequestSharedVRAM"
	RequestWholeCard  ChangeKind = "RequestWholeCard"
	SetSMs            ChangeKind = "SetSMs"
	RemoveSMs         ChangeKind = "RemoveSMs"
	SetWatts          ChangeKind = "SetWatts"
)

// Other changes to the pod.
const (
	// RemoveSameCard removes the annotation berth.sh/same-card.
	RemoveSameCard ChangeKind = "RemoveSameCard"
	// LowerInterconnect sets the annotation berth.sh/interconnect to Interconnect, or removes it if that is empty.
	LowerInterconnect ChangeKind = "LowerInterconnect"
	// SetMemoryRequest makes the pod's memory requests sum to Memory.
	SetMemoryRequest ChangeKind = "SetMemoryRequest"
	// SetCPURequest makes the pod's CPU requests sum to MilliCPU.
	SetCPURequest ChangeKind = "SetCPURequest"
	// RaisePriority gives the pod at least Priority, with which it reclaims borrowed VRAM.
	RaisePriority ChangeKind = "RaisePriority"
	// TolerateTaint adds a toleration for every taint with TaintKey.
	TolerateTaint ChangeKind = "TolerateTaint"
)

// Changes to the node.
const (
	// RemovePods removes the pods with PodUIDs, and the reservations that Text names.
	RemovePods ChangeKind = "RemovePods"
	// WaitForBorrowers waits until the pods with PodUIDs use no more than their budgets.
	WaitForBorrowers ChangeKind = "WaitForBorrowers"
	// RemoveMemoryBoundPods removes the memory-bound pods that have no grant.
	RemoveMemoryBoundPods ChangeKind = "RemoveMemoryBoundPods"
	// FreeNodeResources lowers what other pods request by MilliCPU, Memory and PodCount.
	FreeNodeResources ChangeKind = "FreeNodeResources"
	// UncordonNode clears spec.unschedulable.
	UncordonNode ChangeKind = "UncordonNode"
	// ResolveNodeCondition resolves the node condition for which Kubernetes set the taints with TaintKey.
	ResolveNodeCondition ChangeKind = "ResolveNodeCondition"
)

// Changes to Card, or to the GPUPolicy that selects it.
const (
	// UncordonCard clears spec.unschedulable.
	UncordonCard ChangeKind = "UncordonCard"
	// MakeCardReady resolves the cause that the card's Ready condition names.
	MakeCardReady ChangeKind = "MakeCardReady"
	// UpgradeAgent replaces the card's agent with one that sets status.supportsResize.
	UpgradeAgent ChangeKind = "UpgradeAgent"
	// ReleaseCard clears the excluded workloads, and the power at which the clock was throttled.
	ReleaseCard ChangeKind = "ReleaseCard"
	// WaitForStableClock waits until the ClockStable condition is true.
	WaitForStableClock ChangeKind = "WaitForStableClock"
	// StopUngrantedUse stops the processes that use the card without a grant.
	StopUngrantedUse ChangeKind = "StopUngrantedUse"
	// DestroyForeignInstances destroys the MIG instances that Berth did not create.
	DestroyForeignInstances ChangeKind = "DestroyForeignInstances"
	// AllowProfile adds Profile to migProfiles.
	AllowProfile ChangeKind = "AllowProfile"
	// RaiseMaxTenants sets maxTenants to PodCount.
	RaiseMaxTenants ChangeKind = "RaiseMaxTenants"
	// SetPowerBudget sets powerBudgetWatts to Watts.
	SetPowerBudget ChangeKind = "SetPowerBudget"
)

// Change is one edit of a pod, a node, a card or a policy.
type Change struct {
	Kind ChangeKind `json:"kind"`
	// Text is the change as a human-readable instruction.
	Text string `json:"text"`

	Container string              `json:"container,omitempty"`
	Limits    corev1.ResourceList `json:"limits,omitempty"`
	Card      string              `json:"card,omitempty"`
	PodUIDs   []types.UID         `json:"podUIDs,omitempty"`
	TaintKey  string              `json:"taintKey,omitempty"`
	Profile   string              `json:"profile,omitempty"`
	MilliCPU  int64               `json:"milliCPU,omitempty"`
	Memory    size.Bytes          `json:"memory,omitempty"`
	PodCount  int                 `json:"podCount,omitempty"`
	Watts     int                 `json:"watts,omitempty"`
	Priority  *int32              `json:"priority,omitempty"`
	// Interconnect is a value of the annotation berth.sh/interconnect.
	Interconnect string `json:"interconnect,omitempty"`

	// allocationKeys identify the pods and the reservations that RemovePods removes. A reservation has no pod UID.
	allocationKeys []state.AllocationKey
}

// hasSameTarget reports whether two changes edit the same setting.
func (c *Change) hasSameTarget(other *Change) bool {
	return c.Kind == other.Kind && c.Container == other.Container && c.Card == other.Card && c.TaintKey == other.TaintKey
}

// Suggestion is a list of changes that together are verified to make the pod fit a node.
type Suggestion struct {
	Node    string   `json:"node"`
	Changes []Change `json:"changes"`
}

// String returns the changes as one instruction.
func (s Suggestion) String() string {
	texts := make([]string, len(s.Changes))
	for index := range s.Changes {
		texts[index] = s.Changes[index].Text
	}
	return strings.Join(texts, ", and ")
}
