package state_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestPodIsChargedOnceFromAssumeUntilFinish(t *testing.T) {
	cluster := newCluster(t)
	pod := fixture.NewPod("p", "vram=4Gi")
	assumed := state.NewPodAllocation(pod, nodeName, newRecord("p", 4*size.Gi), state.Assumed)
	requireUnchanged := func(step, freedNode string) {
		t.Helper()
		fixture.RequireNoError(t,
			fixture.CheckValue("the charge after "+step, getCard(cluster).ChargedVRAM, 4*size.Gi),
			fixture.CheckValue("the node freed by "+step, freedNode, ""),
		)
	}

	freedNode, _ := cluster.SetUnboundAllocation(assumed)
	requireUnchanged("assuming the pod", freedNode)
	requireUnchanged("an update before the bind", cluster.SetPod(pod))
	requireUnchanged("the bind", cluster.SetPod(fixture.BindPod(t, pod, nodeName, assumed.Record)))
	requireUnchanged("a late Unreserve", cluster.ReleaseAllocation("p", state.Assumed))
	if _, ok := cluster.SetUnboundAllocation(assumed); ok {
		t.Error("SetUnboundAllocation replaced a tenant")
	}

	copied := pod.DeepCopy()
	copied.UID = "copy"
	requireUnchanged("a copy of the pod", cluster.SetPod(copied))
	pod.DeletionTimestamp = new(metav1.Unix(100, 0))
	requireUnchanged("the start of termination", cluster.SetPod(pod))

	pod.Status.Phase = corev1.PodSucceeded
	freedNode = cluster.SetPod(pod)
	fixture.RequireNoError(t,
		fixture.CheckValue("the node freed by finishing", freedNode, nodeName),
		fixture.CheckValue("the charge after finishing", getCard(cluster).ChargedVRAM, 0),
		fixture.CheckValue("TerminatedTenantCount", cluster.TerminatedTenantCount(), 1),
	)
}

func TestExpireAllocations(t *testing.T) {
	expiresAt := time.Unix(100, 0)
	testCases := map[string]struct {
		expiresAt       time.Time
		nomination      state.NominationKind
		now             time.Time
		expectedExpired bool
	}{
		"before the expiry time": {expiresAt: expiresAt, now: expiresAt.Add(-time.Second)},
		"at the expiry time":     {expiresAt: expiresAt, now: expiresAt, expectedExpired: true},
		"no expiry time":         {now: expiresAt},
		"awaiting completion":    {expiresAt: expiresAt, nomination: state.AwaitsCompletion, now: expiresAt},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t)
			allocation := &state.PodAllocation{
				Record:     newRecord("p", size.Gi),
				NodeName:   nodeName,
				State:      state.Nominated,
				Nomination: testCase.nomination,
				ExpiresAt:  testCase.expiresAt,
			}
			cluster.SetUnboundAllocation(allocation)

			var expected []*state.PodAllocation
			if testCase.expectedExpired {
				expected = append(expected, allocation)
			}
			if actual := cluster.ExpireAllocations(testCase.now); !slices.Equal(actual, expected) {
				t.Errorf("ExpireAllocations() = %v, expected %v", actual, expected)
			}
			isRemoved := cluster.Allocation("p") == nil
			fixture.RequireNoError(t, fixture.CheckValue("removed", isRemoved, testCase.expectedExpired))
		})
	}
}

func TestAnonymousAllocationsHaveDistinctKeys(t *testing.T) {
	cluster := newCluster(t)
	first := &state.PodAllocation{Record: newRecord("", size.Gi), NodeName: nodeName}
	second := &state.PodAllocation{Record: newRecord("", 2*size.Gi), NodeName: nodeName}
	cluster.AddAnonymousAllocation(first)
	cluster.AddAnonymousAllocation(second)
	fixture.RequireNoError(t, fixture.CheckValue("the charge of both", getCard(cluster).ChargedVRAM, 3*size.Gi))

	cluster.RemoveAllocation(first.Key())
	fixture.RequireNoError(t, fixture.CheckValue("the remaining charge", getCard(cluster).ChargedVRAM, 2*size.Gi))
}

func TestRemoveTerminatingPodsIsTemporary(t *testing.T) {
	cluster := newCluster(t)
	tenant := newTenant(t, "tenant", 4*size.Gi)
	nonGPUPod := fixture.NewPod("non-gpu", "cpu=2", fixture.WithNodeName(nodeName))
	for _, pod := range []*corev1.Pod{tenant, nonGPUPod} {
		pod.DeletionTimestamp = new(metav1.Unix(100, 0))
		cluster.SetPod(pod)
	}
	before := cluster.Node(nodeName)

	restore := cluster.RemoveTerminatingPods(cluster.ListTerminatingPods(time.Unix(99, 0)))
	freedMilliCPU := cluster.Node(nodeName).FreeResources.MilliCPU - before.FreeResources.MilliCPU
	fixture.RequireNoError(t,
		fixture.CheckValue("the charge without the pods", getCard(cluster).ChargedVRAM, 0),
		fixture.CheckValue("the freed CPU", freedMilliCPU, 2000),
		fixture.CheckValue("the charge in the earlier snapshot", before.Cards[0].ChargedVRAM, 4*size.Gi),
	)

	restore()
	fixture.RequireNoError(t,
		fixture.CheckValue("the restored charge", getCard(cluster).ChargedVRAM, 4*size.Gi),
		fixture.CheckValue("the restored resources", cluster.Node(nodeName).FreeResources, before.FreeResources),
		fixture.CheckValue("TerminatedTenantCount", cluster.TerminatedTenantCount(), 0),
	)
}
