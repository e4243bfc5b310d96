package cardchecks

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// clockRule requires a stable clock where a deadline-bound pod depends on one. Throttling is normal for other pods.
type clockRule struct {
	// pendingPod is an unbound deadline-bound pod, or nil.
	pendingPod *corev1.Pod
}

func (r clockRule) findProblem(card cardState) *problem {
	if found := findTenantClockProblem(card); found != nil {
		return found
	}
	return r.findPendingPodProblem(card)
}

// findTenantClockProblem reports a card with a deadline-bound tenant whose clock is throttled, which is a failure, or
// unknown, which is a warning.
func findTenantClockProblem(card cardState) *problem {
	condition := card.getCondition(v1alpha1.ConditionClockStable)
	tenant := findDeadlineBoundTenant(card)
	if tenant == nil || condition.Status == metav1.ConditionTrue {
		return nil
	}
	found := &problem{
		category: "ClockUnknown",
		details:  fmt.Sprintf("pod %s/%s is deadline-bound, and %s", tenant.Namespace, tenant.Name, condition.Message),
		nextStep: card.formatDescribeStep(),
	}
	if condition.Status == metav1.ConditionFalse {
		found.isFailure = true
		found.category = "ClockThrottled"
	}
	return found
}

// findPendingPodProblem reports a throttled card while a deadline-bound pod is pending.
func (r clockRule) findPendingPodProblem(card cardState) *problem {
	if r.pendingPod == nil || !card.IsThrottled() {
		return nil
	}
	condition := card.getCondition(v1alpha1.ConditionClockStable)
	details := fmt.Sprintf("the card cannot accept deadline-bound pods such as %s/%s, because %s",
		r.pendingPod.Namespace, r.pendingPod.Name, condition.Message)
	return &problem{category: "ClockBlocksPod", details: details, nextStep: card.formatDescribeStep()}
}

func findDeadlineBoundTenant(card cardState) *state.PodAllocation {
	for _, allocation := range card.Allocations {
		if allocation.DeadlineBound && allocation.State == state.Bound {
			return allocation.PodAllocation
		}
	}
	return nil
}

func findPendingDeadlineBoundPod(pods []corev1.Pod) *corev1.Pod {
	for index := range pods {
		pod := &pods[index]
		if pod.Spec.NodeName != "" {
			continue
		}
		if podRequest, err := request.Parse(pod); err == nil && podRequest != nil && podRequest.Flags.DeadlineBound {
			return pod
		}
	}
	return nil
}

// findExcessPower reports a tenant that uses more power than it was admitted with.
func findExcessPower(card cardState) *problem {
	for _, tenant := range card.ListAllocationsByName() {
		admittedWatts := card.ComputePeakWatts(tenant.Grants)
		measuredWatts := card.ComputeChargedWatts(tenant.PodAllocation)
		if measuredWatts <= admittedWatts {
			continue
		}
		podName := tenant.Namespace + "/" + tenant.Name
		return &problem{
			category: "ExcessPower",
			details:  fmt.Sprintf("pod %s uses about %d W, and was admitted with %d W", podName, measuredWatts, admittedWatts),
			nextStep: fmt.Sprintf("declare the actual power of pod %s in %s, or move the pod to another card",
				podName, v1alpha1.ResourceWatts),
		}
	}
	return nil
}
