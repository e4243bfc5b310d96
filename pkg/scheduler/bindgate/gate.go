// Package bindgate prevents Berth and another scheduler from overcommitting a node with concurrent binds.
//
// Where two binds could race, the Gate publishes a placeholder pod, waits for the other scheduler's binds in flight,
// and cancels Berth's bind if one of them has taken the capacity.
package bindgate

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/scheduling/contention"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// nodeNameIndex is the name of the index of bound pods by spec.nodeName.
const nodeNameIndex = "berth-node-name"

// NewPodIndexers returns the indexers that Gate.Pods requires.
func NewPodIndexers() toolscache.Indexers {
	return toolscache.Indexers{nodeNameIndex: indexByNodeName}
}

func indexByNodeName(object any) ([]string, error) {
	if pod, ok := object.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
		return []string{pod.Spec.NodeName}, nil
	}
	return nil, nil
}

// Cache is the part of the scheduler's cache that the Gate uses.
type Cache interface {
	// ListAllocations returns the allocations of the bound and unbound pods on a node.
	ListAllocations(nodeName string) []*state.PodAllocation
	// KeepPlaceholder gives an assumed pod a placeholder until its bind ends.
	KeepPlaceholder(uid types.UID)
}

// Gate decides when a pod can be bound without a race against another scheduler. It implements binder.Gate.
//
// A competitor is an unbound pod of another scheduler that may be about to be bound to the same node.
type Gate struct {
	Cache           Cache
	Nodes           corelisters.NodeLister
	Pods            toolscache.Indexer
	OtherSchedulers *contention.Tracker
	Clock           clock.Clock
	// PublishPlaceholders returns once the API server has a placeholder pod for every reservation on the nodes.
	PublishPlaceholders func(ctx context.Context, nodeNames ...string) error
}

// CanBind reports whether pod can be bound to the node now. It returns false if a competitor may be about to take the
// pod's capacity, and an error if the pod no longer fits. If hasWaited is true, Wait has already given the competitors
// time to be bound, so they are ignored.
func (g *Gate) CanBind(pod *corev1.Pod, nodeName string, hasWaited bool) (bool, error) {
	node, err := g.Nodes.Get(nodeName)
	if err != nil {
		return false, fmt.Errorf("getting node %q: %w", nodeName, err)
	}
	// Competitors are read before the capacity. One that is bound in between is then counted twice, and never missed.
	var competitors []contention.Requests
	if !hasWaited {
		competitors = g.OtherSchedulers.ListCompetitors(node, g.Clock.Now())
		if len(competitors) == 0 && !g.OtherSchedulers.HasRecentBind(nodeName) {
			return true, nil
		}
	}
	capacity := g.computeCapacity(pod, node)
	requests := contention.ComputeRequests(pod)
	if resourceName, found := capacity.FindInsufficientResource(requests); found {
		return false, fmt.Errorf("node %q no longer has enough %s, since another scheduler placed a pod there",
			nodeName, resourceName)
	}
	return !capacity.IsContended(requests, competitors), nil
}

// Wait publishes a placeholder for pod, and waits for the binds that other schedulers decided before they saw it.
func (g *Gate) Wait(ctx context.Context, pod *corev1.Pod, nodeName string) error {
	node, err := g.Nodes.Get(nodeName)
	if err != nil {
		return fmt.Errorf("getting node %q: %w", nodeName, err)
	}
	logger := klog.FromContext(ctx)
	g.Cache.KeepPlaceholder(pod.UID)
	if err := g.PublishPlaceholders(ctx, nodeName); err != nil {
		// The bind continues, because the check after the wait still finds every bind that is committed first.
		logger.Error(err, "Binding without a placeholder pod", "pod", klog.KObj(pod), "node", nodeName)
	}

	// The wait is needed even if the placeholder existed before, because a competitor of higher priority ignores it.
	publishedAt := g.Clock.Now()
	requests := contention.ComputeRequests(pod)
	competitorCount := len(g.OtherSchedulers.ListCompetitors(node, publishedAt))
	logger.V(4).Info("Waiting for the binds of other schedulers",
		"pod", klog.KObj(pod), "node", nodeName, "competitors", competitorCount)
	return g.WaitForInFlight(ctx, publishedAt, competitorCount, func() bool {
		backlog := g.OtherSchedulers.ListUnattempted(node, publishedAt)
		return g.computeCapacity(pod, node).IsContended(requests, backlog)
	})
}

// computeCapacity returns what the other pods leave of node: those that are bound to it, those that Berth is binding
// to it, and those that another scheduler has nominated to it with at least the priority of pod.
func (g *Gate) computeCapacity(pod *corev1.Pod, node *corev1.Node) contention.Capacity {
	otherPods := map[types.UID]*corev1.Pod{}
	podLister := corelisters.NewPodLister(g.Pods)
	for _, allocation := range g.Cache.ListAllocations(node.Name) {
		isOtherSchedulerNomination := allocation.Nomination == state.ByOtherScheduler &&
			allocation.Priority >= schedulinghelpers.PodPriority(pod)
		if allocation.State != state.Assumed && !isOtherSchedulerNomination {
			continue
		}
		if other, err := podLister.Pods(allocation.Namespace).Get(allocation.Name); err == nil {
			otherPods[other.UID] = other
		}
	}

	boundPods, _ := g.Pods.ByIndex(nodeNameIndex, node.Name) // Only a missing index is an error.
	for _, object := range boundPods {
		other := object.(*corev1.Pod)
		otherPods[other.UID] = other
	}
	delete(otherPods, pod.UID)
	return contention.NewCapacity(node, maps.Values(otherPods))
}
