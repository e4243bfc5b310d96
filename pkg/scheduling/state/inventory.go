package state

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/policy"
)

// nodeConditionTaintPrefix is the prefix of the taints that Kubernetes derives from a node's conditions and cordon.
const nodeConditionTaintPrefix = "node.kubernetes.io/"

// Inventory is an immutable snapshot of a Cluster's nodes, cards and policies.
type Inventory struct {
	policies policy.Set
	nodes    []*NodeSnapshot
}

// SnapshotInventory returns the current Inventory.
func (c *Cluster) SnapshotInventory() Inventory {
	return Inventory{policies: c.policies, nodes: slices.Clone(c.Nodes())}
}

// NewEmptyCluster returns the cluster at its maximum capacity: without pods, and with every node and card healthy and
// uncordoned.
func (i Inventory) NewEmptyCluster() *Cluster {
	cluster := NewCluster()
	cluster.policies = i.policies
	for _, node := range i.nodes {
		if node.Object == nil {
			continue
		}
		object := *node.Object
		object.Spec.Unschedulable = false
		object.Spec.Taints = slices.DeleteFunc(slices.Clone(object.Spec.Taints), IsNodeConditionTaint)
		cluster.SetNode(&object)

		for index := range node.Cards {
			card := *node.Cards[index].Card
			card.Cordoned = false
			card.NotReadyMessage = ""
			card.UngrantedVRAM = 0
			cluster.storeCard(card)
		}
	}
	return cluster
}

// IsNodeConditionTaint reports whether Kubernetes itself manages the taint, for a cordon or for a node condition such as
// NotReady or DiskPressure.
func IsNodeConditionTaint(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, nodeConditionTaintPrefix)
}
