package contention_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/contention"
	"github.com/berth-sh/berth/test/fixture"
)

type allocatedDevice = resourcev1.DeviceRequestAllocationResult

func TestFindDeviceConflict(t *testing.T) {
	exclusive := allocatedDevice{Driver: "nic", Pool: "a", Device: "0"}
	shared := allocatedDevice{Driver: "nic", Pool: "a", Device: "0", ShareID: new(types.UID("share"))}
	inOtherPool := allocatedDevice{Driver: "nic", Pool: "b", Device: "0"}
	withAdminAccess := allocatedDevice{Driver: "nic", Pool: "a", Device: "0", AdminAccess: new(true)}

	testCases := map[string]struct {
		own      allocatedDevice
		other    allocatedDevice
		expected bool
	}{
		"same device":                  {own: exclusive, other: exclusive, expected: true},
		"other pool":                   {own: exclusive, other: inOtherPool, expected: false},
		"admin access":                 {own: exclusive, other: withAdminAccess, expected: false},
		"two shares":                   {own: shared, other: shared, expected: false},
		"share of an exclusive device": {own: shared, other: exclusive, expected: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			claims := []resourcev1.ResourceClaim{
				newClaim("own", testCase.own),
				newClaim("other", testCase.other),
				{UID: "unallocated"},
			}
			_, found := contention.FindDeviceConflict(&claims[0], claims)
			fixture.RequireNoError(t, fixture.CheckValue("conflict found", found, testCase.expected))
		})
	}
}

func TestMayUseClaims(t *testing.T) {
	withClaim := func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "nic"}} }
	testCases := map[string]struct {
		pod      *corev1.Pod
		expected bool
	}{
		"native and Berth resources": {pod: fixture.NewPod("p", "cpu=1 vram=1Gi"), expected: false},
		"extended resource":          {pod: fixture.NewPod("p", "example.com/nic=1"), expected: true},
		"ResourceClaim":              {pod: fixture.NewPod("p", "", withClaim), expected: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t,
				fixture.CheckValue("MayUseClaims", contention.MayUseClaims(testCase.pod), testCase.expected))
		})
	}
}

func newClaim(uid types.UID, device allocatedDevice) resourcev1.ResourceClaim {
	claim := resourcev1.ResourceClaim{UID: uid}
	claim.Status.Allocation = &resourcev1.AllocationResult{
		Devices: resourcev1.DeviceAllocationResult{Results: []allocatedDevice{device}},
	}
	return claim
}
