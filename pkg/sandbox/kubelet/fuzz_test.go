package kubelet

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
)

// FuzzUsageAnnotations checks that the simulated usage of every accepted pod is in range.
func FuzzUsageAnnotations(f *testing.F) {
	f.Add("7100Mi", "80%", "9.5 W")
	f.Add("1e-999999999", "0", "NaN")
	f.Fuzz(func(t *testing.T, vram, load, watts string) {
		usage, err := parseUsageAnnotations(map[string]string{AnnotationVRAMUsed: vram, AnnotationLoad: load, AnnotationWatts: watts})
		isInRange := usage.vram >= 0 && usage.vram <= size.Max && usage.load >= 0 && usage.load <= 1 && usage.watts >= 0 && usage.watts < maxWatts
		if err == nil && !isInRange {
			t.Fatalf("the usage %+v is out of range", usage)
		}
	})
}
