package fit_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/test/fixture"
)

// BenchmarkComputeCost evaluates a request on one empty node of eight cards.
func BenchmarkComputeCost(b *testing.B) {
	nodes := []struct{ name, cards string }{
		{name: "unknown", cards: "{model: h100-80gb, count: 8}"},
		{name: "uniform", cards: "{model: h100-80gb, count: 8, linkGroupSize: 8}"},
		{name: "pairs", cards: "{model: h100-80gb, count: 8, linkGroupSize: 2}"},
	}
	for _, node := range nodes {
		for _, limits := range []string{"vram=8Gi", "gpu=4"} {
			b.Run(node.name+"/"+limits, func(b *testing.B) {
				snapshot := newSingleNodeCluster(b, node.cards).Node(nodeName)
				podRequest := parseRequest(b, fixture.NewPod("pod", limits))
				searchLimit := fit.NewSearchLimit()
				b.ReportAllocs()
				for b.Loop() {
					searchLimit.ComputeCost(snapshot, podRequest)
				}
			})
		}
	}
}
