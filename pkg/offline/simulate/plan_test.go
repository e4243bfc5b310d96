package simulate_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

func TestSimulationPlacesWorkloads(t *testing.T) {
	newReplica := func(name, limits string) *corev1.Pod {
		pod := fixture.NewPod(name, limits)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "llm", Controller: new(true)}}
		return pod
	}
	withNodeName := func(pod *corev1.Pod) { pod.Spec.NodeName = "n-0" }
	withHostPort := func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }

	// The cluster has two nodes, each with one card of 12Gi.
	testCases := map[string]struct {
		// existingPod, if it is set, runs on n-1.
		existingPod                *corev1.Pod
		template                   *corev1.Pod
		replicas                   int
		expectedNodes              []string
		expectedUnschedulableCount int
		expectedReasonPart         string
		expectedNotes              []string
	}{
		"more replicas than fit": {
			template:                   newReplica("llm", "vram=5Gi"),
			replicas:                   6,
			expectedNodes:              []string{"n-0", "n-0", "n-1", "n-1"},
			expectedUnschedulableCount: 2,
			expectedReasonPart:         "3Gi short",
		},
		"one replica on every node": {
			template:      newReplica("llm", "vram=1Gi"),
			replicas:      simulate.EveryNode,
			expectedNodes: []string{"n-0", "n-1"},
		},
		"a DaemonSet has a pod on a node that is too small": {
			template:                   newReplica("llm", "vram=1Gi cpu=10000"),
			replicas:                   simulate.EveryNode,
			expectedUnschedulableCount: 2,
			expectedReasonPart:         "allocatable CPU",
		},
		"an existing pod with the same request is kept": {
			existingPod:   newReplica("llm-0", "vram=8Gi"),
			template:      newReplica("llm", "vram=8Gi"),
			replicas:      2,
			expectedNodes: []string{"n-1", "n-0"},
			expectedNotes: []string{"The workload keeps its 1 existing pod."},
		},
		"an existing pod with another request is replaced": {
			existingPod:   newReplica("llm-0", "vram=8Gi"),
			template:      newReplica("llm", "vram=10Gi"),
			replicas:      2,
			expectedNodes: []string{"n-0", "n-1"},
			expectedNotes: []string{"The workload replaces 1 existing pod."},
		},
		"a GPU pod with spec.nodeName is invalid": {
			template:                   fixture.NewPod("p", "vram=1Gi", withNodeName),
			replicas:                   3,
			expectedUnschedulableCount: 3,
			expectedReasonPart:         "Invalid GPU request: spec.nodeName",
		},
		"host ports are not simulated": {
			template:      fixture.NewPod("p", "vram=1Gi", withHostPort),
			replicas:      2,
			expectedNodes: []string{"n-0", "n-0"},
			expectedNotes: []string{"Host ports are not taken into account."},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newObjects(t, "{name: n, count: 2, cards: ["+formatCards(1, 12)+"]}")
			if testCase.existingPod != nil {
				addTenant(t, &objects, 1, testCase.existingPod)
			}
			workloads := []simulate.Workload{{Pod: testCase.template, Replicas: testCase.replicas}}

			result := simulate.NewSimulation(objects, workloads).Plan.Workloads[0]
			var actualNodes []string
			for _, placement := range result.Placements {
				actualNodes = append(actualNodes, placement.Node)
			}
			if diff := cmp.Diff(testCase.expectedNodes, actualNodes); diff != "" {
				t.Errorf("unexpected nodes (-expected +actual):\n%s", diff)
			}
			if diff := cmp.Diff(testCase.expectedNotes, result.Notes); diff != "" {
				t.Errorf("unexpected notes (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("unschedulable pods", result.UnschedulableCount, testCase.expectedUnschedulableCount),
				fixture.CheckContains(result.Reason, testCase.expectedReasonPart),
			)
		})
	}
}
