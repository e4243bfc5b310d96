package resize

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Cause is why a resize is in its current state. A later constant is further from completion.
type Cause uint8

const (
	// CauseComplete means that every container has its desired budget.
	CauseComplete Cause = iota
	// CauseAwaitingAgent means that the agent has not processed the grant yet.
	CauseAwaitingAgent
	// CauseAwaitingCapacity means that the VRAM is reserved, and other containers are freeing it.
	CauseAwaitingCapacity
	// CauseAgentBlocked means that the agent cannot apply the grant yet, as when usage is above a shrink target.
	CauseAgentBlocked
	// CauseNotStarted means that the agent cannot apply the grant before the pod starts.
	CauseNotStarted
	// CauseInsufficientVRAM means that other pods have the VRAM.
	CauseInsufficientVRAM
	// CauseQuota means that a ResourceQuota does not allow the growth.
	CauseQuota
	// CauseMemoryRequest means that the pod's memory request does not cover a budget in unified memory.
	CauseMemoryRequest
	// CauseCardNotReady means that the free VRAM of a card is unknown.
	CauseCardNotReady
	// CauseOldAgent means that the agent would not apply a changed grant.
	CauseOldAgent
	// CauseWriteRejected means that the API server rejects the changed grant.
	CauseWriteRejected
	// CauseCardTooSmall means that the budget would not fit the card even if it had no other tenant.
	CauseCardTooSmall
	// CauseFixedSize means that the container's cap cannot change while it runs.
	CauseFixedSize
	// CauseExited means that the container does not run again.
	CauseExited
	// CauseInvalidAnnotation means that a resize annotation is invalid.
	CauseInvalidAnnotation
)

// Status is the state of a resize, which the pod's berth.sh/Resized condition reports.
type Status struct {
	Cause   Cause
	Message string
}

// Reason returns the reason of the condition.
func (s Status) Reason() string {
	switch {
	case s.Cause == CauseComplete:
		return v1alpha1.ReasonResized
	case s.Cause <= CauseAwaitingCapacity:
		return v1alpha1.ReasonResizeInProgress
	case s.Cause < CauseCardTooSmall:
		return v1alpha1.ReasonResizePending
	default:
		return v1alpha1.ReasonResizeInfeasible
	}
}

// BuildCondition returns the condition without its LastTransitionTime.
func (s Status) BuildCondition() corev1.PodCondition {
	condition := corev1.PodCondition{
		Type:    v1alpha1.PodConditionResized,
		Status:  corev1.ConditionFalse,
		Reason:  s.Reason(),
		Message: s.Message,
	}
	if s.Cause == CauseComplete {
		condition.Status = corev1.ConditionTrue
	}
	return condition
}

// addStatus records why a container does not have the budget of target yet.
func (d *decision) addStatus(target Target, cause Cause, detail string) {
	message := fmt.Sprintf("resizing container %q to %s: %s", target.Container, formatTarget(d.computeTotalBudget(target)), detail)
	d.statuses = append(d.statuses, Status{Cause: cause, Message: message})
}

// addAgentStatus records that a container waits for the agent.
func (d *decision) addAgentStatus(target Target) {
	// The agent reports no budget before a pod's first revision, whether or not it knows the pod.
	granted := grant.FindByContainer(d.Tenant.Grants, target.Container)
	if d.Tenant.Revision > 0 && d.isUnknownToAgent(d.Tenant, granted) {
		d.addStatus(target, CauseNotStarted, "the budget is applied when the pod's containers are created")
		return
	}
	d.addStatus(target, CauseAwaitingAgent, "berth-agent has not applied the budget yet")
}

// mergeStatuses returns the status of the pod. The container that is furthest from completion comes first in its
// message, and determines its cause.
func (d *decision) mergeStatuses() Status {
	if len(d.statuses) == 0 {
		return Status{Cause: CauseComplete, Message: d.describeBudgets()}
	}
	slices.SortStableFunc(d.statuses, func(a, b Status) int { return cmp.Compare(b.Cause, a.Cause) })
	messages := make([]string, len(d.statuses))
	for index, status := range d.statuses {
		messages[index] = status.Message
	}
	return Status{Cause: d.statuses[0].Cause, Message: strings.Join(messages, "; ")}
}

func (d *decision) describeBudgets() string {
	var descriptions []string
	for _, target := range d.Spec.Targets {
		target.VRAM = grant.FindByContainer(d.nextGrants, target.Container).VRAM
		descriptions = append(descriptions,
			fmt.Sprintf("container %q has a budget of %s", target.Container, d.computeTotalBudget(target)))
	}
	return cmp.Or(display.FormatList(descriptions), "no resize is requested")
}

// computeTotalBudget returns the total of target over the container's cards, which is the figure that the user wrote.
func (d *decision) computeTotalBudget(target Target) size.Bytes {
	cardCount := size.Bytes(len(listContainerGrants(d.Tenant.Grants, target.Container)))
	total := target.VRAM * cardCount
	// Dividing the total among the cards dropped less than one byte for each card.
	if total.CeilMi()-total < cardCount {
		total = total.CeilMi()
	}
	return total
}

// formatTarget returns a size exactly if it has a unit, such as 7100M or 1.5Gi, and rounded otherwise. `kubectl berth resize
// --wait` distinguishes two requests by their messages, so similar sizes must not round to the same text.
func formatTarget(value size.Bytes) string {
	const megabyte = 1_000_000
	if value%size.Mi == 0 || value%megabyte == 0 {
		return value.SuggestionString()
	}
	return value.String()
}
