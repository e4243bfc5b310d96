package nodeplan

import (
	"math/rand/v2"
	"slices"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// removeSurplusNodes moves the pods of pool onto as few nodes as findMinNodeCount finds, and reports whether it removed
// a node.
//
// While nodes are added one at a time, a pod has only the leftovers of earlier pods to choose from. With all nodes
// present from the start, the scheduler's cost also leaves gaps that the later pods can fill.
func (p *packer) removeSurplusNodes(pool *plannedPool) bool {
	items := slices.DeleteFunc(slices.Clone(p.placedItems), func(placed *item) bool {
		return p.poolsByNodeName[placed.allocation.NodeName] != pool
	})
	orders := listPlacementOrders(items)
	oldCount := len(pool.nodeNames)
	newCount := findMinNodeCount(oldCount-p.countFreeNodes(pool), oldCount, func(nodeCount int) float64 {
		maxPlacedCount := 0
		for index, order := range orders {
			maxPlacedCount = max(maxPlacedCount, p.tryRepack(pool, order, nodeCount))
			if maxPlacedCount == len(items) {
				// The order that has succeeded is the most likely to succeed on fewer nodes, so it is tried first.
				orders[0], orders[index] = orders[index], orders[0]
				return 1
			}
		}
		return float64(maxPlacedCount) / float64(len(items))
	})
	return newCount < oldCount
}

// listPlacementOrders returns items with the largest first, which suits a backlog that VRAM limits, and in a fixed
// random order, which spreads the pods that need much CPU or memory.
func listPlacementOrders(items []*item) [][]*item {
	largestFirst := slices.SortedStableFunc(slices.Values(items), compareLargestFirst)
	shuffled := slices.Clone(largestFirst)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(shuffled), func(i, j int) {
		shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
	})
	return [][]*item{largestFirst, shuffled}
}

// countFreeNodes returns how many empty nodes the free capacity of the pool's planned nodes adds up to. No packing can
// remove more.
func (p *packer) countFreeNodes(pool *plannedPool) int {
	var freeResources request.Resources
	var freeVRAM size.Bytes
	for _, nodeName := range pool.nodeNames {
		node := p.state.Node(nodeName)
		freeResources = freeResources.Add(node.FreeResources)
		freeVRAM += sumFreeVRAM(node)
	}
	emptyNode := p.state.Node(pool.emptyNodeName)
	return int(min(
		int64(freeVRAM/max(1, sumFreeVRAM(emptyNode))),
		freeResources.MilliCPU/max(1, emptyNode.FreeResources.MilliCPU),
		int64(freeResources.Memory/max(1, emptyNode.FreeResources.Memory)),
		int64(freeResources.Pods/max(1, emptyNode.FreeResources.Pods)),
	))
}

func sumFreeVRAM(node *state.NodeSnapshot) size.Bytes {
	var total size.Bytes
	for index := range node.Cards {
		total += node.Cards[index].FreeVRAM()
	}
	return total
}

// tryRepack places items, which are all pods on the pool's nodes, on nodeCount nodes in the given order. It returns the
// number of items that were placed before one did not fit. Unless that is all of them, it restores the old placements.
func (p *packer) tryRepack(pool *plannedPool, items []*item, nodeCount int) (placedCount int) {
	oldCount := len(pool.nodeNames)
	oldAllocations := make([]state.PodAllocation, len(items))
	for index, podItem := range items {
		oldAllocations[index] = *podItem.allocation
	}
	p.releaseItems(items)
	p.setNodeCount(pool, nodeCount)
	isInPool := func(nodeName string) bool { return p.poolsByNodeName[nodeName] == pool }
	for placedCount < len(items) && p.placeOnBestNode(items[placedCount], isInPool) {
		placedCount++
	}
	if placedCount == len(items) {
		return placedCount
	}

	p.releaseItems(items)
	p.setNodeCount(pool, oldCount)
	for index, podItem := range items {
		p.addAllocation(podItem, &oldAllocations[index])
	}
	return placedCount
}
