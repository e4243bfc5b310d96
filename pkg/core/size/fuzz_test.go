package size_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
)

// FuzzParseQuantity checks that every size is in range, and that its exact text parses to the same size.
func FuzzParseQuantity(f *testing.F) {
	for _, text := range []string{"8Gi", "7100M", "1.5Ti", "1e9", "-1", "1m", "1e-999999999"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quantity, err := size.ParseQuantity(text)
		if err != nil {
			return
		}
		amount := size.FromQuantity(&quantity)
		if amount < 0 || amount > size.Max || (amount > 0) != (quantity.Sign() > 0) {
			t.Fatalf("%q is %d bytes, expected a size of its sign up to %d", text, amount, size.Max)
		}
		reparsed, err := size.ParseQuantity(amount.ExactString())
		if actual := size.FromQuantity(&reparsed); err != nil || actual != amount {
			t.Fatalf("%q is %d bytes, expected %d: %v", amount.ExactString(), actual, amount, err)
		}
	})
}
