// Package nodeplan computes how many nodes of each GPUNodePool a backlog of pods needs.
//
// Compute adds planned nodes to a simulated cluster, and places the backlog with the scheduler's own logic:
//
//  1. It places what fits the existing nodes.
//  2. It places the rest by descending priority and size, and adds a node whenever a pod fits none.
//  3. It searches for a smaller number of nodes that holds the same pods.
package nodeplan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// Input is the argument of Compute.
type Input struct {
	// Cluster is modified by Compute, and must not be used afterward.
	Cluster *simulate.Cluster
	// Pods are the cluster's pods. A pod with a host port or an anti-affinity avoids the nodes of its bound replicas.
	Pods       []corev1.Pod
	DaemonSets []appsv1.DaemonSet
	Pools      []*Pool
	Demands    []Demand
	// Now decides which terminating pods are overdue. The capacity of the others counts as free.
	Now time.Time
}

// Plan is the result of Compute.
type Plan struct {
	// Nodes has the planned nodes by the name of their pool. A member that is starting counts as one of them.
	Nodes map[string][]PlannedNode
	// Results has one element for each demand, in the order of Input.Demands.
	Results []Result
}

// PlannedNode is a node that the backlog needs.
type PlannedNode struct {
	// Requests is the sum over the planned pods, without the DaemonSets.
	Requests request.Resources
}

// Outcome says what a plan does for a demand.
type Outcome int

const (
	// NeedsNoNode means that the pods fit the existing nodes, or have capacity reserved.
	NeedsNoNode Outcome = iota
	// NeedsNode means that a pod is placed on a planned node.
	NeedsNode
	// ExceedsLimit means that a pod fits only pools that have reached their MaxPlannedCount.
	ExceedsLimit
	// FitsNoPool means that no new node would help a pod.
	FitsNoPool
)

// Result is the outcome for one demand.
type Result struct {
	Demand
	Outcome Outcome
	// PoolNames has the pools of the planned nodes for NeedsNode, and the pools that would fit for ExceedsLimit.
	PoolNames []string
	// ExistingNodeNames has the existing nodes on which pods are placed.
	ExistingNodeNames []string
	// Reason says for FitsNoPool why each pool does not fit.
	Reason string
}

// Compute returns the nodes that the demands need. The result depends only on input.
func Compute(input Input) Plan {
	p := newPacker(input)
	units := p.buildUnits(input.Demands)

	remaining := placeUnits(sortUnits(units), p.placeOnExistingNodes)
	remaining = placeUnits(remaining, p.placeWithNewNodes)
	hasRemovedNodes := false
	for _, pool := range p.pools {
		if p.removeSurplusNodes(pool) {
			hasRemovedNodes = true
		}
	}
	if hasRemovedNodes {
		// A pool may be below its limit again.
		for _, unplaced := range remaining {
			if unplaced.result.Outcome == ExceedsLimit {
				p.placeWithNewNodes(unplaced)
			}
		}
	}
	return p.buildPlan(units)
}

// placeUnits calls place for each of units in order, and returns those that it did not place.
func placeUnits(units []*unit, place func(*unit) bool) []*unit {
	var remaining []*unit
	for _, planned := range units {
		if !place(planned) {
			remaining = append(remaining, planned)
		}
	}
	return remaining
}

func (p *packer) buildPlan(units []*unit) Plan {
	plan := Plan{Nodes: map[string][]PlannedNode{}}
	requestsByNode := map[string]request.Resources{}
	for _, planned := range units {
		result := planned.result
		for _, placed := range planned.items {
			if placed.allocation == nil {
				continue
			}
			nodeName := placed.allocation.NodeName
			pool := p.poolsByNodeName[nodeName]
			if pool == nil {
				result.ExistingNodeNames = appendUnique(result.ExistingNodeNames, nodeName)
				continue
			}
			result.Outcome = NeedsNode
			result.PoolNames = appendUnique(result.PoolNames, pool.Object.Name)
			requestsByNode[nodeName] = requestsByNode[nodeName].Add(placed.allocation.HostResources)
		}
		plan.Results = append(plan.Results, result)
	}
	for _, pool := range p.pools {
		for _, nodeName := range pool.nodeNames {
			if requests, isUsed := requestsByNode[nodeName]; isUsed {
				plan.Nodes[pool.Object.Name] = append(plan.Nodes[pool.Object.Name], PlannedNode{Requests: requests})
			}
		}
	}
	return plan
}

func appendUnique(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}
