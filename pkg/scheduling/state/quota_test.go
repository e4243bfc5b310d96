package state_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestApplyQuota(t *testing.T) {
	// In every case, the quota is 10Gi and a tenant is granted 4Gi.
	remaining := &quota.Limit{QuotaName: "vram", Hard: 10 * size.Gi, Free: 6 * size.Gi}
	testCases := map[string]struct {
		limits      string
		isNominated bool
		expected    *quota.Limit
	}{
		"budget within the quota":       {limits: "vram=6Gi"},
		"budget above the quota":        {limits: "vram=7Gi", expected: remaining},
		"whole card above the quota":    {limits: "gpu=1", expected: remaining},
		"own nomination does not count": {limits: "vram=6Gi", isNominated: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t)
			cluster.SetPod(newTenant(t, "tenant", 4*size.Gi))
			cluster.SetResourceQuota(&corev1.ResourceQuota{
				Namespace: metav1.NamespaceDefault,
				Name:      "vram",
				Spec: corev1.ResourceQuotaSpec{
					Hard: corev1.ResourceList{"requests.berth.sh/vram": resource.MustParse("10Gi")},
				},
			})
			pod := fixture.NewPod("p", testCase.limits)
			if testCase.isNominated {
				nominated := state.NewPodAllocation(pod, nodeName, newRecord("p", 6*size.Gi), state.Nominated)
				cluster.SetUnboundAllocation(nominated)
			}

			podRequest, err := request.Parse(pod)
			fixture.RequireNoError(t, err)
			if diff := cmp.Diff(testCase.expected, cluster.ApplyQuota(pod, podRequest).Quota); diff != "" {
				t.Errorf("unexpected limit (-expected +actual):\n%s", diff)
			}
		})
	}
}
