// Package scaledown decides which node of a GPUNodePool to empty, so that a node autoscaler removes it.
package scaledown

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Inputs are the API objects that a decision depends on.
type Inputs struct {
	Objects simulate.Objects
	// Pools also contains the pools that do not scale down.
	Pools []v1alpha1.GPUNodePool
	PDBs  []*policyv1.PodDisruptionBudget
	Jobs  []batchv1.Job
}

// UnderuseTimes contains, by the UID of each underused node, the time since which the node has been underused.
type UnderuseTimes map[types.UID]time.Time

// Decision is the result for one pool.
type Decision struct {
	// Reason and Message are those of the pool's condition AbleToScaleDown.
	Reason  string
	Message string
	// Node is the node to empty now, or nil. Moves are the restarts that empty it.
	Node  *corev1.Node
	Moves []simulate.Move
	// UnderuseTimes must be passed to the next decision for the pool.
	UnderuseTimes UnderuseTimes
}

// Planner decides on one snapshot of the cluster. It is not safe for concurrent use.
type Planner struct {
	inputs      Inputs
	repacker    *simulate.Repacker
	pods        *podIndex
	nodesByName map[string]*corev1.Node
	// hasStartedDrain is true once a decision has chosen a node.
	hasStartedDrain bool
}

// NewPlanner returns a Planner for inputs, which it does not modify.
func NewPlanner(inputs Inputs) *Planner {
	repacker := simulate.NewRepacker(inputs.Objects, inputs.PDBs, v1alpha1.MaxRestartsPerRepack)
	repacker.NonRestartableOwners = sets.New[types.UID]()
	for index := range inputs.Jobs {
		if job := &inputs.Jobs[index]; !pdb.CanJobSurviveEviction(job) {
			repacker.NonRestartableOwners.Insert(job.UID)
		}
	}
	nodesByName := make(map[string]*corev1.Node, len(inputs.Objects.Nodes))
	for index := range inputs.Objects.Nodes {
		nodesByName[inputs.Objects.Nodes[index].Name] = &inputs.Objects.Nodes[index]
	}
	return &Planner{inputs: inputs, repacker: repacker, pods: newPodIndex(inputs.Objects.Pods), nodesByName: nodesByName}
}

// GetRepackName returns the name of the GPURepack that empties node.
func GetRepackName(node *corev1.Node) string {
	return "scale-down-" + string(node.UID)
}

// DecideForPool returns the next step for a pool that has spec.scaleDown. previousTimes is the UnderuseTimes of the
// pool's last decision.
func (p *Planner) DecideForPool(pool *v1alpha1.GPUNodePool, previousTimes UnderuseTimes, now time.Time) Decision {
	// No times are returned, so that no node is emptied for a full delay after a scale-up.
	if pool.Status.RequestedNodes > 0 || meta.IsStatusConditionFalse(pool.Status.Conditions, v1alpha1.ConditionAbleToScaleUp) {
		return Decision{Reason: v1alpha1.ReasonNodesNeeded, Message: "The pool has requested nodes, or is unable to."}
	}

	underusedNodes := p.listUnderusedNodes(pool)
	times := UnderuseTimes{}
	for _, node := range underusedNodes {
		times[node.UID] = cmp.Or(previousTimes[node.UID], now)
	}
	delay := time.Duration(pool.Spec.ScaleDown.DelaySeconds) * time.Second
	candidates := slices.DeleteFunc(slices.Clone(underusedNodes), func(node *corev1.Node) bool {
		return now.Sub(times[node.UID]) < delay
	})

	decision := p.decideAmongNodes(pool, underusedNodes, candidates)
	if decision.Node != nil {
		p.hasStartedDrain = true
		// If the scheduler rejects the plan, the other nodes are tried before this one.
		delete(times, decision.Node.UID)
	}
	decision.UnderuseTimes = times
	return decision
}

// decideAmongNodes returns a Decision without UnderuseTimes. candidates are those of underusedNodes whose delay has passed.
func (p *Planner) decideAmongNodes(pool *v1alpha1.GPUNodePool, underusedNodes, candidates []*corev1.Node) Decision {
	policy := pool.Spec.ScaleDown
	nodes := p.listPoolNodes(pool)
	// Each plan relies on replicas and capacity on other nodes, so the cluster has one drain at a time.
	if p.hasStartedDrain || slices.ContainsFunc(p.inputs.Objects.Repacks, isDrainInProgress) {
		return Decision{Reason: v1alpha1.ReasonDraining, Message: "A GPURepack is emptying a node."}
	}
	if len(nodes) <= int(policy.MinNodes) {
		message := fmt.Sprintf("The pool has no more nodes than minNodes, which is %d.", policy.MinNodes)
		return Decision{Reason: v1alpha1.ReasonMinNodesReached, Message: message}
	}
	// While the autoscaler leaves one empty node, emptying another would be in vain.
	if index := slices.IndexFunc(nodes, p.isAwaitingRemoval); index >= 0 {
		message := fmt.Sprintf("Node %s is empty. No other node is emptied until it is removed or used again.", nodes[index].Name)
		return Decision{Reason: v1alpha1.ReasonAwaitingRemoval, Message: message}
	}
	if len(underusedNodes) == 0 {
		message := fmt.Sprintf("No node has less than %d%% of its VRAM granted.", policy.UtilizationThresholdPercent)
		return Decision{Reason: v1alpha1.ReasonNoUnderusedNode, Message: message}
	}
	if len(candidates) == 0 {
		message := fmt.Sprintf("Node %s has been underused for less than %d seconds.", underusedNodes[0].Name, policy.DelaySeconds)
		return Decision{Reason: v1alpha1.ReasonWaitingForDelay, Message: message}
	}

	var firstErr error
	for _, node := range candidates {
		// Only the first node's reason is reported, so a later node needs no plan if its pods must not be restarted.
		if firstErr != nil && p.checkPods(node) != nil {
			continue
		}
		moves, err := p.planDrain(node)
		if err == nil {
			message := fmt.Sprintf("GPURepack %s is emptying node %s.", GetRepackName(node), node.Name)
			return Decision{Reason: v1alpha1.ReasonDraining, Message: message, Node: node, Moves: moves}
		}
		firstErr = cmp.Or(firstErr, err)
	}
	message := fmt.Sprintf("No underused node can be emptied. The least used is %s: %v.", candidates[0].Name, firstErr)
	return Decision{Reason: v1alpha1.ReasonDrainBlocked, Message: message}
}

func isDrainInProgress(repack v1alpha1.GPURepack) bool {
	return repack.Spec.Drain != nil && !repack.Status.Phase.IsTerminal()
}

// isInPool reports whether node belongs to pool and is not being deleted.
func isInPool(node *corev1.Node, pool *v1alpha1.GPUNodePool) bool {
	return node.DeletionTimestamp == nil && nodeplan.IsMember(pool, node)
}

// listPoolNodes returns the nodes of pool, sorted by name.
func (p *Planner) listPoolNodes(pool *v1alpha1.GPUNodePool) []*corev1.Node {
	var nodes []*corev1.Node
	for index := range p.inputs.Objects.Nodes {
		if node := &p.inputs.Objects.Nodes[index]; isInPool(node, pool) {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// isAwaitingRemoval reports whether an autoscaler that manages node could remove it without moving a pod.
func (p *Planner) isAwaitingRemoval(node *corev1.Node) bool {
	return len(p.pods.movableByNode[node.Name]) == 0 && autoscaler.FindForeignProtection(node) == ""
}

// listUnderusedNodes returns the nodes of pool that have pods and are below its threshold, least used first.
func (p *Planner) listUnderusedNodes(pool *v1alpha1.GPUNodePool) []*corev1.Node {
	threshold := float64(pool.Spec.ScaleDown.UtilizationThresholdPercent) / 100
	utilizations := map[*corev1.Node]float64{}
	var nodes []*corev1.Node
	for _, snapshot := range p.repacker.ListGPUNodes() {
		node := snapshot.Object
		if node == nil || !isInPool(node, pool) || len(p.pods.movableByNode[node.Name]) == 0 {
			continue
		}
		if utilization, isKnown := computeUtilization(snapshot); isKnown && utilization < threshold {
			utilizations[node] = utilization
			nodes = append(nodes, node)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(utilizations[a], utilizations[b]) })
	return nodes
}

// computeUtilization returns the share of a node's VRAM that is granted or borrowed. It is unknown if a card is not Ready.
func computeUtilization(node *state.NodeSnapshot) (utilization float64, isKnown bool) {
	var used, capacity size.Bytes
	for index := range node.Cards {
		card := &node.Cards[index]
		if !card.IsReady() {
			return 0, false
		}
		capacity += card.Capacity()
		if card.Exclusive {
			used += card.Capacity()
		} else {
			used += card.ChargedVRAM
		}
	}
	if capacity == 0 {
		return 0, false
	}
	return float64(used) / float64(capacity), true
}
