// Package agenttest provides fakes for the unit tests of the agent's managers.
package agenttest

import (
	"context"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// CardName is the name of the card that NewNode adds.
const CardName = "card"

// Node implements the interfaces through which a manager reads the state of the others. A test may change its fields
// while no manager is running.
type Node struct {
	// Card is the only card, named CardName. It may be nil.
	Card *model.Card
	// CardVRAM is the size of Card according to admission.
	CardVRAM     size.Bytes
	CardSettings model.Settings
	Mode         model.EnforcementMode
	Tenants      []model.Tenant
	Containers   []model.PodContainer
	// Connected is the result of both IsConnected and HasSynced.
	Connected bool
	Actions   *actions.Recorder

	mu           sync.Mutex
	events       []model.PodEvent
	stopRequests []model.StopRequest
}

// NewNode returns a node that is connected to its runtime, and enforces budgets on card, which has 16Gi.
func NewNode(card *model.Card) *Node {
	return &Node{
		Card:      card,
		CardVRAM:  16 * size.Gi,
		Mode:      model.EnforcementEnforce,
		Connected: true,
		Actions:   actions.NewRecorder(logr.Discard()),
	}
}

// NewContainer returns the container "main" of a pod that has grants on the card named CardName. name is used for the
// pod's name and UID, the sandbox ID, the container ID and the cgroup.
func NewContainer(name string, grants ...grant.Grant) model.PodContainer {
	record := grant.Record{PodUID: types.UID(name)}
	for _, containerGrant := range grants {
		containerGrant.Container = "main"
		containerGrant.Card = CardName
		record.Grants = append(record.Grants, containerGrant)
	}
	pod := model.Pod{Namespace: "default", Name: name, SandboxID: name, Record: record}
	return model.NewPodContainer(pod, model.Container{ID: name, Name: "main", Cgroup: name})
}

// AddTenant adds container as a running container, and its pod as a tenant.
func (n *Node) AddTenant(container model.PodContainer) {
	n.Containers = append(n.Containers, container)
	n.Tenants = append(n.Tenants, model.NewTenant(container.Pod, 0))
}

// Inventory returns an inventory that has only Card.
func (n *Node) Inventory() *model.Inventory {
	if n.Card == nil {
		return &model.Inventory{}
	}
	return &model.Inventory{Cards: map[string]*model.Card{CardName: n.Card}}
}

// Settings returns CardSettings.
func (n *Node) Settings(string) model.Settings {
	return n.CardSettings
}

// EnforcementMode returns Mode.
func (n *Node) EnforcementMode(string) model.EnforcementMode {
	return n.Mode
}

// FindCard returns a snapshot that has CardVRAM and no allocations.
func (n *Node) FindCard(cardName string) *state.CardSnapshot {
	return &state.CardSnapshot{Card: &state.Card{Name: cardName, VRAM: n.CardVRAM}}
}

// ListTenants returns Tenants.
func (n *Node) ListTenants() []model.Tenant {
	return n.Tenants
}

// ListGrantedCards returns CardName if the node has tenants.
func (n *Node) ListGrantedCards() []string {
	if len(n.Tenants) == 0 {
		return nil
	}
	return []string{CardName}
}

// IsConnected returns Connected.
func (n *Node) IsConnected() bool {
	return n.Connected
}

// HasSynced returns Connected.
func (n *Node) HasSynced() bool {
	return n.Connected
}

// Find returns the element of Containers that has containerID.
func (n *Node) Find(containerID string) (model.PodContainer, bool) {
	for _, container := range n.Containers {
		if container.ID == containerID {
			return container, true
		}
	}
	return model.PodContainer{}, false
}

// ListRunningWithGrants returns the elements of Containers that have grants.
func (n *Node) ListRunningWithGrants() []model.PodContainer {
	return slices.DeleteFunc(slices.Clone(n.Containers), func(container model.PodContainer) bool { return len(container.Grants) == 0 })
}

// ListRunningOnCard is ListRunningWithGrants, because the node has one card.
func (n *Node) ListRunningOnCard(string) []model.PodContainer {
	return n.ListRunningWithGrants()
}

// StopAsync records request, unless its container has an earlier request. The container keeps running.
func (n *Node) StopAsync(_ context.Context, request model.StopRequest) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.ContainsFunc(n.stopRequests, func(earlier model.StopRequest) bool { return earlier.ContainerID == request.ContainerID }) {
		return false
	}
	n.stopRequests = append(n.stopRequests, request)
	return true
}

// ListStops returns the requests that StopAsync has recorded, each as "<container ID> <reason>".
func (n *Node) ListStops() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var stops []string
	for _, request := range n.stopRequests {
		stops = append(stops, request.ContainerID+" "+request.Reason)
	}
	return stops
}

// RecordEvent records event.
func (n *Node) RecordEvent(event model.PodEvent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events = append(n.events, event)
}

// ListEvents returns the recorded events, each as "<pod name> <reason>".
func (n *Node) ListEvents() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var events []string
	for _, event := range n.events {
		events = append(events, event.Pod.Name+" "+event.Reason)
	}
	return events
}
