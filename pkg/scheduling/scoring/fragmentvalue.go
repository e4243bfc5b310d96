package scoring

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// maxSteps bounds the length of a fragmentValueTable.
	maxSteps = 2048
	// maxBuckets bounds the number of distinct budgets that a table is computed from.
	maxBuckets = 32
	// expectedOfferCount is the number of requests that a fragment is expected to be able to choose from.
	expectedOfferCount = 10

	// The weight of the cutting-stock value is at most maxCuttingStockWeight - turnoverPenalty*turnover. That value is the
	// better estimate while a cluster fills. With turnover, a fragment may change size before a matching request arrives.
	maxCuttingStockWeight = 0.9
	turnoverPenalty       = 0.3
)

// fragmentValueTable gives the expected usable VRAM for each amount of free VRAM on cards of one capacity.
// A fragment is the free VRAM of a partly allocated card. Its value is a weighted mean of two estimates:
// computeCardsSaved and computeExpectedFill.
type fragmentValueTable struct {
	capacity size.Bytes
	// stepSize is the resolution of the table.
	stepSize size.Bytes
	// values is indexed by free VRAM in steps, and is in bytes.
	values []float64
}

// sizeBucket is the requests for one budget.
type sizeBucket struct {
	// steps is the budget in units of the table's stepSize, rounded up.
	steps int
	// fraction is the bucket's part of all requests.
	fraction float64
}

// newFragmentValueTable builds a table from the weight of each requested budget. It returns nil if no budget is
// smaller than capacity. cuttingStockWeight is the weight of computeCardsSaved in the values, from 0 to 1.
func newFragmentValueTable(
	capacity size.Bytes, budgetWeights map[size.Bytes]float64, cuttingStockWeight float64,
) *fragmentValueTable {
	budgets := slices.Sorted(maps.Keys(budgetWeights))
	budgets = slices.DeleteFunc(budgets, func(budget size.Bytes) bool { return budget >= capacity })
	if len(budgets) == 0 {
		return nil
	}
	stepSize := chooseStepSize(capacity, budgets)
	cardSteps := int(capacity / stepSize)
	buckets := buildBuckets(budgets, budgetWeights, stepSize, cardSteps)

	cardsSaved := computeCardsSaved(buckets, cardSteps)
	expectedFill := computeExpectedFill(buckets, cardSteps)
	values := make([]float64, cardSteps+1)
	for freeSteps := range values {
		values[freeSteps] = cuttingStockWeight*min(1, cardsSaved[freeSteps])*float64(capacity) +
			(1-cuttingStockWeight)*expectedFill[freeSteps]*float64(stepSize)
	}
	return &fragmentValueTable{capacity: capacity, stepSize: stepSize, values: values}
}

// buildBuckets converts budgets, which must be sorted, to at most maxBuckets buckets.
func buildBuckets(
	budgets []size.Bytes, budgetWeights map[size.Bytes]float64, stepSize size.Bytes, cardSteps int,
) []sizeBucket {
	var totalWeight float64
	for _, budget := range budgets {
		totalWeight += budgetWeights[budget]
	}
	buckets := make([]sizeBucket, len(budgets))
	for index, budget := range budgets {
		buckets[index] = sizeBucket{
			steps:    min(cardSteps, int((budget+stepSize-1)/stepSize)),
			fraction: budgetWeights[budget] / totalWeight,
		}
	}
	return mergeBuckets(buckets)
}

// getValue returns the expected usable part of freeVRAM. All of it is usable on an empty card, or if t is nil.
func (t *fragmentValueTable) getValue(freeVRAM size.Bytes) float64 {
	if t == nil || freeVRAM >= t.capacity {
		return float64(freeVRAM)
	}
	return t.values[freeVRAM/t.stepSize]
}

// chooseStepSize returns the greatest common divisor of budgets, which makes the table exact. If that would need more
// than maxSteps, it returns a power of two, and budgets are rounded up to a multiple of it.
func chooseStepSize(capacity size.Bytes, budgets []size.Bytes) size.Bytes {
	var divisor size.Bytes
	for _, budget := range budgets {
		divisor = computeGCD(divisor, budget)
	}
	if divisor*maxSteps >= capacity {
		return divisor
	}
	return 1 << bits.Len64(uint64(capacity/maxSteps))
}

func computeGCD(a, b size.Bytes) size.Bytes {
	if b == 0 {
		return a
	}
	return computeGCD(b, a%b)
}

// mergeBuckets merges buckets of equal size, and then reduces their number to maxBuckets. Each step merges a bucket
// into the next larger one, choosing the bucket that this rounds up least. buckets must be sorted by size.
func mergeBuckets(buckets []sizeBucket) []sizeBucket {
	for len(buckets) > 1 {
		minIndex := 0
		minError := math.Inf(1)
		for index := range len(buckets) - 1 {
			roundingError := buckets[index].fraction * float64(buckets[index+1].steps-buckets[index].steps)
			if roundingError < minError {
				minIndex = index
				minError = roundingError
			}
		}
		if len(buckets) <= maxBuckets && minError > 0 {
			break
		}
		buckets[minIndex+1].fraction += buckets[minIndex].fraction
		buckets = slices.Delete(buckets, minIndex, minIndex+1)
	}
	return buckets
}

// computeExpectedFill returns, for each number of free steps, how many of them are expected to be filled if the
// fragment is offered expectedOfferCount requests and may decline each one.
func computeExpectedFill(buckets []sizeBucket, cardSteps int) []float64 {
	expectedFill := make([]float64, cardSteps+1)
	for freeSteps := 1; freeSteps <= cardSteps; freeSteps++ {
		// A fragment accepts a request only if that fills more than waiting does. The expected fill is therefore a
		// fixed point, which this loop approaches from below.
		for {
			fillIfWaiting := expectedFill[freeSteps]
			var totalFill, acceptedCount float64
			for _, bucket := range buckets {
				if bucket.steps > freeSteps {
					continue
				}
				fillIfAccepted := float64(bucket.steps) + expectedFill[freeSteps-bucket.steps]
				if fillIfAccepted > fillIfWaiting {
					totalFill += expectedOfferCount * bucket.fraction * fillIfAccepted
					acceptedCount += expectedOfferCount * bucket.fraction
				}
			}
			// Each acceptable offer has weight 1, and so does the outcome that no offer arrives, which fills nothing.
			improvedFill := totalFill / (1 + acceptedCount)
			hasImproved := improvedFill > fillIfWaiting
			if !hasImproved {
				break
			}
			expectedFill[freeSteps] = improvedFill
		}
	}
	return expectedFill
}
