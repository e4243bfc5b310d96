// Package contention decides whether a bind can race with another scheduler's for a node's resources.
//
// Schedulers do not see each other's binds until the API server has stored them, and the kubelet
// fails whichever pod arrives second at a node that cannot fit both.
//
// A competitor is an unbound pod that another scheduler may be binding to a node at this moment. Tracker lists the
// competitors for a node, and Capacity decides whether they could take a resource that one of Berth's pods needs.
package contention

import (
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Capacity is the allocatable resources of a node, and the requests of the pods that are bound or being bound to it.
type Capacity struct {
	allocatable corev1.ResourceList
	requested   Requests
}

// NewCapacity returns the capacity of node with pods on it.
func NewCapacity(node *corev1.Node, pods iter.Seq[*corev1.Pod]) Capacity {
	capacity := Capacity{allocatable: node.Status.Allocatable, requested: Requests{}}
	for pod := range pods {
		capacity.requested.add(ComputeRequests(pod))
	}
	return capacity
}

// hasFree reports whether amount of a resource is free. A resource that the
// node does not advertise, such as one that DRA backs, is not limited here.
func (c Capacity) hasFree(name corev1.ResourceName, amount int64) bool {
	if strings.HasPrefix(string(name), hostPortPrefix) {
		// Every node has one unit of each host port.
		return c.requested[name]+amount <= oneUnit
	}
	allocatable := c.allocatable[name]
	isUnlimited := allocatable.IsZero()
	return isUnlimited || c.requested[name]+amount <= allocatable.MilliValue()
}

// FindInsufficientResource returns the first resource, by name, of which the node has less free than requested.
func (c Capacity) FindInsufficientResource(requests Requests) (name corev1.ResourceName, found bool) {
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if !c.hasFree(name, requests[name]) {
			return name, true
		}
	}
	return "", false
}

// IsContended reports whether a resource in requests would be overcommitted if the competitors were bound too.
// A competitor that does not fit the node on its own is ignored, because its scheduler will not bind it there.
func (c Capacity) IsContended(requests Requests, competitors []Requests) bool {
	total := maps.Clone(requests)
	for _, competitor := range competitors {
		if _, isInsufficient := c.FindInsufficientResource(competitor); isInsufficient {
			continue
		}
		total.add(competitor)
		for name := range requests {
			if !c.hasFree(name, total[name]) {
				return true
			}
		}
	}
	return false
}
