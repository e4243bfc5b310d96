// Package capacity decides which Jobs fit beside the desktop, with the scheduler's fit check, and which Jobs must stop
// for the desktop. The package has no client and no clock.
package capacity

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// nodeName is the only node of the allocation state.
	nodeName = "workstation"
	// labelCardIndex selects one card for the GPUPolicy that reserves its desktop's VRAM. It is never published.
	labelCardIndex = v1alpha1.Prefix + "worker-card-index"
)

// Card is one card of the workstation, as last measured.
type Card struct {
	Name     string
	Hardware *v1alpha1.Hardware
	Labels   map[string]string
	// Problem is why no Job can start on the card, or empty.
	Problem string
	// Usage is nil while the card's usage is unknown.
	Usage *v1alpha1.Usage
	// DesktopVRAM is used by the processes that belong to no Job. It is more recent than Usage.
	DesktopVRAM size.Bytes
}

// Allocation is what one Job occupies.
type Allocation struct {
	JobUID    types.UID
	Record    grant.Record
	Resources request.Resources
	Priority  int32
	StartedAt time.Time
	// IsTerminating is true once the Job's container has been asked to stop.
	IsTerminating bool
}

// Workstation is the input of every decision.
type Workstation struct {
	Cards       []Card
	Allocations []Allocation
	// Resources is the CPU and memory of the machine.
	Resources request.Resources
	// DesktopHeadroom is the VRAM of each card that is not granted, in addition to Card.DesktopVRAM.
	DesktopHeadroom size.Bytes
}

// BuildSnapshot returns the scheduler's view of the workstation: a node with a GPUPolicy for each card, which reserves
// the desktop's usage and its headroom.
func (w *Workstation) BuildSnapshot() *state.NodeSnapshot {
	var policies []v1alpha1.GPUPolicy
	var cardObjects []v1alpha1.GPUCard
	for index, card := range w.Cards {
		indexLabel := map[string]string{labelCardIndex: fmt.Sprint(index)}
		policies = append(policies, v1alpha1.GPUPolicy{
			Name: card.Name,
			Spec: v1alpha1.GPUPolicySpec{
				Selector: &metav1.LabelSelector{MatchLabels: indexLabel},
				Reserved: new((card.DesktopVRAM + w.DesktopHeadroom).Quantity()),
			},
		})
		ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
		if card.Problem != "" {
			ready.Status = metav1.ConditionFalse
			ready.Message = card.Problem
		}
		status := v1alpha1.GPUCardStatus{Hardware: card.Hardware, Conditions: []metav1.Condition{ready}}
		if card.Usage != nil {
			status.Usage = &v1alpha1.Usage{Ungranted: card.DesktopVRAM.Quantity(), Containers: card.Usage.Containers}
		}
		cardObjects = append(cardObjects, v1alpha1.GPUCard{
			Name:   card.Name,
			Labels: labels.Merge(card.Labels, indexLabel),
			Spec:   v1alpha1.GPUCardSpec{NodeName: nodeName},
			Status: status,
		})
	}
	cluster := state.NewFromObjects(policies, cardObjects, nil)
	for _, allocation := range w.Allocations {
		cluster.SetUnboundAllocation(&state.PodAllocation{Record: allocation.Record, NodeName: nodeName, State: state.Assumed})
	}
	return cluster.Node(nodeName)
}

// FindGrants returns the grants for podRequest, or an error that says why it does not fit. snapshot is the result of
// BuildSnapshot.
func (w *Workstation) FindGrants(snapshot *state.NodeSnapshot, podRequest *request.Request) ([]grant.Grant, error) {
	plan, fits := fit.FindPlan(snapshot, podRequest)
	if !fits {
		return nil, fmt.Errorf("the request fits no card: %s", describeFailures(snapshot, podRequest))
	}
	requested, free := podRequest.HostResources, w.Resources
	for _, allocation := range w.Allocations {
		free = free.Sub(allocation.Resources)
	}
	// The fit check limits the number of tenants of each card.
	free.Pods = 1
	switch fit.CheckNodeResources(requested, free) {
	case fit.NodeInsufficientCPU:
		return nil, fmt.Errorf("the Job requests %dm of CPU, and %dm is free", requested.MilliCPU, free.MilliCPU)
	case fit.NodeInsufficientMemory:
		return nil, fmt.Errorf("the Job requests %s of memory, and %s is free", requested.Memory, free.Memory)
	default:
		return plan.Grants, nil
	}
}

func describeFailures(snapshot *state.NodeSnapshot, podRequest *request.Request) string {
	if len(snapshot.Cards) == 0 {
		return "the worker has found no card"
	}
	var descriptions []string
	for _, diagnosis := range fit.DiagnoseNode(snapshot, podRequest, nil) {
		descriptions = append(descriptions, diagnosis.Card.Name+" "+describeFailure(&diagnosis))
	}
	return strings.Join(descriptions, "; ")
}

// describeFailure covers the rules that the requests in package jobspec's allow-list can fail. The scheduler's messages
// would suggest changes to nodes and GPUPolicies, which a workstation does not have.
func describeFailure(diagnosis *fit.CardDiagnosis) string {
	card := diagnosis.Card
	switch diagnosis.Reason {
	case fit.InsufficientVRAM, fit.CardTooSmall:
		free := max(0, card.FreeVRAM())
		return fmt.Sprintf("is %s short of %s (of its %s, the desktop uses %s, its headroom is %s and Jobs have %s)",
			(diagnosis.Requested - free).CeilString(), diagnosis.Requested, card.VRAM,
			card.UngrantedVRAM, card.Settings.Reserved-card.UngrantedVRAM, card.ChargedVRAM)
	case fit.CardNotReady:
		return "is not ready: " + card.NotReadyMessage
	case fit.CardNotSelected:
		return "does not match " + v1alpha1.AnnotationCardSelector
	case fit.InterconnectTooLow:
		return "does not have the connection that " + v1alpha1.AnnotationInterconnect + " requires"
	case fit.CardNotEmpty, fit.ExclusivelyAllocated:
		return "is in use by a Job, and a whole card cannot be shared"
	case fit.TenantLimit:
		return fmt.Sprintf("has the maximum of %d Jobs", card.Settings.MaxTenants)
	case fit.MemoryRequestTooSmall:
		return fmt.Sprintf("uses the machine's RAM, so the memory request must be at least %s", diagnosis.Requested)
	case fit.TooFewCards, fit.CardAlreadyUsed, fit.CardModelMismatch:
		return fmt.Sprintf("is not one of %d equal cards with enough free VRAM", diagnosis.CardRequest.CardCount)
	default:
		return "does not support the request"
	}
}
