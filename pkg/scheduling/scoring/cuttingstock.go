package scoring

import "gonum.org/v1/gonum/mat"

const (
	// maxIterationsPerBucket guards the simplex method against cycling. Nearly optimal prices are sufficient.
	maxIterationsPerBucket = 8
	// optimalityTolerance is the amount by which the price of a pattern must exceed 1 card to improve the solution.
	optimalityTolerance = 1e-6
	// pivotTolerance is the smallest coefficient that counts as positive in the ratio test.
	pivotTolerance = 1e-9
)

// computeCardsSaved returns, for each number of free steps from 0 to cardSteps, how many cards the most valuable
// requests that fit in those steps would otherwise occupy. A step is a fragmentValueTable's unit of VRAM.
//
// A request occupies its dual price in the cutting-stock problem of placing all buckets on the fewest cards. This
// function solves the problem's linear relaxation by column generation (Gilmore and Gomory, 1961). A column is a
// pattern: the number of requests from each bucket that are placed together on one card.
func computeCardsSaved(buckets []sizeBucket, cardSteps int) []float64 {
	bucketCount := len(buckets)
	// basis has one pattern per column, and cardCounts has the number of cards that use each pattern.
	// Initially, pattern i fills a card with requests from bucket i alone.
	basis := mat.NewDense(bucketCount, bucketCount, nil)
	cardCounts := make([]float64, bucketCount)
	patternCosts := mat.NewVecDense(bucketCount, nil)
	for index, bucket := range buckets {
		requestsPerCard := float64(cardSteps / bucket.steps)
		basis.Set(index, index, requestsPerCard)
		cardCounts[index] = bucket.fraction / requestsPerCard
		patternCosts.SetVec(index, 1)
	}

	var factorization mat.LU
	var dualPrices, direction mat.VecDense
	solver := newKnapsackSolver(buckets, cardSteps)
	for range maxIterationsPerBucket * bucketCount {
		// Price each bucket so that every pattern in the basis costs exactly one card. If the basis is numerically
		// singular, here or below, the latest prices are used.
		factorization.Factorize(basis)
		if err := factorization.SolveVecTo(&dualPrices, true, patternCosts); err != nil {
			break
		}

		// Find the pattern with the highest price. If it costs no more than one card, the solution is optimal.
		solver.solve(dualPrices.RawVector().Data)
		if solver.maxPrices[cardSteps] < 1+optimalityTolerance {
			break
		}

		// Pivot: that pattern enters the basis, and replaces the one whose card count reaches 0 first.
		pattern := solver.buildPattern()
		if err := factorization.SolveVecTo(&direction, false, mat.NewVecDense(bucketCount, pattern)); err != nil {
			break
		}
		leavingIndex, found := findLeavingColumn(cardCounts, &direction)
		if !found {
			break
		}
		enteringCount := cardCounts[leavingIndex] / direction.AtVec(leavingIndex)
		for index := range cardCounts {
			cardCounts[index] -= enteringCount * direction.AtVec(index)
		}
		cardCounts[leavingIndex] = enteringCount
		basis.SetCol(leavingIndex, pattern)
	}
	return solver.maxPrices
}

// findLeavingColumn is the ratio test of the simplex method. It returns the column whose card count reaches 0 first
// as the solution moves in direction.
func findLeavingColumn(cardCounts []float64, direction *mat.VecDense) (leavingIndex int, found bool) {
	for index, cardCount := range cardCounts {
		coefficient := direction.AtVec(index)
		if coefficient <= pivotTolerance {
			continue
		}
		// This compares cardCount/coefficient with the lowest such ratio so far, without dividing.
		if !found || cardCount*direction.AtVec(leavingIndex) < cardCounts[leavingIndex]*coefficient {
			leavingIndex = index
			found = true
		}
	}
	return leavingIndex, found
}

// knapsackSolver solves the unbounded knapsack problem for every number of free steps. It reuses its buffers.
type knapsackSolver struct {
	buckets []sizeBucket
	// maxPrices has the highest total price of requests that fit in each number of free steps.
	maxPrices []float64
	// lastBuckets has, for each number of free steps, the index of one bucket in that best selection.
	lastBuckets []int
}

func newKnapsackSolver(buckets []sizeBucket, cardSteps int) *knapsackSolver {
	return &knapsackSolver{
		buckets:     buckets,
		maxPrices:   make([]float64, cardSteps+1),
		lastBuckets: make([]int, cardSteps+1),
	}
}

// solve fills maxPrices and lastBuckets. prices has the price of one request from each bucket.
func (s *knapsackSolver) solve(prices []float64) {
	maxPrices := s.maxPrices
	clear(maxPrices)
	for bucketIndex, bucket := range s.buckets {
		for freeSteps := bucket.steps; freeSteps < len(maxPrices); freeSteps++ {
			price := maxPrices[freeSteps-bucket.steps] + prices[bucketIndex]
			if price > maxPrices[freeSteps] {
				maxPrices[freeSteps] = price
				s.lastBuckets[freeSteps] = bucketIndex
			}
		}
	}
}

// buildPattern returns the number of requests from each bucket in the best selection for a whole card.
func (s *knapsackSolver) buildPattern() []float64 {
	pattern := make([]float64, len(s.buckets))
	freeSteps := len(s.maxPrices) - 1
	for s.maxPrices[freeSteps] > 0 {
		bucketIndex := s.lastBuckets[freeSteps]
		pattern[bucketIndex]++
		freeSteps -= s.buckets[bucketIndex].steps
	}
	return pattern
}
