package memorypool_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/memorypool"
	"github.com/berth-sh/berth/pkg/core/size"
)

func TestComputeSize(t *testing.T) {
	testCases := map[string]struct {
		budget   size.Bytes
		expected size.Bytes
	}{
		"budget below the context leaves a quarter": {budget: 512 * size.Mi, expected: 128 * size.Mi},
		"small budget reserves 768Mi":               {budget: 4 * size.Gi, expected: 3328 * size.Mi},
		"large budget reserves a tenth":             {budget: 20 * size.Gi, expected: 18 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := memorypool.ComputeSize(testCase.budget); actual != testCase.expected {
				t.Errorf("ComputeSize(%s) = %s, expected %s", testCase.budget, actual, testCase.expected)
			}
		})
	}
}
