package packing

import (
	"math"
	"math/bits"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/berth-sh/berth/test/fixture"
)

const slicesPerCard = 8

// sliceMask has one bit for each memory slice of a card.
type sliceMask uint8

func (m sliceMask) countSlices() int {
	return bits.OnesCount8(uint8(m))
}

// migProfile is a MIG profile of an H100.
type migProfile struct {
	name       string
	sliceCount int
	// starts are in the order in which the baseline policies try them.
	starts []int
}

func (p *migProfile) computeMask(start int) sliceMask {
	return sliceMask((1<<p.sliceCount - 1) << start)
}

func (p *migProfile) newPod() *corev1.Pod {
	return NewPod("task", "mig-"+p.name+"=1")
}

func listH100Profiles() []*migProfile {
	return []*migProfile{
		{name: "1g.10gb", sliceCount: 1, starts: []int{6, 4, 5, 0, 1, 2, 3}},
		{name: "1g.20gb", sliceCount: 2, starts: []int{6, 4, 0, 2}},
		{name: "2g.20gb", sliceCount: 2, starts: []int{4, 0, 2}},
		{name: "3g.40gb", sliceCount: 4, starts: []int{4, 0}},
		{name: "4g.40gb", sliceCount: 4, starts: []int{0}},
		{name: "7g.80gb", sliceCount: 8, starts: []int{0}},
	}
}

// migCostFunc returns the cost of a placement that changes a card's used slices from oldUsed to newUsed.
type migCostFunc func(oldUsed, newUsed sliceMask) int

// newGreedyMIGPolicy returns a policy that takes the first placement with the lowest cost.
func newGreedyMIGPolicy(cardCount int, computeCost migCostFunc) policy[*migProfile] {
	usedByCard := make([]sliceMask, cardCount)
	return func(profile *migProfile) func() {
		var bestCard int
		var bestMask sliceMask
		minCost := math.MaxInt
		for card, used := range usedByCard {
			for _, start := range profile.starts {
				mask := profile.computeMask(start)
				if used&mask != 0 {
					continue
				}
				if cost := computeCost(used, used|mask); cost < minCost {
					bestCard = card
					bestMask = mask
					minCost = cost
				}
			}
		}
		if bestMask == 0 {
			return nil
		}
		usedByCard[bestCard] |= bestMask
		return func() {
			usedByCard[bestCard] &^= bestMask
		}
	}
}

// computeBestFitCost prefers the fullest card.
func computeBestFitCost(oldUsed, _ sliceMask) int {
	return -oldUsed.countSlices()
}

// newMFICostFunc implements Minimum Fragmentation Increment (Zambianco et al., arXiv:2511.18906). Fragmentation is
// interpreted as the total size of the blocked placements of those profiles for which enough slices are free.
func newMFICostFunc() migCostFunc {
	var fragmentation [1 << slicesPerCard]int
	for index := range fragmentation {
		used := sliceMask(index)
		freeSliceCount := slicesPerCard - used.countSlices()
		for _, profile := range listH100Profiles() {
			for _, start := range profile.starts {
				if profile.sliceCount <= freeSliceCount && used&profile.computeMask(start) != 0 {
					fragmentation[used] += profile.sliceCount
				}
			}
		}
	}
	return func(oldUsed, newUsed sliceMask) int {
		return fragmentation[newUsed] - fragmentation[oldUsed]
	}
}

// BenchmarkMIG reports the percentage of requested slices that 100 H100s reject at a load of 0.85.
func BenchmarkMIG(b *testing.B) {
	const (
		cardCount = 100
		fleetYAML = "nodes: [{name: n, count: 25, cards: [{model: h100-80gb, count: 4, mig: true}]}]"
		seedCount = 5
	)
	mixes := []struct {
		name string
		// weights are the relative frequencies of the profiles, in the order of listH100Profiles.
		weights []int
	}{
		{name: "small", weights: []int{6, 5, 4, 2, 2, 1}},
		{name: "uniform", weights: []int{1, 1, 1, 1, 1, 1}},
		{name: "large", weights: []int{1, 2, 2, 4, 5, 6}},
		{name: "bimodal", weights: []int{6, 3, 1, 1, 3, 6}},
		{name: "no-7g", weights: []int{4, 4, 4, 4, 4, 0}},
	}
	for _, mix := range mixes {
		b.Run(mix.name, func(b *testing.B) {
			load := steadyLoad[*migProfile]{
				getSize:     func(profile *migProfile) int { return profile.sliceCount },
				offeredSize: 0.85 * slicesPerCard * cardCount,
				warmUpTime:  10,
				endTime:     400,
			}
			for i, profile := range listH100Profiles() {
				load.tasks = append(load.tasks, slices.Repeat([]*migProfile{profile}, mix.weights[i])...)
			}
			reportMeans(b, seedCount, func(seed uint64) map[string]float64 {
				return map[string]float64{
					"berth":   load.measureRejectedPercent(newBerthPolicy(b, fleetYAML, (*migProfile).newPod), seed),
					"bestfit": load.measureRejectedPercent(newGreedyMIGPolicy(cardCount, computeBestFitCost), seed),
					"mfi":     load.measureRejectedPercent(newGreedyMIGPolicy(cardCount, newMFICostFunc()), seed),
				}
			})
		})
	}
}
