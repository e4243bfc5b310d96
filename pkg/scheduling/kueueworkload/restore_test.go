package kueueworkload_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/golden"
)

func TestReservationRestoredFromCheckOfEarlierRelease(t *testing.T) {
	flavors := []kueue.ResourceFlavor{{Name: "any-gpu"}}
	checks := []kueue.AdmissionCheck{
		{Name: "card-fit", Spec: kueue.AdmissionCheckSpec{ControllerName: v1alpha1.CardFitController}},
	}
	testCases := map[string]struct {
		goldenFile    string
		expectedCount int
	}{
		"no pod is bound":  {goldenFile: "kueue/none-bound.json", expectedCount: 2},
		"one pod is bound": {goldenFile: "kueue/one-bound.json", expectedCount: 1},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			workload, pods := readGoldenObjects(t, testCase.goldenFile)
			nodePlanner := newPlanner(t, 2)
			cluster := nodePlanner.Cluster()
			for i := range pods {
				cluster.SetPod(&pods[i])
			}

			podSets := kueueworkload.ListReservedPodSets(workload, flavors, checks, pods, podadmission.Inputs{})
			_, err := kueueworkload.ReserveCapacity(nodePlanner, kueueworkload.NewReservationOwner(workload), podSets, nil)
			fixture.RequireNoError(t,
				err,
				fixture.CheckValue("restored reservations",
					cluster.UnboundReservationCount(workload.UID), testCase.expectedCount),
			)

			for _, pod := range pods {
				pod.Spec.NodeName = "n-0"
				cluster.SetPod(&pod)
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("reservations after binding", cluster.UnboundReservationCount(workload.UID), 0))
		})
	}
}

func readGoldenObjects(t *testing.T, fileName string) (*kueue.Workload, []corev1.Pod) {
	t.Helper()
	var workload kueue.Workload
	var pods []corev1.Pod
	for _, object := range golden.ReadObjects(t, fileName) {
		switch object.GetKind() {
		case "Workload":
			fixture.RequireNoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &workload))
		case "Pod":
			var pod corev1.Pod
			fixture.RequireNoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod))
			pods = append(pods, pod)
		}
	}
	return &workload, pods
}
