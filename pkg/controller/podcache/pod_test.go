package podcache_test

import (
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/test/fixture"
)

func transformPod(t *testing.T, pod *corev1.Pod) *podcache.Pod {
	t.Helper()
	transformed, err := podcache.Transform(pod)
	fixture.RequireNoError(t, err)
	return transformed.(*podcache.Pod)
}

func newWaitingState(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
}

func newTerminatedState(exitCode int32) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exitCode, FinishedAt: metav1.Unix(100, 0)}}
}

func TestTransformSummarizesContainers(t *testing.T) {
	fullPod := fixture.NewPod("llm", "vram=8Gi", fixture.WithInitContainer("load", ""))

	pod := transformPod(t, fullPod)

	expected := []podcache.Container{
		{Name: "load", IsInit: true, WorkingSetName: "pod.llm.load"},
		{Name: "main", WorkingSetName: "pod.llm.main", VRAMLimit: resource.MustParse("8Gi")},
	}
	controllertest.ExpectEqual(t, "containers", expected, pod.Containers, cmpopts.IgnoreFields(podcache.Container{}, "Fingerprint"))
	controllertest.ExpectEqual(t, "fingerprint", workload.ComputeFingerprint(fullPod, "main"), pod.Containers[1].Fingerprint)
	controllertest.ExpectEqual(t, "container specs", nil, pod.Spec.Containers)

	transformedAgain, err := podcache.Transform(pod)
	if err != nil || transformedAgain != any(pod) {
		t.Errorf("a second Transform returned %v and error %v, expected its argument", transformedAgain, err)
	}
}

func TestTransformDetectsCrash(t *testing.T) {
	testCases := map[string]struct {
		state           corev1.ContainerState
		lastState       corev1.ContainerState
		isGrantMissing  bool
		expectedToCrash bool
	}{
		"exit code 1":           {state: newTerminatedState(1), expectedToCrash: true},
		"restart after a crash": {state: newWaitingState("CrashLoopBackOff"), lastState: newTerminatedState(1), expectedToCrash: true},
		"success after a crash": {state: newTerminatedState(0), lastState: newTerminatedState(1)},
		"never started":         {state: newTerminatedState(128)},
		"SIGKILL":               {state: newTerminatedState(137)},
		"SIGTERM":               {state: newTerminatedState(143)},
		"lost in a reboot":      {state: newTerminatedState(255)},
		"pod without a grant":   {state: newTerminatedState(1), isGrantMissing: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewBoundPod(t, "llm", "node", grant.Grant{Card: "card", VRAM: size.Gi})
			if testCase.isGrantMissing {
				pod.Annotations = nil
			}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{
				{Name: "main", State: testCase.state, LastTerminationState: testCase.lastState},
			}

			hasCrashed := !transformPod(t, pod).Containers[0].LastCrashTime.IsZero()

			controllertest.ExpectEqual(t, "crash", testCase.expectedToCrash, hasCrashed)
		})
	}
}

func TestTransformDetectsCreateError(t *testing.T) {
	rejected := corev1.ContainerStatus{Name: "main", State: newWaitingState("CreateContainerError")}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	testCases := map[string]struct {
		statuses []corev1.ContainerStatus
		expected bool
	}{
		"rejected container": {
			statuses: []corev1.ContainerStatus{rejected},
			expected: true,
		},
		"other container with a grant has completed": {
			statuses: []corev1.ContainerStatus{rejected, {Name: "second", State: newTerminatedState(0)}},
			expected: true,
		},
		"other container without a grant is running": {
			statuses: []corev1.ContainerStatus{rejected, {Name: "proxy", State: running}},
			expected: true,
		},
		"other container with a grant is running": {
			statuses: []corev1.ContainerStatus{rejected, {Name: "second", State: running}},
		},
		"rejected container has run before": {
			statuses: []corev1.ContainerStatus{{Name: "main", State: rejected.State, LastTerminationState: newTerminatedState(1)}},
		},
		"waiting for the image": {
			statuses: []corev1.ContainerStatus{{Name: "main", State: newWaitingState("ImagePullBackOff")}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewBoundPod(t, "llm", "node",
				grant.Grant{Container: "main", Card: "card", VRAM: size.Gi},
				grant.Grant{Container: "second", Card: "card", VRAM: size.Gi})
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: testCase.statuses}

			controllertest.ExpectEqual(t, "HasCreateError", testCase.expected, transformPod(t, pod).HasCreateError)
		})
	}
}
