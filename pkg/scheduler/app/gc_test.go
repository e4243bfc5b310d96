package app

import "testing"

func TestComputeGCPercent(t *testing.T) {
	expectedPercents := map[uint64]int{0: 100, 40 << 20: 100, 128 << 20: 75, 1 << 30: 50}
	for liveBytes, expected := range expectedPercents {
		if actual := computeGCPercent(liveBytes); actual != expected {
			t.Errorf("computeGCPercent(%d) = %d, expected %d", liveBytes, actual, expected)
		}
	}
}
