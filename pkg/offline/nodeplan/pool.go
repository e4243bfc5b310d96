package nodeplan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/fleet"
)

// NodePhase says whether a node of a pool has finished starting.
type NodePhase int

const (
	// NodeStarting has joined the cluster, and is expected to accept pods soon.
	NodeStarting NodePhase = iota
	// NodeStarted has had as many Ready cards as the pool's template, without a taint that the template lacks.
	NodeStarted
	// NodeTimedOut did not start within the pool's provisioning timeout.
	NodeTimedOut
)

// Member is an existing node of a pool.
type Member struct {
	Node  *corev1.Node
	Phase NodePhase
	// StartupProblem completes a sentence that starts with the node's name. It is empty for NodeStarted.
	StartupProblem string
}

// Pool is a GPUNodePool with its existing nodes.
type Pool struct {
	Object  *v1alpha1.GPUNodePool
	Members []Member
	// MaxPlannedCount limits the nodes that a plan may use beyond the members that have finished starting.
	MaxPlannedCount int
	// RequestedCount is the number of nodes that have been requested earlier. A plan uses them first.
	RequestedCount int

	template fleet.Node
}

// NewPool returns the pool that object selects among nodes, with the limit that spec.maxNodes implies. It returns an
// error if the selector or the template is invalid.
func NewPool(object *v1alpha1.GPUNodePool, nodes []corev1.Node, cards []v1alpha1.GPUCard, now time.Time) (*Pool, error) {
	template, err := fleet.NewNodeFromPool(&object.Spec)
	if err != nil {
		return nil, err
	}
	pool := &Pool{Object: object, template: template}
	readyCardCounts := countReadyCards(cards)
	for index := range nodes {
		node := &nodes[index]
		if IsMember(object, node) {
			pool.Members = append(pool.Members, pool.newMember(node, readyCardCounts[node.Name], now))
		}
	}
	pool.MaxPlannedCount = pool.CountStartingNodes() + max(0, int(object.Spec.MaxNodes)-len(pool.Members))
	return pool, nil
}

// IsMember reports whether pool selects node.
func IsMember(pool *v1alpha1.GPUNodePool, node *corev1.Node) bool {
	return labels.SelectorFromValidatedSet(pool.Spec.NodeSelector).Matches(labels.Set(node.Labels))
}

// CountStartingNodes returns the number of members in the phase NodeStarting.
func (p *Pool) CountStartingNodes() int {
	count := 0
	for _, member := range p.Members {
		if member.Phase == NodeStarting {
			count++
		}
	}
	return count
}

// Timeout returns spec.provisioningTimeoutSeconds.
func (p *Pool) Timeout() time.Duration {
	return time.Duration(p.Object.Spec.ProvisioningTimeoutSeconds) * time.Second
}

func (p *Pool) newMember(node *corev1.Node, readyCardCount int, now time.Time) Member {
	// The label records that the node has started, even if a card has failed or a taint has been added since.
	cardsSeen, isLabeled := node.Labels[v1alpha1.LabelCardsSeen]
	problem := p.findStartupProblem(node, readyCardCount)
	switch {
	case cardsSeen == "true" || problem == "":
		return Member{Node: node, Phase: NodeStarted}
	case isLabeled || node.DeletionTimestamp != nil || !now.Before(node.CreationTimestamp.Add(p.Timeout())):
		return Member{Node: node, Phase: NodeTimedOut, StartupProblem: problem}
	default:
		return Member{Node: node, Phase: NodeStarting, StartupProblem: problem}
	}
}

// findStartupProblem returns the way in which node does not match the template yet, or an empty string.
func (p *Pool) findStartupProblem(node *corev1.Node, readyCardCount int) string {
	if readyCardCount < len(p.template.Cards) {
		return fmt.Sprintf("has %s, and the template has %d",
			display.FormatCount(readyCardCount, "Ready card"), len(p.template.Cards))
	}
	for _, taint := range node.Spec.Taints {
		isInTemplate := slices.ContainsFunc(p.template.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		if !isInTemplate && taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != v1alpha1.TaintDedicated {
			return fmt.Sprintf("has the taint %s, which the template lacks", taint.ToString())
		}
	}
	return ""
}

// countReadyCards returns the number of Ready cards by node name.
func countReadyCards(cards []v1alpha1.GPUCard) map[string]int {
	counts := map[string]int{}
	for index := range cards {
		if meta.IsStatusConditionTrue(cards[index].Status.Conditions, v1alpha1.ConditionReady) {
			counts[cards[index].Spec.NodeName]++
		}
	}
	return counts
}
