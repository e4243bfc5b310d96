package throttleeviction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
)

// evictForThrottledPod records the cause of the throttling on each deadline-bound tenant, and evicts the first victim
// whose eviction is not deferred.
func (r *Reconciler) evictForThrottledPod(ctx context.Context, card *v1alpha1.GPUCard, tenants []tenant) error {
	violator := findThrottlingViolator(card, tenants)
	var cause string
	if condition := meta.FindStatusCondition(card.Status.Conditions, v1alpha1.ConditionClockStable); condition != nil {
		cause = condition.Message
	}
	for _, throttled := range tenants {
		if isDeadlineBound(throttled) {
			r.recorder.Eventf(throttled.pod, nil, corev1.EventTypeWarning, eventClockThrottled, "Observe",
				"Card %s is throttled: %.300s; %.400s", card.Name, cause, describeExcessPower(tenants, violator))
		}
	}
	for _, victim := range listVictims(card, tenants, violator) {
		message := fmt.Sprintf("card %s has a deadline-bound tenant, and %s", card.Name, cause)
		if isViolator(victim, violator) {
			message += "; " + describeViolation(violator)
		}
		err := r.evictAndExclude(ctx, card, victim.pod, message)
		if !errors.Is(err, eviction.ErrRetryLater) {
			return err
		}
	}
	return nil
}

// listVictims returns the tenants that may be evicted, in the order in which to try them. violator, which may be nil,
// is a victim even if it is not preemptible. The last deadline-bound tenant never is.
//
// There are no victims unless one of the pods that ran during the throttling is deadline-bound, and all of them still
// run. Once one is terminating, the agent must measure again.
func listVictims(card *v1alpha1.GPUCard, tenants []tenant, violator *tenant) []tenant {
	throttledTenants := slices.DeleteFunc(slices.Clone(tenants), func(candidate tenant) bool {
		return !isThrottledTenant(card, candidate)
	})
	deadlineBoundCount := 0
	for _, throttled := range throttledTenants {
		if isDeadlineBound(throttled) {
			deadlineBoundCount++
		}
	}
	if deadlineBoundCount == 0 || len(throttledTenants) < len(card.Status.Power.SaggingUnder) {
		return nil
	}

	var victims []tenant
	for _, candidate := range throttledTenants {
		isLastDeadlineBound := isDeadlineBound(candidate) && deadlineBoundCount == 1
		canPreempt := candidate.allocation.Preemptible && !isLastDeadlineBound
		if isViolator(candidate, violator) || canPreempt {
			victims = append(victims, candidate)
		}
	}
	slices.SortFunc(victims, func(a, b tenant) int {
		return cmp.Or(
			cmp.Compare(rankVictim(a), rankVictim(b)),
			preemption.CompareImportance(a.allocation, b.allocation),
			// The newer pod is evicted first.
			cmp.Compare(b.allocation.CreatedAt.Unix(), a.allocation.CreatedAt.Unix()),
			cmp.Compare(a.pod.Name, b.pod.Name),
		)
	})
	return victims
}

// rankVictim returns a lower number for a tenant that is evicted sooner. A tenant with excess power is the likeliest
// cause of the throttling, and deadline-bound tenants come last.
func rankVictim(victim tenant) int {
	switch {
	case isDeadlineBound(victim):
		return 2
	case victim.measuredWatts > 0:
		return 0
	default:
		return 1
	}
}

// isViolator reports whether candidate is the same pod as violator, which may be nil.
func isViolator(candidate tenant, violator *tenant) bool {
	return violator != nil && violator.pod.UID == candidate.pod.UID
}
