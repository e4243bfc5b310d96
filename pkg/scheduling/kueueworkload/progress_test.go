package kueueworkload_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeProgressAfterTimeout(t *testing.T) {
	const timeout = 100 * time.Second
	running := newMemberPod("n-0", time.Second, corev1.PodRunning)
	pending := newMemberPod("", time.Second, corev1.PodPending)

	// The Workload has two pods.
	testCases := map[string]struct {
		pods            []corev1.Pod
		minCount        int32
		isScaleUp       bool
		expectedBlocked bool
	}{
		"no pod": {
			minCount:        2,
			expectedBlocked: true,
		},
		"one pending pod": {
			pods:            []corev1.Pod{running, pending},
			minCount:        2,
			expectedBlocked: true,
		},
		"one pod never created": {
			pods:     []corev1.Pod{running},
			minCount: 2,
		},
		"pending pod above minCount": {
			pods:     []corev1.Pod{running, pending},
			minCount: 1,
		},
		"pending pod of a scale-up": {
			pods:      []corev1.Pod{running, pending},
			minCount:  2,
			isScaleUp: true,
		},
		"pending replacement": {
			pods:     []corev1.Pod{running, newMemberPod("", 5*timeout, corev1.PodPending)},
			minCount: 2,
		},
		"pod of an earlier admission": {
			pods:            []corev1.Pod{newMemberPod("n-0", -5*time.Second, corev1.PodFailed)},
			minCount:        2,
			expectedBlocked: true,
		},
		"scale-up with no running pods": {
			pods:            []corev1.Pod{pending},
			minCount:        2,
			isScaleUp:       true,
			expectedBlocked: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			workload := newWorkload("vram=1Gi", 2, testCase.minCount)
			if testCase.isScaleUp {
				workload.Annotations = map[string]string{"kueue.x-k8s.io/workload-slice-replacement-for": "default/earlier"}
			}
			timing := kueueworkload.Timing{Now: newTime(10 * timeout).Time, Timeout: timeout}
			progress := kueueworkload.ComputeProgress(workload, buildPodSets(t, workload), testCase.pods, timing)
			fixture.RequireNoError(t,
				fixture.CheckValue("is blocked", progress.Blocked != nil, testCase.expectedBlocked),
				fixture.CheckValue("unbound pod sets", len(progress.Unbound), 0),
			)

			timing.MinDeadline = timing.Now.Add(time.Second)
			progress = kueueworkload.ComputeProgress(workload, buildPodSets(t, workload), testCase.pods, timing)
			fixture.RequireNoError(t,
				fixture.CheckValue("is blocked before MinDeadline", progress.Blocked != nil, false),
				fixture.CheckValue("deadline", progress.Deadline, timing.MinDeadline),
			)
		})
	}
}

// newMemberPod returns a pod of newWorkload that was created at creationOffset from the admission.
func newMemberPod(nodeName string, creationOffset time.Duration, phase corev1.PodPhase) corev1.Pod {
	pod := fixture.NewPod("member", "vram=1Gi", fixture.WithAnnotation(state.AnnotationKueueWorkload, "job"))
	pod.Labels = map[string]string{state.LabelKueuePodSet: "main"}
	pod.CreationTimestamp = newTime(creationOffset)
	pod.Spec.NodeName = nodeName
	pod.Status.Phase = phase
	return *pod
}
