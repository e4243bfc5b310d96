package state

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/topology"
)

// nodeEntry is the mutable state of one node. Its snapshot is rebuilt on the next read after a change, so loading a
// cluster costs one rebuild per node instead of one per pod.
type nodeEntry struct {
	name string
	// index is the position of the node in Cluster.snapshots.
	index int
	// object is nil until SetNode is called for the node.
	object *corev1.Node
	// cards is sorted by name.
	cards []*Card
	// topology is the layout of cards if hasCurrentTopology is set. It is kept, because pods change more often than cards.
	topology           topology.Layout
	hasCurrentTopology bool
	// allocations is in insertion order.
	allocations []*PodAllocation
	// nonGPUResources is the sum of the requests of the node's non-GPU pods.
	nonGPUResources request.Resources
	// memoryBoundPodCount is the number of the node's non-GPU pods that are memory-bound.
	memoryBoundPodCount int
	// isStale is true while the entry is in Cluster.staleEntries.
	isStale bool
}

func (e *nodeEntry) isEmpty() bool {
	return e.object == nil && len(e.cards) == 0 && len(e.allocations) == 0 && e.nonGPUResources.Pods == 0
}

func (e *nodeEntry) buildSnapshot() *NodeSnapshot {
	var allocatable request.Resources
	if e.object != nil {
		allocatable = request.GetAllocatable(e.object)
	}
	if !e.hasCurrentTopology {
		e.updateTopology()
	}
	snapshot := &NodeSnapshot{
		Name:                     e.name,
		Topology:                 e.topology,
		Object:                   e.object,
		FreeResources:            allocatable.Sub(e.nonGPUResources),
		hasRunningMemoryBoundPod: e.memoryBoundPodCount > 0,
	}
	snapshot.populate(markCardsWithUnknownUse(e.cards, e.allocations), slices.Clone(e.allocations))
	return snapshot
}

func (e *nodeEntry) updateTopology() {
	// A constant capacity keeps the cards of a typical node on the stack.
	const typicalCardCount = 8
	cards := make([]v1alpha1.Topology, 0, typicalCardCount)
	for _, card := range e.cards {
		cards = append(cards, card.Topology)
	}
	e.topology = topology.NewLayout(cards)
	e.hasCurrentTopology = true
}

// SetNode adds or updates a node, and reports whether a field that scheduling reads has changed.
func (c *Cluster) SetNode(node *corev1.Node) (changed bool) {
	entry := c.entries[node.Name]
	if entry != nil && entry.object != nil && areEqualForScheduling(entry.object, node) {
		return false
	}
	c.editNode(node.Name).object = node
	return true
}

func areEqualForScheduling(a, b *corev1.Node) bool {
	return a.Spec.Unschedulable == b.Spec.Unschedulable &&
		maps.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, areTaintsEqual) &&
		request.GetAllocatable(a) == request.GetAllocatable(b)
}

// areTaintsEqual compares the key, value and effect of two taints, and ignores TimeAdded.
func areTaintsEqual(a, b corev1.Taint) bool {
	return a.MatchTaint(&b) && a.Value == b.Value
}

// RemoveNode removes a Node object. The node's cards and pods remain until they are removed themselves.
func (c *Cluster) RemoveNode(name string) {
	c.editNode(name).object = nil
}

// Node returns the snapshot of a node. The snapshot of an unknown node is empty, not nil.
func (c *Cluster) Node(name string) *NodeSnapshot {
	c.rebuildStaleSnapshots()
	if entry := c.entries[name]; entry != nil {
		return c.snapshots[entry.index]
	}
	return &NodeSnapshot{Name: name}
}

// Nodes returns the snapshots of all nodes in no particular order. It takes constant time if no node has changed.
// The snapshots are immutable, but the slice is valid only until the Cluster next changes.
func (c *Cluster) Nodes() []*NodeSnapshot {
	c.rebuildStaleSnapshots()
	return c.snapshots
}

// Generations returns the Generation of each element of Nodes, or 0 for a node whose ViewFor depends on the pod.
// Scanning this contiguous slice is many times faster than dereferencing each snapshot.
func (c *Cluster) Generations() []uint64 {
	c.rebuildStaleSnapshots()
	return c.generations
}

// editNode returns the entry of a node, which it creates if necessary, and marks the node's snapshot as stale.
func (c *Cluster) editNode(name string) *nodeEntry {
	entry := c.entries[name]
	if entry == nil {
		entry = &nodeEntry{name: name, index: len(c.snapshots)}
		c.entries[name] = entry
		c.snapshots = append(c.snapshots, &NodeSnapshot{Name: name})
		c.generations = append(c.generations, 0)
	}
	if !entry.isStale {
		entry.isStale = true
		c.staleEntries = append(c.staleEntries, entry)
	}
	return entry
}

func (c *Cluster) rebuildStaleSnapshots() {
	// removeEntry can append to staleEntries, so the loop pops from it instead of ranging over it.
	for len(c.staleEntries) > 0 {
		lastIndex := len(c.staleEntries) - 1
		entry := c.staleEntries[lastIndex]
		c.staleEntries = c.staleEntries[:lastIndex]
		entry.isStale = false
		if entry.isEmpty() {
			c.removeEntry(entry)
		} else {
			c.rebuildSnapshot(entry)
		}
	}
}

func (c *Cluster) rebuildSnapshot(entry *nodeEntry) {
	snapshot := entry.buildSnapshot()
	c.assignGeneration(snapshot, entry.index)
	if snapshot.borrowers.hasBorrower {
		snapshot.reclaimedView = snapshot.deriveReclaimedView(snapshot.borrowers.highest)
		c.assignGeneration(snapshot.reclaimedView, entry.index)
	}

	c.changes.add(entry.index, len(c.snapshots))
	c.snapshots[entry.index] = snapshot
	c.generations[entry.index] = snapshot.Generation
	if snapshot.hasNominations || snapshot.hasReservations() || snapshot.borrowers.hasBorrower {
		// The result of ViewFor depends on the pod, so no cached result is valid for every pod; see Generations.
		c.generations[entry.index] = 0
	}
}

// assignGeneration sets the fields by which the planner caches its results for snapshot.
func (c *Cluster) assignGeneration(snapshot *NodeSnapshot, nodeIndex int) {
	c.lastGeneration++
	snapshot.Generation = c.lastGeneration
	snapshot.Index = nodeIndex
	snapshot.EquivalenceHash = snapshot.computeEquivalenceHash(c.hashSeed)
}

// removeEntry deletes an entry, and moves the last entry to its index.
func (c *Cluster) removeEntry(entry *nodeEntry) {
	lastIndex := len(c.snapshots) - 1
	if entry.index != lastIndex {
		moved := c.editNode(c.snapshots[lastIndex].Name)
		moved.index = entry.index
		c.snapshots[entry.index] = c.snapshots[lastIndex]
	}
	c.snapshots = c.snapshots[:lastIndex]
	c.generations = c.generations[:lastIndex]
	delete(c.entries, entry.name)
}
