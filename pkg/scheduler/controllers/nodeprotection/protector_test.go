package nodeprotection

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestNeedsProtection(t *testing.T) {
	advertised := corev1.ResourceList{v1alpha1.ResourceVRAM: resource.MustParse("80Gi")}
	daemonSet := workload.Rollout{Kind: workload.RolloutDaemonSet}
	testCases := map[string]struct {
		allocations     []*state.PodAllocation
		allocatable     corev1.ResourceList
		lacksProviderID bool
		expected        bool
	}{
		"empty node":                        {},
		"ordinary tenant":                   {allocations: []*state.PodAllocation{{State: state.Bound}}},
		"bind in flight":                    {allocations: []*state.PodAllocation{{State: state.Assumed}}},
		"reservation":                       {allocations: []*state.PodAllocation{{State: state.Reserved}}, expected: true},
		"nomination":                        {allocations: []*state.PodAllocation{{State: state.Nominated}}, expected: true},
		"tenant of negative priority":       {allocations: []*state.PodAllocation{{Priority: -1}}, expected: true},
		"DaemonSet of negative priority":    {allocations: []*state.PodAllocation{{Priority: -1, Rollout: daemonSet}}},
		"reservation without a provider ID": {allocations: []*state.PodAllocation{{State: state.Reserved}}, lacksProviderID: true},
		"tenant with advertised VRAM":       {allocations: []*state.PodAllocation{{}}, allocatable: advertised, expected: true},
		"no tenant with advertised VRAM":    {allocatable: advertised},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: testCase.allocatable}}
			if !testCase.lacksProviderID {
				node.Spec.ProviderID = "cloud://node"
			}

			fixture.RequireNoError(t, fixture.CheckEqual(needsProtection(node, testCase.allocations), testCase.expected))
		})
	}
}
