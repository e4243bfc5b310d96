package view_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func markUnschedulable(pod *corev1.Pod) {
	const message = "no fit For the current state, run kubectl berth explain."
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message}}
}

func addVolumeClaim(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "weights"}}}
}

func addResourceClaim(pod *corev1.Pod) {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: new("nic")}}
}

func TestExplainPodState(t *testing.T) {
	testCases := map[string]struct {
		pod                     *corev1.Pod
		forbiddenResource       string
		expectedState           view.PodState
		expectedSchedulerStatus string
	}{
		"finished": {
			pod:           fixture.NewPod("p", "vram=1Gi", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }),
			expectedState: view.PodFinished,
		},
		"bound with a grant": {
			pod:           fixture.NewBoundPod(t, "p", "arc-0", grant.Grant{Card: firstCard, VRAM: size.Gi}),
			expectedState: view.PodBound,
		},
		"bound without a grant": {
			pod:           fixture.NewPod("p", "cpu=1", func(pod *corev1.Pod) { pod.Spec.NodeName = "arc-0" }),
			expectedState: view.PodBoundWithoutGrant,
		},
		"invalid request": {
			pod:           fixture.NewPod("p", "vram=4096"),
			expectedState: view.PodRequestInvalid,
		},
		"no GPU request": {
			pod:                     fixture.NewPod("p", "cpu=1", useDefaultScheduler, markUnschedulable),
			expectedState:           view.PodWithoutGPURequest,
			expectedSchedulerStatus: "The scheduler last reported: no fit",
		},
		"cards are forbidden": {
			pod:                     fixture.NewPod("p", "vram=20Gi", markUnschedulable),
			forbiddenResource:       "gpucards",
			expectedState:           view.PodPendingClusterForbidden,
			expectedSchedulerStatus: "The scheduler last reported: no fit",
		},
		"cards explain the wait": {
			pod:           fixture.NewPod("p", "vram=20Gi", markUnschedulable),
			expectedState: view.PodPending,
		},
		"fits but is unschedulable": {
			pod:                     fixture.NewPod("p", "vram=1Gi", markUnschedulable),
			expectedState:           view.PodPending,
			expectedSchedulerStatus: "The scheduler last reported: no fit",
		},
		"not evaluated yet": {
			pod:                     fixture.NewPod("p", "vram=20Gi"),
			expectedState:           view.PodPending,
			expectedSchedulerStatus: "No scheduler has evaluated the pod yet. Check that one named berth is running.",
		},
		"default scheduler": {
			pod:                     fixture.NewPod("p", "vram=20Gi", useDefaultScheduler, markUnschedulable),
			expectedState:           view.PodPending,
			expectedSchedulerStatus: "The pod uses default-scheduler, which cannot grant cards. Set spec.schedulerName: berth.",
		},
		"scheduling gate": {
			pod:                     fixture.NewPod("p", "vram=20Gi", addSchedulingGate, markUnschedulable),
			expectedState:           view.PodPending,
			expectedSchedulerStatus: "The pod is not scheduled until its scheduling gate example.com/gate is removed.",
		},
		"missing volume claim": {
			pod:                     fixture.NewPod("p", "vram=20Gi", addVolumeClaim, markUnschedulable),
			expectedState:           view.PodPending,
			expectedSchedulerStatus: `The pod cannot be scheduled while PersistentVolumeClaim "weights" does not exist.`,
		},
		"missing resource claim": {
			pod:                     fixture.NewPod("p", "vram=20Gi", addResourceClaim, markUnschedulable),
			expectedState:           view.PodPending,
			expectedSchedulerStatus: `The pod cannot be scheduled while ResourceClaim "nic" does not exist.`,
		},
		"forbidden volume claim": {
			pod:               fixture.NewPod("p", "vram=20Gi", addVolumeClaim, markUnschedulable),
			forbiddenResource: "persistentvolumeclaims",
			expectedState:     view.PodPending,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, twoNodeFleet)
			cluster.Add(testCase.pod)
			if testCase.forbiddenResource != "" {
				cluster.Forbid(testCase.forbiddenResource)
			}

			explanation, err := view.NewReader(cluster.Clients()).ExplainPod(t.Context(), "default", "p", 1)

			fixture.RequireNoError(t, err)
			fixture.RequireNoError(t,
				fixture.CheckValue("State", explanation.State, testCase.expectedState),
				fixture.CheckValue("SchedulerStatus", explanation.SchedulerStatus, testCase.expectedSchedulerStatus))
		})
	}
}

func TestExplainPodNamesBlockingPDB(t *testing.T) {
	pod := fixture.NewPod("p", "vram=20Gi")
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: explain.BlockedByPDBMessage},
	}
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.Add(pod)

	explanation, err := view.NewReader(cluster.Clients()).ExplainPod(t.Context(), "default", "p", 1)

	fixture.RequireNoError(t, err)
	fixture.RequireNoError(t, fixture.CheckContains(explanation.Message, "It fits no card.", explain.BlockedByPDBMessage))
}

func TestExplainPodListsRequests(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.Add(fixture.NewPod("p", "vram=8Gi cards=2", fixture.WithContainer("filter", "vram=1Gi sm=4 watts=9")))

	explanation, err := view.NewReader(cluster.Clients()).ExplainPod(t.Context(), "default", "p", 1)

	fixture.RequireNoError(t, err)
	expected := []view.ContainerRequest{
		{Container: "main", Limits: "berth.sh/vram 8Gi over 2 cards"},
		{Container: "filter", Limits: "berth.sh/vram 1Gi, berth.sh/sm 4, berth.sh/watts 9"},
	}
	if diff := cmp.Diff(expected, explanation.Requests); diff != "" {
		t.Errorf("unexpected requests (-expected +actual):\n%s", diff)
	}
}
