package kubelet

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeExitTime(t *testing.T) {
	requestTime := time.Unix(1000, 0)
	testCases := map[string]struct {
		preStopSleepSeconds int64
		expectedDelay       time.Duration
	}{
		"no preStop hook":               {},
		"sleep within the grace period": {preStopSleepSeconds: 5, expectedDelay: 5 * time.Second},
		"sleep beyond the grace period": {preStopSleepSeconds: 60, expectedDelay: 30 * time.Second},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("p", "")
			pod.DeletionGracePeriodSeconds = new(int64(30))
			pod.DeletionTimestamp = new(metav1.NewTime(requestTime.Add(30 * time.Second)))
			if tc.preStopSleepSeconds > 0 {
				pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{
					PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: tc.preStopSleepSeconds}},
				}
			}
			fixture.RequireNoError(t, fixture.CheckValue("the delay", computeExitTime(pod).Sub(requestTime), tc.expectedDelay))
		})
	}
}

func TestSetPodStatus(t *testing.T) {
	running := corev1.ContainerStatus{ContainerID: "1", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	exited := corev1.ContainerStatus{ContainerID: "2", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}
	testCases := map[string]struct {
		appStatus     corev1.ContainerStatus
		restartPolicy corev1.RestartPolicy
		expectedPhase corev1.PodPhase
		expectReady   bool
	}{
		"container not created": {
			expectedPhase: corev1.PodPending,
		},
		"container running": {
			appStatus:     running,
			restartPolicy: corev1.RestartPolicyNever,
			expectedPhase: corev1.PodRunning,
			expectReady:   true,
		},
		"container exited and will restart": {
			appStatus:     exited,
			restartPolicy: corev1.RestartPolicyAlways,
			expectedPhase: corev1.PodRunning,
		},
		"container exited and will not restart": {
			appStatus:     exited,
			restartPolicy: corev1.RestartPolicyNever,
			expectedPhase: corev1.PodFailed,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("p", "", fixture.WithInitContainer("init", ""))
			pod.Spec.RestartPolicy = tc.restartPolicy
			pod.Status.Phase = corev1.PodPending
			containers := []*container{{status: exited, runsToCompletion: true}, {status: tc.appStatus}}

			setPodStatus(pod, containers, time.Unix(1000, 0))

			fixture.RequireNoError(t,
				fixture.CheckValue("the phase", pod.Status.Phase, tc.expectedPhase),
				fixture.CheckValue("whether the pod is ready", podutil.IsPodReady(pod), tc.expectReady),
			)
		})
	}
}
