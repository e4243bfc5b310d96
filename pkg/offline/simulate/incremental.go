package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// NodeObjects are the objects of one node. An object that changes must be replaced, because they are compared by address.
type NodeObjects struct {
	// Node is nil if the Node has been deleted.
	Node  *corev1.Node
	Cards []*v1alpha1.GPUCard
	Pods  []*corev1.Pod
}

func (o NodeObjects) hasSameVersions(other NodeObjects) bool {
	return o.Node == other.Node && slices.Equal(o.Cards, other.Cards) && slices.Equal(o.Pods, other.Pods)
}

// IncrementalCluster keeps the allocation state between calls of ListGPUNodes. It is not safe for concurrent use.
type IncrementalCluster struct {
	state         *state.Cluster
	objectsByNode map[string]NodeObjects
	// placementObjects is the last argument of setPlacementObjects on state.
	placementObjects Objects
}

// NewIncrementalCluster returns an IncrementalCluster without objects.
func NewIncrementalCluster() *IncrementalCluster {
	return &IncrementalCluster{state: state.NewCluster()}
}

// ListGPUNodes is the function of that name on shared and objectsByNode together. shared has the pods that are not bound,
// and no Node or card. A node has the same snapshot as in the last call unless its objects, its policies or its
// reservations may have changed.
func (c *IncrementalCluster) ListGPUNodes(shared Objects, objectsByNode map[string]NodeObjects) []*state.NodeSnapshot {
	c.removeUnboundAllocations()
	c.state.SetPolicies(shared.Policies)
	c.replaceChangedNodes(objectsByNode)
	if !shared.HasReservations() {
		cluster := Cluster{state: c.state}
		return cluster.ListGPUNodes()
	}

	c.replacePlacementObjects(shared)
	pods := shared.listPods()
	for _, objects := range objectsByNode {
		pods = append(pods, objects.Pods...)
	}
	return restoreCluster(c.state, &shared, pods).ListGPUNodes()
}

func (c *IncrementalCluster) removeUnboundAllocations() {
	for _, node := range slices.Clone(c.state.Nodes()) {
		for _, allocation := range node.Allocations {
			if allocation.State != state.Bound {
				c.state.RemoveAllocation(allocation.Key())
			}
		}
	}
}

func (c *IncrementalCluster) replaceChangedNodes(objectsByNode map[string]NodeObjects) {
	for nodeName, old := range c.objectsByNode {
		if !old.hasSameVersions(objectsByNode[nodeName]) {
			c.removeNodeObjects(nodeName, old)
		}
	}
	for nodeName, current := range objectsByNode {
		if !current.hasSameVersions(c.objectsByNode[nodeName]) {
			c.addNodeObjects(current)
		}
	}
	c.objectsByNode = objectsByNode
}

func (c *IncrementalCluster) removeNodeObjects(nodeName string, objects NodeObjects) {
	for _, pod := range objects.Pods {
		// RemovePod alone would count a tenant as terminated, which changes where the planner places reservations.
		if tenant := c.state.Allocation(pod.UID); tenant != nil {
			c.state.RemoveTemporarily([]*state.PodAllocation{tenant})
		}
		c.state.RemovePod(pod.UID)
	}
	for _, card := range objects.Cards {
		c.state.RemoveCard(card.Name)
	}
	c.state.RemoveNode(nodeName)
}

func (c *IncrementalCluster) addNodeObjects(objects NodeObjects) {
	if objects.Node != nil {
		c.state.SetNode(objects.Node)
	}
	for _, card := range objects.Cards {
		c.state.SetCard(card)
	}
	for _, pod := range objects.Pods {
		c.state.SetPod(pod)
	}
}

// replacePlacementObjects reverts the last call of setPlacementObjects, and calls it on current.
func (c *IncrementalCluster) replacePlacementObjects(current Objects) {
	old := &c.placementObjects
	for index := range old.WorkingSets {
		set := &old.WorkingSets[index]
		c.state.SetWorkingSet(&v1alpha1.WorkingSet{Namespace: set.Namespace, Name: set.Name})
	}
	for index := range old.Namespaces {
		c.state.SetNamespace(&corev1.Namespace{Name: old.Namespaces[index].Name})
	}
	for index := range old.PriorityClasses {
		c.state.RemovePriorityClass(old.PriorityClasses[index].Name)
	}
	for index := range old.Workloads {
		c.state.SetAdmission(old.Workloads[index].Namespace, old.Workloads[index].UID, nil)
	}
	// Adding a ResourceQuota again would count its namespace's usage again, so only the deleted ones are removed.
	quotaNames := sets.New[types.NamespacedName]()
	for _, resourceQuota := range current.ResourceQuotas {
		quotaNames.Insert(types.NamespacedName{Namespace: resourceQuota.Namespace, Name: resourceQuota.Name})
	}
	for _, resourceQuota := range old.ResourceQuotas {
		if !quotaNames.Has(types.NamespacedName{Namespace: resourceQuota.Namespace, Name: resourceQuota.Name}) {
			c.state.RemoveResourceQuota(&resourceQuota)
		}
	}
	current.setPlacementObjects(c.state)
	c.placementObjects = current
}
