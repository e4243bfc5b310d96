package scoring

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeCardsSaved(t *testing.T) {
	const cardSteps = 10
	testCases := map[string]struct {
		buckets []sizeBucket
		// expected is keyed by the number of free steps.
		expected map[int]float64
	}{
		"two requests fill a card": {
			buckets:  []sizeBucket{{steps: 5, fraction: 1}},
			expected: map[int]float64{4: 0, 5: 0.5, 9: 0.5, 10: 1},
		},
		"small requests all fit next to large ones": {
			buckets:  []sizeBucket{{steps: 2, fraction: 0.1}, {steps: 8, fraction: 0.9}},
			expected: map[int]float64{2: 0, 7: 0, 8: 1},
		},
		"small requests outnumber the fragments": {
			buckets:  []sizeBucket{{steps: 2, fraction: 0.9}, {steps: 8, fraction: 0.1}},
			expected: map[int]float64{2: 0.2, 8: 0.8},
		},
		"a mixed pattern is optimal": {
			buckets:  []sizeBucket{{steps: 3, fraction: 0.8}, {steps: 4, fraction: 0.2}},
			expected: map[int]float64{3: 1.0 / 3, 4: 1.0 / 3, 7: 2.0 / 3},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := computeCardsSaved(testCase.buckets, cardSteps)
			for freeSteps, expected := range testCase.expected {
				if math.Abs(actual[freeSteps]-expected) > 1e-6 {
					t.Errorf("%d free steps save %v cards, expected %v", freeSteps, actual[freeSteps], expected)
				}
			}
		})
	}
}

func TestChooseStepSize(t *testing.T) {
	testCases := map[string]struct {
		budgets  []size.Bytes
		expected size.Bytes
	}{
		"one budget":           {budgets: []size.Bytes{4 * size.Gi}, expected: 4 * size.Gi},
		"large common divisor": {budgets: []size.Bytes{4 * size.Gi, 6 * size.Gi}, expected: 2 * size.Gi},
		"divisor is too small": {budgets: []size.Bytes{4 * size.Gi, 4*size.Gi + 1}, expected: 8 * size.Mi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := chooseStepSize(12*size.Gi, testCase.budgets); actual != testCase.expected {
				t.Errorf("chooseStepSize() = %d, expected %d", actual, testCase.expected)
			}
		})
	}
}

func TestFragmentValueIsExactForRoundBudgets(t *testing.T) {
	const budget = 4 * size.Gi
	table := newFragmentValueTable(12*size.Gi, map[size.Bytes]float64{budget: 1}, maxCuttingStockWeight)
	if actual := table.getValue(budget - 1); actual != 0 {
		t.Errorf("the value of one byte less than the budget is %v, expected 0", actual)
	}
	if actual := table.getValue(budget); actual < 0.95*float64(budget) {
		t.Errorf("the value of the budget is %v, expected at least 95%% of %d", actual, budget)
	}
}

func TestFragmentValueIsMonotonic(t *testing.T) {
	fixture.CheckProperty(t, 60, func(t *rapid.T) {
		capacity := size.Bytes(rapid.Int64Range(1<<21, 1<<38).Draw(t, "capacity"))
		budgetWeights := map[size.Bytes]float64{}
		for range rapid.IntRange(1, 100).Draw(t, "budget count") {
			budget := size.Bytes(rapid.Int64Range(1<<20, int64(capacity)).Draw(t, "budget"))
			budgetWeights[budget] = rapid.Float64Range(0.001, 1000).Draw(t, "weight")
		}
		table := newFragmentValueTable(capacity, budgetWeights, rapid.Float64Range(0, 1).Draw(t, "cutting-stock weight"))

		// The tolerance of one byte allows for floating-point error.
		const sampleCount = 997 // A prime, so that the samples do not align with the steps of the table.
		var previousValue float64
		for freeVRAM := size.Bytes(0); freeVRAM <= capacity; freeVRAM += capacity / sampleCount {
			value := table.getValue(freeVRAM)
			if math.IsNaN(value) || value < previousValue-1 || value > float64(capacity)+1 {
				t.Fatalf("the value of %d free bytes is %v, expected from %v to %d",
					freeVRAM, value, previousValue, capacity)
			}
			previousValue = value
		}
	})
}
