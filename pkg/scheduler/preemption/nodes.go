package preemption

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/queue"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	victimsearch "github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// maxCardVictimNodes limits the preferred nodes on which evicting the victims on the cards is sufficient.
	maxCardVictimNodes = 16
	// maxOtherVictimNodes limits the preferred nodes on which only a dry run can find all the victims.
	maxOtherVictimNodes = 100

	// MinCandidateNodes is the sample size at which the framework runs a dry run on every preferred node.
	MinCandidateNodes = maxCardVictimNodes + maxOtherVictimNodes
)

// nodeGroups divides the nodes on which preemption might help. It omits those whose cards no eviction would free.
type nodeGroups struct {
	// preferred contains the nodes with the lowest victim cost.
	preferred []fwk.NodeInfo
	// fallback is sampled only if no preferred node has suitable victims.
	fallback []fwk.NodeInfo
	// deferred contains the nodes that the victim search did not reach in this cycle.
	deferred sets.Set[string]
}

// groupNodes searches the cards of nodeInfos for victims, and groups the nodes by the cost of those victims. It stores
// the victims and the rank of each node in p.attempt. Nodes that an earlier cycle has searched are skipped.
func (p *Preemptor) groupNodes(
	cycle *cache.Cycle, pod *corev1.Pod, nodeInfos []fwk.NodeInfo, progress *queue.PreemptionProgress,
) nodeGroups {
	nodeInfoByName := make(map[string]fwk.NodeInfo, len(nodeInfos))
	nodes := make([]*state.NodeSnapshot, 0, len(nodeInfos))
	for _, nodeInfo := range nodeInfos {
		nodeName := nodeInfo.Node().Name
		if progress.ShouldSearch(nodeName) {
			node, _ := p.snapshotWithoutExitingPods(cycle.PendingPod(), nodeName)
			nodeInfoByName[nodeName] = nodeInfo
			nodes = append(nodes, node)
		}
	}

	search := p.newVictimSearch(cycle.PendingPod(), cycle.Request)
	candidates, deferredNodes := search.RankNodes(search.SortNodesByVictimCost(nodes))
	p.attempt.candidates = candidates
	p.attempt.rankByNode = make(map[string]int, len(candidates))
	groups := nodeGroups{deferred: sets.New[string]()}
	for _, node := range deferredNodes {
		groups.deferred.Insert(node.Name)
	}

	filters := fit.NewNodeFilters(pod, cycle.Request)
	var cardVictimNodeCount, otherVictimNodeCount int
	for rank, candidate := range candidates {
		p.attempt.rankByNode[candidate.Node.Name] = rank
		nodeInfo := nodeInfoByName[candidate.Node.Name]
		switch {
		case len(candidate.Victims) > 0 && cardVictimNodeCount < maxCardVictimNodes &&
			filters.Allows(candidate.NodeWithoutVictims()):
			// Evicting the victims on the cards is sufficient.
			cardVictimNodeCount++
			groups.preferred = append(groups.preferred, nodeInfo)
		case cardVictimNodeCount == 0 && otherVictimNodeCount < maxOtherVictimNodes:
			// The cards need no victim, or the node would still be short of CPU or memory without them. Such a node
			// is preferred only if it ranks before every node of the first case.
			otherVictimNodeCount++
			groups.preferred = append(groups.preferred, nodeInfo)
		default:
			groups.fallback = append(groups.fallback, nodeInfo)
		}
	}
	return groups
}

func (p *Preemptor) newVictimSearch(pendingPod state.PendingPod, podRequest *request.Request) *victimsearch.VictimSearch {
	return &victimsearch.VictimSearch{
		Request:          podRequest,
		CanEvict:         pendingPod.CanPreempt,
		CanEvictTogether: p.canEvictTogether,
		ByPriority:       true,
		SearchLimit:      fit.NewSearchLimit(),
	}
}

// canEvictTogether reports whether the PDBs allow the eviction of the pods of victims.
func (p *Preemptor) canEvictTogether(victims []*state.PodAllocation) bool {
	var pods []*corev1.Pod
	for _, victim := range victims {
		if !p.attempt.pdbChecker.HasPDBInNamespace(victim.Namespace) {
			continue
		}
		if pod := p.options.Cache.GetAllocatedPod(victim); pod != nil {
			pods = append(pods, pod)
		}
	}
	return p.attempt.allowsEviction(pods)
}

// ListNodeScorers prefers the node whose most important victim has the lowest priority, then the node with the fewest
// victims, and then the node that the victim search ranked first. Victims that are already terminating do not count.
func (p *Preemptor) ListNodeScorers(victimsByNode map[string]*extenderv1.Victims) []func(nodeName string) int64 {
	return []func(string) int64{
		func(nodeName string) int64 { return -findMaxPriority(listRunningPods(victimsByNode[nodeName].Pods)) },
		func(nodeName string) int64 { return -int64(len(listRunningPods(victimsByNode[nodeName].Pods))) },
		func(nodeName string) int64 { return -int64(p.attempt.rankByNode[nodeName]) },
	}
}

// listRunningPods returns those of pods that are not terminating.
func listRunningPods(pods []*corev1.Pod) []*corev1.Pod {
	var runningPods []*corev1.Pod
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			runningPods = append(runningPods, pod)
		}
	}
	return runningPods
}

// findMaxPriority returns the highest priority among pods, or a value below every priority if there are none.
func findMaxPriority(pods []*corev1.Pod) int64 {
	maxPriority := int64(math.MinInt32) - 1
	for _, pod := range pods {
		maxPriority = max(maxPriority, int64(schedulinghelpers.PodPriority(pod)))
	}
	return maxPriority
}
