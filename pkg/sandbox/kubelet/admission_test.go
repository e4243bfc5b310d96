package kubelet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/test/fixture"
)

func TestFindInsufficientResource(t *testing.T) {
	allocatable := corev1.ResourceList{
		corev1.ResourcePods:   resource.MustParse("2"),
		corev1.ResourceCPU:    resource.MustParse("4"),
		corev1.ResourceMemory: resource.MustParse("4Gi"),
		"example.com/nic":     resource.MustParse("1"),
	}
	testCases := map[string]struct {
		pod            *corev1.Pod
		usedCPUs       int64
		usedPodCount   int64
		expectedReason string
	}{
		"exact fit": {
			pod:          fixture.NewPod("p", "cpu=1 memory=4Gi"),
			usedCPUs:     3,
			usedPodCount: 1,
		},
		"one millicore too many": {
			pod:            fixture.NewPod("p", "cpu=1001m"),
			usedCPUs:       3,
			usedPodCount:   1,
			expectedReason: "OutOfcpu",
		},
		"memory": {
			pod:            fixture.NewPod("p", "memory=5Gi"),
			expectedReason: "OutOfmemory",
		},
		"pod count is checked before CPU": {
			pod:            fixture.NewPod("p", "cpu=5"),
			usedPodCount:   2,
			expectedReason: "OutOfpods",
		},
		"no CPU request on an overcommitted node": {
			pod:          fixture.NewPod("p", ""),
			usedCPUs:     5,
			usedPodCount: 1,
		},
		"init container": {
			pod:            fixture.NewPod("p", "cpu=1", fixture.WithInitContainer("init", "cpu=5")),
			expectedReason: "OutOfcpu",
		},
		"extended resource that the node lists": {
			pod:            fixture.NewPod("p", "example.com/nic=2"),
			expectedReason: "OutOfexample.com/nic",
		},
		"extended resource that the node does not list": {
			pod: fixture.NewPod("p", "vram=8Gi"),
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			used := corev1.ResourceList{
				corev1.ResourceCPU:  *resource.NewQuantity(tc.usedCPUs, resource.DecimalSI),
				corev1.ResourcePods: *resource.NewQuantity(tc.usedPodCount, resource.DecimalSI),
			}
			actualReason := ""
			if insufficient := findInsufficientResource(computeRequests(tc.pod), used, allocatable); insufficient != nil {
				actualReason = insufficient.formatReason()
			}
			fixture.RequireNoError(t, fixture.CheckValue("the reason", actualReason, tc.expectedReason))
		})
	}
}
