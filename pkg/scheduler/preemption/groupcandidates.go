package preemption

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// memberShape stands for the members of a group that have the same request and node filters.
type memberShape struct {
	pod        *corev1.Pod
	pendingPod state.PendingPod
	request    *request.Request
	filters    *fit.NodeFilters
}

// listMemberShapes returns the distinct shapes of members. It omits a member whose request is invalid.
func (p *Preemptor) listMemberShapes(members []*corev1.Pod) []memberShape {
	var shapes []memberShape
	for _, pod := range members {
		declaredRequest, err := request.ParseOrEmpty(pod)
		if err != nil {
			continue
		}
		pendingPod, podRequest := p.options.Cache.ResolveMember(pod, declaredRequest)
		shape := memberShape{pod: pod, pendingPod: pendingPod, request: podRequest, filters: fit.NewNodeFilters(pod, podRequest)}
		if !slices.ContainsFunc(shapes, shape.isEquivalent) {
			shapes = append(shapes, shape)
		}
	}
	return shapes
}

func (s memberShape) isEquivalent(other memberShape) bool {
	return s.request.Signature() == other.request.Signature() &&
		s.pendingPod.ReservationKey == other.pendingPod.ReservationKey &&
		reflect.DeepEqual(s.filters, other.filters)
}

// groupCandidate is a possible victim of a group, with the keys by which it is sorted.
type groupCandidate struct {
	victim hooks.Victim
	// tier is 0 for the cheapest victims with which one member fits their node, and 1 for the other pods of the node.
	tier int
	// nodeRank is the index of the victim's node among the nodes in order of increasing victim cost.
	nodeRank int
	// cardName keeps the tenants of one card together, because a member may need the capacity of several.
	cardName string
}

func compareGroupCandidates(a, b groupCandidate) int {
	return cmp.Or(
		cmp.Compare(a.victim.Priority(), b.victim.Priority()),
		cmp.Compare(a.tier, b.tier),
		cmp.Compare(a.nodeRank, b.nodeRank),
		cmp.Compare(a.cardName, b.cardName),
		compareEvictionOrder(a.victim, b.victim),
	)
}

// listGroupCandidates returns the running pods that a group may evict, the least important first. It omits the pods
// of nodes on which no member would fit.
func (p *Preemptor) listGroupCandidates(ctx context.Context, shapes []memberShape) ([]hooks.Victim, error) {
	nodeNames, cheapestVictims := p.rankGroupNodes(shapes)
	var candidates []groupCandidate
	// A group whose pods must be evicted together is listed on each of its nodes.
	listedPods := sets.New[types.UID]()
	for nodeRank, nodeName := range nodeNames {
		nodeInfo, err := p.getNodeInfo(nodeName)
		if err != nil {
			// The node was added after the framework took its snapshot.
			continue
		}
		victims, err := p.options.Upstream.ListVictims(ctx, nodeInfo)
		if err != nil {
			return nil, fmt.Errorf("listing the possible victims on node %q: %w", nodeName, err)
		}
		for _, victim := range victims {
			if containsAnyPod(victim, listedPods) || !p.isGroupCandidate(victim, shapes[0].pendingPod) {
				continue
			}
			for _, pod := range listPods(victim) {
				listedPods.Insert(pod.UID)
			}
			candidate := groupCandidate{victim: victim, tier: 1, nodeRank: nodeRank, cardName: p.getFirstCardName(victim)}
			if containsAnyPod(victim, cheapestVictims) {
				candidate.tier = 0
			}
			candidates = append(candidates, candidate)
		}
	}

	slices.SortStableFunc(candidates, compareGroupCandidates)
	victims := make([]hooks.Victim, len(candidates))
	for index, candidate := range candidates {
		victims[index] = candidate.victim
	}
	return victims, nil
}

// rankGroupNodes returns the nodes whose cards a member may fit after a preemption, the cheapest first, and the
// cheapest victims for one member on each.
func (p *Preemptor) rankGroupNodes(shapes []memberShape) (nodeNames []string, cheapestVictims sets.Set[types.UID]) {
	cheapestVictims = sets.New[types.UID]()
	listedNodes := sets.New[string]()
	addNode := func(node *state.NodeSnapshot) {
		if !listedNodes.Has(node.Name) {
			listedNodes.Insert(node.Name)
			nodeNames = append(nodeNames, node.Name)
		}
	}
	for _, shape := range shapes {
		var nodes []*state.NodeSnapshot
		for _, node := range p.options.Cache.ListNodes() {
			if !shape.filters.Check(node).IsUnresolvable() {
				view, _ := p.snapshotWithoutExitingPods(shape.pendingPod, node.Name)
				nodes = append(nodes, view)
			}
		}
		search := p.newVictimSearch(shape.pendingPod, shape.request)
		candidates, remainingNodes := search.RankNodes(search.SortNodesByVictimCost(nodes))
		for _, candidate := range candidates {
			addNode(candidate.Node)
			for _, victim := range candidate.Victims {
				cheapestVictims.Insert(victim.PodUID)
			}
		}
		for _, node := range remainingNodes {
			addNode(node)
		}
	}
	return nodeNames, cheapestVictims
}

// isGroupCandidate reports whether member may evict victim, and victim is not exiting already.
func (p *Preemptor) isGroupCandidate(victim hooks.Victim, member state.PendingPod) bool {
	pods := listPods(victim)
	hasRunningPod := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		current := p.options.Cache.GetPod(pod.Namespace, pod.Name, pod.UID)
		return current != nil && current.DeletionTimestamp == nil
	})
	return hasRunningPod && victim.Priority() < member.Priority && p.CanEvict(victim) && p.attempt.allowsEviction(pods)
}

// getFirstCardName returns the card of the first grant of victim, or "" if it has none.
func (p *Preemptor) getFirstCardName(victim hooks.Victim) string {
	allocation := p.options.Cache.Allocation(victim.Pods()[0].GetPod().UID)
	if allocation == nil || len(allocation.Grants) == 0 {
		return ""
	}
	return allocation.Grants[0].Card
}
