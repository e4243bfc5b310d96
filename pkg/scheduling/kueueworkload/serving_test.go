package kueueworkload_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/test/fixture"
)

// newGroupPod returns a pod of the Workload of newWorkload, created at offset from the admission.
func newGroupPod(offset time.Duration, options ...fixture.PodOption) *corev1.Pod {
	pod := fixture.NewPod("member", "gpu=1", fixture.WithAnnotation("kueue.x-k8s.io/pod-group-name", "job"))
	pod.CreationTimestamp = newTime(offset)
	for _, option := range options {
		option(pod)
	}
	return pod
}

func withScheduledCondition(reason string, offset time.Duration) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, LastTransitionTime: newTime(offset),
		}}
	}
}

func TestFindStalledMember(t *testing.T) {
	unschedulable := withScheduledCondition(corev1.PodReasonUnschedulable, time.Minute)
	nominate := func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "n-0" }
	cases := map[string]struct {
		pod        *corev1.Pod
		isExpected bool
	}{
		"unschedulable since the deadline": {pod: newGroupPod(0, unschedulable), isExpected: true},
		"unschedulable after the deadline": {pod: newGroupPod(0, withScheduledCondition(corev1.PodReasonUnschedulable, time.Hour))},
		"gated":                            {pod: newGroupPod(0, withScheduledCondition(corev1.PodReasonSchedulingGated, 0))},
		"nominated":                        {pod: newGroupPod(0, unschedulable, nominate)},
		"in another namespace":             {pod: newGroupPod(0, unschedulable, fixture.WithNamespace("other"))},
		"in no group":                      {pod: fixture.NewPod("other", "gpu=1", unschedulable)},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			stalled := kueueworkload.FindStalledMember(newWorkload("gpu=1", 2, 2), []*corev1.Pod{tc.pod}, newTime(time.Minute).Time)
			fixture.RequireNoError(t, fixture.CheckValue("pod is stalled", stalled != nil, tc.isExpected))
		})
	}
}

func TestIsPartlyStarted(t *testing.T) {
	bind := fixture.WithNodeName("n-0")
	terminate := func(pod *corev1.Pod) { pod.DeletionTimestamp = new(newTime(time.Hour)) }
	cases := map[string]struct {
		// endReason is the reason with which the reservation ended, one minute after the admission.
		endReason string
		pods      []corev1.Pod
		expected  bool
	}{
		"group was recreated": {
			endReason: kueueworkload.ReasonPodsBound,
			pods:      []corev1.Pod{*newGroupPod(0, bind, terminate), *newGroupPod(time.Hour, bind), *newGroupPod(time.Hour)},
			expected:  true,
		},
		"one pod was replaced": {
			endReason: kueueworkload.ReasonPodsBound,
			pods:      []corev1.Pod{*newGroupPod(0, bind), *newGroupPod(time.Hour)},
		},
		"one pod was replaced after an earlier restart": {
			endReason: kueueworkload.ReasonPodsBound,
			pods:      []corev1.Pod{*newGroupPod(30*time.Minute, bind), *newGroupPod(time.Hour)},
		},
		"workers were created after the timeout": {
			endReason: kueueworkload.ReasonTimeout,
			pods:      []corev1.Pod{*newGroupPod(0, bind), *newGroupPod(time.Hour)},
			expected:  true,
		},
		"no pod is bound": {
			endReason: kueueworkload.ReasonPodsBound,
			pods:      []corev1.Pod{*newGroupPod(time.Hour), *newGroupPod(time.Hour)},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			workload := newWorkload("gpu=1", 2, 2)
			workload.Status.Conditions = append(workload.Status.Conditions, metav1.Condition{
				Type: kueueworkload.ConditionReservationEnded, Reason: tc.endReason, LastTransitionTime: newTime(time.Minute),
			})
			stalledPod := &tc.pods[len(tc.pods)-1]
			fixture.RequireNoError(t, fixture.CheckEqual(kueueworkload.IsPartlyStarted(workload, tc.pods, stalledPod), tc.expected))
		})
	}
}
