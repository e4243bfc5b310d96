// Package size defines the type that Berth uses for amounts of memory, and converts it to and from quantities.
package size

import (
	"math"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// Bytes is an amount of memory.
type Bytes int64

const (
	// Mi is one mebibyte.
	Mi Bytes = 1 << 20
	// Gi is one gibibyte.
	Gi Bytes = 1 << 30
	// Ti is one tebibyte.
	Ti Bytes = 1 << 40
	// Max is the largest size that Berth accepts, 4Ti. It is small enough that sums of sizes cannot overflow.
	Max Bytes = 1 << 42

	// suggestionStep is the smallest fraction of a GiB that has two decimals and is a whole number of bytes. Kubernetes
	// rejects a limit such as 1.6Gi, which is not.
	suggestionStep = Gi / 4
)

// FromQuantity converts quantity, clamped to the range from 0 to Max. It returns 0 for nil.
func FromQuantity(quantity *resource.Quantity) Bytes {
	if quantity == nil || quantity.Sign() <= 0 {
		return 0
	}
	if quantity.AsApproximateFloat64() > float64(Max) {
		return Max
	}
	return Bytes(quantity.Value())
}

// FromCard returns the memory size of card, as its driver reports it or else from spec.vram. It returns 0 if neither
// has one.
func FromCard(card *v1alpha1.GPUCard) Bytes {
	if hardware := card.Status.Hardware; hardware != nil && FromQuantity(hardware.VRAM) > 0 {
		return FromQuantity(hardware.VRAM)
	}
	return FromQuantity(card.Spec.VRAM)
}

// Quantity returns b without rounding, in the format that the user most likely wrote, such as 8Gi or 7100M.
func (b Bytes) Quantity() resource.Quantity {
	if b%Mi != 0 && b%1000 == 0 {
		return *resource.NewQuantity(int64(b), resource.DecimalSI)
	}
	return *resource.NewQuantity(int64(b), resource.BinarySI)
}

// ExactString formats b without rounding, so that the result can be pasted into a manifest.
func (b Bytes) ExactString() string {
	quantity := b.Quantity()
	return quantity.String()
}

// String formats b for display. It rounds to a tenth of a GiB or of a TiB, or up to a whole MiB below 1Gi, so that a
// positive size is never shown as 0.
func (b Bytes) String() string {
	if b < Gi {
		return b.CeilMi().ExactString()
	}
	return b.formatTenths(math.Round)
}

// CeilString is String, but never understates b. Use it for a shortfall, and for the larger of two compared sizes.
func (b Bytes) CeilString() string {
	if b < Gi {
		return b.CeilMi().ExactString()
	}
	return b.formatTenths(math.Ceil)
}

// FloorString is String, but never overstates b. Use it for free memory, and for the smaller of two compared sizes.
func (b Bytes) FloorString() string {
	if b < Gi {
		return b.FloorMi().ExactString()
	}
	return b.formatTenths(math.Floor)
}

// formatTenths formats b in GiB or TiB with at most one decimal, to which round rounds it.
func (b Bytes) formatTenths(round func(float64) float64) string {
	unit, suffix := Gi, "Gi"
	if b >= Ti {
		unit, suffix = Ti, "Ti"
	}
	return strconv.FormatFloat(round(float64(b)/float64(unit)*10)/10, 'f', -1, 64) + suffix
}

// SuggestionString formats b without rounding, for a message that tells the user to write it into a manifest. A
// result of FloorSuggestion or CeilSuggestion has the unit that String would use, such as 1.75Gi.
func (b Bytes) SuggestionString() string {
	if b < Gi || b%suggestionStep != 0 {
		return b.ExactString()
	}
	return strconv.FormatFloat(float64(b)/float64(Gi), 'f', -1, 64) + "Gi"
}

// FloorSuggestion rounds b down to a quarter of a GiB, or to a whole MiB below 1Gi.
func (b Bytes) FloorSuggestion() Bytes {
	if b < Gi {
		return b.FloorMi()
	}
	return b / suggestionStep * suggestionStep
}

// CeilSuggestion rounds b up to a quarter of a GiB, or to a whole MiB below 1Gi.
func (b Bytes) CeilSuggestion() Bytes {
	if b < Gi {
		return b.CeilMi()
	}
	return (b + suggestionStep - 1).FloorSuggestion()
}

// FloorMi rounds b down to a whole MiB.
func (b Bytes) FloorMi() Bytes {
	return b / Mi * Mi
}

// CeilMi rounds b up to a whole MiB.
func (b Bytes) CeilMi() Bytes {
	return (b + Mi - 1).FloorMi()
}
