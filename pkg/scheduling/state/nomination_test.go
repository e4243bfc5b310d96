package state_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestViewForYieldsToNominations(t *testing.T) {
	// In every case, pod "nominated" has priority 5.
	testCases := map[string]struct {
		nomination     state.NominationKind
		pod            state.PendingPod
		expectedYields bool
	}{
		"own nomination": {
			nomination: state.AwaitsVictims,
			pod:        state.PendingPod{UID: "nominated", Priority: 5},
		},
		"higher priority than a preemptor": {
			nomination: state.AwaitsVictims,
			pod:        state.PendingPod{UID: "p", Priority: 6},
		},
		"same priority as a preemptor": {
			nomination:     state.AwaitsVictims,
			pod:            state.PendingPod{UID: "p", Priority: 5},
			expectedYields: true,
		},
		"reservation of higher priority than a preemptor": {
			nomination:     state.AwaitsVictims,
			pod:            state.PendingPod{Priority: 6, YieldsToPreemptors: true},
			expectedYields: true,
		},
		"same priority as a pod that awaits completion": {
			nomination: state.AwaitsCompletion,
			pod:        state.PendingPod{UID: "p", Priority: 5},
		},
		"lower priority than a pod that awaits completion": {
			nomination:     state.AwaitsCompletion,
			pod:            state.PendingPod{UID: "p", Priority: 4},
			expectedYields: true,
		},
		"preemptible pod backfills": {
			nomination: state.AwaitsCompletion,
			pod:        state.PendingPod{UID: "p", Priority: 4, Preemptible: true},
		},
		"backfill is not allowed": {
			nomination:     state.AwaitsCompletionWithoutBackfill,
			pod:            state.PendingPod{UID: "p", Priority: 4, Preemptible: true},
			expectedYields: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t)
			cluster.SetUnboundAllocation(&state.PodAllocation{
				Record:     newRecord("nominated", size.Gi),
				NodeName:   nodeName,
				Priority:   5,
				State:      state.Nominated,
				Nomination: testCase.nomination,
			})
			var expectedCharge size.Bytes
			if testCase.expectedYields {
				expectedCharge = size.Gi
			}
			view := cluster.Node(nodeName).ViewFor(testCase.pod)
			fixture.RequireNoError(t, fixture.CheckValue("the charge", view.Cards[0].ChargedVRAM, expectedCharge))
		})
	}
}

func TestCanPreempt(t *testing.T) {
	preemptor := state.PendingPod{Priority: 5}
	testCases := map[string]struct {
		allocation state.PodAllocation
		expected   bool
	}{
		"bound":           {allocation: state.PodAllocation{State: state.Bound, Preemptible: true}, expected: true},
		"assumed":         {allocation: state.PodAllocation{State: state.Assumed, Preemptible: true}, expected: true},
		"nominated":       {allocation: state.PodAllocation{State: state.Nominated, Preemptible: true}},
		"reserved":        {allocation: state.PodAllocation{State: state.Reserved, Preemptible: true}},
		"not preemptible": {allocation: state.PodAllocation{State: state.Bound}},
		"same priority":   {allocation: state.PodAllocation{State: state.Bound, Preemptible: true, Priority: 5}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := preemptor.CanPreempt(&testCase.allocation); actual != testCase.expected {
				t.Errorf("CanPreempt() = %t, expected %t", actual, testCase.expected)
			}
		})
	}
}
