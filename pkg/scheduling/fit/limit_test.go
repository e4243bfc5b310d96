package fit_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeCostDoesNotAllocateForOneCardRequest(t *testing.T) {
	node := newSingleNodeCluster(t, "arc-b580, "+migH100).Node(nodeName)
	podRequest := parseRequest(t, fixture.NewPod("p", "vram=8Gi"))
	allocationCount := testing.AllocsPerRun(10, func() {
		var limit fit.SearchLimit
		limit.ComputeCost(node, podRequest)
	})
	if allocationCount > 0 {
		t.Errorf("ComputeCost made %v allocations, expected 0", allocationCount)
	}
}

func TestSearchLimitIsSharedAcrossNodes(t *testing.T) {
	node := newSingleNodeCluster(t, "{model: rtx-4090, count: 8}").Node(nodeName)
	limit := fit.NewSearchLimit()
	// The limit for a cluster is three times the limit for one node.
	for range 3 {
		_, outcome := limit.ComputeCost(node, parseRequest(t, newExactFillPod()))
		fixture.RequireNoError(t, fixture.CheckValue("outcome of a hard request", outcome, fit.SearchLimitReached))
	}

	_, outcome := limit.ComputeCost(node, parseRequest(t, fixture.NewPod("p", "gpu=8")))
	fixture.RequireNoError(t,
		fixture.CheckValue("AllowsFullSearch after three nodes", limit.AllowsFullSearch(), false),
		fixture.CheckValue("outcome of a request that needs no backtracking", outcome, fit.Found),
		fixture.CheckValue("AllowsFullSearch after Renew", limit.Renew().AllowsFullSearch(), true),
	)
}

func BenchmarkEvaluate(b *testing.B) {
	const eightH100s = "{model: h100-80gb, count: 8}"
	benchmarks := []struct {
		name  string
		cards string
		pod   *corev1.Pod
	}{
		{name: "share", cards: eightH100s, pod: fixture.NewPod("p", "vram=8Gi")},
		{name: "instance", cards: "{model: h100-80gb, count: 8, mig: true}", pod: fixture.NewPod("p", "mig-1g.10gb=1")},
		{name: "eight cards", cards: eightH100s, pod: fixture.NewPod("p", "gpu=8")},
		{
			name:  "three containers",
			cards: eightH100s,
			pod: fixture.NewPod("p",
				"vram=8Gi", fixture.WithContainer("b", "vram=4Gi"), fixture.WithInitContainer("i", "vram=9Gi")),
		},
		{name: "worst case", cards: "{model: rtx-4090, count: 8}", pod: newExactFillPod()},
	}
	for _, benchmark := range benchmarks {
		b.Run(benchmark.name, func(b *testing.B) {
			node := newSingleNodeCluster(b, benchmark.cards).Node(nodeName)
			podRequest := parseRequest(b, benchmark.pod)
			for b.Loop() {
				fit.NewSearchLimit().ComputeCost(node, podRequest)
			}
		})
	}
}

// newExactFillPod returns a pod with 64 containers whose budgets fill eight RTX 4090s exactly. A plan exists, but
// finding it exceeds the search limit.
func newExactFillPod() *corev1.Pod {
	const (
		cardCount         = 8
		containersPerCard = 8
		// cardCapacityMi is the VRAM of an RTX 4090, minus the amount that the default policy reserves.
		cardCapacityMi = 24564 - 256
	)
	random := rand.New(rand.NewPCG(1, 1))
	var options []fixture.PodOption
	for cardIndex := range cardCount {
		remainingMi := cardCapacityMi
		for containerIndex := range containersPerCard {
			// Each budget is near an eighth of the card, and the last one takes the remainder.
			budgetMi := 2500 + random.IntN(700)
			if containerIndex == containersPerCard-1 {
				budgetMi = remainingMi
			}
			remainingMi -= budgetMi
			name := fmt.Sprintf("c%d-%d", cardIndex, containerIndex)
			options = append(options, fixture.WithContainer(name, fmt.Sprintf("vram=%dMi", budgetMi)))
		}
	}
	return fixture.NewPod("p", "", options...)
}
