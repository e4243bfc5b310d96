package explain_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

func TestSuggestions(t *testing.T) {
	selectAbsentPool := func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"pool": "absent"} }
	testCases := map[string]struct {
		card            string
		isNodeCordoned  bool
		pod             *corev1.Pod
		expectedProblem string
		expectedHelp    []string
	}{
		"none for a node that the node selector excludes": {
			card:            "arc-b580",
			pod:             fixture.NewPod("p", "vram=20Gi", selectAbsentPool),
			expectedProblem: "nodeSelector",
			expectedHelp:    nil,
		},
		"no MIG instance in unified memory": {
			card:            "orin-nano",
			pod:             fixture.NewPod("p", "vram=1Gi memory=1Gi", fixture.MarkDeadlineBound),
			expectedProblem: "would not isolate",
			expectedHelp:    []string{"add the limit berth.sh/sm: 4", "request berth.sh/gpu: 1 instead of berth.sh/vram"},
		},
		"changes to both the request and the node": {
			card:            "arc-b580",
			isNodeCordoned:  true,
			pod:             fixture.NewPod("p", "vram=20Gi"),
			expectedProblem: "; also, node n-0 is cordoned",
			expectedHelp:    []string{"lower berth.sh/vram to 11.5Gi, and run `kubectl uncordon n-0`"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newNodeObjects(t, testCase.card)
			objects.Nodes[0].Spec.Unschedulable = testCase.isNodeCordoned

			result := explainPod(t, objects, testCase.pod).Cards[0]

			fixture.RequireNoError(t,
				fixture.CheckContains(result.Problem, testCase.expectedProblem),
				fixture.CheckValue("the number of suggestions", len(result.Suggestions), len(testCase.expectedHelp)))
			if diff := cmp.Diff(testCase.expectedHelp, result.Help); diff != "" {
				t.Errorf("unexpected suggestions (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestMIGSuggestionNamesPodOnNearestPlacement(t *testing.T) {
	objects := newNodeObjects(t, migH100)
	for _, start := range []int32{6, 3, 0, 1, 2, 5, 4} {
		instance := v1alpha1.MIGInstance{Profile: "1g.10gb", Start: start, Size: 1}
		cardGrant := grant.Grant{Card: objects.Cards[0].Name, VRAM: 9984 * size.Mi, MIG: instance}
		objects.Pods = append(objects.Pods, *fixture.NewBoundPod(t, fmt.Sprint("slice-", start), nodeName, cardGrant))
	}
	// With a higher priority, the pod on the nearest placement is not the cheapest victim.
	objects.Pods[0].Spec.Priority = new(int32(100))

	result := explainPod(t, objects, fixture.NewPod("p", "mig-1g.10gb=1")).Cards[0]

	fixture.RequireNoError(t,
		fixture.CheckContains(result.Problem, "(slice 6 in use)"),
		fixture.CheckContains(result.Help[0], "pod default/slice-6"))
}

const twoMIGH100s = "{model: h100-80gb, mig: true, count: 2}"

func TestSuggestionForRequestThatNeedsPeerAccess(t *testing.T) {
	objects := newNodeObjects(t, twoMIGH100s)

	summary := explainPod(t, objects, fixture.NewPod("p", "vram=70Gi cards=2")).FormatSummary()

	fixture.RequireNoError(t, fixture.CheckContains(summary, "peer access", "lower berth.sh/cards to 1"))
}

func TestSuggestionForRequestThatExceedsQuota(t *testing.T) {
	objects := newNodeObjects(t, twoMIGH100s)
	objects.ResourceQuotas = []corev1.ResourceQuota{newVRAMQuota("30Gi")}

	summary := explainPod(t, objects, fixture.NewPod("p", "vram=25Gi")).FormatSummary()

	fixture.RequireNoError(t, fixture.CheckContains(summary,
		"9.5Gi over ResourceQuota team",
		"would count as 39.5Gi, and 30Gi of its 30Gi is left",
		"lower berth.sh/vram to 19.5Gi"))
}

func TestPlannedReplicaThatExceedsQuotaIsExplained(t *testing.T) {
	objects := newNodeObjects(t, twoMIGH100s)
	objects.ResourceQuotas = []corev1.ResourceQuota{newVRAMQuota("30Gi")}
	deployment := simulate.Workload{Name: "deployment/d", Pod: fixture.NewPod("d", "vram=1Gi"), Replicas: 5}

	result := simulate.NewSimulation(objects, []simulate.Workload{deployment}).Plan.Workloads[0]

	fixture.RequireNoError(t,
		fixture.CheckValue("the number of placed replicas", len(result.Placements), 3),
		fixture.CheckContains(result.Reason, "ResourceQuota team"))
}
