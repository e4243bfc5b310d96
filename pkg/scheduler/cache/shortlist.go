package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduler/preference"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// shortlistGrowthFactor is the ratio between the size of a shortlist and the size of the one that failed before it.
	shortlistGrowthFactor = 16
	// maxShortlistSize is the size above which every node is filtered instead.
	maxShortlistSize = 1024
	// maxUnsearchedNodes is the number of preferred nodes up to which all of them form the shortlist. A search by cost
	// would visit most of the cluster to find so few nodes.
	maxUnsearchedNodes = 4
)

// shortlist is the state of a search that offers the other plugins only the lowest-cost nodes. The best feasible node
// among those is the node that scoring every node would select, at a fraction of the work.
type shortlist struct {
	// maxSize limits the next shortlist. 0 selects every node.
	maxSize int
	// lastSize is the number of nodes in the last shortlist.
	lastSize int
	// ranking, if it is set, restricts the shortlist to the nodes that the pod prefers most.
	ranking *preference.Ranking
	// isActive is true if the current pass filters only a shortlist.
	isActive bool
}

// SetRanking restricts the cycle's shortlists to the best nodes of ranking, unless that is nil. Call it before BeginPass.
func (c *Cycle) SetRanking(ranking *preference.Ranking) {
	c.shortlist.ranking = ranking
}

// WidenShortlist prepares another pass over more nodes after a pass has found no feasible node. It returns false if
// that pass has already filtered every node.
func (c *Cycle) WidenShortlist() (hasMoreNodes bool) {
	hasMoreNodes = c.shortlist.isActive
	c.shortlist.isActive = false
	c.shortlist.maxSize *= shortlistGrowthFactor
	return hasMoreNodes
}

// selectShortlist returns the lowest-cost nodes that are likely to pass the other filters, or nil if every node must
// be filtered. fitsAnyNode reports whether pod fits the cards of any node. The caller must hold the lock of the Cache.
func (c *Cycle) selectShortlist(pod *corev1.Pod) (nodeNames []string, fitsAnyNode bool) {
	if c.shortlist.maxSize > maxShortlistSize {
		c.shortlist.maxSize = 0
	}
	nodeNames, fitsAnyNode = c.listCandidateNodes(pod)
	if len(nodeNames) <= c.shortlist.lastSize {
		// The shortlist is empty, or is no longer than the one that has already failed.
		return nil, fitsAnyNode
	}
	c.shortlist.lastSize = len(nodeNames)
	c.shortlist.isActive = true
	return nodeNames, true
}

// listCandidateNodes returns the lowest-cost nodes of those that pass pod's node filters, and that no feasible node
// outranks by its taints or the pod's preferences. The caller must hold the lock of the Cache.
func (c *Cycle) listCandidateNodes(pod *corev1.Pod) (nodeNames []string, fitsAnyNode bool) {
	filters := fit.NewNodeFilters(pod, c.Request)
	if c.shortlist.ranking == nil || c.shortlist.maxSize == 0 {
		return c.listCheapestNodes(filters.AllowsWithSoftTaints)
	}
	bestNodes := c.shortlist.ranking.SelectBestNodes(func(nodeName string) bool { return c.fitsNode(nodeName, filters.Allows) })
	nodeNames = slices.DeleteFunc(bestNodes.ListNames(maxUnsearchedNodes), func(nodeName string) bool {
		return !c.fitsNode(nodeName, filters.AllowsWithSoftTaints)
	})
	if len(nodeNames) > 0 {
		return nodeNames, true
	}
	return c.listCheapestNodes(func(node *state.NodeSnapshot) bool {
		return bestNodes.Has(node.Name) && filters.AllowsWithSoftTaints(node)
	})
}

func (c *Cycle) fitsNode(nodeName string, isAllowed func(*state.NodeSnapshot) bool) bool {
	node := c.evaluator.NodeView(nodeName)
	_, fits := c.evaluator.ComputeNodeCost(node)
	return fits && isAllowed(node)
}

func (c *Cycle) listCheapestNodes(isAllowed func(*state.NodeSnapshot) bool) (nodeNames []string, fitsAnyNode bool) {
	cheapestNodes, fitsAnyNode := c.evaluator.ListCheapestNodes(c.shortlist.maxSize, isAllowed)
	for _, node := range cheapestNodes {
		nodeNames = append(nodeNames, node.NodeName)
	}
	return nodeNames, fitsAnyNode
}
