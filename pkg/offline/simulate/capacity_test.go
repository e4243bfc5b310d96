package simulate_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

func TestPlanDoesNotCountUnusableVRAMAsFree(t *testing.T) {
	// The card has 7364Mi for budgets, and its node has 8Gi of RAM. The planned pod requests 1Gi of each.
	const unbudgetedVRAM = 6340 * size.Mi
	addTaint := func(key string) func(*simulate.Objects) {
		return func(objects *simulate.Objects) {
			objects.Nodes[0].Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
		}
	}
	testCases := map[string]struct {
		editObjects  func(*simulate.Objects)
		expectedFree size.Bytes
		// expectedStranded is part of the formatted list of stranded VRAM.
		expectedStranded string
	}{
		"cordoned node": {
			editObjects:      func(objects *simulate.Objects) { objects.Nodes[0].Spec.Unschedulable = true },
			expectedStranded: "node n-0 is cordoned",
		},
		"node that is not Ready": {
			editObjects:      addTaint(corev1.TaintNodeNotReady),
			expectedStranded: corev1.TaintNodeNotReady,
		},
		"tainted node": {
			editObjects:      addTaint("team"),
			expectedStranded: "does not tolerate",
		},
		"node that is dedicated to GPU pods": {
			editObjects:  addTaint(v1alpha1.TaintDedicated),
			expectedFree: unbudgetedVRAM,
		},
		"unified memory that is requested as RAM": {
			editObjects: func(objects *simulate.Objects) {
				database := fixture.NewPod("database", "memory=6Gi")
				database.Spec.NodeName = "n-0"
				objects.Pods = append(objects.Pods, *database)
			},
			expectedFree:     size.Gi,
			expectedStranded: "the node's RAM",
		},
		"tenant above its budget": {
			editObjects: func(objects *simulate.Objects) {
				addTenant(t, objects, 0, fixture.NewPod("tenant", "vram=1Gi"))
				usage := v1alpha1.ContainerUsage{PodUID: "tenant", VRAM: resource.MustParse("4Gi")}
				objects.Cards[0].Status.Usage = &v1alpha1.Usage{Containers: []v1alpha1.ContainerUsage{usage}}
			},
			expectedFree:     unbudgetedVRAM - 4*size.Gi,
			expectedStranded: "3Gi tenants use this VRAM above their budgets",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newObjects(t, "{name: n, memory: 8Gi, cards: [orin-nano]}")
			testCase.editObjects(&objects)
			workloads := []simulate.Workload{{Name: "pod/p", Pod: fixture.NewPod("p", "vram=1Gi memory=1Gi"), Replicas: 1}}

			capacity := simulate.NewSimulation(objects, workloads).Plan.Capacity
			fixture.RequireNoError(t,
				fixture.CheckValue("free VRAM", capacity.Free, testCase.expectedFree),
				fixture.CheckContains(fmt.Sprint(capacity.Stranded), testCase.expectedStranded),
			)
		})
	}
}
