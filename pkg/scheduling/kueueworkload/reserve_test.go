package kueueworkload_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/test/fixture"
)

func TestReserveCapacity(t *testing.T) {
	// These two pods leave 6Gi of VRAM and 2 CPUs free.
	tenant := newTenant(t)
	nonGPUPod := fixture.NewPod("non-gpu", "cpu=6")
	nonGPUPod.Spec.NodeName = "n-0"

	testCases := map[string]struct {
		workload              *kueue.Workload
		terminatingPod        *corev1.Pod
		expectedReservedCount int
		expectedAwaitedCount  int
	}{
		"free capacity": {
			workload:              newWorkload("vram=2Gi", 3, 3),
			terminatingPod:        tenant,
			expectedReservedCount: 3,
		},
		"VRAM of a terminating tenant": {
			workload:              newWorkload("vram=8Gi", 2, 2),
			terminatingPod:        tenant,
			expectedReservedCount: 2,
			expectedAwaitedCount:  1,
		},
		"CPU of a terminating non-GPU pod": {
			workload:              newWorkload("vram=1Gi cpu=4", 1, 1),
			terminatingPod:        nonGPUPod,
			expectedReservedCount: 1,
			expectedAwaitedCount:  1,
		},
		"CPU of a running non-GPU pod": {
			workload:       newWorkload("vram=1Gi cpu=4", 1, 1),
			terminatingPod: tenant,
		},
		"partial admission": {
			workload:              newWorkload("vram=3Gi", 5, 1),
			terminatingPod:        nonGPUPod,
			expectedReservedCount: 2,
		},
		"fewer pods than minCount": {
			workload:       newWorkload("vram=3Gi", 5, 3),
			terminatingPod: nonGPUPod,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			nodePlanner := newPlanner(t, 1)
			cluster := nodePlanner.Cluster()
			cluster.SetPod(tenant)
			cluster.SetPod(nonGPUPod)
			terminatingPod := testCase.terminatingPod.DeepCopy()
			terminatingPod.DeletionTimestamp = new(newTime(0))
			cluster.SetPod(terminatingPod)
			initialResources := cluster.Node("n-0").FreeResources

			owner := kueueworkload.NewReservationOwner(testCase.workload)
			podSets := buildPodSets(t, testCase.workload)
			result, err := kueueworkload.ReserveCapacity(nodePlanner, owner, podSets, cluster.ListTerminatingPods(time.Time{}))
			fixture.RequireNoError(t,
				fixture.CheckValue("reserved pods", cluster.UnboundReservationCount(owner.UID), testCase.expectedReservedCount),
				fixture.CheckValue("awaited pods", len(result.AwaitedPods), testCase.expectedAwaitedCount),
				fixture.CheckValue("has failed", err != nil, testCase.expectedReservedCount == 0),
			)

			cluster.ReleaseReservations(owner.UID)
			fixture.RequireNoError(t,
				fixture.CheckValue("free resources after the release", cluster.Node("n-0").FreeResources, initialResources),
				fixture.CheckValue("pods listed after their grace period",
					len(cluster.ListTerminatingPods(newTime(time.Second).Time)), 0),
			)
		})
	}
}

func TestCapacityErrorHasSuggestionOnlyForSinglePod(t *testing.T) {
	// Both Workloads request 20Gi in total, and the only card has 16Gi.
	testCases := map[string]struct {
		workload              *kueue.Workload
		expectedHasSuggestion bool
	}{
		"one pod":  {workload: newWorkload("vram=20Gi", 1, 1), expectedHasSuggestion: true},
		"two pods": {workload: newWorkload("vram=10Gi", 2, 2), expectedHasSuggestion: false},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			owner := kueueworkload.NewReservationOwner(testCase.workload)
			_, err := kueueworkload.ReserveCapacity(newPlanner(t, 1), owner, buildPodSets(t, testCase.workload), nil)
			message := fmt.Sprint(err)
			fixture.RequireNoError(t,
				fixture.CheckContains(message, "4Gi short"),
				fixture.CheckValue("suggestion in "+message,
					strings.Contains(message, "What would help"), testCase.expectedHasSuggestion),
			)
		})
	}
}

func TestCapacityErrorCountsPodsOfOtherPodSets(t *testing.T) {
	// The only card is empty, and fits either pod set alone.
	workload := newWorkload("vram=10Gi", 1, 1)
	podSets := slices.Concat(buildPodSets(t, workload), buildPodSets(t, workload))

	_, err := kueueworkload.ReserveCapacity(newPlanner(t, 1), kueueworkload.NewReservationOwner(workload), podSets, nil)

	fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), "0 of the 1 pod", "after placing 1 other pod of the same Workload. "))
}

func TestCanFitEmptyClusterIgnoresPodsAndCordons(t *testing.T) {
	cluster := newPlanner(t, 1).Cluster()
	cluster.SetPod(newTenant(t))
	node := cluster.Node("n-0").Object.DeepCopy()
	node.Spec.Unschedulable = true
	node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
	cluster.SetNode(node)

	testCases := map[string]struct {
		workload *kueue.Workload
		expected bool
	}{
		"pods fill the card":   {workload: newWorkload("vram=8Gi", 2, 2), expected: true},
		"pods exceed the card": {workload: newWorkload("vram=8Gi", 3, 3), expected: false},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := kueueworkload.CanFitEmptyCluster(cluster.SnapshotInventory(), buildPodSets(t, testCase.workload))
			fixture.RequireNoError(t, fixture.CheckValue("CanFitEmptyCluster", actual, testCase.expected))
		})
	}
}

// newTenant returns a pod with 10Gi on the first card of newPlanner, whose name is its node and its PCI address.
func newTenant(t *testing.T) *corev1.Pod {
	t.Helper()
	return fixture.NewBoundPod(t, "tenant", "n-0", grant.Grant{Container: "main", Card: "n-0-0000-18-00-0", VRAM: 10 * size.Gi})
}
