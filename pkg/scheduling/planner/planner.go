// Package planner selects the node for a pod among all nodes of a cluster.
//
// A Planner estimates demand from the requests that it observes, indexes the nodes by the states of their cards, and
// caches the costs of recent requests. For each pod it returns a NodeEvaluator, which applies the fit package through
// that index and cache. ComputeEffectiveRequest chooses the budget of a right-sized pod.
package planner

import (
	"cmp"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// maxCachedSignatures bounds the cost caches. In a cluster of 5,000 nodes, a cache takes a few KB for a request that
	// fits, and 120 KB for one that is evaluated on every node.
	maxCachedSignatures = 256
	// maxObservedBoundPods bounds ObserveBoundPods. The weight of older requests in the demand model is negligible.
	maxObservedBoundPods = 10_000
)

// Planner evaluates requests on the nodes of one cluster. It is not safe for concurrent use.
type Planner struct {
	// LimitNodeEvaluations limits each NodeEvaluator to fit.MaxNodeEvaluations uncached evaluations. The next evaluator
	// for the same request continues with the nodes that were skipped.
	LimitNodeEvaluations bool

	cluster    *state.Cluster
	estimator  *scoring.DemandEstimator
	index      nodeIndex
	costCaches *simplelru.LRU[request.Signature, *costCache]
}

// New returns a Planner for cluster that has observed no demand.
func New(cluster *state.Cluster) *Planner {
	// NewLRU fails only for a size below 1.
	costCaches, _ := simplelru.NewLRU[request.Signature, *costCache](maxCachedSignatures, nil)
	return &Planner{cluster: cluster, estimator: scoring.NewDemandEstimator(), costCaches: costCaches}
}

// Cluster returns the state that the planner reads.
func (p *Planner) Cluster() *state.Cluster {
	return p.cluster
}

// ObserveRequest counts podRequest as demand. Call it once for each pod.
func (p *Planner) ObserveRequest(podRequest *request.Request) {
	if podRequest.Selector != nil {
		p.cluster.ClassifyCardsBy(podRequest.Selector)
	}
	if podRequest.Quota != nil {
		podRequest = podRequest.WithQuota(nil)
	}
	p.estimator.ObserveRequest(podRequest)
}

// ObserveBoundPods rebuilds the demand estimate after a restart, from the tenants among pods in order of creation.
func (p *Planner) ObserveBoundPods(pods []*corev1.Pod) {
	var tenants []*corev1.Pod
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && p.cluster.Allocation(pod.UID) != nil {
			tenants = append(tenants, pod)
		}
	}
	slices.SortFunc(tenants, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	for _, pod := range tenants[max(0, len(tenants)-maxObservedBoundPods):] {
		// An invalid request is not demand.
		podRequest, _ := request.Parse(pod)
		if podRequest != nil {
			p.ObserveRequest(podRequest.WithGrantedBudgets(p.cluster.Allocation(pod.UID).Grants))
		}
	}
}

// NewEvaluator returns the evaluator for one pod. The evaluator sees later changes to the cluster, but keeps the
// current demand model.
func (p *Planner) NewEvaluator(podRequest *request.Request, pendingPod state.PendingPod) *NodeEvaluator {
	// Nodes with equal equivalence hashes give equal results only if a card's class determines whether it is selected.
	isSelectorDecidedByClass := true
	if podRequest.Selector != nil {
		isSelectorDecidedByClass = p.cluster.ClassifyCardsBy(podRequest.Selector)
	}
	if podRequest.Preference != nil && !p.cluster.ClassifyCardsBy(podRequest.Preference) {
		isSelectorDecidedByClass = false
	}
	model := p.estimator.UpdateModel(p.cluster)
	shape := roundToProfiles(podRequest, p.cluster.CardClasses(), isSelectorDecidedByClass)
	cache := p.getOrCreateCostCache(shape.Signature())
	cache.setModel(model)

	evaluator := &NodeEvaluator{
		Request:              podRequest,
		PendingPod:           pendingPod,
		SearchLimit:          fit.NewSearchLimitWithModel(model),
		cluster:              p.cluster,
		model:                model,
		index:                &p.index,
		shape:                shape,
		cache:                cache,
		canUseEquivalentNode: isSelectorDecidedByClass && !podRequest.RequiresIsolation(),
	}
	maxEvaluations := fit.MaxNodeEvaluations(podRequest)
	if p.LimitNodeEvaluations && maxEvaluations < len(p.cluster.Nodes()) {
		evaluator.hasEvaluationLimit = true
		evaluator.remainingEvaluations = maxEvaluations
	}
	return evaluator
}

func (p *Planner) getOrCreateCostCache(signature request.Signature) *costCache {
	if cache, ok := p.costCaches.Get(signature); ok {
		return cache
	}
	cache := &costCache{}
	p.costCaches.Add(signature, cache)
	return cache
}
