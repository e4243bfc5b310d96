package explain_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

// BenchmarkRejectionMessage measures the message that the scheduler computes for each unschedulable pod.
func BenchmarkRejectionMessage(b *testing.B) {
	pods := []*corev1.Pod{
		fixture.NewPod("shared", "vram=8Gi"),
		fixture.NewPod("too-large", "vram=100Gi"),
		fixture.NewPod("eight-cards", "gpu=8"),
	}
	for _, nodeCount := range []int{10, 1000} {
		cluster := newNearlyFullCluster(b, nodeCount)
		for _, pod := range pods {
			podRequest := parseRequest(b, pod)
			b.Run(fmt.Sprintf("%d nodes/%s", nodeCount, pod.Name), func(b *testing.B) {
				for b.Loop() {
					cluster.ExplainPod(pod, podRequest, 1).FormatSummary()
				}
			})
		}
	}
}

// newNearlyFullCluster returns nodes with eight 24Gi cards, each of which has a 20Gi tenant.
func newNearlyFullCluster(b *testing.B, nodeCount int) *simulate.Cluster {
	b.Helper()
	fleetYAML := fmt.Sprintf("nodes: [{name: n, count: %d, cards: [{model: rtx-4090, count: 8}]}]", nodeCount)
	objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(b, fleetYAML))
	for index, card := range objects.Cards {
		cardGrant := grant.Grant{Card: card.Name, VRAM: 20 * size.Gi}
		objects.Pods = append(objects.Pods, *fixture.NewBoundPod(b, fmt.Sprint("tenant-", index), card.Spec.NodeName, cardGrant))
	}
	return simulate.NewCluster(objects)
}
