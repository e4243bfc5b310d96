package plan

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// FuzzMix checks that an accepted entry of --mix has a budget and a weight in range.
func FuzzMix(f *testing.F) {
	for _, entry := range []string{"8Gi=5", " 512Mi = 0.5", "1g.10gb", "8Gi=NaN"} {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		mix, err := parseMix([]string{entry}, &simulate.CatalogSimulation{})
		if err != nil {
			return
		}
		demand := mix[0]
		isInRange := demand.VRAM >= size.Mi && demand.VRAM <= size.Max && demand.Weight > 0 && demand.Weight < maxWeight
		if !isInRange {
			t.Fatalf("%q is the demand %+v, which is out of range", entry, demand)
		}
	})
}
