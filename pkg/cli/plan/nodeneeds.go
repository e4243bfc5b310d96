package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// NodeNeeds says how many more nodes the unschedulable pods of the manifests and of the cluster need.
type NodeNeeds struct {
	// Pools has one element for each pool, by name.
	Pools []PoolNeed `json:"pools"`
	// Unhelped has the workloads, pods and Kueue Workloads that no new node would help.
	Unhelped []UnhelpedDemand `json:"unhelped,omitempty"`
}

// PoolNeed is the result for one GPUNodePool.
type PoolNeed struct {
	// Name is the name of the GPUNodePool.
	Name string `json:"name"`
	// NodeCount is the number of nodes that the pool has, including those that are starting.
	NodeCount int `json:"nodes"`
	// AdditionalNodeCount is the number of further nodes that the pods need. It is not limited by MaxNodeCount.
	AdditionalNodeCount int `json:"additionalNodes"`
	// MaxNodeCount is the pool's spec.maxNodes.
	MaxNodeCount int `json:"maxNodes"`
	// PodCount is the number of pods that wait for new nodes of the pool.
	PodCount int `json:"pods"`
}

// UnhelpedDemand is a set of pods that fits no pool.
type UnhelpedDemand struct {
	// Namespace is the namespace of the pods.
	Namespace string `json:"namespace"`
	// Name is in kubectl's format, such as deployment/llm.
	Name string `json:"name"`
	// PodCount is the number of such pods.
	PodCount int `json:"pods"`
	// Reason says why each pool does not fit.
	Reason string `json:"reason"`
}

// newNodeNeeds summarizes nodePlan. demandNames has the name of each of its results.
func newNodeNeeds(pools []*nodeplan.Pool, nodePlan nodeplan.Plan, demandNames []string) *NodeNeeds {
	needs := &NodeNeeds{}
	for _, pool := range pools {
		need := PoolNeed{
			Name:                pool.Object.Name,
			NodeCount:           len(pool.Members),
			AdditionalNodeCount: max(0, len(nodePlan.Nodes[pool.Object.Name])-pool.CountStartingNodes()),
			MaxNodeCount:        int(pool.Object.Spec.MaxNodes),
		}
		for _, node := range nodePlan.Nodes[need.Name] {
			need.PodCount += node.Requests.Pods
		}
		needs.Pools = append(needs.Pools, need)
	}

	indexByDemand := map[UnhelpedDemand]int{}
	for resultIndex, result := range nodePlan.Results {
		if result.Outcome != nodeplan.FitsNoPool {
			continue
		}
		key := UnhelpedDemand{Namespace: result.Pods[0].Namespace, Name: demandNames[resultIndex], Reason: result.Reason}
		if _, exists := indexByDemand[key]; !exists {
			indexByDemand[key] = len(needs.Unhelped)
			needs.Unhelped = append(needs.Unhelped, key)
		}
		needs.Unhelped[indexByDemand[key]].PodCount += len(result.Pods)
	}
	slices.SortStableFunc(needs.Unhelped, func(a, b UnhelpedDemand) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return needs
}

// formatLines returns one line for each pool, and for each of the first listedCount elements of Unhelped.
func (n *NodeNeeds) formatLines(listedCount int) []string {
	var lines []string
	for _, need := range n.Pools {
		lines = append(lines, need.format())
	}
	for _, unhelped := range n.Unhelped[:listedCount] {
		lines = append(lines, fmt.Sprintf("No new node would help %s of %s in %s. %s",
			display.FormatCount(unhelped.PodCount, "pod"), unhelped.Name, unhelped.Namespace, unhelped.Reason))
	}
	if omittedCount := len(n.Unhelped) - listedCount; omittedCount > 0 {
		lines = append(lines, fmt.Sprintf("+%d more", omittedCount))
	}
	return lines
}

func (n PoolNeed) format() string {
	if n.AdditionalNodeCount == 0 {
		return fmt.Sprintf("GPUNodePool %s has %s, and needs no more.", n.Name, display.FormatCount(n.NodeCount, "node"))
	}
	line := fmt.Sprintf("GPUNodePool %s has %s, and needs %d more for %s.",
		n.Name, display.FormatCount(n.NodeCount, "node"), n.AdditionalNodeCount, display.FormatCount(n.PodCount, "pod"))
	if total := n.NodeCount + n.AdditionalNodeCount; total > n.MaxNodeCount {
		line += fmt.Sprintf(" Its maxNodes would have to rise from %d to %d.", n.MaxNodeCount, total)
	}
	return line
}
