package nodeplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// placeOnNewNode adds a node to the best pool that fits podItem and is below its limit, and places podItem on it. It
// reports whether there is such a pool.
func (p *packer) placeOnNewNode(podItem *item) bool {
	candidates := slices.DeleteFunc(p.listFittingPools(podItem), func(pool *plannedPool) bool {
		return len(pool.nodeNames) >= pool.MaxPlannedCount
	})
	if len(candidates) == 0 {
		return false
	}
	best := slices.MinFunc(candidates, func(a, b *plannedPool) int {
		if order := cmp.Or(compareExpectedFirst(a, b), cmp.Compare(b.Object.Spec.Weight, a.Object.Spec.Weight)); order != 0 {
			return order
		}
		return cmp.Or(
			cmp.Compare(p.computeVRAMPerPod(a, podItem), p.computeVRAMPerPod(b, podItem)),
			cmp.Compare(a.Object.Name, b.Object.Name),
		)
	})
	nodeIndex := len(best.nodeNames)
	p.setNodeCount(best, nodeIndex+1)
	return p.placeOnNode(podItem, best.nodeNames[nodeIndex])
}

// compareExpectedFirst orders a pool whose next node is starting or has been requested before one whose node is not.
func compareExpectedFirst(a, b *plannedPool) int {
	isFirstExpected := len(a.nodeNames) < a.expectedCount
	isSecondExpected := len(b.nodeNames) < b.expectedCount
	switch {
	case isFirstExpected == isSecondExpected:
		return 0
	case isFirstExpected:
		return -1
	default:
		return 1
	}
}

// computeVRAMPerPod divides the VRAM of a new node by the number of pods like podItem that it would get.
func (p *packer) computeVRAMPerPod(pool *plannedPool, podItem *item) size.Bytes {
	var nodeVRAM size.Bytes
	for index := range pool.template.Cards {
		nodeVRAM += size.FromQuantity(pool.template.Cards[index].VRAM)
	}
	podCount := min(p.countReplicasPerNode(pool, podItem), p.unplacedCounts[podItem.request.Signature()])
	return nodeVRAM / size.Bytes(max(1, podCount))
}

// countReplicasPerNode returns how many pods like podItem fit a new node of pool.
func (p *packer) countReplicasPerNode(pool *plannedPool, podItem *item) int {
	if podItem.replicaKey != "" {
		return 1
	}
	if count, isCached := pool.replicasPerNode[podItem.request.Signature()]; isCached {
		return count
	}
	var replicas []*item
	for {
		replica := *podItem
		if !p.placeOnNode(&replica, pool.emptyNodeName) {
			break
		}
		replicas = append(replicas, &replica)
	}
	p.releaseItems(replicas)
	pool.replicasPerNode[podItem.request.Signature()] = len(replicas)
	return len(replicas)
}

// listFittingPools returns the pools of which a new node would fit podItem.
func (p *packer) listFittingPools(podItem *item) []*plannedPool {
	if needsOccupiedNode(podItem.pod) {
		return nil
	}
	evaluator := p.newEvaluator(podItem)
	var pools []*plannedPool
	for _, pool := range p.pools {
		node := evaluator.NodeView(pool.emptyNodeName)
		if _, fits := evaluator.ComputeNodeCost(node); fits && podItem.filters.Allows(node) {
			pools = append(pools, pool)
		}
	}
	return pools
}

// needsOccupiedNode reports whether pod must share its node with a pod that is not one of its own replicas.
func needsOccupiedNode(pod *corev1.Pod) bool {
	if !fit.FindConstraints(pod).HasAny(fit.RequiredPodAffinity) {
		return false
	}
	terms := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		selectsOwnReplicas := err == nil && selector.Matches(labels.Set(pod.Labels))
		return term.TopologyKey == corev1.LabelHostname && !selectsOwnReplicas
	})
}

// explainFailure returns the result of a demand whose pod podItem cannot be placed.
func (p *packer) explainFailure(demand Demand, podItem *item) Result {
	if pools := p.listFittingPools(podItem); len(pools) > 0 {
		result := Result{Demand: demand, Outcome: ExceedsLimit}
		for _, pool := range pools {
			result.PoolNames = append(result.PoolNames, pool.Object.Name)
		}
		return result
	}
	if needsOccupiedNode(podItem.pod) {
		return Result{Demand: demand, Outcome: FitsNoPool, Reason: "The pod's affinity requires a node that already runs another pod."}
	}
	var sentences []string
	for _, pool := range p.pools {
		sentences = append(sentences, fmt.Sprintf("GPUNodePool %s: %s.", pool.Object.Name, p.describeMismatch(pool, podItem)))
	}
	return Result{Demand: demand, Outcome: FitsNoPool, Reason: strings.Join(sentences, " ")}
}

// describeMismatch returns a clause that says why podItem does not fit a new node of pool.
func (p *packer) describeMismatch(pool *plannedPool, podItem *item) string {
	evaluator := p.newEvaluator(podItem)
	node := evaluator.NodeView(pool.emptyNodeName)
	if !podItem.filters.Allows(node) {
		return strings.ReplaceAll(podItem.filters.DescribeFailure(node), "node "+node.Name, "a new node")
	}
	explainer := explain.Explainer{Pod: podItem.pod, NodeEvaluator: evaluator, Nodes: []*state.NodeSnapshot{node}, MaxCards: 1}
	// A template has at least one card.
	closest := explainer.Explain().Cards[0]
	return fmt.Sprintf("a new node's %s %s", closest.Model, closest.Problem)
}
