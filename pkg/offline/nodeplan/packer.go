package nodeplan

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// terminationSlack is how long after its grace period a terminating pod is still expected to exit.
const terminationSlack = time.Minute

// packer places pods in a simulated cluster, and can undo each placement.
type packer struct {
	cluster *simulate.Cluster
	planner *planner.Planner
	state   *state.Cluster

	existingNodeNames sets.Set[string]
	pools             []*plannedPool
	// poolsByNodeName has the planned nodes.
	poolsByNodeName map[string]*plannedPool
	daemons         []*item
	// placedItems contains each item that placeWithNewNodes has placed.
	placedItems []*item
	// unplacedCounts has the number of pods that placeWithNewNodes has yet to try, for each request.
	unplacedCounts map[request.Signature]int
	// replicaCounts counts the bound and the placed pods.
	replicaCounts   map[replicaOnNode]int
	allocationCount int
}

type replicaOnNode struct {
	replicaKey string
	nodeName   string
}

func newPacker(input Input) *packer {
	p := &packer{
		cluster:           input.Cluster,
		planner:           input.Cluster.Planner(),
		state:             input.Cluster.Planner().Cluster(),
		existingNodeNames: sets.New[string](),
		poolsByNodeName:   map[string]*plannedPool{},
		unplacedCounts:    map[request.Signature]int{},
		replicaCounts:     map[replicaOnNode]int{},
	}
	p.state.RemoveTerminatingPods(p.state.ListTerminatingPods(input.Now.Add(-terminationSlack)))
	for index := range input.Pods {
		pod := &input.Pods[index]
		if pod.Spec.NodeName != "" && p.state.Allocation(pod.UID) != nil {
			p.replicaCounts[replicaOnNode{replicaKey: workload.GetKey(pod), nodeName: pod.Spec.NodeName}]++
		}
	}
	for _, pool := range input.Pools {
		for _, member := range pool.Members {
			if member.Phase == NodeStarting {
				// A planned node represents it.
				p.state.RemoveNode(member.Node.Name)
			}
		}
	}
	for _, node := range p.state.Nodes() {
		if node.Object != nil {
			p.existingNodeNames.Insert(node.Name)
		}
	}
	p.daemons = p.buildDaemons(input.DaemonSets)
	for _, pool := range input.Pools {
		p.pools = append(p.pools, p.newPlannedPool(pool))
	}
	return p
}

// placeOnExistingNodes reports whether all pods of planned fit the existing nodes, and places them if they do.
func (p *packer) placeOnExistingNodes(planned *unit) bool {
	for _, podItem := range planned.items {
		if !p.placeOnBestNode(podItem, p.existingNodeNames.Has) {
			p.releaseItems(planned.items)
			return false
		}
	}
	p.countAsTried(planned)
	return true
}

// placeWithNewNodes places all pods of planned, and adds the nodes that they need. If a pod cannot be placed, it undoes
// both, records the cause in planned.result and returns false.
func (p *packer) placeWithNewNodes(planned *unit) bool {
	defer p.countAsTried(planned)
	oldNodeCounts := make([]int, len(p.pools))
	for index, pool := range p.pools {
		oldNodeCounts[index] = len(pool.nodeNames)
	}
	isGang := len(planned.items) > 1
	for _, podItem := range planned.items {
		// A single pod has been tried on the existing nodes, but a part of a gang may still fit them.
		if isGang && p.placeOnBestNode(podItem, p.existingNodeNames.Has) {
			continue
		}
		if p.placeOnBestNode(podItem, p.isPlannedNode) || p.placeOnNewNode(podItem) {
			continue
		}
		planned.result = p.explainFailure(planned.result.Demand, podItem)
		p.releaseItems(planned.items)
		for index, pool := range p.pools {
			p.setNodeCount(pool, oldNodeCounts[index])
		}
		return false
	}
	planned.result = Result{Demand: planned.result.Demand}
	p.placedItems = append(p.placedItems, planned.items...)
	return true
}

func (p *packer) countAsTried(planned *unit) {
	for _, podItem := range planned.items {
		p.unplacedCounts[podItem.request.Signature()]--
	}
}

func (p *packer) isPlannedNode(nodeName string) bool {
	return p.poolsByNodeName[nodeName] != nil
}

// placeOnBestNode places podItem where the scheduler would among the nodes for which isCandidate returns true, and
// reports whether it fits one.
func (p *packer) placeOnBestNode(podItem *item, isCandidate func(nodeName string) bool) bool {
	cheapest, _ := p.newEvaluator(podItem).ListCheapestNodes(1, func(node *state.NodeSnapshot) bool {
		return isCandidate(node.Name) && p.allowsNode(podItem, node)
	})
	return len(cheapest) > 0 && p.placeOnNode(podItem, cheapest[0].NodeName)
}

// placeOnNode places podItem on the named node, and reports whether it fits.
func (p *packer) placeOnNode(podItem *item, nodeName string) bool {
	evaluator := p.newEvaluator(podItem)
	if !p.allowsNode(podItem, evaluator.NodeView(nodeName)) {
		return false
	}
	allocation, fits := evaluator.PlanAllocation(podItem.pod, nodeName, state.Assumed)
	if fits {
		p.addAllocation(podItem, allocation)
	}
	return fits
}

// allowsNode reports whether everything but the cards of node suits podItem.
func (p *packer) allowsNode(podItem *item, node *state.NodeSnapshot) bool {
	return podItem.filters.Allows(node) && !p.hasConflictingReplica(podItem, node.Name)
}

func (p *packer) newEvaluator(podItem *item) *planner.NodeEvaluator {
	return p.planner.NewEvaluator(p.state.ApplyQuota(podItem.pod, podItem.request), podItem.pendingPod)
}

func (p *packer) hasConflictingReplica(podItem *item, nodeName string) bool {
	return podItem.replicaKey != "" && p.replicaCounts[replicaOnNode{replicaKey: podItem.replicaKey, nodeName: nodeName}] > 0
}

// addAllocation records that podItem is placed. Each allocation gets a UID of its own, because a template has none.
func (p *packer) addAllocation(podItem *item, allocation *state.PodAllocation) {
	p.allocationCount++
	allocation.PodUID = types.UID("planned-" + strconv.Itoa(p.allocationCount))
	p.state.SetUnboundAllocation(allocation)
	p.replicaCounts[replicaOnNode{replicaKey: podItem.replicaKey, nodeName: allocation.NodeName}]++
	podItem.allocation = allocation
}

// releaseItems undoes the placement of those items that have one.
func (p *packer) releaseItems(items []*item) {
	for _, podItem := range items {
		if podItem.allocation == nil {
			continue
		}
		p.state.ReleaseAllocation(podItem.allocation.PodUID, state.Assumed)
		p.replicaCounts[replicaOnNode{replicaKey: podItem.replicaKey, nodeName: podItem.allocation.NodeName}]--
		podItem.allocation = nil
	}
}
