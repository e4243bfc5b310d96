package planner

import (
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// equivalenceSlotCount is the number of recent results that a costCache keeps by equivalence hash.
const equivalenceSlotCount = 16

// nodesPerPage is the unit in which a costCache grows. Most requests are evaluated on few nodes, and so need few pages.
const nodesPerPage = 32

// unknownDistance marks the result for a node that does not fit, until a caller asks for the distance.
const unknownDistance fit.Distance = -1

// nodeResult is the result of evaluating one request signature on one node.
type nodeResult struct {
	// cost is valid only if the request fits.
	cost fit.Cost
	// distance is 0 if the request fits.
	distance fit.Distance
}

func (r nodeResult) fits() bool {
	return r.distance == 0
}

// costCache holds the results of one request signature under one demand model.
type costCache struct {
	model *scoring.DemandModel
	// pages is indexed by NodeSnapshot.Index divided by nodesPerPage. A page is nil until a result is stored in it.
	pages []*[nodesPerPage]generationEntry
	// byEquivalence is a direct-mapped cache by NodeSnapshot.EquivalenceHash.
	// It lets equivalent nodes, such as empty ones, share one evaluation.
	byEquivalence [equivalenceSlotCount]equivalenceEntry
}

// generationEntry is valid for one generation of a node. No node has generation 0, which marks an empty entry.
type generationEntry struct {
	generation uint64
	result     nodeResult
}

type equivalenceEntry struct {
	equivalenceHash uint64
	result          nodeResult
}

// setModel invalidates the costs that another model determined. A node that does not fit does so under any model.
func (c *costCache) setModel(model *scoring.DemandModel) {
	if c.model == model {
		return
	}
	c.model = model
	clear(c.byEquivalence[:])
	for _, page := range c.pages {
		if page == nil {
			continue
		}
		for i := range page {
			if page[i].result.fits() {
				page[i].generation = 0
			}
		}
	}
}

// get returns the result for one generation of the node at nodeIndex.
func (c *costCache) get(nodeIndex int, generation uint64) (nodeResult, bool) {
	pageIndex := nodeIndex / nodesPerPage
	if pageIndex >= len(c.pages) || c.pages[pageIndex] == nil {
		return nodeResult{}, false
	}
	entry := &c.pages[pageIndex][nodeIndex%nodesPerPage]
	return entry.result, entry.generation == generation
}

// set stores the result for node.
func (c *costCache) set(node *state.NodeSnapshot, result nodeResult) {
	pageIndex := node.Index / nodesPerPage
	if missingCount := pageIndex + 1 - len(c.pages); missingCount > 0 {
		c.pages = append(c.pages, make([]*[nodesPerPage]generationEntry, missingCount)...)
	}
	if c.pages[pageIndex] == nil {
		c.pages[pageIndex] = new([nodesPerPage]generationEntry)
	}
	c.pages[pageIndex][node.Index%nodesPerPage] = generationEntry{generation: node.Generation, result: result}
}

// getEquivalent returns a recent result for a node with the same equivalence hash as node.
func (c *costCache) getEquivalent(node *state.NodeSnapshot) (nodeResult, bool) {
	entry := &c.byEquivalence[node.EquivalenceHash%equivalenceSlotCount]
	return entry.result, entry.equivalenceHash == node.EquivalenceHash
}

// setEquivalent stores result for all nodes with the same equivalence hash as node.
func (c *costCache) setEquivalent(node *state.NodeSnapshot, result nodeResult) {
	slot := node.EquivalenceHash % equivalenceSlotCount
	c.byEquivalence[slot] = equivalenceEntry{equivalenceHash: node.EquivalenceHash, result: result}
}
