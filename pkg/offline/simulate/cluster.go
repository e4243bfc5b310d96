// Package simulate runs the scheduler's logic offline, on a copy of a cluster's objects.
//
// Cluster schedules and explains single pods. NewSimulation places whole workloads and summarizes the remaining
// capacity, Repacker plans restarts that let a pending pod fit, and CatalogSimulation compares MIG catalogs.
package simulate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Cluster is a simulated cluster. It is not safe for concurrent use.
type Cluster struct {
	state   *state.Cluster
	planner *planner.Planner
	// remainingCapacities caches the results of computeRemainingCapacity.
	remainingCapacities map[layoutKey]mig.RemainingCapacity
	// quotaAccount is set only by NewSimulation, whose pods the API server has not admitted yet.
	quotaAccount *quota.Account
}

type layoutKey struct {
	geometry *mig.Geometry
	layout   mig.Layout
}

// NewCluster returns the cluster as a restarted scheduler would see it, with its reservations restored. Of the binds
// in flight, it has only those whose pods are nominated.
func NewCluster(objects Objects) *Cluster {
	return restoreCluster(objects.buildState(), &objects, objects.listPods())
}

// restoreCluster adds the reservations of objects to clusterState, which has the bound ones of pods. It reads pods
// instead of objects.Pods.
func restoreCluster(clusterState *state.Cluster, objects *Objects, pods []*corev1.Pod) *Cluster {
	cluster := &Cluster{
		state:               clusterState,
		planner:             planner.New(clusterState),
		remainingCapacities: map[layoutKey]mig.RemainingCapacity{},
	}
	cluster.restoreNominations(pods)
	cluster.planner.ObserveBoundPods(pods)
	cluster.restoreRepackReservations(objects.Repacks, pods)
	cluster.restoreWorkloadReservations(objects.WorkloadReservations)
	return cluster
}

// ListGPUNodes is the method of that name on NewCluster(objects). It estimates the demand, which parses the requests
// of thousands of tenants, only if a reservation has to be placed.
func ListGPUNodes(objects Objects) []*state.NodeSnapshot {
	if objects.HasReservations() {
		return NewCluster(objects).ListGPUNodes()
	}
	cluster := Cluster{state: objects.buildState()}
	return cluster.ListGPUNodes()
}

// Planner returns the planner, through which a caller can add nodes to the cluster and place pods in its own way.
func (c *Cluster) Planner() *planner.Planner {
	return c.planner
}

// ListGPUNodes returns the nodes that have cards or tenants, sorted by name.
func (c *Cluster) ListGPUNodes() []*state.NodeSnapshot {
	hasGrants := func(allocation *state.PodAllocation) bool { return len(allocation.Grants) > 0 }
	return slices.DeleteFunc(c.listNodesByName(), func(node *state.NodeSnapshot) bool {
		return len(node.Cards) == 0 && !slices.ContainsFunc(node.Allocations, hasGrants)
	})
}

// SchedulePod binds pod where the scheduler would, without preemption. It returns the pod's allocation, or nil if the
// pod is unschedulable. A pod without a UID is a template, and each call adds another replica of it.
func (c *Cluster) SchedulePod(pod *corev1.Pod, podRequest *request.Request) *state.PodAllocation {
	c.planner.ObserveRequest(podRequest)
	filters := fit.NewNodeFilters(pod, podRequest)
	allocation, fits := c.newEvaluator(pod, podRequest).PlanAllocationOnBestNode(pod, filters, state.Bound)
	if !fits {
		return nil
	}
	c.addAllocation(allocation)
	return allocation
}

// schedulePodOnNode is SchedulePod for a pod that must run on the named node.
func (c *Cluster) schedulePodOnNode(pod *corev1.Pod, podRequest *request.Request, nodeName string) *state.PodAllocation {
	c.planner.ObserveRequest(podRequest)
	evaluator := c.newEvaluator(pod, podRequest)
	allocation, fits := evaluator.PlanAllocation(pod, nodeName, state.Bound)
	if !fits || !fit.NewNodeFilters(pod, podRequest).Allows(evaluator.NodeView(nodeName)) {
		return nil
	}
	c.addAllocation(allocation)
	return allocation
}

// addAllocation adds allocation to the cluster state. The replicas of a template have no UID to be keyed by.
func (c *Cluster) addAllocation(allocation *state.PodAllocation) {
	if allocation.PodUID == "" {
		c.state.AddAnonymousAllocation(allocation)
		return
	}
	c.state.SetUnboundAllocation(allocation)
}

// RemovePod frees the allocation of the pod with this UID.
func (c *Cluster) RemovePod(uid types.UID) {
	c.state.RemovePod(uid)
}

// ComputeEffectiveRequest returns the request that pod would be granted, given the request that its spec declares.
func (c *Cluster) ComputeEffectiveRequest(pod *corev1.Pod, declared *request.Request) *request.Request {
	return planner.ComputeEffectiveRequest(c.state, pod, declared, c.state.Nodes())
}

// DescribeSizing returns a note for each container whose budget in sized, a result of ComputeEffectiveRequest, is below
// its limit.
func (c *Cluster) DescribeSizing(pod *corev1.Pod, declared, sized *request.Request) []string {
	return explain.DescribeSizing(declared, c.state.AdjustRequest(pod, declared), sized)
}

// ExplainPod reports on the maxCards cards that come closest to fitting pod.
func (c *Cluster) ExplainPod(pod *corev1.Pod, podRequest *request.Request, maxCards int) explain.Report {
	return c.newExplainer(pod, podRequest, maxCards).Explain()
}

// ExplainPodWithGroups is ExplainPod, and also groups all cards by their cause.
func (c *Cluster) ExplainPodWithGroups(pod *corev1.Pod, podRequest *request.Request, maxCards int) explain.Report {
	return c.newExplainer(pod, podRequest, maxCards).ExplainWithGroups()
}

func (c *Cluster) newExplainer(pod *corev1.Pod, podRequest *request.Request, maxCards int) *explain.Explainer {
	// NewEvaluator may reclassify cards, which invalidates an earlier result of Nodes.
	evaluator := c.newEvaluator(pod, podRequest)
	return &explain.Explainer{
		Pod:           pod,
		NodeEvaluator: evaluator,
		Nodes:         c.state.Nodes(),
		MaxCards:      maxCards,
		AllNamespaces: true,
	}
}

func (c *Cluster) newEvaluator(pod *corev1.Pod, podRequest *request.Request) *planner.NodeEvaluator {
	return c.planner.NewEvaluator(podRequest, c.state.ResolvePendingPod(pod))
}

func (c *Cluster) listNodesByName() []*state.NodeSnapshot {
	return slices.SortedFunc(slices.Values(c.state.Nodes()), func(a, b *state.NodeSnapshot) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

// computeRemainingCapacity returns what still fits a card in MIG mode. The results are cached, because each takes a
// search and few distinct layouts occur.
func (c *Cluster) computeRemainingCapacity(card *state.CardSnapshot) mig.RemainingCapacity {
	key := layoutKey{geometry: card.Geometry, layout: card.Layout}
	remaining, isCached := c.remainingCapacities[key]
	if !isCached {
		remaining = card.Geometry.ComputeRemainingCapacity(card.Layout)
		c.remainingCapacities[key] = remaining
	}
	return remaining
}
