package kueueworkload_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// newTime returns the time at offset from the admission of the Workloads of newWorkload.
func newTime(offset time.Duration) metav1.Time {
	return metav1.NewTime(time.Unix(1000, 0).Add(offset))
}

// newPlanner returns a planner for node n-0, which has 8 CPUs and cardCount cards with 16Gi for budgets.
// The default policy reserves the other 256Mi of each card.
func newPlanner(t *testing.T, cardCount int) *planner.Planner {
	t.Helper()
	nodes := fixture.ParseFleet(t,
		fmt.Sprintf("nodes: [{name: n, cpu: 8, cards: [{model: lab, vram: 16640Mi, count: %d}]}]", cardCount))
	cluster := state.NewFromObjects(nil, fleet.NewGPUCards(nodes), nil)
	cluster.SetNode(nodes[0].ToNodeObject())
	return planner.New(cluster)
}

// newWorkload returns the admitted Workload "job", which has the one pod set "main". That pod set has count pods
// with these limits, and can start with minCount of them.
func newWorkload(limits string, count, minCount int32) *kueue.Workload {
	podSet := kueue.PodSet{
		Name:     "main",
		Count:    count,
		MinCount: &minCount,
		Template: corev1.PodTemplateSpec{Spec: fixture.NewPod("", limits).Spec},
	}
	return &kueue.Workload{
		Namespace: metav1.NamespaceDefault,
		Name:      "job",
		UID:       "job",
		Spec:      kueue.WorkloadSpec{PodSets: []kueue.PodSet{podSet}},
		Status: kueue.WorkloadStatus{
			Admission: &kueue.Admission{PodSetAssignments: []kueue.PodSetAssignment{{Name: "main"}}},
			Conditions: []metav1.Condition{
				{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionTrue, LastTransitionTime: newTime(0)},
				{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionTrue, LastTransitionTime: newTime(0)},
			},
		},
	}
}

func buildPodSets(t *testing.T, workload *kueue.Workload) []kueueworkload.PodSet {
	t.Helper()
	podSets, err := kueueworkload.BuildPodSets(workload, nil, podadmission.Inputs{}, nil)
	fixture.RequireNoError(t, err)
	return podSets
}
