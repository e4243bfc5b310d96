package nodeplan_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

const (
	backlogPodCount = 1000
	cardGiB         = 80
	// nodeCPU is that of fixture.NewNodePool.
	nodeCPU = 16
)

// podShape is the request of a pod for either a budget or whole cards.
type podShape struct {
	vramGiB   int
	cardCount int
	milliCPU  int
}

func (p podShape) formatLimits() string {
	if p.cardCount > 0 {
		return fmt.Sprintf("gpu=%d cpu=%dm", p.cardCount, p.milliCPU)
	}
	return fmt.Sprintf("vram=%dGi cpu=%dm", p.vramGiB, p.milliCPU)
}

// backlog describes pods, and the nodes that they are packed onto.
type backlog struct {
	cardsPerNode int
	// drawPods returns the next few pods.
	drawPods func(random *rand.Rand) []podShape
}

func drawFrom(shapes ...podShape) func(*rand.Rand) []podShape {
	return func(random *rand.Rand) []podShape { return []podShape{shapes[random.IntN(len(shapes))]} }
}

// cutCard returns budgets that fill one card exactly, so that the optimum of a backlog equals its lower bound.
func cutCard(random *rand.Rand) []podShape {
	var shapes []podShape
	for freeGiB := cardGiB; freeGiB > 0; {
		vramGiB := min(freeGiB, 4+random.IntN(44))
		shapes = append(shapes, podShape{vramGiB: vramGiB})
		freeGiB -= vramGiB
	}
	return shapes
}

func listBacklogs() map[string]backlog {
	return map[string]backlog{
		"model sizes": {8, drawFrom(
			podShape{vramGiB: 2}, podShape{vramGiB: 5}, podShape{vramGiB: 9}, podShape{vramGiB: 17},
			podShape{vramGiB: 22}, podShape{vramGiB: 36}, podShape{vramGiB: 44}, podShape{vramGiB: 70})},
		"uniform budgets": {4, func(random *rand.Rand) []podShape {
			return []podShape{{vramGiB: 1 + random.IntN(cardGiB/2)}}
		}},
		"cut cards": {1, cutCard},
		"whole and shared cards": {8, drawFrom(
			podShape{cardCount: 1}, podShape{cardCount: 2}, podShape{cardCount: 4}, podShape{cardCount: 8},
			podShape{vramGiB: 10}, podShape{vramGiB: 24}, podShape{vramGiB: 40})},
		// Largest first puts two budgets of 30Gi on a card, and needs a sixth more than the optimum.
		"hard for largest first": {2, func(*rand.Rand) []podShape {
			return []podShape{{vramGiB: 30}, {vramGiB: 25}, {vramGiB: 25}}
		}},
		// Each node needs pods of both kinds to use its CPU and its VRAM.
		"CPU against VRAM": {2, drawFrom(podShape{vramGiB: 36, milliCPU: 500}, podShape{vramGiB: 4, milliCPU: 3500})},
	}
}

// buildScenario returns a cluster without nodes that has the backlog, and the number of nodes that the total VRAM or
// CPU of the pods fills. No packing needs fewer.
func (b backlog) buildScenario(t testing.TB, seed uint64) (s *scenario, lowerBound int) {
	t.Helper()
	pool := fixture.NewNodePool(t, "large", fmt.Sprintf("{model: large, vram: %dGi, count: %d}", cardGiB+1, b.cardsPerNode))
	pool.Spec.MaxNodes = backlogPodCount
	s = newScenario(t, "", pool)
	random := rand.New(rand.NewPCG(seed, 0))
	totalGiB, totalMilliCPU := 0, 0
	for len(s.objects.Pods) < backlogPodCount {
		for _, shape := range b.drawPods(random) {
			s.addPods(fmt.Sprint("pod-", len(s.objects.Pods)), 1, shape.formatLimits())
			totalGiB += shape.vramGiB + shape.cardCount*cardGiB
			totalMilliCPU += shape.milliCPU
		}
	}
	return s, max(divideRoundingUp(totalGiB, b.cardsPerNode*cardGiB), divideRoundingUp(totalMilliCPU, nodeCPU*1000))
}

func divideRoundingUp(dividend, divisor int) int {
	return (dividend + divisor - 1) / divisor
}

func TestNodeCountIsWithinFivePercentOfLowerBound(t *testing.T) {
	for name, testCase := range listBacklogs() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(2) {
				s, lowerBound := testCase.buildScenario(t, seed)
				nodeCount := len(s.computePlan(t).Nodes["large"])
				t.Logf("seed %d: %d nodes, lower bound %d", seed, nodeCount, lowerBound)
				if nodeCount < lowerBound || nodeCount*100 > lowerBound*105 {
					t.Errorf("seed %d: got %d nodes, expected %d to 5%% more", seed, nodeCount, lowerBound)
				}
			}
		})
	}
}

func BenchmarkCompute(b *testing.B) {
	for name, testCase := range listBacklogs() {
		b.Run(name, func(b *testing.B) {
			s, lowerBound := testCase.buildScenario(b, 0)
			var nodeCount int
			for b.Loop() {
				nodeCount = len(s.computePlan(b).Nodes["large"])
			}
			b.ReportMetric(float64(nodeCount), "nodes")
			b.ReportMetric(float64(lowerBound), "lower-bound")
		})
	}
}
