package state_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const ownerUID types.UID = "repack"

// addReservation reserves 4Gi for any pod with the same controller as pod.
func addReservation(cluster *state.Cluster, pod *corev1.Pod) {
	allocation := state.NewPodAllocation(pod, nodeName, newRecord("", 4*size.Gi), state.Reserved)
	allocation.Reservation = &state.Reservation{
		Owner: state.ReservationOwner{Kind: "GPURepack", UID: ownerUID},
		Key:   state.NewControllerKey(pod),
	}
	cluster.AddReservation(allocation)
}

func TestReservationLifecycle(t *testing.T) {
	type action func(t *testing.T, cluster *state.Cluster, pod *corev1.Pod)
	assume := func(_ *testing.T, cluster *state.Cluster, pod *corev1.Pod) {
		allocation := state.NewPodAllocation(pod, nodeName, newRecord(pod.UID, 4*size.Gi), state.Assumed)
		cluster.AssumePod(allocation, cluster.ResolvePendingPod(pod))
	}
	bind := func(t *testing.T, cluster *state.Cluster, pod *corev1.Pod) {
		cluster.SetPod(fixture.BindPod(t, pod, nodeName, newRecord(pod.UID, 4*size.Gi)))
	}
	failBind := func(_ *testing.T, cluster *state.Cluster, pod *corev1.Pod) {
		cluster.ReleaseAllocation(pod.UID, state.Assumed)
	}
	release := func(_ *testing.T, cluster *state.Cluster, _ *corev1.Pod) {
		cluster.ReleaseReservations(ownerUID)
	}

	testCases := map[string]struct {
		actions              []action
		expectedStates       []state.AllocationState
		expectedUnboundCount int
	}{
		"reserved": {
			expectedStates:       []state.AllocationState{state.Reserved},
			expectedUnboundCount: 1,
		},
		"bind in flight": {
			actions:              []action{assume},
			expectedStates:       []state.AllocationState{state.Assumed},
			expectedUnboundCount: 1,
		},
		"bound": {
			actions:        []action{assume, bind},
			expectedStates: []state.AllocationState{state.Bound},
		},
		"bound by another scheduler": {
			actions:        []action{bind},
			expectedStates: []state.AllocationState{state.Bound},
		},
		"restored after a failed bind": {
			actions:              []action{assume, failBind},
			expectedStates:       []state.AllocationState{state.Reserved},
			expectedUnboundCount: 1,
		},
		"released": {
			actions: []action{release},
		},
		"released during a bind": {
			actions:        []action{assume, release},
			expectedStates: []state.AllocationState{state.Assumed},
		},
		"not restored once released": {
			actions: []action{assume, release, failBind},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t)
			pod := fixture.NewPod("llm-0", "vram=4Gi", withController)
			addReservation(cluster, pod)
			for _, apply := range testCase.actions {
				apply(t, cluster, pod)
			}

			var actualStates []state.AllocationState
			for _, allocation := range cluster.Node(nodeName).Allocations {
				actualStates = append(actualStates, allocation.State)
			}
			if diff := cmp.Diff(testCase.expectedStates, actualStates); diff != "" {
				t.Errorf("unexpected allocations (-expected +actual):\n%s", diff)
			}
			if actual := cluster.UnboundReservationCount(ownerUID); actual != testCase.expectedUnboundCount {
				t.Errorf("UnboundReservationCount() = %d, expected %d", actual, testCase.expectedUnboundCount)
			}
		})
	}
}

func TestViewOmitsOneMatchingReservation(t *testing.T) {
	cluster := newCluster(t)
	replica := fixture.NewPod("llm-0", "vram=4Gi", withController)
	addReservation(cluster, replica)
	addReservation(cluster, replica)

	testCases := map[string]struct {
		pod            *corev1.Pod
		expectedCharge size.Bytes
	}{
		"pod of the controller": {pod: replica, expectedCharge: 4 * size.Gi},
		"unrelated pod":         {pod: fixture.NewPod("other", "vram=4Gi"), expectedCharge: 8 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			view := cluster.Node(nodeName).ViewFor(cluster.ResolvePendingPod(testCase.pod))
			fixture.RequireNoError(t, fixture.CheckEqual(view.Cards[0].ChargedVRAM, testCase.expectedCharge))
		})
	}
}
