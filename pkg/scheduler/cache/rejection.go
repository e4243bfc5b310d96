package cache

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduler/queue"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

// rejectionMessageTTL is how long an unresolvable pod keeps its message if only the quantities in it have changed.
// An unchanged message saves two writes to the API server.
const rejectionMessageTTL = time.Minute

// ExplainRejection returns a message that names the card that came closest to fitting pod, and the shortfall. For a
// pod that requests no card, the message names the tenants that it may not preempt, and can be empty.
func (c *Cache) ExplainRejection(cycle *Cycle, pod *corev1.Pod) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	explainer := c.newExplainer(cycle, pod)
	if !cycle.RequestsCards() {
		return explainer.DescribeNonPreemptibleBlockers()
	}
	report := explainer.Explain()
	if cycle.Unschedulable == nil {
		return report.FormatSummary()
	}

	now := c.options.Clock.Now()
	last := &cycle.Unschedulable.LastRejection
	hasSameCause := report.Reason == last.Reason && report.NodeReason == last.NodeReason
	isReusable := cycle.IsUnresolvable && last.IsUnresolvable && hasSameCause && now.Sub(last.CreatedAt) <= rejectionMessageTTL
	if !isReusable {
		*last = queue.Rejection{
			Message:        report.FormatSummary(),
			Reason:         report.Reason,
			NodeReason:     report.NodeReason,
			IsUnresolvable: cycle.IsUnresolvable,
			CreatedAt:      now,
		}
	}
	return last.Message
}

// ExplainMemberRejection is ExplainRejection for a member of a pod group, while the trial has placed other members.
func (c *Cache) ExplainMemberRejection(cycle *Cycle, pod *corev1.Pod) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	explainer := c.newExplainer(cycle, pod)
	if !cycle.RequestsCards() {
		return explainer.DescribeNonPreemptibleBlockers()
	}
	return explainer.Explain().WithoutSuggestions().FormatSummary()
}

func (c *Cache) newExplainer(cycle *Cycle, pod *corev1.Pod) explain.Explainer {
	return explain.Explainer{Pod: pod, NodeEvaluator: cycle.evaluator, Nodes: c.cluster.Nodes(), MaxCards: 1}
}

// IsBlockedByUngrantedUse reports whether a preemptor would fit its nominated node if processes that have no grant
// used no VRAM, and does not fit otherwise.
func (c *Cache) IsBlockedByUngrantedUse(cycle *Cycle) bool {
	if cycle.Nomination == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	node := cycle.evaluator.NodeView(cycle.Nomination.NodeName)
	_, fits := cycle.evaluator.ComputeNodeCost(node)
	_, fitsWithoutUngrantedUse := cycle.evaluator.ComputeNodeCost(node.WithoutUngrantedUse())
	return !fits && fitsWithoutUngrantedUse
}
