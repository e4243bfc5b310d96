package chaos

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"

	. "github.com/berth-sh/berth/test/fixture"
)

// runGangPreemption runs a gang that needs both cards of the node. While a tenant that is not preemptible has one card,
// no member may be bound, and the preemptible tenant of the other card may not be evicted.
func runGangPreemption(r *round) {
	memberApps := []string{"member-0", "member-1"}
	r.createObject(r.newPod("blocker", "gpu=1"))
	r.createObject(r.newPod("victim", "vram=16Gi", MarkPreemptible, WithPreStopSleep(1)))
	blocker := r.waitForRunning("blocker")
	r.waitForRunning("victim")

	group := &schedulingv1beta1.PodGroup{Namespace: r.namespace, Name: r.name}
	group.Spec.PriorityClassName = "high"
	group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: int32(len(memberApps))}
	r.createObject(group)
	for _, app := range memberApps {
		r.createObject(r.newPod(app, "gpu=1", WithPodGroup(group.Name), WithPriorityClass("high")))
	}
	for _, app := range memberApps {
		r.waitForPod(app, "bound or unschedulable", isBoundOrUnschedulable)
	}
	r.checkStep("while the gang does not fit", checkGangWaits(r.listPods()))

	r.markSucceeded(blocker)
	for _, app := range memberApps {
		r.waitForRunning(app)
	}
	r.deleteObject(group)
}

// checkGangWaits returns an error if a member of a gang is bound, or if another of pods is terminating.
func checkGangWaits(pods []*corev1.Pod) error {
	for _, pod := range pods {
		if pod.Spec.SchedulingGroup != nil && pod.Spec.NodeName != "" {
			return fmt.Errorf("member %s is bound", pod.Name)
		}
		if pod.DeletionTimestamp != nil {
			return fmt.Errorf("pod %s is evicted", pod.Name)
		}
	}
	return nil
}
