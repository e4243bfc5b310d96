package reservation_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestReserveReplacement(t *testing.T) {
	growth := &v1alpha1.BudgetGrowth{Container: "main", MinVRAM: resource.MustParse("3Gi"), VRAM: resource.MustParse("4Gi")}
	testCases := map[string]struct {
		// freeVRAM includes the 2Gi of the tenant that is replaced.
		freeVRAM       size.Bytes
		expectedBudget size.Bytes
		expectedErr    error
	}{
		"less than the minimum":              {freeVRAM: 2500 * size.Mi, expectedErr: reservation.ErrNoCapacity},
		"between the minimum and the target": {freeVRAM: 3500 * size.Mi, expectedBudget: 3500 * size.Mi},
		"more than the target":               {freeVRAM: 6 * size.Gi, expectedBudget: 4 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newClusterWithHistory(t, testCase.freeVRAM)
			grants := []grant.Grant{{Container: "main", Card: cluster.Node("n-0").Cards[0].Name, VRAM: 2 * size.Gi}}
			record := grant.Record{PodUID: "llm-0", Grants: grants}
			tenant := fixture.BindPod(t, fixture.NewPod("llm-0", "vram=8Gi", markRightSized), "n-0", record)
			cluster.SetPod(tenant)

			err := reservation.ReserveReplacement(planner.New(cluster), state.ReservationOwner{UID: ownerUID}, tenant, growth)
			if !errors.Is(err, testCase.expectedErr) {
				t.Fatalf("ReserveReplacement returned %v, expected %v", err, testCase.expectedErr)
			}
			fixture.RequireNoError(t, fixture.CheckValue("HasReservations", cluster.HasReservations(), err == nil))
			if err != nil {
				return
			}

			replacement := fixture.NewPod("llm-1", "vram=8Gi", markRightSized)
			sized := planner.ComputeEffectiveRequest(cluster, replacement, statefixture.ParseRequest(t, replacement), cluster.Nodes())
			budget := sized.ListCardRequests()[0].VRAM
			fixture.RequireNoError(t, fixture.CheckValue("budget while the tenant runs", budget, testCase.expectedBudget))
		})
	}
}

// markRightSized makes the pod a right-sized replica of the StatefulSet "llm".
func markRightSized(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationRightSize, "auto")
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "llm", UID: "llm", Controller: new(true)}}
}

// newClusterWithHistory returns a cluster with one 10Gi card that has freeVRAM free. The StatefulSet "llm" has a
// recorded peak of 2Gi, and no recommendation.
func newClusterWithHistory(t *testing.T, freeVRAM size.Bytes) *state.Cluster {
	t.Helper()
	cluster := statefixture.NewCluster(t, "{name: n, cards: [{model: lab, vram: 10496Mi}]}")
	cardName := cluster.Node("n-0").Cards[0].Name
	cluster.SetPod(fixture.NewBoundPod(t, "other", "n-0", grant.Grant{Card: cardName, VRAM: 10*size.Gi - freeVRAM}))

	workingSet := &v1alpha1.WorkingSet{Namespace: "default", Name: "statefulset.llm.main"}
	workingSet.Status.History.Days = []v1alpha1.DailyPeak{{Peak: resource.MustParse("2Gi")}}
	workingSet.Status.History.BusySeconds = 60
	cluster.SetWorkingSet(workingSet)
	return cluster
}
