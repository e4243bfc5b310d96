package throttleeviction

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// minMeasurementDuration is how long the agent must have sampled a set of tenants before its result justifies an
// eviction.
const minMeasurementDuration = 10 * time.Second

// maxOnsetDelay is how soon after a pod starts the throttling must begin for that pod to be its cause.
const maxOnsetDelay = time.Minute

// findSoleViolator returns the co-located pod to which the agent attributes all the excess power, if that pod
// exceeds its declared power. A card measures only its total, so an excess that is divided among several pods
// identifies none of them.
func findSoleViolator(tenants []tenant) *tenant {
	var suspects []tenant
	for _, candidate := range tenants {
		if candidate.measuredWatts > 0 && !candidate.allocation.DeadlineBound {
			suspects = append(suspects, candidate)
		}
	}
	if len(suspects) != 1 {
		return nil
	}
	suspect := suspects[0]
	if suspect.allocation.Terminating || suspect.declaredWatts == 0 || suspect.measuredWatts <= suspect.declaredWatts {
		return nil
	}
	return &suspect
}

// findThrottlingViolator returns the pod that throttles the clock by exceeding its declared power, or nil if the
// measurement does not show one.
func findThrottlingViolator(card *v1alpha1.GPUCard, tenants []tenant) *tenant {
	violator := findSoleViolator(tenants)
	if violator == nil || !isThrottledByPowerSince(card, violator.pod) {
		return nil
	}
	// The excess may be a deadline-bound pod's own, unless the agent measured that pod before the violator started.
	for _, other := range tenants {
		if other.allocation.DeadlineBound && !wasMeasuredBefore(other.pod, violator.pod) {
			return nil
		}
	}
	return violator
}

// isThrottledByPowerSince reports whether throttling by power began within maxOnsetDelay after pod started.
// A later rise in power could be that of any tenant, a deadline-bound one included.
func isThrottledByPowerSince(card *v1alpha1.GPUCard, pod *corev1.Pod) bool {
	condition := meta.FindStatusCondition(card.Status.Conditions, v1alpha1.ConditionClockStable)
	if condition == nil || pod.Status.StartTime == nil {
		return false
	}
	onsetDelay := condition.LastTransitionTime.Sub(pod.Status.StartTime.Time)
	return onsetDelay >= 0 && onsetDelay <= maxOnsetDelay && isPowerReason(condition.Reason)
}

// isPowerReason reports whether a reason of the ClockStable condition may be caused by power usage.
func isPowerReason(reason string) bool {
	// A Jetson's driver does not report a cause when the board reaches its power limit.
	return reason == v1alpha1.ReasonPowerLimit || reason == v1alpha1.ReasonOverCurrent || reason == v1alpha1.ReasonUnexplained
}

// wasMeasuredBefore reports whether every container of pod had run for minMeasurementDuration when laterPod started.
func wasMeasuredBefore(pod, laterPod *corev1.Pod) bool {
	if laterPod.Status.StartTime == nil || len(pod.Status.ContainerStatuses) == 0 {
		return false
	}
	for _, status := range pod.Status.ContainerStatuses {
		running := status.State.Running
		if running == nil || laterPod.Status.StartTime.Sub(running.StartedAt.Time) < minMeasurementDuration {
			return false
		}
	}
	return true
}

// describeViolation compares the declared and the measured power of a tenant that findSoleViolator returned.
func describeViolation(violator *tenant) string {
	return fmt.Sprintf("pod %s/%s declares %d W and uses about %d W",
		violator.pod.Namespace, violator.pod.Name, violator.declaredWatts, violator.measuredWatts)
}

// describeExcessPower names the tenants to which excess power is attributed. violator is the result of
// findThrottlingViolator.
func describeExcessPower(tenants []tenant, violator *tenant) string {
	if violator != nil {
		return describeViolation(violator)
	}
	var suspects []string
	for _, suspect := range tenants {
		if suspect.measuredWatts > 0 {
			description := fmt.Sprintf("%s/%s (about %d W)", suspect.pod.Namespace, suspect.pod.Name, suspect.measuredWatts)
			suspects = append(suspects, description)
		}
	}
	if len(suspects) == 0 {
		return "no excess power is attributed to a tenant"
	}
	return "the card uses more power than its tenants were admitted with, probably because of " + strings.Join(suspects, ", ")
}
