package simulate_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

func TestIncrementalClusterFollowsResourceQuotas(t *testing.T) {
	objects := newObjects(t, "{name: n, cards: [{model: h100-80gb, mig: true}]}")
	objectsByNode := map[string]simulate.NodeObjects{"n-0": {Node: &objects.Nodes[0], Cards: []*v1alpha1.GPUCard{&objects.Cards[0]}}}
	// The budget is rounded up to an instance of 9984Mi, which exceeds the quota.
	nominated := fixture.NewPod("nominated", "vram=2Gi", func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "n-0" })
	hard := corev1.ResourceList{"requests.berth.sh/vram": resource.MustParse("4Gi")}
	quotas := []corev1.ResourceQuota{{Namespace: nominated.Namespace, Name: "quota", Spec: corev1.ResourceQuotaSpec{Hard: hard}}}
	cluster := simulate.NewIncrementalCluster()
	computeReservedVRAM := func(quotas []corev1.ResourceQuota) size.Bytes {
		shared := simulate.Objects{Pods: []corev1.Pod{*nominated}, ResourceQuotas: quotas}
		return cluster.ListGPUNodes(shared, objectsByNode)[0].Cards[0].BudgetedVRAM
	}

	fixture.RequireNoError(t,
		fixture.CheckValue("the reserved VRAM without the quota", computeReservedVRAM(nil), 9984*size.Mi),
		fixture.CheckValue("the reserved VRAM with the quota", computeReservedVRAM(quotas), 0),
		fixture.CheckValue("the reserved VRAM after the quota's deletion", computeReservedVRAM(nil), 9984*size.Mi))
}
