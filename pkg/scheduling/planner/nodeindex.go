package planner

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// nodeIndex groups the equivalent nodes of a cluster, and indexes the groups by their cards. It does not depend on any
// request. The zero value is an empty index.
type nodeIndex struct {
	// model is the demand model under which the groups were summarized.
	model *scoring.DemandModel
	// cursor is the position in the cluster's node changes at the last update.
	cursor state.ChangeCursor
	// nodes is the cluster's Nodes at the last update. A node with generation 0 is nil, and is in no group.
	nodes []*state.NodeSnapshot
	// unindexedNodeIndexes is sorted, and has the nodes with generation 0, whose views depend on the pod.
	unindexedNodeIndexes []int

	// groups is keyed by NodeSnapshot.EquivalenceHash.
	groups          map[uint64]*nodeGroup
	lastGroupSerial uint64
	cards           cardIndex
	// lastSearchSerial numbers the searches of the index.
	lastSearchSerial uint64
	// rankedBuckets is a buffer that the searches reuse.
	rankedBuckets bucketHeap
}

// nodeGroup is the nodes with one equivalence hash.
type nodeGroup struct {
	summary fit.NodeSummary
	// serial orders groups deterministically, which their randomly seeded hashes do not.
	serial uint64
	// nodes is sorted by compareNodes, and is never empty.
	nodes []*state.NodeSnapshot
	// lastSearchSerial identifies the last search that has visited the group.
	lastSearchSerial uint64
}

// compareNodes orders nodes by name. During an update, a group may have two generations of one node.
func compareNodes(a, b *state.NodeSnapshot) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Generation, b.Generation))
}

// update applies the changes to cluster since the last update, and summarizes the groups under model.
func (x *nodeIndex) update(cluster *state.Cluster, model *scoring.DemandModel) {
	if x.model != model {
		x.setModel(model)
	}
	nodes := cluster.Nodes()
	generations := cluster.Generations()
	x.setNodeCount(len(nodes))
	for _, nodeIndex := range cluster.ReadNodeChanges(&x.cursor) {
		if generations[nodeIndex] == 0 {
			x.setNode(nodeIndex, nil)
		} else {
			x.setNode(nodeIndex, nodes[nodeIndex])
		}
	}
}

// setNodeCount removes the nodes from index nodeCount on, or appends nil nodes.
func (x *nodeIndex) setNodeCount(nodeCount int) {
	for len(x.nodes) < nodeCount {
		x.nodes = append(x.nodes, nil)
	}
	for _, removedNode := range x.nodes[nodeCount:] {
		x.removeNode(removedNode)
	}
	x.nodes = slices.Delete(x.nodes, nodeCount, len(x.nodes))
	unindexedCount, _ := slices.BinarySearch(x.unindexedNodeIndexes, nodeCount)
	x.unindexedNodeIndexes = x.unindexedNodeIndexes[:unindexedCount]
}

// setNode replaces the node at nodeIndex. newNode is nil for a node with generation 0.
func (x *nodeIndex) setNode(nodeIndex int, newNode *state.NodeSnapshot) {
	position, wasUnindexed := slices.BinarySearch(x.unindexedNodeIndexes, nodeIndex)
	if newNode == nil && !wasUnindexed {
		x.unindexedNodeIndexes = slices.Insert(x.unindexedNodeIndexes, position, nodeIndex)
	}
	if newNode != nil && wasUnindexed {
		x.unindexedNodeIndexes = slices.Delete(x.unindexedNodeIndexes, position, position+1)
	}

	oldNode := x.nodes[nodeIndex]
	if newNode == oldNode {
		return
	}
	x.nodes[nodeIndex] = newNode
	// Adding before removing keeps the buckets of the node's unchanged cards.
	if newNode != nil {
		x.addNode(newNode)
	}
	x.removeNode(oldNode)
}

// setModel indexes the groups again whose summaries differ under model.
func (x *nodeIndex) setModel(model *scoring.DemandModel) {
	x.model = model
	for _, node := range x.nodes {
		if node == nil {
			continue
		}
		group := x.groups[node.EquivalenceHash]
		if node != group.nodes[0] {
			continue
		}
		if summary := fit.SummarizeNode(node, model); summary != group.summary {
			x.cards.removeGroup(group)
			group.summary = summary
			x.cards.addGroup(group)
		}
	}
}

func (x *nodeIndex) addNode(node *state.NodeSnapshot) {
	if group := x.groups[node.EquivalenceHash]; group != nil {
		insertIndex, _ := slices.BinarySearchFunc(group.nodes, node, compareNodes)
		group.nodes = slices.Insert(group.nodes, insertIndex, node)
		return
	}
	if x.groups == nil {
		x.groups = map[uint64]*nodeGroup{}
	}
	x.lastGroupSerial++
	group := &nodeGroup{summary: fit.SummarizeNode(node, x.model), serial: x.lastGroupSerial, nodes: []*state.NodeSnapshot{node}}
	x.groups[node.EquivalenceHash] = group
	x.cards.addGroup(group)
}

// removeNode removes node from its group. It does nothing if node is nil.
func (x *nodeIndex) removeNode(node *state.NodeSnapshot) {
	if node == nil {
		return
	}
	group := x.groups[node.EquivalenceHash]
	if len(group.nodes) == 1 {
		x.cards.removeGroup(group)
		delete(x.groups, node.EquivalenceHash)
		return
	}
	memberIndex, _ := slices.BinarySearchFunc(group.nodes, node, compareNodes)
	group.nodes = slices.Delete(group.nodes, memberIndex, memberIndex+1)
}
