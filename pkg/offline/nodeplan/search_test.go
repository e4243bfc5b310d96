package nodeplan

import (
	"math/bits"
	"testing"
)

func TestFindMinNodeCount(t *testing.T) {
	const minCount = 1000
	const fittingCount = 1300
	maxBisectionCount := bits.Len(fittingCount - minCount)
	testCases := map[string]struct {
		// getFailedFraction returns the placed fraction for a nodeCount below neededCount.
		getFailedFraction func(nodeCount, neededCount int) float64
		maxAttemptCount   int
	}{
		"proportional fraction": {
			// The pods fill half of the last node.
			getFailedFraction: func(nodeCount, neededCount int) float64 { return float64(nodeCount) / (float64(neededCount) - 0.5) },
			maxAttemptCount:   4,
		},
		"only the last pod fails": {
			getFailedFraction: func(int, int) float64 { return 0.9999 },
			maxAttemptCount:   1 + 3*maxBisectionCount,
		},
		"the first pod fails": {
			getFailedFraction: func(int, int) float64 { return 0 },
			maxAttemptCount:   1 + 3*maxBisectionCount,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			for neededCount := minCount; neededCount <= fittingCount; neededCount++ {
				attemptCount := 0
				actual := findMinNodeCount(minCount, fittingCount, func(nodeCount int) float64 {
					attemptCount++
					if nodeCount >= neededCount {
						return 1
					}
					return testCase.getFailedFraction(nodeCount, neededCount)
				})
				if actual != neededCount || attemptCount > testCase.maxAttemptCount {
					t.Fatalf("got %d nodes after %d attempts, expected %d after at most %d",
						actual, attemptCount, neededCount, testCase.maxAttemptCount)
				}
			}
		})
	}
}
