package fleet_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/test/fixture"
)

func buildCluster(t *testing.T, fleetYAML string) ([]corev1.Node, []v1alpha1.GPUCard) {
	t.Helper()
	fleetNodes := fixture.ParseFleet(t, fleetYAML)
	var nodes []corev1.Node
	for index := range fleetNodes {
		nodes = append(nodes, *fleetNodes[index].ToNodeObject())
	}
	return nodes, fleet.NewGPUCards(fleetNodes)
}

func exportFleet(t *testing.T, nodes []corev1.Node, cards []v1alpha1.GPUCard) (fleetYAML, warnings string) {
	t.Helper()
	var output strings.Builder
	warningLines, err := fleet.Export(&output, nodes, cards)
	fixture.RequireNoError(t, err)
	return output.String(), strings.Join(warningLines, "\n")
}

func TestExportRoundTrip(t *testing.T) {
	nodes, cards := buildCluster(t, `nodes:
- {name: cloud, cpu: 3920m, labels: {spot: "true", rack: "010"}, cards: [t4, a10, l4, l40s, {model: h200, mig: true}]}
- {name: cpu, count: 2}
- {name: dgx, count: 3, memory: 1Ti, cards: [{model: h200, count: 8, linkGroupSize: 4}], taints: [{key: gpu, value: "yes", effect: NoSchedule}]}
- {name: lab, cards: [{model: lab, count: 2, vendor: intel, vram: 10256Mi}, {model: a30, vram: 20Gi}]}
`)
	exported, _ := exportFleet(t, nodes, cards)

	actualNodes, actualCards := buildCluster(t, exported)
	if diff := cmp.Diff(nodes, actualNodes) + cmp.Diff(cards, actualCards); diff != "" {
		t.Errorf("the exported fleet differs (-expected +actual):\n%s\n%s", diff, exported)
	}
	fixture.RequireNoError(t, fixture.CheckValue("entry count", strings.Count(exported, "- name:"), 4))
}

func TestExportOfRealNodes(t *testing.T) {
	nodes, cards := buildCluster(t, `nodes:
- {name: gpu, count: 2, cards: [{model: h100-80gb, mig: true}]}
- {name: nas, labels: {kubernetes.io/hostname: nas}, cards: [arc-b580, arc-a380]}
`)
	nodes[0].Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	nodes[0].Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("67108872Ki")
	cards[0].Status.Hardware.Model = "h800"
	cards[1].Status.Hardware.Model = "h800"
	cards[3].Status.Hardware.VRAM = nil

	exported, warnings := exportFleet(t, nodes, cards)

	fixture.RequireNoError(t,
		fixture.CheckContains(exported, "- name: gpu\n  count: 2\n", "model: h100-80gb", "kubernetes.io/hostname: nas\n"),
		fixture.CheckNotContains(exported, "taints"),
		fixture.CheckContains(warnings, "model h800 is exported as h100-80gb", "GPUCard nas-0-0000-04-00-0 is left out"))
}

func TestReadRejectsInvalidTaints(t *testing.T) {
	expectedErrors := map[string]string{
		"{key: a b, effect: NoSchedule}":           `taints[0]: key "a b" is invalid`,
		"{key: a, value: b c, effect: NoSchedule}": `value "b c" is invalid`,
		"{key: a}": `effect "" must be NoSchedule`,
		"{key: a, effect: NoExecute}, {key: a, effect: NoExecute}": "is used twice",
		"{name: a}": "in a taint, which has key, value and effect",
	}
	for taints, expectedError := range expectedErrors {
		_, err := fleet.Read(strings.NewReader("nodes: [{name: n, taints: [" + taints + "]}]"))
		fixture.RequireNoError(t, fixture.CheckErrorContains(err, expectedError))
	}
}
