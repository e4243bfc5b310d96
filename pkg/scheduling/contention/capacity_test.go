package contention_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/pkg/scheduling/contention"
	"github.com/berth-sh/berth/test/fixture"
)

func TestFindInsufficientResource(t *testing.T) {
	testCases := map[string]struct {
		boundPods []*corev1.Pod
		pod       *corev1.Pod
		// expected is empty if the pod fits.
		expected corev1.ResourceName
	}{
		"exact fit": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", "cpu=2")},
			pod:       fixture.NewPod("p", "cpu=6 vram=1Gi"),
		},
		"CPU": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", "cpu=2001m")},
			pod:       fixture.NewPod("p", "cpu=6"),
			expected:  "cpu",
		},
		"overcommitted resource that is not requested": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", "cpu=9")},
			pod:       fixture.NewPod("p", "memory=1Gi"),
		},
		"pod count": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", ""), fixture.NewPod("b", ""), fixture.NewPod("c", "")},
			pod:       fixture.NewPod("p", ""),
			expected:  "pods",
		},
		"extended resource": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", "example.com/nic=1")},
			pod:       fixture.NewPod("p", "example.com/nic=1"),
			expected:  "example.com/nic",
		},
		"resource that the node does not advertise": {
			pod: fixture.NewPod("p", "example.com/dra=1"),
		},
		"host port": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", "", withHostPort(""))},
			pod:       fixture.NewPod("p", "", withHostPort("")),
			expected:  "hostPort 8080/TCP",
		},
		"host port on the wildcard and on one address": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", "", withHostPort(""))},
			pod:       fixture.NewPod("p", "", withHostPort("192.0.2.1")),
			expected:  "hostPort 8080/TCP",
		},
		"host port on two addresses": {
			boundPods: []*corev1.Pod{fixture.NewPod("a", "", withHostPort("192.0.2.2"))},
			pod:       fixture.NewPod("p", "", withHostPort("192.0.2.1")),
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			capacity := contention.NewCapacity(newNode(), slices.Values(testCase.boundPods))
			actual, found := capacity.FindInsufficientResource(contention.ComputeRequests(testCase.pod))
			fixture.RequireNoError(t,
				fixture.CheckValue("resource", actual, testCase.expected),
				fixture.CheckValue("found", found, testCase.expected != ""),
			)
		})
	}
}

func TestIsContended(t *testing.T) {
	requests := contention.ComputeRequests(fixture.NewPod("p", "cpu=4"))
	testCases := map[string]struct {
		competitorLimits []string
		expected         bool
	}{
		"no competitor": {
			expected: false,
		},
		"competitor fits beside the pod": {
			competitorLimits: []string{"cpu=4"},
			expected:         false,
		},
		"competitor fits only without the pod": {
			competitorLimits: []string{"cpu=5"},
			expected:         true,
		},
		"two competitors exceed the CPU together": {
			competitorLimits: []string{"cpu=3", "cpu=3"},
			expected:         true,
		},
		"competitor is too large for the node": {
			competitorLimits: []string{"cpu=9"},
			expected:         false,
		},
		"competitor requests another resource": {
			competitorLimits: []string{"memory=16Gi"},
			expected:         false,
		},
		"three competitors exhaust the pod count": {
			competitorLimits: []string{"", "", ""},
			expected:         true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var competitors []contention.Requests
			for _, limits := range testCase.competitorLimits {
				competitors = append(competitors, contention.ComputeRequests(fixture.NewPod("competitor", limits)))
			}
			capacity := contention.NewCapacity(newNode(), slices.Values([]*corev1.Pod{}))
			fixture.RequireNoError(t,
				fixture.CheckValue("IsContended", capacity.IsContended(requests, competitors), testCase.expected))
		})
	}
}

// newNode returns a node in zone "a" with 8 CPUs, 16Gi of memory, one example.com/nic and a limit of 3 pods.
func newNode() *corev1.Node {
	node := &corev1.Node{Name: "node", Labels: map[string]string{"zone": "a"}}
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("8"),
		corev1.ResourceMemory: resource.MustParse("16Gi"),
		corev1.ResourcePods:   resource.MustParse("3"),
		"example.com/nic":     resource.MustParse("1"),
	}
	return node
}

// withHostPort binds port 8080 on hostIP. An empty hostIP is the wildcard address.
func withHostPort(hostIP string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		port := corev1.ContainerPort{ContainerPort: 80, HostPort: 8080, HostIP: hostIP, Protocol: corev1.ProtocolTCP}
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{port}
	}
}
