package reservation_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestReserveRepack(t *testing.T) {
	testCases := map[string]struct {
		// tenant runs on node a-0, where the pending pod is to run. otherTenantLimits are those of the tenant of b-0.
		tenant            *corev1.Pod
		otherTenantLimits string
		// expectedNodes has the node of each reservation, by pod name.
		expectedNodes map[string]string
		expectedErr   string
	}{
		"the replacement fits the other node": {
			tenant:            fixture.NewPod("tenant", "vram=4Gi", markRestartable),
			otherTenantLimits: "vram=12Gi",
			expectedNodes:     map[string]string{"pending": "a-0", "tenant": "b-0"},
		},
		"the replacement fits no node": {
			tenant:            fixture.NewPod("tenant", "vram=4Gi", markRestartable),
			otherTenantLimits: "vram=13Gi",
			expectedErr:       "pod default/tenant would not fit any node",
		},
		"the replacement of a shrunken tenant needs its whole limit": {
			tenant: fixture.NewPod("tenant", "vram=4Gi", markRestartable,
				fixture.WithAnnotation(v1alpha1.AnnotationResizePrefix+"main", "1Gi")),
			otherTenantLimits: "vram=13Gi",
			expectedErr:       "pod default/tenant would not fit any node",
		},
		"a tenant with an unmodeled constraint cannot change nodes": {
			tenant:            fixture.NewPod("tenant", "vram=4Gi", markRestartable, withHostPort),
			otherTenantLimits: "vram=1Gi",
			expectedErr:       "pod default/tenant would not fit any node",
		},
		"a tenant without a controller": {
			tenant:            fixture.NewPod("tenant", "vram=4Gi", fixture.MarkPreemptible),
			otherTenantLimits: "vram=1Gi",
			expectedErr:       "pod default/tenant is not a preemptible tenant of node a-0 that a controller would replace",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := statefixture.NewCluster(t, twoNodes)
			tenant := statefixture.BindPod(t, cluster, "a-0", testCase.tenant)
			statefixture.BindPod(t, cluster, "b-0", fixture.NewPod("other", testCase.otherTenantLimits))
			pendingPod := fixture.NewPod("pending", "vram=9Gi")

			owner := state.ReservationOwner{UID: ownerUID}
			allocations, err := reservation.ReserveRepack(planner.New(cluster), owner, pendingPod, "a-0", []*corev1.Pod{tenant})
			fixture.RequireNoError(t,
				fixture.CheckValue("reservations in the cluster",
					cluster.UnboundReservationCount(ownerUID), len(testCase.expectedNodes)),
				fixture.CheckValue("the tenant keeps its allocation", cluster.Allocation(tenant.UID) != nil, true),
			)
			if testCase.expectedErr != "" {
				fixture.RequireNoError(t, fixture.CheckValue("error", fmt.Sprint(err), testCase.expectedErr))
				return
			}

			fixture.RequireNoError(t, err)
			actualNodes := map[string]string{}
			for _, allocation := range allocations {
				actualNodes[allocation.Name] = allocation.NodeName
			}
			if diff := cmp.Diff(testCase.expectedNodes, actualNodes); diff != "" {
				t.Errorf("unexpected reservations (-expected +actual):\n%s", diff)
			}
		})
	}
}

func markRestartable(pod *corev1.Pod) {
	fixture.MarkPreemptible(pod)
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "app", UID: "app", Controller: new(true)}}
}
