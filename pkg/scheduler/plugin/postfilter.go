package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// nextCycleDelay is how long a pod that needs another scheduling cycle lets other pods go first.
const nextCycleDelay = time.Second

const (
	messageAwaitingReservation = "A Workload or GPURepack has reserved capacity for the pod, " +
		"but that capacity is still in use or its node fails another filter."
	messageResized = "The pod's right-sized budget fits no node that passes the other filters; " +
		"retrying with the VRAM that is free on those nodes."
	messageBlockedByPDB = explain.BlockedByPDBMessage
	messageExplainHint  = explain.CommandHintMessage
)

// rejectionReason is the reason label of berth_scheduler_rejections_total.
type rejectionReason string

const (
	rejectionInvalidRequest      rejectionReason = "invalid_request"
	rejectionNoFit               rejectionReason = "no_fit"
	rejectionBlockedByPDB        rejectionReason = "blocked_by_pdb"
	rejectionAwaitingVictims     rejectionReason = "awaiting_victims"
	rejectionAwaitingReservation rejectionReason = "awaiting_reservation"
	rejectionUngrantedUsage      rejectionReason = "ungranted_usage"
	rejectionSearchLimit         rejectionReason = "search_limit"
	rejectionResized             rejectionReason = "resized"
)

// rejection is the outcome of PostFilter.
type rejection struct {
	reason rejectionReason
	// nomination is nil if the pod keeps its status.nominatedNodeName.
	nomination *fwk.PostFilterResult
	status     *fwk.Status
}

// PostFilter preempts or reserves capacity for a pod that fits no node, and explains the rejection.
func (p *Plugin) PostFilter(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
) (*fwk.PostFilterResult, *fwk.Status) {
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil {
		// Another plugin's PreFilter rejected the pod before Berth's ran.
		result := p.preemptor.Preempt(ctx, cycleState, pod, statuses)
		return result.PostFilterResult, result.Status
	}

	outcome := p.handleRejection(ctx, cycleState, pod, statuses)
	if cycle.Unschedulable != nil {
		cycle.Unschedulable.IsRejectionConclusive = p.isConclusive(outcome, cycle, pod)
	}
	// The metric counts only GPU pods. An invalid request is counted too, although it has no parsed card requests.
	if cycle.IsInvalid || cycle.RequestsCards() {
		p.metrics.Rejections.WithLabelValues(string(outcome.reason)).Inc()
		if logger := klog.FromContext(ctx).V(3); logger.Enabled() {
			logger.Info("Rejected pod", "pod", klog.KObj(pod), "reason", outcome.reason, "message", outcome.status.Message())
		}
	}
	return outcome.nomination, outcome.status
}

// isConclusive reports whether PostFilter would have the same outcome for every pod of the equivalence class of pod.
func (p *Plugin) isConclusive(outcome rejection, cycle *cache.Cycle, pod *corev1.Pod) bool {
	// A pod that a PDB blocks must have its own attempt, because only that attempt makes it wait for the PDB. The request
	// of a right-sized pod depends on more than its class.
	if outcome.reason != rejectionNoFit || outcome.status.IsError() || outcome.nomination == nil || p.cache.IsRightSized(pod) {
		return false
	}
	if cycle.IsUnresolvable || !p.cache.HasPotentialVictims(cycle.PendingPod()) {
		return true
	}
	// A dry run may have failed a filter whose input is not part of the class, such as the pod's volumes or labels.
	antiAffinityNodes, err := p.handle.SnapshotSharedLister().NodeInfos().HavePodsWithRequiredAntiAffinityList()
	return err == nil && len(antiAffinityNodes) == 0 && !fit.HasUnmodeledConstraints(pod)
}

// handleRejection decides what happens to a pod that fits no node. It first handles the cases in which pod must not
// preempt in this cycle, and passes the others to preemptOrReserve.
func (p *Plugin) handleRejection(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
) rejection {
	cycle := cache.ReadCycle(cycleState)
	switch {
	case cycle.IsInvalid:
		p.cache.ReleaseNomination(pod)
		return rejection{reason: rejectionInvalidRequest, nomination: newClearedNomination(), status: newUnschedulableStatus()}
	case cycle.PendingPod().HasReservation():
		p.cache.ReleaseNomination(pod)
		return rejection{
			reason:     rejectionAwaitingReservation,
			nomination: newClearedNomination(),
			status:     newUnschedulableStatus(messageAwaitingReservation),
		}
	case p.preemptor.IsAwaitingVictims(ctx, cycleState, pod):
		message := describeNomination(cycle.Nomination.NodeName)
		return newAwaitingRejection(rejectionAwaitingVictims, cycle, message)
	case p.cache.IsBlockedByUngrantedUse(cycle):
		// The pod keeps its nomination. Otherwise the replacements of its victims would take the capacity.
		return newAwaitingRejection(rejectionUngrantedUsage, cycle, p.cache.ExplainRejection(cycle, pod))
	case cycle.HasSkippedNodes():
		// No pod is evicted while a node that has not been evaluated may fit.
		return p.requeueForNextCycle(cycle, pod)
	}

	isResized := p.cache.ResizeForEligibleNodes(cycle, pod, func(nodeName string) bool {
		// Berth's filter runs last, so a node that it rejected has passed every other filter.
		status := statuses.Get(nodeName)
		return status != nil && status.Plugin() == Name
	})
	if isResized {
		p.requeuer.ActivateAfter(pod, nextCycleDelay)
		return rejection{reason: rejectionResized, status: newUnschedulableStatus(messageResized)}
	}
	return p.preemptOrReserve(ctx, cycleState, pod, statuses)
}

// preemptOrReserve tries, in this order, to wait for terminating pods, to preempt, and to reserve capacity until
// tenants complete.
func (p *Plugin) preemptOrReserve(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
) rejection {
	cycle := cache.ReadCycle(cycleState)
	result := preemption.Result{PostFilterResult: newClearedNomination()}
	if !cycle.IsUnresolvable {
		if nodeName, found := p.preemptor.FindNodeWithTerminatingPods(ctx, cycleState, pod, statuses); found {
			return p.nominatePod(pod, nodeName, nil)
		}
		result = p.preemptor.Preempt(ctx, cycleState, pod, statuses)
	}
	switch {
	case result.Status.IsError():
		return rejection{reason: rejectionNoFit, nomination: result.PostFilterResult, status: result.Status}
	case result.NeedsAnotherCycle:
		return p.requeueForNextCycle(cycle, pod)
	}

	// The framework encodes three outcomes in nomination: keep the pod's nominated node (nil, or a mode other than
	// ModeOverride), preempt on the named node, or no node has suitable victims (an empty name).
	nomination := result.PostFilterResult
	if nomination == nil && p.hasLostNominatedCards(cycle, pod) {
		// The framework would let the pod wait for its victims. It may preempt again once its nomination is cleared.
		nomination = newClearedNomination()
		p.requeuer.ActivateAfter(pod, nextCycleDelay)
	}
	keepsNominatedNode := nomination == nil || nomination.Mode() != fwk.ModeOverride
	if keepsNominatedNode {
		return p.newNoFitRejection(cycle, pod, nomination, result.IsBlockedByPDB)
	}
	if nomination.NominatedNodeName != "" {
		return p.nominatePod(pod, nomination.NominatedNodeName, result.Victims)
	}

	nodeName, isReserved := p.cache.ReserveUntilCompletion(cycle, pod, result.IsBlockedByPDB, func(nodeName string) bool {
		return p.preemptor.FitsAfterDrain(ctx, cycleState, pod, nodeName)
	})
	if isReserved {
		nomination = framework.NewPostFilterResultWithNominatedNode(nodeName)
	} else {
		p.cache.ReleaseNomination(pod)
	}
	return p.newNoFitRejection(cycle, pod, nomination, result.IsBlockedByPDB)
}

// hasLostNominatedCards reports whether pod is nominated to a node on which it has no usable cards reserved.
func (p *Plugin) hasLostNominatedCards(cycle *cache.Cycle, pod *corev1.Pod) bool {
	nodeName := pod.Status.NominatedNodeName
	return nodeName != "" && cycle.RequestsCards() && !p.cache.Node(nodeName).HasUsableAllocation(pod.UID)
}

// nominatePod reserves for pod the capacity that victims and the terminating pods of a node will free.
func (p *Plugin) nominatePod(pod *corev1.Pod, nodeName string, victims []*corev1.Pod) rejection {
	p.cache.NominatePod(pod, nodeName, victims)
	message := describeNomination(nodeName)
	if len(victims) > 0 {
		message = cmp.Or(p.preemptor.DescribePublishFailure(pod), message)
	}
	return rejection{
		reason:     rejectionAwaitingVictims,
		nomination: framework.NewPostFilterResultWithNominatedNode(nodeName),
		status:     fwk.NewStatus(fwk.Success, message),
	}
}

// requeueForNextCycle lets other pods be scheduled before the search for pod continues.
func (p *Plugin) requeueForNextCycle(cycle *cache.Cycle, pod *corev1.Pod) rejection {
	p.requeuer.ActivateAfter(pod, nextCycleDelay)
	message := fmt.Sprintf("Search limit reached before all nodes were evaluated (the pod has %d card requests); retrying in %s.",
		cycle.Request.CardRequestCount(), nextCycleDelay)
	return rejection{reason: rejectionSearchLimit, status: newUnschedulableStatus(message)}
}

// newAwaitingRejection keeps the pod on the node of cycle.Nomination. It sets status.nominatedNodeName again, because the
// first write may have failed, and a new leader restores the nomination from that field.
func newAwaitingRejection(reason rejectionReason, cycle *cache.Cycle, message string) rejection {
	return rejection{
		reason:     reason,
		nomination: framework.NewPostFilterResultWithNominatedNode(cycle.Nomination.NodeName),
		status:     newUnschedulableStatus(message),
	}
}

// newNoFitRejection explains why pod fits no node. A node in nomination is that of a completion reservation.
func (p *Plugin) newNoFitRejection(
	cycle *cache.Cycle, pod *corev1.Pod, nomination *fwk.PostFilterResult, isBlockedByPDB bool,
) rejection {
	reason := rejectionNoFit
	sentences := []string{p.cache.ExplainRejection(cycle, pod)}
	if nomination != nil && nomination.Mode() == fwk.ModeOverride && nomination.NominatedNodeName != "" {
		sentences = append(sentences, fmt.Sprintf(
			"Capacity on node %s is reserved for this pod as it becomes free, against pods of lower priority.",
			nomination.NominatedNodeName))
	}
	if isBlockedByPDB {
		reason = rejectionBlockedByPDB
		sentences = append(sentences, messageBlockedByPDB)
	}
	if cycle.RequestsCards() {
		sentences = append(sentences, messageExplainHint)
	}
	return rejection{reason: reason, nomination: nomination, status: newUnschedulableStatus(sentences...)}
}

func describeNomination(nodeName string) string {
	return fmt.Sprintf("Capacity on node %s is reserved for this pod, which starts once the terminating pods have exited.", nodeName)
}

// newClearedNomination returns the result that clears the pod's status.nominatedNodeName.
func newClearedNomination() *fwk.PostFilterResult {
	return framework.NewPostFilterResultWithNominatedNode("")
}

// newUnschedulableStatus joins sentences into the message of a status.
func newUnschedulableStatus(sentences ...string) *fwk.Status {
	message := strings.TrimSpace(strings.Join(sentences, " "))
	if message == "" {
		return fwk.NewStatus(fwk.Unschedulable)
	}
	return fwk.NewStatus(fwk.Unschedulable, message)
}
