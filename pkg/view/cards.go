package view

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Node is a node with the cards that a query selected.
type Node struct {
	Name string
	// Object is nil if the node does not exist.
	Object *corev1.Node
	// Notes are short phrases about the node's state, such as "cordoned".
	Notes []string
	Cards []Card
}

// Card is the capacity of one card, and what is allocated on it.
type Card struct {
	// Object is the GPUCard that the other fields were computed from.
	Object     *v1alpha1.GPUCard
	Name       string
	NodeName   string
	Model      string
	HardwareID string
	// Cap is the mechanism that enforces budgets on the card.
	Cap v1alpha1.CapKind
	// IsAvailable is false if the card or its node is not Ready or is cordoned.
	IsAvailable bool
	// Topology is the zero value if the card's connections are unknown.
	Topology v1alpha1.Topology

	// TotalVRAM is the physical memory.
	TotalVRAM size.Bytes
	// AllocatableVRAM is the most that can be granted when the card is empty.
	AllocatableVRAM size.Bytes
	// GrantedVRAM is the sum of the budgets of bound pods.
	GrantedVRAM size.Bytes
	// BudgetedVRAM is the sum of all budgets, including those of reservations.
	BudgetedVRAM size.Bytes
	// ChargedVRAM is BudgetedVRAM plus what tenants use above their budgets.
	ChargedVRAM size.Bytes
	// FreeVRAM is what a new pod could be granted.
	FreeVRAM size.Bytes
	// UsedVRAM is the measured usage. It is nil if the card has no current measurement.
	UsedVRAM *size.Bytes

	// MIG is nil unless the card is in MIG mode.
	MIG *MIGSlices
	// Notes are short phrases about the card's state, such as "2Gi reserved".
	Notes []string
	// Allocations are sorted by namespace and name.
	Allocations []Allocation
}

// MIGSlices describes the memory slices of a card in MIG mode.
type MIGSlices struct {
	Count int
	// Foreign slices are occupied by instances that Berth did not create.
	Foreign mig.Mask
	// Stranded slices are free, but no allowed profile can be placed on them.
	Stranded mig.Mask
}

// Allocation is the part of one card that is granted to a pod or reserved for one.
type Allocation struct {
	Namespace string
	PodName   string
	// ReservationOwner is the kind and name of the Workload or GPURepack that reserved the capacity, if one did.
	ReservationOwner string
	// IsBound is false while the capacity is only reserved.
	IsBound bool
	// Budget is the guaranteed VRAM. The limit of a burstable container is in Notes.
	Budget size.Bytes
	// UsedVRAM is the measured usage. It is nil if the card has no current measurement.
	UsedVRAM *size.Bytes
	// IdleSince is the time since which all of the pod's containers on the card have been idle, or nil.
	IdleSince *time.Time
	// Slices are the memory slices that the allocation occupies on a card in MIG mode.
	Slices mig.Mask
	// Notes are short phrases about the allocation, such as "preemptible".
	Notes []string
}

// ReadCards returns the nodes that have a selected card, sorted by name. Without a label selector, the result also
// includes nodes whose only cards were deleted while pods still had grants on them.
func (r *Reader) ReadCards(ctx context.Context, query CardQuery) ([]Node, error) {
	if r.cache != nil && len(query.Names) == 0 && !query.HasSelector() {
		return r.readCardsIncrementally(ctx)
	}
	nodeNames, err := r.resolveNodeNames(ctx, query.Names)
	if err != nil {
		return nil, err
	}
	objects, err := r.readCapacityObjects(ctx, nodeNames)
	if err != nil {
		return nil, err
	}
	snapshots := simulate.ListGPUNodes(objects)
	if len(query.Names) > 0 {
		if err := query.checkNames(collectNodeAndCardNames(snapshots)); err != nil {
			return nil, err
		}
	}

	builder := newReportBuilder(listPointers(objects.Cards), listPointers(objects.Pods))
	var nodes []Node
	for _, snapshot := range snapshots {
		node := builder.buildNode(snapshot, query)
		isSelectedWithoutCards := len(snapshot.Cards) == 0 && query.matchesName(snapshot.Name) && !query.HasSelector()
		if len(node.Cards) > 0 || isSelectedWithoutCards {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// reportBuilder has the API objects that the report on a node needs in addition to the node's snapshot.
type reportBuilder struct {
	cardsByName  map[string]*v1alpha1.GPUCard
	resizingPods map[types.UID]*corev1.Pod
}

func newReportBuilder(cards []*v1alpha1.GPUCard, pods []*corev1.Pod) reportBuilder {
	cardsByName := make(map[string]*v1alpha1.GPUCard, len(cards))
	for _, card := range cards {
		cardsByName[card.Name] = card
	}
	return reportBuilder{cardsByName: cardsByName, resizingPods: indexResizingPods(pods)}
}

// buildNode returns the report on a node, with the cards that query selects.
func (b reportBuilder) buildNode(snapshot *state.NodeSnapshot, query CardQuery) Node {
	cards := slices.Grow([]Card(nil), len(snapshot.Cards))
	for index := range snapshot.Cards {
		card := &snapshot.Cards[index]
		if query.matchesCard(snapshot.Name, card.Name, card.Labels) {
			cards = append(cards, newCard(snapshot, card, b.cardsByName[card.Name], b.resizingPods))
		}
	}
	return Node{Name: snapshot.Name, Object: snapshot.Object, Notes: listNodeNotes(snapshot), Cards: cards}
}

// ListTenants returns each bound, unfinished pod that has a grant on one of cards once, in the order of the nodes' names.
func (r *Reader) ListTenants(ctx context.Context, cards []*v1alpha1.GPUCard) ([]corev1.Pod, error) {
	if len(cards) == 0 {
		return nil, nil
	}
	cardNames := sets.New[string]()
	nodeNames := sets.New[string]()
	for _, card := range cards {
		cardNames.Insert(card.Name)
		nodeNames.Insert(card.Spec.NodeName)
	}
	pods, err := r.listPodsOnNodes(ctx, sets.List(nodeNames))
	if err != nil {
		return nil, err
	}
	isOnSelectedCard := func(granted grant.Grant) bool { return cardNames.Has(granted.Card) }
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		allocation := state.ParseBoundAllocation(&pod)
		return allocation == nil || !slices.ContainsFunc(allocation.Grants, isOnSelectedCard)
	}), nil
}

func collectNodeAndCardNames(nodes []*state.NodeSnapshot) sets.Set[string] {
	names := sets.New[string]()
	for _, node := range nodes {
		names.Insert(node.Name)
		for index := range node.Cards {
			names.Insert(node.Cards[index].Name)
		}
	}
	return names
}

func newCard(
	node *state.NodeSnapshot, snapshot *state.CardSnapshot, object *v1alpha1.GPUCard, resizingPods map[types.UID]*corev1.Pod,
) Card {
	availability := simulate.ComputeAvailability(node, snapshot, snapshot.ComputeGrantableVRAM())
	card := Card{
		Object:          object,
		Name:            snapshot.Name,
		NodeName:        node.Name,
		Model:           snapshot.Model,
		IsAvailable:     availability.Cause != simulate.CardOutOfService && availability.Cause != simulate.NodeOutOfService,
		HardwareID:      snapshot.HardwareID,
		TotalVRAM:       snapshot.VRAM,
		AllocatableVRAM: snapshot.Capacity(),
		GrantedVRAM:     snapshot.BudgetedVRAM - sumReservedVRAM(snapshot),
		BudgetedVRAM:    snapshot.BudgetedVRAM,
		ChargedVRAM:     snapshot.ChargedVRAM,
		FreeVRAM:        availability.Usable,
		Notes:           listAvailabilityNotes(snapshot, availability),
	}
	if object.Status.Hardware != nil {
		card.Cap = object.Status.Hardware.Cap
		card.Topology = object.Status.Hardware.Topology
	}
	isMeasured := recommender.HasCurrentUsage(&object.Status)
	if isMeasured {
		card.UsedVRAM = new(snapshot.SumUsedVRAM())
	}
	if geometry := snapshot.Geometry; geometry != nil {
		remaining := geometry.ComputeRemainingCapacity(snapshot.Layout)
		card.MIG = &MIGSlices{
			Count:    geometry.MemorySlices,
			Foreign:  geometry.ForeignSlices,
			Stranded: remaining.StrandedMemory,
		}
		card.Notes = append(card.Notes, listStrandedNotes(snapshot, remaining)...)
	} else {
		card.Notes = append(card.Notes, listOvercommitNotes(snapshot)...)
	}
	card.Notes = append(card.Notes, listDeadlineNotes(snapshot)...)

	for _, cardAllocation := range snapshot.ListAllocationsByName() {
		allocation := newAllocation(snapshot, &cardAllocation)
		if isMeasured {
			allocation.UsedVRAM = new(cardAllocation.UsedVRAM)
			allocation.IdleSince = findIdleTime(&cardAllocation, card.Name, object.Status.Usage.Idle)
		}
		elasticNotes := listElasticNotes(snapshot, object, &cardAllocation, resizingPods[cardAllocation.PodUID])
		allocation.Notes = append(allocation.Notes, elasticNotes...)
		card.Allocations = append(card.Allocations, allocation)
	}
	return card
}

func newAllocation(card *state.CardSnapshot, cardAllocation *state.CardAllocation) Allocation {
	allocation := Allocation{
		Namespace: cardAllocation.Namespace,
		PodName:   cardAllocation.Name,
		IsBound:   cardAllocation.State == state.Bound,
		Budget:    cardAllocation.VRAM,
		Slices:    cardAllocation.Layout.Occupied,
		Notes:     listAllocationNotes(cardAllocation, card.Name),
	}
	if cardAllocation.State == state.Reserved {
		owner := cardAllocation.Reservation.Owner
		allocation.ReservationOwner = owner.Kind + " " + owner.Name
	}
	return allocation
}

// findIdleTime returns the latest time at which one of a pod's containers on a card became idle. It returns nil unless
// all of them are in idleContainers. Init containers, which exit before the others start, do not count.
func findIdleTime(allocation *state.CardAllocation, cardName string, idleContainers []v1alpha1.IdleContainer) *time.Time {
	var idleTime *time.Time
	for _, cardGrant := range allocation.ListGrantsOnCard(cardName) {
		if cardGrant.Role == grant.RoleInit {
			continue
		}
		container := accounting.FindIdleContainer(idleContainers, allocation.PodUID, cardGrant.Container)
		if container == nil {
			return nil
		}
		if idleTime == nil || container.Since.After(*idleTime) {
			idleTime = &container.Since.Time
		}
	}
	return idleTime
}
